"""The tile stage: screens a band, and cuts from full resolution only the windows that are worth scoring."""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import product

import cv2
import numpy as np

from cytotriage.common.arrays import Floats, Grey, Mask, Rgb
from cytotriage.detection.colours import SlideColours
from cytotriage.detection.geometry import BLOCK_PX, COARSE_PX, CROP_PX, MAP_PX, TILE_PX, Frame, coarse, grown
from cytotriage.detection.screen import Maps, Screened, on_glass, screen_band
from cytotriage.slides.slide import Box, Defects, Region, Slide

MARGIN_PX = CROP_PX // 2
_AUDITED_SHARE = 0.01
_CONTENT_FOR_COUNT = 220_000  # about 300 cells, in the units of the content map
_TILES_FOR_COUNT = (48, 400)
_MIN_TILES_A_BAND = 4  # two pairs, so that one of the two strata is sure to give one
_PIXELS_A_BATCH = 4_000_000
# A segment that two reads share is decoded twice, and an NDPI's segment is as wide as three batches of whole tiles.
_BATCHES_A_READ = 4


@dataclass(frozen=True)
class Target:
    core: Box
    """Where nuclei are looked for, in model pixels."""
    plane: int
    is_candidate: bool
    """False for a sampled tile, which is scored to check that the screen misses nothing."""
    tiles_represented: float = 0.0
    """For a tile that is counted: how many like it there are in its band."""
    content: float = 0.0
    """For a tile that is counted: the sum of the content map over it."""
    is_plain: bool = False
    """Neither stained nor counted, so only a tile network need look at it."""


@dataclass(frozen=True)
class Window:
    target: Target
    pixels: Rgb
    """The core and MARGIN_PX around it."""
    is_whole: bool


@dataclass(frozen=True)
class BandPlan:
    maps: Maps
    defects: Defects
    targets: list[Target]


def plan_band(
    slide: Slide, frame: Frame, colours: SlideColours, band: Box, *, exhaustive: bool, whole_tiles: bool
) -> BandPlan:
    """Screens a band and lists what to score: whole tiles for a tile network, or else only their stained parts."""
    _keep_freed_memory()
    planes = range(len(slide.info.planes_z_um))
    screened = [_screen_plane(slide, frame, colours, band, plane) for plane in planes]
    defects = slide.check(frame.stored_rows(band))  # after the screen, so that OpenSlide need not decode the rows again
    maps = Maps.across_planes(screened)
    content = _tile_sums(maps.content)
    kept, targets = _tile_sums(maps.chromogen) > 0, []
    if exhaustive and not whole_tiles:
        weights = (content > 0).astype(float)
    else:
        weights = _sample(content, kept, band.height / frame.bounds.height, np.random.default_rng(band.y))
    candidates = content > 0 if exhaustive else kept & whole_tiles
    if not (exhaustive or whole_tiles):
        targets = [Target(core, plane, True) for plane in planes for core in _cores(screened[plane].keep, band)]
    for plane, (row, column) in product(planes, np.argwhere(candidates | (weights > 0)).tolist()):
        tile, at = Box(band.x + column * TILE_PX, band.y + row * TILE_PX, TILE_PX, TILE_PX), (row, column)
        is_plain = not (kept[at] or weights[at])
        targets.append(Target(tile, plane, bool(candidates[at]), float(weights[at]), float(content[at]), is_plain))
    return BandPlan(maps, defects, targets)


def cut_windows(slide: Slide, frame: Frame, colours: SlideColours, targets: list[Target]) -> Iterator[list[Window]]:
    """Yields the targets' pixels in bounded batches. Neighbours share a read, so that a segment is decoded once."""
    for plane in sorted({target.plane for target in targets}):
        batches = [*_batches(sorted((each for each in targets if each.plane == plane), key=lambda each: each.core))]
        for first in range(0, len(batches), _BATCHES_A_READ):
            together = batches[first : first + _BATCHES_A_READ]
            boxes = [grown(target.core, MARGIN_PX) for batch in together for target in batch]
            regions = deque(slide.read(boxes, downsample=frame.downsample, plane=plane))
            for batch in together:
                yield [_window(target, regions.popleft(), colours) for target in batch]


