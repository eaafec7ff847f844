"""Measures focus: on every object of the screened level, and at full resolution on each stained nucleus."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from cytotriage.detection.geometry import BLOCK_PX, COARSE_PX, MAP_PX
from cytotriage.detection.masks import greatest_in_squares, shrunk
from cytotriage.images import Grey, Rgb

MIN_EDGE_SHARPNESS = 0.3
"""A nucleus falls to this at a Gaussian blur of about 2 µm, where the cell network begins to miss cells."""
_NEIGHBOURS, _ACROSS_AN_EDGE = (np.ones((side, side), np.uint8) for side in (3, 13))
_MIN_OBJECT_CONTRAST = 10  # grey levels; the fine detail of anything fainter is lost in noise
_MIN_DETAIL_SHARE = 0.3
_SPECK_DETAIL_SHARE = 3


class Contrast(NamedTuple):
    """For each block, in grey levels."""

    fine: Grey
    """The most that one of its pixels differs from those around it."""
    wide: Grey
    """How much it differs from the blocks around it."""

    @classmethod
    def of(cls, pixels: Rgb) -> "Contrast":
        grey, block_px = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), BLOCK_PX // COARSE_PX
        fine = _difference_from_neighbours(grey)
        fine[[0, -1]] = 0  # these rows lack a neighbour, which makes a smooth slope look like detail
        return cls(greatest_in_squares(fine, block_px), _difference_from_neighbours(shrunk(grey, block_px)))


def _difference_from_neighbours(grey: Grey) -> Grey:
    return cv2.absdiff(grey, cv2.blur(grey, (3, 3)))


def focus_maps(planes: Sequence[Contrast]) -> tuple[Grey, Grey, Grey]:
    """Returns `detail`, `sharp` and `blurred` of `Maps`. An object is sharp if it is so on any plane.

    Blur takes an object's fine contrast long before its wide contrast, so their ratio does not depend on its darkness.
    """
    fine, wide = np.max(planes, axis=0)
    is_object = (wide >= _MIN_OBJECT_CONTRAST) & (wide == cv2.dilate(wide, _NEIGHBOURS))
    fine_around = cv2.dilate(fine, _NEIGHBOURS)
    is_blurred = fine_around < cv2.convertScaleAbs(wide, alpha=_MIN_DETAIL_SHARE)
    # Specks do not count as sharp, since a scanner may have focused on the dust above the cells.
    is_sharp = ~is_blurred & (fine_around < cv2.convertScaleAbs(wide, alpha=_SPECK_DETAIL_SHARE))
    layers = fine, wide * (is_object & is_sharp), wide * (is_object & is_blurred)
    detail, sharp, blurred = (greatest_in_squares(layer, MAP_PX // BLOCK_PX) for layer in layers)
    return detail, sharp, blurred


def edge_sharpness(pixels: Rgb) -> float:
    """The share of the strongest edge's contrast that falls within three pixels: near 1 when in focus."""
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    step = cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, _NEIGHBOURS).max()
    return float(step / max(cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, _ACROSS_AN_EDGE).max(), 1))
