"""The cell network looks along rays from a nucleus, and gives the outline of that nucleus and its cell along them.

A turned cell is then only a shifted picture, and a thin rim of cytoplasm is a straight line.
"""

from typing import NamedTuple

import numpy as np

from cytotriage.common.arrays import Floats
from cytotriage.detection.geometry import CROP_PX

SAMPLED_RAYS, OUTLINE_RAYS = 48, 24
# Every pixel as far as a large nucleus reaches, and then fewer. Each ray starts a little behind the centre.
SAMPLE_RADII_PX = np.concatenate([np.arange(-2.0, 24), np.linspace(24.5, CROP_PX / 2 - 1.5, 18)])
OUTLINE_DIRECTIONS = np.exp(2j * np.pi * (np.arange(OUTLINE_RAYS) + 0.5) / OUTLINE_RAYS)
"""As x + iy."""
STAIN_OUTPUTS = 4
"""The logits of dual, red, brown and another dye. The log radii of the nucleus follow, then those of the cell."""


class Nucleus(NamedTuple):
    """In model pixels from the centre of a crop."""

    x_px: float
    y_px: float
    radius_px: float


def sampling() -> tuple[Floats, Floats]:
    """Returns, for each point of each ray, the indices of eight pixels of a crop and their weights."""
    turns = (np.arange(SAMPLED_RAYS)[:, None, None] + np.array([0.25, 0.75])) / SAMPLED_RAYS
    points = SAMPLE_RADII_PX[:, None] * np.exp(2j * np.pi * turns) + (CROP_PX - 1) / 2 * (1 + 1j)
    (right, left), (down, top) = np.modf(points.real), np.modf(points.imag)
    corners = [(row, column) for row in (0, 1) for column in (0, 1)]
    indices = np.concatenate([(top + row) * CROP_PX + left + column for row, column in corners], axis=2)
    weights = np.concatenate([abs(1 - row - down) * abs(1 - column - right) for row, column in corners], axis=2)
    return indices.astype(np.int32), (weights / 2).astype(np.float32)


def outlined_nucleus(outputs: Floats) -> Nucleus:
    """The centre of the outline that the cell network gave, and the radius of a circle with its area."""
    radii_px = np.exp(outputs[STAIN_OUTPUTS : STAIN_OUTPUTS + OUTLINE_RAYS].clip(0, np.log(CROP_PX / 3)))
    centre = 2 / 3 * (radii_px**3 * OUTLINE_DIRECTIONS).sum() / (radii_px**2).sum()
    return Nucleus(float(centre.real), float(centre.imag), float(np.sqrt((radii_px**2).mean())))
