"""Stitches a level whose camera images overlap on the glass, but are stored side by side."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cytotriage.common.arrays import Floats, Mask
from cytotriage.slides.decoding.canvas import WHITE, Canvas, Colour, window
from cytotriage.slides.decoding.grid import Block, divide_up
from cytotriage.slides.decoding.segment_level import SegmentLevel
from cytotriage.slides.slide import Box, Defects, Region
from cytotriage.slides.source import Integers

_MAX_BLANK_RANGE = 25  # in grey levels


class Pieces(NamedTuple):
    """Rectangles of a stored image, and where each belongs. Each array has a row (x, y) for each piece, in pixels."""

    sources_px: Floats
    targets_px: Floats
    sizes_px: Floats

    def reduced(self, downsample: float) -> "Pieces":
        return Pieces(*(pixels / downsample for pixels in self))

    def leave_only_blanks(self, stored: SegmentLevel) -> bool:
        """Returns whether the stored tiles that no piece takes are blank, judged by the busiest. None is ever read."""
        grid, lengths = stored.grid, stored.lengths.copy()
        tile_px = grid.segment_width_px, grid.segment_height_px
        corners = np.hstack([self.sources_px // tile_px, np.ceil((self.sources_px + self.sizes_px) / tile_px)])
        for left, top, right, bottom in corners.astype(int).tolist():
            lengths[top:bottom, left:right] = 0
        if lengths.max() <= 0:
            return True
        (tile,) = stored.cut([grid.box(Block(*divmod(int(lengths.argmax()), grid.columns)))], 1)
        return bool(np.ptp(tile.pixels[..., 1]) <= _MAX_BLANK_RANGE)


class MosaicLevel:
    """A level made of pieces of a stored one. Later pieces cover earlier ones, and what none covers is unscanned.

    Pieces are put on the nearest whole pixel, so that no pixel is resampled.
    """

    def __init__(
        self, stored: SegmentLevel, pieces: Pieces, size_px: tuple[int, int], background: Colour = WHITE
    ) -> None:
        self.stored, self.background, self._pieces = stored, background, pieces
        self.grid = replace(stored.grid, width_px=size_px[0], height_px=size_px[1])
        self.lengths, self.reductions = stored.lengths, stored.reductions
        self.segment_height_px = stored.segment_height_px
        self._placements: dict[int, _Placement] = {}

    @property
    def parts(self) -> Sequence["MosaicLevel"]:
        return (self,)

    @property
    def blurs_colour(self) -> bool:
        return self.stored.blurs_colour

    @property
    def telling_piece(self) -> Box:
        """The piece that best shows whether another level is placed alike: a busy one that has moved far."""
        placement, grid = self._placement(1), self.stored.grid
        columns, rows = ((placement.starts + placement.shifts) // (grid.segment_width_px, grid.segment_height_px)).T
        lengths = self.lengths[rows, columns]
        # No share of the pieces is sure to be busy: a small deposit lies on very few of them.
        busy = np.flatnonzero(lengths >= (np.median(lengths) + lengths.max()) / 2)
        index = busy[np.abs(placement.shifts[busy]).sum(axis=1).argmax()]
        start = placement.starts[index].clip(min=0)
        return Box(*start.tolist(), *(placement.ends[index] - start).tolist())

    def extent(self, reduction: int = 1) -> Box:
        return Box(0, 0, divide_up(self.grid.width_px, reduction), divide_up(self.grid.height_px, reduction))

    def cut(self, boxes: Sequence[Box], reduction: int) -> list[Region]:
        placement = self._placement(reduction)
        wanted = [placement.under(box) for box in boxes]
        regions = iter(self.stored.cut([source for pieces in wanted for source, _ in pieces], reduction))
        return [
            _stitched(box, [(target, next(regions)) for _, target in pieces], self.background)
            for box, pieces in zip(boxes, wanted, strict=True)
        ]

    def prefetch(self, rows_px: range) -> None:
        if pieces := self._placement(1).under(Box(0, rows_px.start, self.grid.width_px, len(rows_px))):
            self.stored.prefetch(range(min(box.y for box, _ in pieces), max(box.y + box.height for box, _ in pieces)))

    def check(self, rows_px: range) -> Defects:
        """Checks the same share of the stored rows, so that bands which cover the level check each segment once."""
        top, bottom = (row * self.stored.grid.height_px // self.grid.height_px for row in (rows_px.start, rows_px.stop))
        placement = self._placement(1)
        damaged, absent = (
            tuple(target for box in boxes for target in placement.targets_of(box))
            for boxes in self.stored.check(range(top, bottom))
        )
        return Defects(damaged, absent)

    def _placement(self, reduction: int) -> "_Placement":
        if reduction not in self._placements:
            pieces, stored = self._pieces.reduced(reduction), self.stored.extent(reduction)
            self._placements[reduction] = _Placement(pieces, stored, self.extent(reduction))
        return self._placements[reduction]


class _Placement:
    """Pieces in whole pixels: their corners in the mosaic, and the shifts from there to the stored image."""

    def __init__(self, pieces: Pieces, stored: Box, mosaic: Box) -> None:
        starts, ends = _rounded(pieces.targets_px), _rounded(pieces.targets_px + pieces.sizes_px)
        # Rounding may make a piece one pixel too long for the stored image. It then begins one pixel earlier.
        sources = _rounded(pieces.sources_px)
        sources -= (sources + ends - starts > stored[2:]) & (sources > 0)
        shifts = sources - starts
        starts, ends = starts.clip(min=0), np.minimum(ends, np.minimum(mosaic[2:], stored[2:] - shifts))
        kept = (ends > starts).all(axis=1)
        self.starts, self.ends, self.shifts = starts[kept], ends[kept], shifts[kept]
        self._by_top = np.argsort(self.starts[:, 1])
        self._tops = self.starts[self._by_top, 1]
        self._tallest_px = int((self.ends - self.starts)[:, 1].max(initial=0))

    def under(self, box: Box) -> list[tuple[Box, Box]]:
        """Returns the source and the target of each piece's part in `box`, from the lowest piece to the uppermost."""
        first, last = np.searchsorted(self._tops, (box.y - self._tallest_px, box.y + box.height))
        near = np.sort(self._by_top[first:last])
        met, starts, sizes = _clipped(self.starts[near], self.ends[near], box)
        rows = np.hstack([starts + self.shifts[near[met]], sizes, starts, sizes]).tolist()
        return [(Box(*row[:4]), Box(*row[4:])) for row in rows]

    def targets_of(self, source: Box) -> list[Box]:
        met, starts, sizes = _clipped(self.starts + self.shifts, self.ends + self.shifts, source)
        return [Box(*row) for row in np.hstack([starts - self.shifts[met], sizes]).tolist()]


