"""Finds nuclei in a network's heat map, and estimates the slide's squamous cells from those of sampled tiles."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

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
_NEIGHBOURS, _SURROUNDINGS_REACH = np.ones((3, 3), np.uint8), 3
# Small windows of one size share a run, as long as its layers stay in the processor's cache.
_PIXELS_A_RUN = 256 * 256

Peaks: TypeAlias = list[tuple[float, float]]
"""Local maxima, in model pixels from the corner of a window's core."""


@dataclass(frozen=True)
class HeatMapReader:
    margin_px: int
    """The network sees this far around a window's core."""
    stride_px: int
    min_heat: float

    def find(
        self, network: Network, convert: Callable[[Rgb], Floats], windows: Sequence[Window], slacks_px: Sequence[int]
    ) -> list[Peaks]:
        """Returns the peaks within each window's core and its slack. `convert` makes the network's input."""
        views = [*map(self._view, windows)]
        runs = [*_runs(views, slacks_px)]
        heats = []
        for run in runs:
            inputs = convert(np.concatenate([views[index] for index in run]))
            heats.append(network(inputs.reshape(len(run), -1, *inputs.shape[1:])))
        found: dict[int, Peaks] = {}
        for run, heat in zip(runs, heats, strict=True):
            found.update(zip(run, self._peaks(heat, slacks_px[run[0]]), strict=True))
        return [found[index] for index in range(len(windows))]

    def _view(self, window: Window) -> Rgb:
        """Returns the pixels that the network is given."""
        trim, shrink = MARGIN_PX - self.margin_px, 1 / FINDER_SHRINK
        return cv2.resize(window.pixels[trim:-trim, trim:-trim], None, None, shrink, shrink, cv2.INTER_AREA)

    def _peaks(self, outputs: Floats, slack_px: int) -> list[Peaks]:
        logits = np.ascontiguousarray(require_finite(outputs)[..., 0])
        margin, reach = self.margin_px // self.stride_px, _SURROUNDINGS_REACH
        edge = margin - slack_px // self.stride_px
        # The maps are dilated as one picture. They meet only at their edges, which are left out.
        highest = cv2.dilate(logits.reshape(-1, logits.shape[2]), _NEIGHBOURS).reshape(logits.shape)
        is_peak = (logits >= highest) & (logits > np.log(self.min_heat / (1 - self.min_heat)))
        peaks: list[Peaks] = [[] for _ in logits]
        for index, row, column in np.add(np.argwhere(is_peak[:, edge:-edge, edge:-edge]), (0, edge, edge)).tolist():
            heat = logits[index]
            surroundings = heat[max(row - reach, 0) : row + reach + 1, max(column - reach, 0) : column + reach + 1]
            if heat[row, column] > surroundings.min() + _MIN_PEAK_LOGITS:
                around = cv2.moments(sigmoid(heat[row - 1 : row + 2, column - 1 : column + 2]) ** 2)
                x, y = column - 1 + around["m10"] / around["m00"], row - 1 + around["m01"] / around["m00"]
                peaks[index].append(((x - margin + 0.5) * self.stride_px, (y - margin + 0.5) * self.stride_px))
        return peaks


def _runs(views: Sequence[Rgb], slacks_px: Sequence[int]) -> Iterator[list[int]]:
    """Yields the indices of views that can be run and read together."""
    alike = defaultdict(list)
    for index, (view, slack_px) in enumerate(zip(views, slacks_px, strict=True)):
        alike[view.shape, slack_px].append(index)
    for ((height_px, width_px, _), _), indices in alike.items():
        step = max(1, _PIXELS_A_RUN // (height_px * width_px * FINDER_SHRINK**2))
        yield from (indices[first : first + step] for first in range(0, len(indices), step))


_SQUAMOUS_NUCLEI = HeatMapReader(margin_px=32, stride_px=COUNTER_STRIDE_PX, min_heat=0.39)


class CountedTile(NamedTuple):
    target: Target
    squamous_cells: int


def count_tiles(counter: Network, windows: Sequence[Window], colours: SlideColours) -> list[CountedTile]:
    found = _SQUAMOUS_NUCLEI.find(counter, colours.darkness, windows, [0] * len(windows))
    return [CountedTile(window.target, len(peaks)) for window, peaks in zip(windows, found, strict=True)]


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
