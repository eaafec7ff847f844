"""Finds the parts of a scan that were never scanned, but filled in with the colour of glass.

Fill is quite flat. Bare glass can be flat too, so a flat patch is fill only where it does not belong: beside glass that
has texture, inside the deposit, or beyond a straight edge of it.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np

from cytotriage.common.arrays import Floats, Mask
from cytotriage.detection.colours import SlideColours
from cytotriage.detection.deposit.coverage import (
    BRIGHTEST_GLASS,
    SEAM_SQUARES,
    Cellularity,
    cap_depth,
    is_white,
    seams_of,
)
from cytotriage.detection.deposit.masks import dilated, solid_parts, sum_around
from cytotriage.detection.screen import Maps

# A patch counts if the chance that so many squares are all flat is under e to this power. It is far lower than
# independent squares would need, since neighbours are alike.
_LOG_CHANCE = -70
_MIN_PATCH_SQUARES = 3
_NEARBY_SQUARES, _MIN_GAPS, _MAX_FLAT_GAPS = 17, 20, 0.6
_RECTANGULAR_FROM, _EDGE_SHOWN_SQUARES = 0.96, 10
_STRAIGHT_WITHIN_SQUARES = 1.5


class Fill(NamedTuple):
    squares: Mask
    framed_edge: Mask
    """Part of the edge of a rectangle of cells in a flat frame. That is a montage, or a deposit cut on every side."""


def find_fill(maps: Maps, colours: SlideColours, unscanned: Mask, blurred: Mask) -> Fill:
    """Finds the filled squares. Blur flattens glass too, so no `blurred` square is one."""
    cells = Cellularity.of(maps.content, seams_of(unscanned)[1:-1, 1:-1])
    hulls, flat = cells.hulls(1 / 2), (maps.detail == 0) & (maps.opaque == 0) & ~blurred
    inside, none = cells.inside(hulls), np.zeros_like(flat)
    if not (inside & ~unscanned).any():
        return Fill(none, none)
    flat_share = np.clip(flat[inside & ~unscanned].mean(), 1e-3, 0.999)
    side_squares = max(_MIN_PATCH_SQUARES, round(math.sqrt(_LOG_CHANCE / math.log(flat_share))))
    patches, holes = solid_parts(flat, side_squares), solid_parts(flat & inside, side_squares)
    # Glass that is bright enough to be white in places is flat there, whatever it is like between the cells.
    is_saturated = is_white(maps) & (min(colours.glass) >= BRIGHTEST_GLASS)
    misplaced = _beside_texture(maps, flat, patches | unscanned | blurred) & ~is_saturated
    for hull in hulls:
        misplaced |= _beyond_straight_edges(hull, cells)
    framed_edge = _edge_of_rectangle(max(hulls, key=cv2.contourArea), patches & misplaced)
    # The squares that a seam runs through are not flat.
    return Fill(dilated(holes if framed_edge.any() else holes | patches & misplaced, 1) & ~unscanned, framed_edge)


def _edge_of_rectangle(hull: Floats, fill: Mask) -> Mask:
    """Marks the middle of the hull's top edge, if it is an upright rectangle with fill on all four sides."""
    left, top, width, height = cv2.boundingRect(hull)
    across, down, marked = left + width // 2, top + height // 2, np.zeros_like(fill)
    sides = fill[:top, across], fill[top + height :, across], fill[down, :left], fill[down, left + width :]
    is_rectangle = cv2.contourArea(hull) >= _RECTANGULAR_FROM * (width - 1) * (height - 1)
    if is_rectangle and all(side.any() for side in sides):
        marked[top, max(left, across - _EDGE_SHOWN_SQUARES) : across + _EDGE_SHOWN_SQUARES] = True
    return marked


def _beside_texture(maps: Maps, flat: Mask, left_out: Mask) -> Mask:
    """Marks where the gaps between cells have texture. Where there are few gaps, those of the whole slide decide."""
    gaps = ~dilated(maps.content > 0, 1) & ~dilated(left_out, 1)
    usual_share = float(flat[gaps].mean()) if gaps.any() else 0.0
    flat_nearby = sum_around(gaps & flat, _NEARBY_SQUARES) + usual_share * _MIN_GAPS
    return np.asarray(flat_nearby < _MAX_FLAT_GAPS * (sum_around(gaps, _NEARBY_SQUARES) + _MIN_GAPS))


def _beyond_straight_edges(hull: Floats, cells: Cellularity) -> Mask:
    """Marks a strip beyond each edge that is longer than a round deposit would have."""
    radius = math.sqrt(cv2.contourArea(hull) / math.pi)
    corners = cv2.approxPolyDP(hull, _STRAIGHT_WITHIN_SQUARES, closed=True)[:, 0] @ (1, 1j)
    strips = []
    for start, end in zip(corners, np.roll(corners, -1), strict=True):
        if abs(end - start) and cap_depth(abs(end - start) / 2, radius) > 2 * SEAM_SQUARES + _STRAIGHT_WITHIN_SQUARES:
            outwards = -1j * (end - start) / abs(end - start) * _NEARBY_SQUARES
            strip = np.array([start - outwards / 4, end - outwards / 4, end + outwards, start + outwards])
            strips.append(np.column_stack([strip.real, strip.imag]).round().astype(np.int32))
    return cells.inside(strips)
