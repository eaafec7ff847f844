"""A level that stores red, green and blue as three grey images, as Bio-Formats often writes it."""

from collections.abc import Iterable, Sequence
from functools import reduce

import numpy as np

from cytotriage.common.arrays import Mask
from cytotriage.slides.decoding.canvas import WHITE
from cytotriage.slides.decoding.segment_level import SegmentLevel
from cytotriage.slides.slide import Box, Region


class SeparateColoursLevel:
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
