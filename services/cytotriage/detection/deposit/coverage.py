"""Finds the deposit's outline, and the parts that were never seen: damaged, unscanned, filled in or cut off."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from cytotriage.common.arrays import Floats, Grey, Mask
from cytotriage.detection.colours import SlideColours
from cytotriage.detection.deposit.masks import dilated, solid_parts, sum_around
from cytotriage.detection.geometry import MAP_PX, Frame
from cytotriage.detection.screen import Maps
from cytotriage.slides.slide import Box, Defects

BRIGHTEST_GLASS = 248
"""Brighter glass is white in places, and then has no texture."""
_WHITE_FILL, _BLACK_FILL = 254, 16
# The step from glass to fill, and a dark line along a scan's edge, look like cells for this many squares.
SEAM_SQUARES = 2
_NEIGHBOURHOOD_SQUARES = 8  # half a millimetre across
_GAP_SQUARES = 17  # cells less than twice this apart are one deposit
# A patch counts if the chance that so many squares are all flat is under e to this power. It is far lower than
# independent squares would need, since neighbours are alike.
_LOG_CHANCE = -70
_MIN_PATCH_SQUARES = 3
_NEARBY_SQUARES, _MIN_GAPS, _MAX_FLAT_GAPS = 17, 20, 0.6
_RECTANGULAR_FROM, _EDGE_SHOWN_SQUARES = 0.96, 10
_STRAIGHT_WITHIN_SQUARES = 1.5


class Cellularity(NamedTuple):
    """How densely cells lie, in the units of the content map."""

    content: Floats
    around: Floats
    """The mean content near each square."""
    usual: float
    """The mean of `around`, weighted by content, so that bare glass with stray specks does not dilute it."""

    @classmethod
    def of(cls, content: Grey, left_out: Mask) -> "Cellularity":
        kept = np.where(left_out, 0, content).astype(np.float32)
        around = sum_around(kept, _NEIGHBOURHOOD_SQUARES) / (2 * _NEIGHBOURHOOD_SQUARES + 1) ** 2
        return cls(kept, around, float((around * kept).sum() / max(kept.sum(), 1)))

    def hulls(self, min_share: float) -> list[Floats]:
        """The convex hull of each deposit: of the squares with at least this share of the usual cellularity."""
        dense = (self.around > min_share * self.usual) & (self.content > 0)
        joined = ~dilated(~dilated(np.pad(dense, _GAP_SQUARES + 1), _GAP_SQUARES), _GAP_SQUARES)
        offset = (-_GAP_SQUARES - 1,) * 2
        contours = cv2.findContours(joined.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE, offset=offset)[0]
        return [*map(cv2.convexHull, contours)]

    def inside(self, hulls: Sequence[Floats]) -> Mask:
        filled: Grey = np.zeros(self.content.shape, np.uint8)
        for hull in hulls:
            cv2.fillConvexPoly(filled, hull, (1,))
        return filled > 0


def unscanned_squares(maps: Maps, colours: SlideColours) -> Mask:
    """Marks where the file has no pixels, and where a scanner or converter filled in white or black."""
    unscanned: Mask = maps.unscanned > 0
    if min(colours.glass) < BRIGHTEST_GLASS:
        unscanned |= is_white(maps)
    # Ink can be as dark, so only flat darkness that comes in from the edge is taken for fill.
    is_black = cv2.inRange(maps.picture, np.full(3, 0), np.full(3, _BLACK_FILL - 1)) > 0
    is_black &= (maps.opaque > 250) & dilated(maps.detail == 0, 1)
    return unscanned | _reaching_the_edge(is_black | unscanned)


def black_islands(maps: Maps, unscanned: Mask) -> Mask:
    """Marks black that does not come in from the edge. It may be ink or a pile of cells, and not fill."""
    return (maps.black > 0) & ~_reaching_the_edge(unscanned)


def _reaching_the_edge(squares: Mask) -> Mask:
    flooded = np.pad(squares, 1, constant_values=True).astype(np.uint8)
    cv2.floodFill(flooded, None, (0, 0), (2,))
    return np.asarray(flooded[1:-1, 1:-1] == 2)


def is_white(maps: Maps) -> Mask:
    return cv2.inRange(maps.picture, np.full(3, _WHITE_FILL), np.full(3, 255)) > 0


def seams_of(unscanned: Mask) -> Mask:
    """Marks the squares at or beside unscanned ones or the scan's edge. The mask is one square larger all round."""
    return dilated(np.pad(unscanned, 1, constant_values=True), SEAM_SQUARES)


