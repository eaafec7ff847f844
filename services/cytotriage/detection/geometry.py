"""The scales that the stages share. "Model pixels" are those of the slide resampled to about MODEL_MPP."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import cv2

from cytotriage.common.arrays import Floats
from cytotriage.slides.slide import Box, SlideInfo

MODEL_MPP = 0.46
TILE_PX = 384
BAND_PX = 4 * TILE_PX
"""The unit of work: this many rows, across the whole slide."""
CROP_PX = 128
"""The cell network sees this square around a nucleus."""
FINDER_SHRINK = 2
"""The finder and the counter see the slide reduced by this factor."""
FINDER_STRIDE_PX = 4
"""The finder gives a value for each square of this many model pixels."""
COUNTER_STRIDE_PX = 8
"""The counter gives a value for each square of this many model pixels."""
COARSE_PX = 4
"""Model pixels across one pixel of the level that is screened."""
DYE_PATCH_PX = 64
"""The dye network sees squares of this many pixels of the screened level."""
CACHED_ROWS = 32
"""The screened level is worked on in strips of this many rows, which fit in the processor's cache."""
BLOCK_PX = 16
"""The screen keeps or drops squares of this size."""
MAP_PX = 64
"""Model pixels across one pixel of the maps of the whole slide."""

# The networks are trained over a wider range than this, so such a slide needs no resampling.
_SCALE_TOLERANCE = 1.15


@dataclass(frozen=True)
class Frame:
    """A slide in model pixels."""

    downsample: float
    """Full-resolution pixels across one model pixel."""
    mpp: float
    bounds: Box
    """The scanned part of the image, grown to whole tiles."""

    @classmethod
    def of(cls, info: SlideInfo) -> "Frame":
        downsample = downsample_for(info.mpp)
        x, y, width, height = (value / downsample / TILE_PX for value in info.bounds)
        left, top, right, bottom = math.floor(x), math.floor(y), math.ceil(x + width), math.ceil(y + height)
        bounds = Box(*(tiles * TILE_PX for tiles in (left, top, right - left, bottom - top)))
        return cls(downsample, info.mpp * downsample, bounds)

    @property
    def bands(self) -> list[Box]:
        x, top, width, height = self.bounds
        return [Box(x, top + y, width, min(BAND_PX, height - y)) for y in range(0, height, BAND_PX)]

    def stored_rows(self, band: Box) -> range:
        """The band's full-resolution rows. Those of all bands cover the image once."""
        top_px = 0 if band.y == self.bounds.y else math.ceil(band.y * self.downsample)
        return range(top_px, math.ceil((band.y + band.height) * self.downsample))


def downsample_for(mpp: float) -> float:
    downsample = MODEL_MPP / mpp
    power_of_two = 2.0 ** max(0, round(math.log2(downsample)))
    return power_of_two if 1 / _SCALE_TOLERANCE < downsample / power_of_two < _SCALE_TOLERANCE else downsample


class TileSquare(NamedTuple):
    """A tile's centre, in full-resolution pixels, and its side."""

    x_px: int
    y_px: int
    side_um: float


def tile_around(x_px: float, y_px: float, mpp: float) -> TileSquare:
    """Returns the tile network's tile that holds a full-resolution pixel."""
    side_px = TILE_PX * downsample_for(mpp)
    return TileSquare(round((x_px // side_px + 0.5) * side_px), round((y_px // side_px + 0.5) * side_px), side_px * mpp)


def grown(box: Box, margin_px: int) -> Box:
    return Box(box.x - margin_px, box.y - margin_px, box.width + 2 * margin_px, box.height + 2 * margin_px)


def symmetry(image: Floats, way: int) -> Floats:
    """Returns a square image in one of its eight orientations."""
    image = cv2.transpose(image) if way & 4 else image
    return cv2.flip(image, way % 4 - 2) if way % 4 else image


def coarse(box: Box) -> Box:
    return Box(*(value // COARSE_PX for value in box))
