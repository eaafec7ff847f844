"""Measures of a slide's adequacy, from its maps and its counted tiles."""

import math
from collections import defaultdict
from collections.abc import Sequence

import cv2
import numpy as np

from cytotriage.detection.colours import SlideColours
from cytotriage.detection.counting import CountedTile
from cytotriage.detection.geometry import MAP_PX, Frame
from cytotriage.detection.result import ThickGroup
from cytotriage.detection.screen import Maps
from cytotriage.images import Mask

# Edge sharpness falls to this at a Gaussian blur of about 1.7 µm. The networks were trained up to 1.9.
_MIN_SHARPNESS = 0.5
_NEIGHBOURS = np.ones((3, 3), np.uint8)


def count_and_focus(tiles: Sequence[CountedTile], maps: Maps) -> tuple[int, float]:
    """The slide's squamous cells, and the share of its cell-bearing area that is sharp on no plane."""
    planes_by_tile = defaultdict(list)
    for tile in tiles:
        planes_by_tile[tile.target.core].append(tile)
    cells = area = blurred_area = 0.0
    for planes in planes_by_tile.values():
        target = planes[0].target
        cells += target.tiles_represented * max(plane.squamous_cells for plane in planes)
        area += target.tiles_represented * target.content
        if max(plane.sharpness for plane in planes) < _MIN_SHARPNESS:
            blurred_area += target.tiles_represented * target.content
    if not area:
        return 0, 0.0
    # The screen measured the true area, so the luck of how many tiles were drawn cancels out.
    return round(cells * int(maps.content.sum()) / area), blurred_area / area


def obscured_fraction(maps: Maps, unscanned: Mask) -> float:
    """The share of the cell-bearing area that is too dark to read: ink, piles of cells, the rims of bubbles."""
    solid = (maps.opaque > 128) & ~unscanned
    return float(solid.sum() / max(1.0, solid.sum() + maps.content[~solid & ~unscanned].sum() / 255))


def thick_groups(maps: Maps, frame: Frame, colours: SlideColours) -> list[ThickGroup]:
    """Stained patches too dark to resolve, largest first."""
    # Ink and air are as dark, but only a chromogen lets more red through than blue.
    is_warm = maps.picture[..., 0] / colours.glass[0] - maps.picture[..., 2] / colours.glass[2] > 0.01
    solid = ((maps.opaque > 160) & (maps.chromogen > 0)).astype(np.uint8)
    count, labels, stats, centres = cv2.connectedComponentsWithStats(solid)
    groups = []
    for label in range(1, count):
        x, y, width, height, area = stats[label].tolist()
        around = np.s_[max(0, y - 1) : y + height + 1, max(0, x - 1) : x + width + 1]
        group = labels[around] == label
        with_rim = cv2.dilate(group.view(np.uint8), _NEIGHBOURS) > 0
        if is_warm[around][with_rim].sum() > 0.08 * (with_rim & ~group).sum():
            x_px, y_px = ((centres[label] + 0.5) * MAP_PX + frame.bounds[:2]) * frame.downsample
            groups.append(
                ThickGroup(round(x_px), round(y_px), round(2 * math.sqrt(area / math.pi) * MAP_PX * frame.mpp))
            )
    return sorted(groups, key=lambda group: -group.diameter_um)