def _rounded(pixels: Floats) -> Integers:
    """Rounds halves up. Rounding them to even would change a piece's size with its place."""
    return np.floor(pixels + 0.5).astype(np.int64)


def _clipped(starts: Integers, ends: Integers, box: Box) -> tuple[Mask, Integers, Integers]:
    """Returns which rectangles meet `box`, and the corner and size of their parts in it."""
    starts = np.maximum(starts, box[:2])
    sizes = np.minimum(ends, (box.x + box.width, box.y + box.height)) - starts
    met = np.asarray((sizes > 0).all(axis=1))
    return met, starts[met], sizes[met]


def _stitched(box: Box, pieces: Sequence[tuple[Box, Region]], background: Colour) -> Region:
    """Paints the pieces in order. One that the scanner left out hides nothing, and damage is never painted over."""
    if len(pieces) == 1 and pieces[0][0] == box and pieces[0][1].unscanned is None:
        return pieces[0][1]
    unscanned = np.ones((box.height, box.width), bool)
    for where, region in pieces:
        part = window(where, box)
        unscanned[part] = False if region.unscanned is None else unscanned[part] & region.unscanned
    canvas, has_gaps = Canvas(box, box, background), bool(unscanned.any())
    if has_gaps:
        canvas.mark_missing(box, damaged=False)
    for where, region in pieces:
        if region.unscanned is None:
            canvas.paste(where, Region(region.pixels))
        elif not region.unscanned.all():
            np.copyto(canvas.pixels[window(where, box)], region.pixels, where=~region.unscanned[..., None])
    damaged = None
    for where, region in pieces:
        if region.damaged is not None:
            damaged = np.zeros_like(unscanned) if damaged is None else damaged
            damaged[window(where, box)] |= region.damaged
    if damaged is not None:
        canvas.pixels[damaged] = background
    return Region(canvas.pixels, damaged, unscanned if has_gaps else None)
