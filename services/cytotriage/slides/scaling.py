"""Reads at any scale from the levels that a file stores."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Protocol

import numpy as np

from cytotriage.common.arrays import Mask, Rgb
from cytotriage.slides.black_fill import with_black_fill_unscanned
from cytotriage.slides.decoding.canvas import Canvas, Colour, overlap
from cytotriage.slides.slide import Box, Region

LEVEL_TOLERANCE = 1.02
STRIP_PIXELS = 1 << 22
# When shrinking by more than this, source rows are narrowed as they arrive, so that waiting rows take less memory.
NARROW_FIRST_RATIO = 8


class Level(Protocol):
    """One stored resolution of one focal plane."""

    @property
    def background(self) -> Colour: ...

    @property
    def reductions(self) -> Sequence[int]:
        """The factors by which decoding can shrink it."""

    @property
    def segment_height_px(self) -> int: ...

    @property
    def blurs_colour(self) -> bool:
        """Whether it may store colour at half the resolution."""

    def extent(self, reduction: int) -> Box: ...

    def cut(self, boxes: Sequence[Box], reduction: int) -> list[Region]: ...


def level_downsample(full: Box, level: Box) -> float | None:
    """Returns the downsample of `level`, allowing for rounding. None if its shape differs from that of `full`."""
    ratio = max(full.width, full.height) / max(level.width, level.height)
    for downsample, slack_px in (2 ** round(math.log2(ratio)), 1.5), (max(1, round(ratio)), 1), (ratio, 2):
        if max(abs(full.width / downsample - level.width), abs(full.height / downsample - level.height)) < slack_px:
            return float(downsample)
    return None


def stored_downsample(stored: Iterable[float], downsample: float) -> float:
    """Returns the coarsest of the `stored` downsamples that is fine enough."""
    return max(scale for scale in stored if scale <= max(1.0, downsample * LEVEL_TOLERANCE))


def read_scaled(levels: Mapping[float, Level], boxes: Sequence[Box], downsample: float) -> list[Region]:
    """Reads `boxes` at any downsample. `levels` is keyed by downsample, and includes 1."""
    return [with_black_fill_unscanned(region, downsample) for region in _read_as_stored(levels, boxes, downsample)]


def _read_as_stored(levels: Mapping[float, Level], boxes: Sequence[Box], downsample: float) -> list[Region]:
    if not 0 < downsample < math.inf:
        raise ValueError(f"downsample must be positive, not {downsample}")
    stored = stored_downsample(levels, downsample)
    level = levels[stored]
    reduction = int(stored_downsample(level.reductions, downsample / stored))
    ratio = downsample / (stored * reduction)
    source = level.extent(reduction)
    if abs(ratio - 1) * max(source.width, source.height) <= 1 and abs(ratio - 1) < LEVEL_TOLERANCE - 1:
        return level.cut(boxes, reduction)

    image = Box(0, 0, max(1, round(source.width / ratio)), max(1, round(source.height / ratio)))
    canvases = [Canvas(box, image, level.background) for box in boxes]
    targets = [(canvas, canvas.inside) for canvas in canvases if canvas.inside]
    if targets:
        (_shrink if ratio > 1 else _enlarge)(level, reduction, ratio, targets)
    return [canvas.finish() for canvas in canvases]


def read_sharp(levels: Mapping[float, Level], boxes: Sequence[Box], downsample: float) -> list[Region]:
    """Like `read_scaled`, but from a finer level if the usual level blurs colour.

    Where the finer level lacks pixels, the usual level's pixels are kept: they may show that cells are hidden there.
    Black fill is given the background colour, so that it is not taken for a dye.
    """
    import cv2

    regions, stored = _read_as_stored(levels, boxes, downsample), stored_downsample(levels, downsample)
    if stored > stored_downsample(levels, downsample / 2) and levels[stored].blurs_colour:
        finer = {scale: level for scale, level in levels.items() if scale < stored}
        for index, sharp in enumerate(_read_as_stored(finer, boxes, downsample)):
            for lacking in sharp.damaged, sharp.unscanned:
                if lacking is not None:
                    cv2.copyTo(regions[index].pixels, lacking.view(np.uint8), sharp.pixels)
            regions[index] = replace(regions[index], pixels=sharp.pixels)
    return [_without_black_fill(region, downsample, levels[1].background) for region in regions]


def _without_black_fill(region: Region, downsample: float, background: Colour) -> Region:
    import cv2

    marked = with_black_fill_unscanned(region, downsample)
    if marked.black is not None:
        blank = np.tile(np.array(background, np.uint8), (*marked.black.shape, 1))
        cv2.copyTo(blank, marked.black.view(np.uint8), marked.pixels)
    return marked


def _shrink(level: Level, reduction: int, ratio: float, targets: list[tuple[Canvas, Box]]) -> None:
    """Shrinks the level in strips of whole segments, so that each segment is decoded once and few are in memory."""
    shrinkers = [_Shrinker(canvas, box, ratio, level.extent(reduction)) for canvas, box in targets]
    windows = [shrinker.source for shrinker in shrinkers]
    top, bottom = min(box.y for box in windows), max(box.y + box.height for box in windows)
    step = max(1, level.segment_height_px // reduction)
    strip_height = step * max(1, STRIP_PIXELS // (step * sum(box.width for box in windows)))
    if sum(box.width * box.height for box in windows) <= STRIP_PIXELS:
        strip_height = bottom
    for y in range(top - top % step, bottom, strip_height):
        strip = Box(0, y, level.extent(reduction).width, strip_height)
        parts = {shrinker: part for shrinker in shrinkers if (part := overlap(shrinker.source, strip))}
        for shrinker, rows in zip(parts, level.cut(list(parts.values()), reduction), strict=True):
            shrinker.feed(rows)


class _Shrinker:
    """Averages source rows into one box as they arrive. Its edges fall on the nearest source pixel."""

    def __init__(self, canvas: Canvas, box: Box, ratio: float, level: Box) -> None:
        self._canvas, self._box, self._ratio = canvas, box, ratio
        left, right = np.minimum(np.rint(np.array([box.x, box.x + box.width]) * ratio), [level.width - 1, level.width])
        self._edges = np.rint(np.arange(box.y, box.y + box.height + 1) * ratio).astype(int).clip(max=level.height - 1)
        self._edges[-1] = min(level.height, round((box.y + box.height) * ratio))
        top, bottom = self._edges[[0, -1]].tolist()
        self.source = Box(int(left), top, int(right - left), bottom - top)
        self._rows_done = 0
        self._waiting: Region | None = None

    def feed(self, rows: Region) -> None:
        if self._ratio > NARROW_FIRST_RATIO:
            rows = resize_region(rows, self._box.width, len(rows.pixels))
        if self._waiting:
            rows = _stack(self._waiting, rows)
        top = self._edges[self._rows_done]
        complete = int(np.searchsorted(self._edges, top + len(rows.pixels), side="right")) - 1
        used = self._edges[complete] - top
        if used:
            where = Box(self._box.x, self._box.y + self._rows_done, self._box.width, complete - self._rows_done)
            self._canvas.paste(where, resize_region(_rows(rows, slice(used)), where.width, where.height))
            self._rows_done = complete
        self._waiting = _rows(rows, slice(used, None)) if used < len(rows.pixels) else None


def _enlarge(level: Level, reduction: int, ratio: float, targets: list[tuple[Canvas, Box]]) -> None:
    import cv2  # not at the top: the scanner's PC opens slides without it

    extent = level.extent(reduction)
    windows = []
    for _, box in targets:
        left, top = (max(0, math.floor(edge * ratio) - 1) for edge in (box.x, box.y))
        right = min(extent.width, math.ceil((box.x + box.width) * ratio) + 1)
        bottom = min(extent.height, math.ceil((box.y + box.height) * ratio) + 1)
        windows.append(Box(left, top, right - left, bottom - top))
    for (canvas, box), source, region in zip(targets, windows, level.cut(windows, reduction), strict=True):
        # The half pixels put pixel centres, not corners, on the grid.
        shift_x, shift_y = (box.x + 0.5) * ratio - 0.5 - source.x, (box.y + 0.5) * ratio - 0.5 - source.y
        warp = partial(
            cv2.warpAffine,
            M=np.array([[ratio, 0, shift_x], [0, ratio, shift_y]]),
            dsize=(box.width, box.height),
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REPLICATE,
        )
        canvas.paste(box, _resample(region, warp))


def resize_region(region: Region, width_px: int, height_px: int) -> Region:
    import cv2

    return _resample(region, partial(cv2.resize, dsize=(width_px, height_px), interpolation=cv2.INTER_AREA))


def _resample(region: Region, resample: Callable[[Rgb], Rgb]) -> Region:
    """Resamples a region and its masks. A pixel is damaged if any source pixel is, and unscanned only if all are.

    Both rules keep a mask from hiding a cell.
    """
    damaged = None if region.damaged is None else resample(region.damaged.astype(np.float32)) > 0
    unscanned = None if region.unscanned is None else resample((~region.unscanned).astype(np.float32)) == 0
    return Region(resample(region.pixels), damaged, unscanned)


def _rows(region: Region, rows: slice) -> Region:
    masks = (None if mask is None else mask[rows] for mask in (region.damaged, region.unscanned))
    return Region(region.pixels[rows], *masks)


def _stack(upper: Region, lower: Region) -> Region:
    def stack_masks(*masks: Mask | None) -> Mask | None:
        if all(mask is None for mask in masks):
            return None
        shapes = upper.pixels.shape[:2], lower.pixels.shape[:2]
        return np.vstack([np.zeros(s, bool) if mask is None else mask for mask, s in zip(masks, shapes, strict=True)])

    pixels = np.vstack([upper.pixels, lower.pixels])
    return Region(pixels, stack_masks(upper.damaged, lower.damaged), stack_masks(upper.unscanned, lower.unscanned))
