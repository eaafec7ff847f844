"""Counts the squamous cells of sampled tiles, and from them those of the slide."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from cytotriage.detection.colours import SlideColours
from cytotriage.detection.geometry import COUNTER_STRIDE_PX
from cytotriage.detection.models.cpu import Network
from cytotriage.detection.models.heat_maps import HeatMapReader
from cytotriage.detection.screen import Maps
from cytotriage.detection.tiling import Target, Window

_SQUAMOUS_NUCLEI = HeatMapReader(margin_px=32, stride_px=COUNTER_STRIDE_PX, min_heat=0.39)


class CountedTile(NamedTuple):
    target: Target
    squamous_cells: int


def count_tile(counter: Network, window: Window, colours: SlideColours) -> CountedTile:
    heat = counter(colours.darkness(_SQUAMOUS_NUCLEI.view(window))[None])
    return CountedTile(window.target, len(_SQUAMOUS_NUCLEI.peaks(heat)))


def count_slide(tiles: Sequence[CountedTile], maps: Maps) -> int:
    planes_by_tile = defaultdict(list)
    for tile in tiles:
        planes_by_tile[tile.target.core].append(tile)
    cells = area = 0.0
    for planes in planes_by_tile.values():
        target = planes[0].target
        cells += target.tiles_represented * max(plane.squamous_cells for plane in planes)
        area += target.tiles_represented * target.content
    # The screen measured the true area, so the luck of how many tiles were drawn cancels out.
    return round(cells * int(maps.content.sum()) / area) if area else 0