@cache
def _keep_freed_memory() -> None:
    """Makes glibc keep a band's memory for the next band. Faulting it in again took a tenth of an SVS's time.

    glibc keeps up to twice the largest block that has been freed, and counts only blocks of up to 32 MiB.
    """
    np.empty(31 << 20, np.uint8)


def _batches(targets: list[Target]) -> Iterator[list[Target]]:
    first = batch_px = 0
    for end, target in enumerate(targets, start=1):
        batch_px += math.prod(grown(target.core, MARGIN_PX)[2:])
        if end == len(targets) or batch_px > _PIXELS_A_BATCH:
            yield targets[first:end]
            first, batch_px = end, 0


def _window(target: Target, region: Region, colours: SlideColours) -> Window:
    return Window(target, on_glass(region, colours), region.damaged is None)


def _screen_plane(slide: Slide, frame: Frame, colours: SlideColours, band: Box, plane: int) -> Screened:
    (region,) = slide.read_sharp([coarse(band)], downsample=frame.downsample * COARSE_PX, plane=plane)
    return screen_band(region, colours)


def _tile_sums(grey: Grey) -> Floats:
    side = TILE_PX // MAP_PX
    return np.asarray(grey.reshape(len(grey) // side, side, -1, side).sum(axis=(1, 3), dtype=float))


def _sample(content: Floats, kept: Mask, share_of_slide: float, rng: np.random.Generator) -> Floats:
    """Samples the kept and the screened-out tiles in proportion to their content, and returns their weights.

    Tiles are drawn in pairs, side by side, because the second costs little more to decode.
    """
    rows, columns = content.shape
    weights = np.zeros(content.shape)
    if not content.any():
        return weights
    tiles = np.count_nonzero(content)
    # A scant slide needs more tiles, to see enough cells for a count.
    tiles_for_count = np.clip(_CONTENT_FOR_COUNT / (content.sum() / tiles), *_TILES_FOR_COUNT)
    rate = max(_AUDITED_SHARE, max(tiles_for_count * share_of_slide, _MIN_TILES_A_BAND) / tiles)
    if rate > 0.5:
        return (content > 0).astype(float)
    for stratum in content * kept, content * ~kept:
        # By column, so that the sample spreads across the slide.
        pairs = np.add.reduceat(stratum, np.arange(0, columns, 2), axis=1).T.ravel()
        if pairs.any():
            step = pairs.sum() / (rate * np.count_nonzero(pairs))
            drawn = np.searchsorted(pairs.cumsum(), np.arange(rng.uniform(0, step), pairs.sum(), step), side="right")
            pair_weights = np.bincount(drawn, step / pairs[drawn], len(pairs))
            weights += pair_weights.reshape(-1, rows).T.repeat(2, axis=1)[:, :columns] * (stratum > 0)
    return weights


def _cores(keep: Mask, band: Box) -> Iterator[Box]:
    """Yields a box around each group of kept blocks, or around each tile-sized part of a large group."""
    near = cv2.dilate(keep.view(np.uint8), np.ones((3, 3), np.uint8))  # joins the scattered blocks of one cell
    side = TILE_PX // BLOCK_PX
    for contour in cv2.findContours(near, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        left, top, width, height = cv2.boundingRect(contour)
        group = keep.view(np.uint8)[top : top + height, left : left + width]
        for y, x in product(range(0, height, side), range(0, width, side)):
            part = Box(*(blocks * BLOCK_PX for blocks in cv2.boundingRect(group[y : y + side, x : x + side])))
            if part.width:
                yield part._replace(x=band.x + (left + x) * BLOCK_PX + part.x, y=band.y + (top + y) * BLOCK_PX + part.y)
