"""Degrades a finished scene as a poor slide would, or a camera that processes its pictures heavily."""

from dataclasses import replace

import cv2
import numpy as np

from cytotriage.common.arrays import Floats
from cytotriage.detection.colours import SlideColours
from cytotriage.training.pretraining.scenes import Scene

_INKS = np.array([(0.05, 1, 0.35), (0.1, 1, 0.8), (1, 0.65, 0.15), (1, 0.3, 0.7), (0.8, 1, 0.3), (1, 1, 1)])


def overprocessed(scene: Scene, rng: np.random.Generator) -> Scene:
    """Adds strong colours, and the bright and coloured halos that sharpening leaves."""
    saturation = rng.uniform(1, 1.6)
    mixing = saturation * np.eye(3) + (1 - saturation) / 3
    light = scene.pixels.astype(np.float32)
    for channel, amount in enumerate(rng.uniform(0, 1.5) * np.exp(rng.normal(0, 0.25, 3))):
        light[..., channel] += amount * (light[..., channel] - cv2.GaussianBlur(light[..., channel], (0, 0), 1.5))
    glass = np.array(scene.colours.glass)
    pixels = np.clip(cv2.transform(light, glass[:, None] * mixing / glass) + 0.5, 0, 255).astype(np.uint8)
    counterstain = -np.log10((mixing @ 10 ** (-0.5 * np.array(scene.colours.counterstain))).clip(0.02, 0.95))
    colours = SlideColours(scene.colours.glass, tuple(counterstain / np.linalg.norm(counterstain)))
    return replace(scene, pixels=pixels, colours=colours)


def shaded(scene: Scene, rng: np.random.Generator, min_density: float, max_density: float) -> Scene:
    """Covers part or all of the scene with ink, or with a group too thick to see through."""
    ink = (_INKS[rng.integers(len(_INKS))] + rng.normal(0, 0.08, 3)).clip(0) * rng.uniform(min_density, max_density)
    beyond = _beyond_line(len(scene.pixels), rng.uniform(-0.8, 0.15), rng)
    cover = cv2.GaussianBlur(beyond, (0, 0), float(np.exp(rng.uniform(-1, 2.3))))
    light = scene.pixels * 10 ** -(cover[..., None] * ink).astype(np.float32)
    light += rng.normal(0, rng.uniform(0, 1.5), (*cover.shape, 1)) + 0.5
    return replace(scene, pixels=light.clip(0, 255).astype(np.uint8))


def darkened(scene: Scene, rng: np.random.Generator) -> Scene:
    """Darkens the scene, as if it were stained far too long."""
    glass = np.array(scene.colours.glass)
    levels = glass * (np.arange(256)[:, None, None] / glass).clip(max=1) ** rng.uniform(1.3, 3.5)
    return replace(scene, pixels=cv2.LUT(scene.pixels, levels.clip(0, 255).astype(np.uint8)))


def cut_off(scene: Scene, rng: np.random.Generator, *, keeps_middle: bool) -> Scene:
    """Cuts the scene as the edge of a scan would, and fills the rest with the colour of glass."""
    beyond = _beyond_line(len(scene.pixels), rng.uniform(0.14 if keeps_middle else 0, 0.35), rng)
    glass = np.clip(scene.colours.glass, 0, 255).astype(np.uint8)
    return replace(scene, pixels=np.where(beyond[..., None] > 0, glass, scene.pixels))


def blurred(scene: Scene, rng: np.random.Generator) -> Scene:
    return replace(scene, pixels=cv2.GaussianBlur(scene.pixels, (0, 0), rng.uniform(1.5, 4.5) / scene.mpp))


def _beyond_line(side_px: int, distance: float, rng: np.random.Generator) -> Floats:
    """Returns a mask that is 1 beyond a random line, which lies `distance` side lengths from the middle."""
    steps, angle = np.linspace(-0.5, 0.5, side_px), rng.uniform(0, 2 * np.pi)
    return np.asarray(steps * np.cos(angle) + steps[:, None] * np.sin(angle) > distance, np.float32)
