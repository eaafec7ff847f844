"""Simulates what real dyes, lenses and cameras do to an image, beyond Beer's law."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
import simplejpeg

from cytotriage.common.arrays import Floats, Rgb
from cytotriage.detection.geometry import MODEL_MPP

_PIVOT_DENSITY = 0.4


@dataclass(frozen=True)
class CameraResponse:
    """Makes hue drift with density: dense DAB turns purplish, and dense haematoxylin violet."""

    curvature: Floats
    flare: Floats
    saturation: float

    @classmethod
    def random(cls, rng: np.random.Generator, spread: float) -> Self:
        flare = rng.uniform(-0.03, 0.07) + rng.normal(0, 0.015, 3) + np.array([0, 0, rng.uniform(0, 0.04)])
        lifted_black = rng.uniform(0, 0.15) if rng.random() < 0.2 else 0  # some scanners show nothing under level 35
        return cls(
            spread * rng.normal(0, 0.06, 3), spread * flare + lifted_black, 1 + spread * rng.uniform(-0.15, 0.25)
        )

    def light(self, density: Floats) -> Floats:
        """Returns the share of light that the camera reports for each pixel."""
        bend = density / (density + np.float32(_PIVOT_DENSITY)) - np.float32(0.5)
        light = cv2.exp(np.float32(-np.log(10)) * density * (1 + cv2.transform(bend, np.diag(4 * self.curvature))))
        mixing = (self.saturation * np.eye(3) + (1 - self.saturation) / 3) * (1 - self.flare)[:, None]
        return cv2.transform(light, np.column_stack([mixing, self.flare]))

    def direction(self, stain: Floats) -> Floats:
        """Returns the colour that a nucleus in this stain appears to have, as a unit vector of densities."""
        seen = -np.log10(self.light(np.array([[0.65 * stain]], np.float32))[0, 0].clip(0.01)).astype(float)
        return np.asarray(seen / np.linalg.norm(seen))


def through_lens(light: Floats, blur_px: float, rng: np.random.Generator) -> Floats:
    """Blurs the picture, and often adds the coloured fringes of a lens that focuses each colour differently."""
    if rng.random() < 0.65:
        return cv2.GaussianBlur(light, (0, 0), blur_px + 0.1)
    channels = []
    for channel, shift_px in zip(cv2.split(light), rng.normal(0, 0.4, (3, 2)) * [[0.6], [0], [1]], strict=True):
        blurred = cv2.GaussianBlur(channel, (0, 0), float(np.hypot(blur_px + 0.1, rng.uniform(0, 0.9))))
        affine = np.column_stack([np.eye(2), shift_px])
        channels.append(cv2.warpAffine(blurred, affine, channel.shape, borderMode=cv2.BORDER_REPLICATE))
    return cv2.merge(channels)


def scanned(light: Floats, rng: np.random.Generator) -> Rgb:
    """Applies a scanner's resolution, sharpening, noise and compression to a square of levels up to 255."""
    size = light.shape[:2]
    if rng.random() < 0.08:
        scale = rng.uniform(MODEL_MPP / 1.0, 0.9)
        light = cv2.resize(cv2.resize(light, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA), size)
    if rng.random() < 0.2:
        light = light + np.float32(rng.uniform(0, 1)) * (light - cv2.GaussianBlur(light, (0, 0), 1.2))
    light = light + (rng.random(light.shape, np.float32) - 0.5) * np.float32(rng.uniform(0, 3.5) ** 2)
    pixels: Rgb = np.clip(light + 0.5, 0, 255).astype(np.uint8)
    subsampling = "444" if rng.random() < 0.6 else "420"
    jpeg = simplejpeg.encode_jpeg(pixels, int(rng.triangular(55, 85, 98)), colorsubsampling=subsampling)
    return np.asarray(simplejpeg.decode_jpeg(jpeg))
