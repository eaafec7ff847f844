"""Sorts a file's images into planes and levels, and tests that a lower level can stand in for the full one."""

import math
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from cytotriage.slides.decoding.grid import Block
from cytotriage.slides.decoding.mosaic_level import MosaicLevel
from cytotriage.slides.decoding.segment_level import ABSENT, LOST, SegmentLevel, SeparateColoursLevel
from cytotriage.slides.limits import MAX_PLANES, MAX_SEGMENTS, require_at_most
from cytotriage.slides.refusals import corrupt, several_images
from cytotriage.slides.scaling import level_downsample
from cytotriage.slides.slide import Box
from cytotriage.slides.source import Integers

StoredLevel: TypeAlias = SegmentLevel | SeparateColoursLevel | MosaicLevel
Levels: TypeAlias = dict[float, StoredLevel]
"""One plane's levels, by downsample."""

ANALYSED_UP_TO_MPP = 2.2
"""Levels coarser than this are only displayed, never analysed."""
# Levels are compared by the mean colours of squares, large enough that sharpening or a pixel's shift hardly counts.
_SQUARE_PX = 16
_PATCH_SQUARES, _MAX_PATCH_PX = 4, 4096
_CODING_NOISE, _MAX_UNEXPLAINED_SHARE = 4.0, 0.5


def sort_into_planes(images: Sequence[tuple[float, StoredLevel]]) -> dict[float, Levels]:
    """Returns the levels by depth, then by downsample. Every plane must have a full-resolution level."""
    if not images:
        raise corrupt("it holds no scanned image")
    if not all(math.isfinite(z_um) for z_um, _ in images):
        raise corrupt("a focal plane's depth is not a number")
    require_at_most(sum(part.grid.count for _, level in images for part in stored_parts(level)), MAX_SEGMENTS, "tiles")
    full = max((level.extent() for _, level in images), key=lambda box: box.width * box.height)
    planes: dict[float, Levels] = {z_um: {} for z_um in sorted(z_um for z_um, _ in images)}
    require_at_most(len(planes), MAX_PLANES, "focal planes")
    for z_um, level in images:
        downsample = level_downsample(full, level.extent())
        if downsample is None or (downsample == 1 and (1 in planes[z_um] or level.extent() != full)):
            raise several_images()
        planes[z_um].setdefault(downsample, level)
    for levels in planes.values():
        if 1 not in levels:
            raise corrupt("a focal plane has no full-resolution image")
        for downsample, level in levels.items():
            if downsample > 1:
                for part in stored_parts(level):
                    _mark_holes_as_lost(part, downsample, stored_parts(levels[1])[0])
    return planes


def stored_parts(level: StoredLevel) -> Sequence[SegmentLevel]:
    """Returns a level's images as they lie in the file, before any stitching."""
    return [level.stored] if isinstance(level, MosaicLevel) else level.parts


def without_uneven_levels(levels: Levels, mpp: float) -> Levels:
    """Drops analysed levels whose downsample is not whole. They may be padded, which would misplace cells."""
    return {scale: level for scale, level in levels.items() if scale.is_integer() or scale * mpp > ANALYSED_UP_TO_MPP}


def analysed_levels(levels: Levels, mpp: float) -> Levels:
    return {scale: level for scale, level in levels.items() if scale <= ANALYSED_UP_TO_MPP / mpp}


def levels_agree(levels: Levels, mpp: float, rows_px: range) -> bool:
    """Returns whether the analysed levels show the same picture as the full level.

    They are compared at the busiest segment, if it begins in `rows_px`. One place is enough for a fault of a whole
    level: a wrong table, colour space or origin, or another image.
    """
    if isinstance(full := levels[1].parts[0], MosaicLevel):
        busiest = full.telling_piece
    else:
        busiest = full.grid.box(Block(*divmod(full.busiest_segment, full.grid.columns)))
    analysed = (scale for scale in analysed_levels(levels, mpp) if scale > 1)
    return busiest.y not in rows_px or all(_agree(levels[1], levels[scale], int(scale), busiest) for scale in analysed)


def _agree(full: StoredLevel, lower: StoredLevel, downsample: int, place: Box) -> bool:
    square_px, image = _SQUARE_PX * downsample, full.extent()
    all_columns, all_rows = image.width // square_px, image.height // square_px
    columns = min(all_columns, max(_PATCH_SQUARES, min(place.width, _MAX_PATCH_PX) // square_px))
    rows = min(all_rows, _PATCH_SQUARES)
    if not columns * rows:
        return True
    column, row = min(place.x // square_px, all_columns - columns), min(place.y // square_px, all_rows - rows)
    means, reduction = [], max(full.reductions)
    for level, factor, side_px in (full, reduction, square_px // reduction), (lower, 1, _SQUARE_PX):
        (region,) = level.cut([Box(*(squares * side_px for squares in (column, row, columns, rows)))], factor)
        if region.damaged is not None or region.unscanned is not None:
            return True
        means.append(region.pixels.reshape(rows, side_px, columns, side_px, 3).mean(axis=1).mean(axis=2))
    spread = math.sqrt(means[0].var(axis=(0, 1)).mean())
    return math.sqrt(np.square(means[0] - means[1]).mean()) <= _CODING_NOISE + _MAX_UNEXPLAINED_SHARE * spread


def _mark_holes_as_lost(level: SegmentLevel, downsample: float, full: SegmentLevel) -> None:
    """Marks as lost each empty tile that covers scanned tiles. It would hide their cells from the screening."""
    rows, columns = np.nonzero(level.lengths == ABSENT)
    if not len(rows):
        return
    scanned = np.pad(full.lengths != ABSENT, (1, 0)).cumsum(axis=0, dtype=np.int32).cumsum(axis=1, dtype=np.int32)

    def under(places: Integers, side_px: int, full_side_px: int, count: int) -> Integers:
        edges = np.rint(np.array([places, places + 1]) * side_px * downsample) / full_side_px
        return np.array([np.floor(edges[0]), np.ceil(edges[1])], np.int64).clip(max=count)

    top, bottom = under(rows, level.grid.segment_height_px, full.grid.segment_height_px, full.grid.rows)
    left, right = under(columns, level.grid.segment_width_px, full.grid.segment_width_px, full.grid.columns)
    hides = scanned[bottom, right] - scanned[top, right] - scanned[bottom, left] + scanned[top, left] > 0
    level.lengths[rows[hides], columns[hides]] = LOST
