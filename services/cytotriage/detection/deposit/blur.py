"""Finds the blurred parts of a slide in its maps."""

from typing import NamedTuple

import cv2
import numpy as np

from cytotriage.common.arrays import Mask
from cytotriage.detection.deposit.masks import dilated, distance_to, solid_parts, sum_around
from cytotriage.detection.screen import Maps

# An object's fine contrast as a share of its wide contrast. It is about 0.6 in focus. Most objects fall under the
# first limit at a Gaussian blur of 1.7 µm, and an object in focus is hardly ever under the second.
_MIN_SHARE_IN_REGION, _MIN_SHARE_ALONE = 0.37, 0.27
_REGION_SQUARES = 4  # on each side, so about 260 µm across
_MIN_BLOT_DARKNESS, _MAX_BLOT_DETAIL = 10, 2  # grey levels
_HAZE_SQUARES, _MAX_HAZY_CONTRAST = 3, 0.3
_MIN_HAZY_CELL_SQUARES, _MIN_HAZE_WIDTH_SQUARES = 20, 5  # fewer may be pale cells
_MIN_BLURRED_NEARBY, _NEARBY_SQUARES = 3, 8


class Blur(NamedTuple):
    regions: Mask
    objects: Mask
    """Squares that hold something blurred, even alone."""
    judged: Mask
    """Squares that are near enough to some object for their focus to be known."""


def find_blur(maps: Maps, in_view: Mask) -> Blur:
    """Judges each object, and gives every square the verdict of the nearest one."""
    contrast = maps.object_contrast * in_view
    is_soft = maps.object_detail < _MIN_SHARE_IN_REGION * contrast
    contrast_around = sum_around(contrast, _REGION_SQUARES)
    is_mostly_soft = 2 * sum_around(contrast * is_soft, _REGION_SQUARES) > contrast_around
    is_mostly_soft &= sum_around(is_soft, _REGION_SQUARES) >= _MIN_BLURRED_NEARBY
    objects = (maps.object_detail < _MIN_SHARE_ALONE * contrast) | _blots(maps) & in_view & ~dilated(contrast > 0, 1)
    # One object can be out of focus alone, as dust on the cover slip is.
    is_in_cluster = sum_around(objects, _NEARBY_SQUARES) >= _MIN_BLURRED_NEARBY
    is_in_cluster &= 2 * sum_around(objects, 2) >= sum_around((contrast > 0) & ~is_soft, 2)
    blurred = objects & is_in_cluster | (contrast > 0) & is_mostly_soft
    blurred |= _haze(maps, in_view)
    to_blurred, to_sharp = distance_to(blurred), distance_to((contrast > 0) & ~blurred & ~objects)
    judged = in_view & (np.minimum(to_blurred, to_sharp) <= _NEARBY_SQUARES)
    return Blur(judged & (to_blurred < to_sharp), objects, judged)


def _haze(maps: Maps, in_view: Mask) -> Mask:
    """Marks wide patches of cells in which no nucleus has even a third of the slide's usual contrast."""
    strongest = cv2.dilate(maps.object_contrast, np.ones((2 * _HAZE_SQUARES + 1,) * 2, np.uint8))
    has_objects = in_view & (maps.object_contrast > 0)
    if not has_objects.any():
        return has_objects
    is_faint = strongest < _MAX_HAZY_CONTRAST * np.median(strongest[has_objects])
    has_cells = sum_around(in_view & (maps.content > 0), _HAZE_SQUARES) >= _MIN_HAZY_CELL_SQUARES
    return dilated(solid_parts(is_faint & has_cells, _MIN_HAZE_WIDTH_SQUARES), _HAZE_SQUARES) & in_view


def _blots(maps: Maps) -> Mask:
    """Marks squares that are darker than the glass nearby, but so blurred that no object is left in them."""
    around = np.ones((9, 9), np.uint8)
    red, green, blue = cv2.split(cv2.morphologyEx(np.ascontiguousarray(maps.picture), cv2.MORPH_BLACKHAT, around))
    # Uneven light and scratches in the cover slip are as smooth, but grey.
    is_coloured = 4 * cv2.absdiff(red, blue).astype(np.uint16) >= green
    return np.asarray((green >= _MIN_BLOT_DARKNESS) & is_coloured & (maps.detail <= _MAX_BLOT_DETAIL))
