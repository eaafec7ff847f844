"""Counts the squamous cells of a sampled tile."""

from typing import NamedTuple

from cytotriage.detection.colours import SlideColours
from cytotriage.detection.cpu import Network
from cytotriage.detection.focus import tile_sharpness
from cytotriage.detection.geometry import COUNTER_STRIDE_PX, FINDER_SHRINK
from cytotriage.detection.heat_maps import HeatMapReader
from cytotriage.detection.tiling import Target, Window

_SQUAMOUS_NUCLEI = HeatMapReader(margin_px=32, stride_px=COUNTER_STRIDE_PX, min_heat=0.39)


class CountedTile(NamedTuple):
    target: Target
    squamous_cells: int
    sharpness: float


def count_tile(counter: Network, window: Window, colours: SlideColours) -> CountedTile:
    pixels = _SQUAMOUS_NUCLEI.view(window)
    nuclei = _SQUAMOUS_NUCLEI.peaks(counter(colours.darkness(pixels)[None]))
    margin_px = _SQUAMOUS_NUCLEI.margin_px
    in_view = [(round((x + margin_px) / FINDER_SHRINK), round((y + margin_px) / FINDER_SHRINK)) for x, y in nuclei]
    return CountedTile(window.target, len(nuclei), tile_sharpness(pixels, in_view))
