"""Finds nuclei in a network's heat map, and estimates the slide's squamous cells from those of sampled tiles."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from cytotriage.common.arrays import Floats, Rgb
from cytotriage.detection.colours import SlideColours
from cytotriage.detection.geometry import COUNTER_STRIDE_PX, FINDER_SHRINK
from cytotriage.detection.models.cpu import Network
from cytotriage.detection.models.ensembles import require_finite, sigmoid
from cytotriage.detection.screen import Maps
from cytotriage.detection.tiling import MARGIN_PX, Target, Window

_MIN_PEAK_LOGITS = 1.0  # above its surroundings; a flat area of ink has no nuclei, however it scores
_NEIGHBOURS, _SURROUNDINGS = (np.ones((side, side), np.uint8) for side in (3, 7))


@dataclass(frozen=True)
class HeatMapReader:
    margin_px: int
    """The network sees this far around a window's core."""
    stride_px: int
    min_heat: float

    def view(self, window: Window) -> Rgb:
        """Returns the pixels that the network is given."""
        trim, shrink = MARGIN_PX - self.margin_px, 1 / FINDER_SHRINK
        return cv2.resize(window.pixels[trim:-trim, trim:-trim], None, None, shrink, shrink, cv2.INTER_AREA)

    def peaks(self, outputs: Floats, slack_px: int = 0) -> list[tuple[float, float]]:
        """Returns the local maxima within the core, in model pixels from its corner. `outputs` is a batch of one."""
        logits = np.ascontiguousarray(require_finite(outputs)[0, ..., 0])
        margin = self.margin_px // self.stride_px
        edge = margin - slack_px // self.stride_px
        is_peak = (logits >= cv2.dilate(logits, _NEIGHBOURS)) & (logits > np.log(self.min_heat / (1 - self.min_heat)))
        is_peak &= logits > cv2.erode(logits, _SURROUNDINGS) + _MIN_PEAK_LOGITS
        peaks = []
        for row, column in (np.argwhere(is_peak[edge:-edge, edge:-edge]) + edge).tolist():
            around = cv2.moments(sigmoid(logits[row - 1 : row + 2, column - 1 : column + 2]) ** 2)
            x, y = column - 1 + around["m10"] / around["m00"], row - 1 + around["m01"] / around["m00"]
            peaks.append(((x - margin + 0.5) * self.stride_px, (y - margin + 0.5) * self.stride_px))
        return peaks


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
