"""Draws artefacts on a slide: mucus, pen marks and bubbles, each at a low resolution."""

from dataclasses import dataclass

import cv2
import numpy as np

from cytotriage.common.arrays import Floats
from cytotriage.slides.simulator.shapes import noise
from cytotriage.slides.simulator.stains import Palette

INK_DENSITIES = ((1.3, 1.3, 1.2), (1.2, 0.8, 0.15), (1.1, 0.3, 0.7), (0.1, 1.1, 0.9))  # black, blue, green, red
_SIDE_PX = 256


@dataclass(frozen=True, eq=False)
class Artefact:
    density: Floats
    """A square of optical densities."""
    side_um: float


def mucus(palette: Palette, rng: np.random.Generator) -> Artefact:
    """Strands that take up the counterstain, and often some brown."""
    strands = cv2.blur(noise(_SIDE_PX, 2, rng), (45, 1))
    turn = cv2.getRotationMatrix2D((_SIDE_PX / 2, _SIDE_PX / 2), rng.uniform(0, 180), 1)
    strands = cv2.warpAffine(strands / strands.std(), turn, (_SIDE_PX, _SIDE_PX))
    rows, columns = np.mgrid[-1 : 1 : _SIDE_PX * 1j, -1 : 1 : _SIDE_PX * 1j]
    envelope = np.clip(2.5 * (1 - np.hypot(rows, columns)), 0, 1)
    thickness = np.clip(0.6 + 0.3 * strands + 0.3 * noise(_SIDE_PX, 18, rng), 0, 1.6) * envelope
    colour = palette.vectors @ (rng.uniform(0.03, 0.2), max(0.0, rng.uniform(-0.1, 0.14)) * palette.strength, 0)
    return Artefact((thickness[..., None] * colour).astype(np.float32), rng.uniform(200, 600))


def pen_mark(rng: np.random.Generator) -> Artefact:
    """A dot or a short arc, as a screener leaves beside a cell."""
    ink: Floats = np.zeros((_SIDE_PX, _SIDE_PX), np.float32)
    start = rng.uniform(0, 360)
    cv2.ellipse(ink, (128, 128), (85, 85), 0, start, start + rng.uniform(2, 160), (1,), int(rng.integers(35, 70)))
    ink = cv2.GaussianBlur(ink, (0, 0), 2) * (1 + 0.12 * noise(_SIDE_PX, 2, rng))
    colour = np.array(INK_DENSITIES[rng.integers(len(INK_DENSITIES))], np.float32)
    return Artefact(ink[..., None] * colour, rng.uniform(800, 1500))


def bubble(rng: np.random.Generator) -> Artefact:
    """Air under the cover slip: a dark rim around a faintly grey inside."""
    shade = np.zeros((_SIDE_PX, _SIDE_PX), np.float32)
    cv2.circle(shade, (128, 128), 115, (0.03,), cv2.FILLED)
    cv2.circle(shade, (128, 128), 115, (rng.uniform(0.6, 1.3),), int(rng.integers(3, 9)))
    return Artefact(cv2.cvtColor(cv2.GaussianBlur(shade, (0, 0), 1.2), cv2.COLOR_GRAY2RGB), rng.uniform(150, 900))
