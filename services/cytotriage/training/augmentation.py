"""Random changes to a picture that leave its label true."""

import cv2
import numpy as np

from cytotriage.common.arrays import Rgb
from cytotriage.detection.colours import Colour
from cytotriage.detection.geometry import symmetry

_LEVELS = np.arange(256, dtype=np.float32)[:, None, None]


def turned_crop(pixels: Rgb, side_px: int, rng: np.random.Generator) -> Rgb:
    """Returns a random square of the picture, randomly flipped and turned."""
    y, x = (rng.integers(extent_px - side_px + 1) for extent_px in pixels.shape[:2])
    return np.asarray(symmetry(pixels[y : y + side_px, x : x + side_px], int(rng.integers(8))))


def rescanned(pixels: Rgb, rng: np.random.Generator, glass: Colour = (255, 255, 255)) -> Rgb:
    """Varies the stain and focus as another day's scan might. The hue changes little, as brown and red lie close."""
    density = np.exp(rng.normal(0, 0.15) + rng.normal(0, 0.03, 3))
    light = np.multiply(glass, rng.normal(1, 0.01) + rng.normal(0, 0.004, 3))
    pixels = cv2.LUT(pixels, np.clip(light * (_LEVELS / glass) ** density + 0.5, 0, 255).astype(np.uint8))
    return cv2.GaussianBlur(pixels, (0, 0), rng.uniform(0.4, 1.5)) if rng.random() < 0.25 else pixels
