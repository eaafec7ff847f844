"""Measures focus: on every object of the screened level, and at full resolution on each stained nucleus."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from cytotriage.common.arrays import Grey, Rgb
from cytotriage.detection.deposit.masks import greatest_in_squares, shrunk
from cytotriage.detection.geometry import BLOCK_PX, CACHED_ROWS, COARSE_PX, MAP_PX

FULL_EDGE_SHARPNESS, MIN_EDGE_SHARPNESS = 0.45, 0.29
"""A nucleus falls to these at a Gaussian blur of about 0.9 and 1.7 µm. From the second, cells begin to be missed."""
_NEIGHBOURS, _ACROSS_AN_EDGE = (np.ones((side, side), np.uint8) for side in (3, 13))
_MIN_OBJECT_CONTRAST = 10  # grey levels; the fine detail of anything fainter is lost in noise
_SPECK_DETAIL_SHARE, _MIDDLE_WEIGHT = 1.5, 1.25


class Contrast(NamedTuple):
    """For each block, in grey levels."""

    fine: Grey
    """The most that one of its pixels differs from those around it."""
    middle: Grey
    """The same at half the resolution."""
    wide: Grey
    """How much it differs from the blocks around it."""

    @classmethod
    def of(cls, pixels: Rgb) -> "Contrast":
        block_px, fine, halves = BLOCK_PX // COARSE_PX, [], []
        for y in range(0, len(pixels), CACHED_ROWS):
            above = min(y, 1)
            grey = cv2.cvtColor(pixels[y - above : y + CACHED_ROWS + 1], cv2.COLOR_RGB2GRAY)
            detail, rows = _difference_from_neighbours(grey), np.s_[above : above + CACHED_ROWS]
            detail[[0, -1]] = 0  # these rows lack a neighbour, which makes a smooth slope look like detail
            fine.append(greatest_in_squares(detail[rows], block_px))
            halves.append(shrunk(grey[rows], 2))
        half = np.concatenate(halves)
        middle, wide = map(_difference_from_neighbours, (half, shrunk(half, block_px // 2)))
        return cls(np.concatenate(fine), greatest_in_squares(middle, block_px // 2), wide)


def _difference_from_neighbours(grey: Grey) -> Grey:
    return cv2.absdiff(grey, cv2.blur(grey, (3, 3)))


def object_maps(planes: Sequence[Contrast]) -> tuple[Grey, Grey]:
    """Returns the wide and the fine contrast of each square's objects, on the plane where it is greatest.

    Blur takes the fine contrast long before the wide, and their ratio does not depend on how dark an object is.
    """
    fine, middle, wide = np.max(planes, axis=0)
    fine, middle, wide_around = (cv2.dilate(each, _NEIGHBOURS) for each in (fine, middle, wide))
    is_object = (wide >= _MIN_OBJECT_CONTRAST) & (wide == wide_around)
    # Specks are left out, since a scanner may have focused on the dust above the cells.
    is_object &= fine < cv2.convertScaleAbs(wide, alpha=_SPECK_DETAIL_SHARE)
    # A small nucleus fills only part of a block, and shows its contrast better at the middle scale.
    wide = cv2.max(wide, cv2.convertScaleAbs(middle, alpha=_MIDDLE_WEIGHT))
    contrast, detail = (greatest_in_squares(each * is_object, MAP_PX // BLOCK_PX) for each in (wide, fine))
    return contrast, detail


def edge_sharpness(pixels: Rgb) -> float:
    """The share of the strongest edge's contrast that falls within three pixels: near 1 when in focus."""
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    step = cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, _NEIGHBOURS).max()
    return float(step / max(cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, _ACROSS_AN_EDGE).max(), 1))
