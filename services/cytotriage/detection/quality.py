"""Measures of a slide's adequacy, from its maps and its counted tiles."""

import math
from collections import defaultdict
from collections.abc import Sequence

import cv2
import numpy as np

from cytotriage.detection.colours import SlideColours
from cytotriage.detection.geometry import MAP_PX, Frame
from cytotriage.detection.result import ThickGroup
from cytotriage.detection.scoring import CountedTile
from cytotriage.detection.screen import Maps
from cytotriage.images import Grey, Mask
from cytotriage.slides.slide import Box, Integrity

# Edge sharpness falls to this at a Gaussian blur of about 1.7 µm. The networks were trained up to 1.9.
_MIN_SHARPNESS = 0.5
_GAP_KERNEL = np.ones((17, 17), np.uint8)  # cells less than half a millimetre apart are one deposit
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


def damaged_fraction(maps: Maps, integrity: Integrity, frame: Frame) -> float:
    damaged = (maps.damaged > 0) | _painted(integrity.damaged, maps, frame)
    # A tile that full resolution lacks is a loss wherever the coarse level shows something.
    absent = cv2.erode(_painted(integrity.absent, maps, frame).view(np.uint8), _NEIGHBOURS) > 0
    damaged |= absent & (maps.content > 0)
    return float(damaged.sum() / ((maps.unscanned < 255) | damaged).sum()) if damaged.any() else 0.0


def clipped_fraction(maps: Maps) -> float:
    """The share of the deposit that lies beyond the scan's edge or in unscanned holes.

    Where the edge cuts a round deposit of radius r along a chord c, about c³ / 12r is cut off.
    """
    deposit, content = _deposit(maps), maps.content.astype(np.float32)
    scanned = maps.unscanned < 128
    seen = np.count_nonzero(deposit & scanned)
    if not seen:
        return 0.0
    # The density as a cell finds it around itself, which stray specks on the glass do not dilute.
    density = float((cv2.blur(content, _GAP_KERNEL.shape) * content).sum() / content.sum())
    radius = math.sqrt(content.sum() / density / math.pi)
    holes = deposit & ~scanned
    lost = float(np.count_nonzero(holes))
    inside = np.pad(scanned | holes, 1)
    for beyond in inside[:-2, 1:-1], inside[2:, 1:-1], inside[1:-1, :-2], inside[1:-1, 2:]:
        chord = min(float(content[~beyond].sum()) / density, 2 * radius)
        lost += chord**3 / (12 * radius)
    return lost / (lost + math.pi * radius**2)


def obscured_fraction(maps: Maps) -> float:
    """The share of the cell-bearing area that is too dark to read: ink, piles of cells, the rims of bubbles."""
    solid = maps.opaque > 128
    return float(solid.sum() / max(1.0, solid.sum() + maps.content[~solid].sum() / 255))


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


def _deposit(maps: Maps) -> Mask:
    margin = len(_GAP_KERNEL)
    cells: Grey = np.pad(maps.content > 0, margin).astype(np.uint8)
    return cv2.morphologyEx(cells, cv2.MORPH_CLOSE, _GAP_KERNEL)[margin:-margin, margin:-margin] > 0


def _painted(boxes: Sequence[Box], maps: Maps, frame: Frame) -> Mask:
    """The squares of the maps that full-resolution boxes touch."""
    mask = np.zeros(maps.content.shape, bool)
    origin, square_px = np.array(frame.bounds[:2]) * frame.downsample, MAP_PX * frame.downsample
    corners = np.array([(box.x, box.y, box.x + box.width, box.y + box.height) for box in boxes]).reshape(-1, 2, 2)
    starts = np.floor((corners[:, 0] - origin) / square_px).clip(0).astype(int).tolist()
    ends = np.ceil((corners[:, 1] - origin) / square_px).clip(0).astype(int).tolist()
    for (left, top), (right, bottom) in zip(starts, ends, strict=True):
        mask[top:bottom, left:right] = True
    return mask
