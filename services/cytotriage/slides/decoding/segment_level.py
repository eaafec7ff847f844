"""Reads one stored resolution of one focal plane, by decoding only the segments that are asked for."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, reduce
from itertools import islice

import numpy as np

from cytotriage.common.arrays import Mask, Rgb
from cytotriage.slides.decoding.canvas import WHITE, Canvas, window
from cytotriage.slides.decoding.codecs import Chunk, Codec
from cytotriage.slides.decoding.grid import Block, SegmentGrid, divide_up
from cytotriage.slides.limits import MAX_SEGMENT_BYTES, require_at_most
from cytotriage.slides.refusals import corrupt
from cytotriage.slides.slide import Box, Defects, Region
from cytotriage.slides.source import CHUNK_BYTES, Integers, SlideBytes

# Special segment lengths. ABSENT: the scanner left the segment out. LOST: it should be there, and is not.
ABSENT, LOST = 0, -1
_PREFETCH_SPAN_BYTES = 24 << 20


class SegmentLevel:
    background = WHITE

    def __init__(self, data: SlideBytes, codec: Codec, offsets: Integers, lengths: Integers) -> None:
        """`offsets` and `lengths` list the segments row by row."""
        self._data, self.codec = data, codec
        self.grid = grid = codec.grid
        self.reductions = codec.reductions
        self.segment_height_px = grid.segment_height_px
        if not len(offsets) == len(lengths) == grid.count:
            raise corrupt("its list of tiles does not match its size")
        self.busiest_segment = int(lengths.argmax())
        require_at_most(lengths[self.busiest_segment], MAX_SEGMENT_BYTES, "bytes in one tile or strip")
        self.offsets = offsets.reshape(grid.rows, grid.columns)
        self.lengths = lengths.reshape(grid.rows, grid.columns)

    @property
    def parts(self) -> Sequence["SegmentLevel"]:
        """The sets of segments in which the level is stored: one here, and three in a SeparateColoursLevel."""
        return (self,)

    @property
    def busiest_range(self) -> tuple[int, int]:
        """The offset and length of the segment with the most bytes, and so the most detail."""
        return int(self.offsets.flat[self.busiest_segment]), int(self.lengths.flat[self.busiest_segment])

    @cached_property
    def blurs_colour(self) -> bool:
        offset, length = self.busiest_range
        return length > 0 and self.codec.blurs_colour(lambda: self._data.read_at(offset, length))

    def extent(self, reduction: int = 1) -> Box:
        grid = self.grid.reduced(reduction)
        return Box(0, 0, grid.width_px, grid.height_px)

    def cut(self, boxes: Sequence[Box], reduction: int) -> list[Region]:
        grid, image = self.grid.reduced(reduction), self.extent(reduction)
        canvases = [Canvas(box, image) for box in boxes]
        overlapping = [canvas for canvas in canvases if canvas.inside]
        wanted = [grid.block(canvas.inside) for canvas in canvases if canvas.inside]
        if wanted:
            tops, lefts, heights, widths = np.array(wanted).T
            bottoms, rights = tops + heights, lefts + widths
            blocks = self._plan(wanted, reduction)
            scratch = np.empty(3 * grid.segment_pixels * max(block.rows * block.columns for block in blocks), np.uint8)
            for block, segments in self._fetch(blocks):
                touched = (tops < block.row + block.rows) & (bottoms > block.row)
                touched &= (lefts < block.column + block.columns) & (rights > block.column)
                targets = [overlapping[index] for index in touched.nonzero()[0].tolist()]
                self._paint(targets, block, segments, grid, reduction, scratch)
        return [canvas.finish() for canvas in canvases]

    def prefetch(self, rows_px: range) -> None:
        rows = slice(max(0, rows_px.start) // self.segment_height_px, divide_up(rows_px.stop, self.segment_height_px))
        stored = self.lengths[rows] > 0
        for _ in self._data.read_spans(self.offsets[rows][stored], self.lengths[rows][stored], _PREFETCH_SPAN_BYTES):
            pass

    def check(self, rows_px: range) -> Defects:
        """Returns the defects of the segments that begin in these rows."""
        top, bottom = (divide_up(row, self.grid.segment_height_px) for row in (rows_px.start, rows_px.stop))
        lengths = self.lengths[top:bottom]
        damaged, stored = lengths == LOST, np.flatnonzero(lengths > 0)
        first = top * self.grid.columns
        for offset, span, held in self._data.read_spans(self.offsets.ravel()[first + stored], lengths.ravel()[stored]):
            damaged.flat[[index - first for index in self._find_damage(span, offset, first + stored[held])]] = True
        return Defects(self.grid.boxes(damaged, top), self.grid.boxes(lengths == ABSENT, top))

    def _find_damage(self, data: bytes, data_offset: int, indices: Integers) -> list[int]:
        """Returns the `indices` whose segments are damaged. All of those segments lie within `data`."""
        starts = self.offsets.ravel()[indices] - data_offset
        ends = starts + self.lengths.ravel()[indices]
        suspect = self.codec.suspects(Chunk(data, starts, ends), indices)
        reduction = self.codec.checking_reduction
        scratch = np.empty(3 * self.grid.reduced(reduction).segment_pixels, np.uint8)

        def is_damaged(index: int, start: int, end: int) -> bool:
            try:
                self.codec.decode([data[start:end]], Block(*divmod(index, self.grid.columns)), reduction, scratch)
            except ValueError:
                return True
            return False

        segments = np.column_stack([indices, starts, ends])
        damaged = [segment[0] for segment in segments[suspect].tolist() if is_damaged(*segment)]
        if damaged:
            # The damage may be in shared tables, or wider than the cheap test shows, so decode the others too.
            damaged += [segment[0] for segment in segments[~suspect].tolist() if is_damaged(*segment)]
        return damaged

    def _plan(self, wanted: Sequence[Block], reduction: int) -> list[Block]:
        """Returns the blocks to decode, from top to bottom. They hold each wanted segment once."""
        top = min(block.row for block in wanted)
        needed: Mask = np.zeros((max(block.row + block.rows for block in wanted) - top, self.grid.columns), bool)
        for row, column, rows, columns in wanted:
            needed[row - top : row - top + rows, column : column + columns] = True
        return sorted(Block(top + row, *rest) for row, *rest in self.codec.plan(needed, reduction))

    def _fetch(self, blocks: Sequence[Block]) -> Iterator[tuple[Block, list[bytes]]]:
        """Yields each block's segments, reading a few megabytes at a time."""
        places = [block.slices for block in blocks]
        offsets = np.concatenate([self.offsets[place] for place in places], axis=None)
        lengths = np.concatenate([self.lengths[place] for place in places], axis=None).clip(min=0)
        batches = np.split(np.arange(len(offsets)), np.flatnonzero(np.diff(np.cumsum(lengths) // CHUNK_BYTES)) + 1)
        segments = (segment for batch in batches for segment in self._data.read_ranges(offsets[batch], lengths[batch]))
        for block in blocks:
            yield block, list(islice(segments, block.rows * block.columns))

    def _paint(
        self,
        canvases: Sequence[Canvas],
        block: Block,
        segments: list[bytes],
        grid: SegmentGrid,
        reduction: int,
        scratch: Rgb,
    ) -> None:
        where, first = grid.box(block), canvases[0]
        in_place = (
            self.codec.decodes_in_place
            and (where.x, where.width) == (first.box.x, first.box.width)
            and first.box.y <= where.y <= first.box.y + first.box.height - where.height
        )
        try:
            if not all(segments):
                raise ValueError("a segment with no bytes")
            buffer = first.pixels[window(where, first.box)].reshape(-1) if in_place else scratch
            region = Region(self.codec.decode(segments, block, reduction, buffer))
        except ValueError:
            if len(segments) == 1:
                for canvas in canvases:
                    canvas.mark_missing(where, damaged=self.lengths[block.row, block.column] != ABSENT)
                return
            for single, segment in zip(block.split(1, 1), segments, strict=True):
                self._paint(canvases, single, [segment], grid, reduction, scratch)
        else:
            for canvas in canvases[in_place:]:
                canvas.paste(where, region)


class SeparateColoursLevel:
    """A level that stores red, green and blue as three grey images, as Bio-Formats often writes it."""

    background = WHITE
    blurs_colour = False

    def __init__(self, parts: Sequence[SegmentLevel]) -> None:
        self.parts = parts
        self.reductions = parts[0].reductions
        self.segment_height_px = parts[0].segment_height_px

    def extent(self, reduction: int = 1) -> Box:
        return self.parts[0].extent(reduction)

    def cut(self, boxes: Sequence[Box], reduction: int) -> list[Region]:
        regions = []
        for colours in zip(*(part.cut(boxes, reduction) for part in self.parts), strict=True):
            pixels = np.dstack([colour.pixels[..., 0] for colour in colours])
            damaged = _union(colour.damaged for colour in colours)
            unscanned = _union(colour.unscanned for colour in colours)
            if (missing := _union([damaged, unscanned])) is not None:
                pixels[missing] = self.background
            regions.append(Region(pixels, damaged, unscanned))
        return regions


def _union(masks: Iterable[Mask | None]) -> Mask | None:
    present = [mask for mask in masks if mask is not None]
    return reduce(np.logical_or, present) if present else None
