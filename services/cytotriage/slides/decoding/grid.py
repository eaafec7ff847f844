"""The geometry of an image that is stored as tiles, strips or restart segments."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cytotriage.common.arrays import Mask
from cytotriage.slides.limits import MAX_SEGMENT_PIXELS, MAX_SEGMENTS, require_at_most, require_sane_size
from cytotriage.slides.refusals import corrupt
from cytotriage.slides.slide import Box


class Block(NamedTuple):
    """A rectangle of segments."""

    row: int
    column: int
    rows: int = 1
    columns: int = 1

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.row, self.row + self.rows), slice(self.column, self.column + self.columns)

    def split(self, max_rows: int, max_columns: int) -> list["Block"]:
        """Cuts the block into parts of at most this size, row by row."""
        bottom, right = self.row + self.rows, self.column + self.columns
        return [
            Block(row, column, min(max_rows, bottom - row), min(max_columns, right - column))
            for row in range(self.row, bottom, max_rows)
            for column in range(self.column, right, max_columns)
        ]


@dataclass(frozen=True)
class SegmentGrid:
    width_px: int
    height_px: int
    segment_width_px: int
    segment_height_px: int

    def __post_init__(self) -> None:
        require_sane_size(self.width_px, self.height_px)
        if min(self.segment_width_px, self.segment_height_px) < 1:
            raise corrupt("its tiles have no pixels")
        require_at_most(self.segment_pixels, MAX_SEGMENT_PIXELS, "pixels in one tile or strip")
        require_at_most(self.count, MAX_SEGMENTS, "tiles")

    @cached_property
    def rows(self) -> int:
        return divide_up(self.height_px, self.segment_height_px)

    @cached_property
    def columns(self) -> int:
        return divide_up(self.width_px, self.segment_width_px)

    @property
    def count(self) -> int:
        return self.rows * self.columns

    @property
    def segment_pixels(self) -> int:
        return self.segment_width_px * self.segment_height_px

    def reduced(self, reduction: int) -> "SegmentGrid":
        sides_px = self.width_px, self.height_px, self.segment_width_px, self.segment_height_px
        return SegmentGrid(*(divide_up(side, reduction) for side in sides_px))

    def box(self, block: Block) -> Box:
        """Returns the pixels of `block` that lie in the image."""
        x, y = block.column * self.segment_width_px, block.row * self.segment_height_px
        width = min(block.columns * self.segment_width_px, self.width_px - x)
        return Box(x, y, width, min(block.rows * self.segment_height_px, self.height_px - y))

    def block(self, box: Box) -> Block:
        """Returns the segments under `box`, which must lie in the image."""
        row, column = box.y // self.segment_height_px, box.x // self.segment_width_px
        rows = divide_up(box.y + box.height, self.segment_height_px) - row
        return Block(row, column, rows, divide_up(box.x + box.width, self.segment_width_px) - column)

    def boxes(self, chosen: Mask, top_row: int = 0) -> tuple[Box, ...]:
        return tuple(self.box(block._replace(row=top_row + block.row)) for block in column_runs(chosen))


def divide_up(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)


def column_runs(chosen: Mask) -> list[Block]:
    """Covers the chosen segments with blocks one column wide."""
    columns, edges = np.nonzero(np.diff(chosen.T, axis=1, prepend=False, append=False))
    runs = zip(edges[::2].tolist(), edges[1::2].tolist(), columns[::2].tolist(), strict=True)
    return [Block(top, column, bottom - top) for top, bottom, column in runs]


def row_runs(chosen: Mask) -> list[Block]:
    """Covers the chosen segments with blocks one row high."""
    return [Block(run.column, run.row, 1, run.rows) for run in column_runs(chosen.T)]