def damaged_squares(maps: Maps, unscanned: Mask, defects: Defects, frame: Frame) -> Mask:
    damaged = (maps.damaged > 0) | _painted(defects.damaged, maps, frame)
    # Scanners leave out empty tiles, so a missing one is a loss only where the coarse level shows something.
    absent = _painted(defects.absent, maps, frame)
    hidden = absent & (maps.chromogen > 0) | ~dilated(~absent, 1) & (maps.content > 0)
    return np.asarray(damaged | hidden & ~dilated(unscanned, 1))


class Clipping(NamedTuple):
    fraction: float
    """The share of the deposit that lies in unscanned holes, or beyond the edge of the scan."""
    squares: Mask
    """The holes, and the edges at which the deposit is cut."""


def find_clipping(content: Grey, unscanned: Mask) -> Clipping:
    seams = seams_of(unscanned)
    cells = Cellularity.of(content, seams[1:-1, 1:-1])
    if not cells.usual:
        return Clipping(0.0, np.zeros_like(unscanned))
    area = float(cells.content.sum()) / cells.usual
    radius = math.sqrt(area / math.pi)
    inside = cells.inside(cells.hulls(1 / 2))
    holes = unscanned & inside
    lost, squares = float(np.count_nonzero(holes)), holes.copy()
    # The cells along each edge give the chord at which it cuts a round deposit, and so the cap beyond it.
    edges = seams & ~dilated(np.pad(holes, 1), SEAM_SQUARES)
    for beyond in edges[:-2, 1:-1], edges[2:, 1:-1], edges[1:-1, :-2], edges[1:-1, 2:]:
        half_chord = min(float(cells.content[beyond].sum()) / cells.usual / 2, radius)
        depth = max(0.0, cap_depth(half_chord, radius) - SEAM_SQUARES - 0.5)
        lost += 4 / 3 * depth * math.sqrt(depth * (2 * radius - depth))
        if depth:
            cut = beyond & (cells.content > 0) & inside
            squares |= dilated(cut, min(math.ceil(depth), _GAP_SQUARES) + SEAM_SQUARES) & seams[1:-1, 1:-1]
    return Clipping(lost / (lost + area), squares)


def cap_depth(half_chord: float, radius: float) -> float:
    return radius - math.sqrt(max(0.0, radius**2 - half_chord**2))


def _painted(boxes: Sequence[Box], maps: Maps, frame: Frame) -> Mask:
    """The squares of the maps that full-resolution boxes touch."""
    mask = np.zeros(maps.content.shape, bool)
    origin, square_px = np.array(frame.bounds[:2]) * frame.downsample, MAP_PX * frame.downsample
    corners = np.array([(box.x, box.y, box.x + box.width, box.y + box.height) for box in boxes]).reshape(-1, 2, 2)
    starts = np.floor((corners[:, 0] - origin) / square_px).clip(0).astype(int).tolist()
    ends = np.ceil((corners[:, 1] - origin) / square_px).clip(0).astype(int).tolist()
    for (left, top), (right, bottom) in zip(starts, ends, strict=True):
        mask[top:bottom, left:right] = True
    return mask


class Fill(NamedTuple):
    squares: Mask
    framed_edge: Mask
    """Part of the edge of a rectangle of cells in a flat frame. That is a montage, or a deposit cut on every side."""


def find_fill(maps: Maps, colours: SlideColours, unscanned: Mask, blurred: Mask) -> Fill:
    """Finds the squares that were never scanned, but filled in with the colour of glass.

    Fill is quite flat. Bare glass can be flat too, so a flat patch is fill only beside glass that has texture, inside
    the deposit, or beyond a straight edge of it. Blur flattens glass too, so a `blurred` square is never fill.
    """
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
