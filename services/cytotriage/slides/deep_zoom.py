"""Serves a slide as Deep Zoom tiles: level 0 is one pixel, and each level is twice the one before, rounded up."""

import threading
import time
from itertools import product
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from cachetools import LRUCache

from cytotriage.common.errors import Refusal, RefusedError, TransientError
from cytotriage.slides.decoding.canvas import Canvas, overlap
from cytotriage.slides.decoding.grid import divide_up
from cytotriage.slides.scaling import resize_region, stored_downsample
from cytotriage.slides.slide import Box, Region, Slide, SlideInfo

TILE_PX = 512
# If a tile needs more decoded pixels than this, it is built from four tiles of the next finer level, and cached.
_MAX_STORED_PIXELS = 20_000_000
_BUILT_TILES_KEPT = 64
_BUILD_WITHIN_S = 10.0


class Tile(NamedTuple):
    plane: int
    level: int
    column: int
    row: int


def read_tile(slide: Slide, tile: Tile) -> Region:
    """Returns one tile. Raises TransientError if a missing level is not built yet. The next call resumes the build."""
    if not 0 <= tile.level <= _top_level(slide.info) or not (box := _box(slide.info, tile)):
        raise RefusedError(Refusal.NOT_FOUND, "The slide has no such tile.")
    if _is_cheap(slide, tile, box):
        return _read_stored(slide, tile, box)
    return _built_tiles.setdefault(slide, _BuiltTiles()).get(slide, tile, box)


def _top_level(info: SlideInfo) -> int:
    return (max(info.width_px, info.height_px) - 1).bit_length()


def _downsample(info: SlideInfo, level: int) -> int:
    return 1 << (_top_level(info) - level)


def _extent(info: SlideInfo, level: int) -> Box:
    return Box(0, 0, *(divide_up(side_px, _downsample(info, level)) for side_px in (info.width_px, info.height_px)))


def _box(info: SlideInfo, tile: Tile) -> Box | None:
    return overlap(Box(tile.column * TILE_PX, tile.row * TILE_PX, TILE_PX, TILE_PX), _extent(info, tile.level))


def _is_cheap(slide: Slide, tile: Tile, box: Box) -> bool:
    downsample = _downsample(slide.info, tile.level)
    ratio = downsample / stored_downsample(slide.stored_downsamples(tile.plane), downsample)
    return box.width * box.height * ratio**2 <= _MAX_STORED_PIXELS


def _read_stored(slide: Slide, tile: Tile, box: Box) -> Region:
    """Reads a tile from a level that the file stores.

    Files round a level's size down, but Deep Zoom rounds it up, so the last row or column may be repeated.
    """
    downsample = _downsample(slide.info, tile.level)
    right, bottom = (max(1, side_px // downsample) for side_px in (slide.info.width_px, slide.info.height_px))
    x, y = min(box.x, right - 1), min(box.y, bottom - 1)
    stored = Box(x, y, min(box.width, right - x), min(box.height, bottom - y))
    (region,) = slide.read([stored], downsample=downsample, plane=tile.plane)
    added_px = (0, box.height - stored.height), (0, box.width - stored.width)
    masks = (None if mask is None else np.pad(mask, added_px, "edge") for mask in (region.damaged, region.unscanned))
    return Region(np.pad(region.pixels, (*added_px, (0, 0)), "edge"), *masks)


class _BuiltTiles:
    """Builds and caches the levels that a file lacks. One thread builds at a time, so no work is repeated."""

    def __init__(self) -> None:
        self._regions: LRUCache[Tile, Region] = LRUCache(_BUILT_TILES_KEPT)
        self._lock = threading.Lock()

    def get(self, slide: Slide, tile: Tile, box: Box) -> Region:
        deadline_s = time.monotonic() + _BUILD_WITHIN_S
        if not self._lock.acquire(timeout=_BUILD_WITHIN_S):
            raise _not_ready()
        try:
            return self._build(slide, tile, box, deadline_s)
        finally:
            self._lock.release()

    def _build(self, slide: Slide, tile: Tile, box: Box, deadline_s: float) -> Region:
        if _is_cheap(slide, tile, box):
            return _read_stored(slide, tile, box)
        if tile in self._regions:
            return self._regions[tile]
        below = _extent(slide.info, tile.level + 1)
        x, y = 2 * box.x, 2 * box.y
        canvas = Canvas(Box(x, y, min(2 * box.width, below.width - x), min(2 * box.height, below.height - y)), below)
        for down, across in product(range(2), repeat=2):
            quarter = Tile(tile.plane, tile.level + 1, 2 * tile.column + across, 2 * tile.row + down)
            if where := _box(slide.info, quarter):
                canvas.paste(where, self._build(slide, quarter, where, deadline_s))
        region = self._regions[tile] = resize_region(canvas.finish(), box.width, box.height)
        # Checked after the work, so that every request makes progress.
        if time.monotonic() >= deadline_s:
            raise _not_ready()
        return region


def _not_ready() -> TransientError:
    return TransientError("The file has no pyramid, and its overview is still being made. Try again.")


_built_tiles: WeakKeyDictionary[Slide, _BuiltTiles] = WeakKeyDictionary()
