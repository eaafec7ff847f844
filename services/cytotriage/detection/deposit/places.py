"""Turns the unread squares of a deposit into a short list of circles that a person can view."""

import math
from collections.abc import Iterator

import cv2
import numpy as np

from cytotriage.common.arrays import Floats, Mask
from cytotriage.detection.deposit.mapping import DepositMap
from cytotriage.detection.deposit.masks import dilated
from cytotriage.detection.geometry import MAP_PX, Frame
from cytotriage.detection.result import MAX_PLACE_DIAMETER_UM, Cause, ThickGroup, UnreadArea

_MERGED_WITHIN_SQUARES = 2  # on each side
# A square at the edge of a fault is only partly spoiled, and may have passed.
_MARGIN_UM = 50
_MAX_GROUP_DIAMETER_UM = 500


def circle_unread_squares(deposit: DepositMap, frame: Frame) -> tuple[list[ThickGroup], list[UnreadArea]]:
    """Returns the thick groups and the unread areas. Those that show chromogen come first, then the largest."""
    groups, areas, circled = [], [], np.zeros(deposit.thick.shape, np.uint8)
    square_um = MAP_PX * frame.mpp
    for cause, squares in deposit.unread.items():
        for region in _regions(squares & (circled == 0)):
            pieces = _pieces(region, (MAX_PLACE_DIAMETER_UM - 2 * _MARGIN_UM) / square_um - math.sqrt(2))
            for piece in pieces:
                (x, y), radius = cv2.minEnclosingCircle(piece)
                # Squares of a later cause that lie in this circle need none of their own.
                cv2.circle(circled, (round(x), round(y)), round(radius), (1,), cv2.FILLED)
                x_px = round(((x + 0.5) * MAP_PX + frame.bounds.x) * frame.downsample)
                y_px = round(((y + 0.5) * MAP_PX + frame.bounds.y) * frame.downsample)
                diameter_um = math.floor((2 * radius + math.sqrt(2)) * square_um + 2 * _MARGIN_UM)
                at = piece[:, 1], piece[:, 0]
                shows_chromogen = cause is not Cause.UNSTAINED and bool(deposit.shows_chromogen[at].any())
                is_small = len(pieces) == 1 and diameter_um <= _MAX_GROUP_DIAMETER_UM
                if cause is Cause.DARK and is_small and deposit.thick[at].any():
                    groups.append(ThickGroup(x_px, y_px, diameter_um, shows_chromogen))
                else:
                    areas.append(UnreadArea(x_px, y_px, diameter_um, cause, shows_chromogen))
    return sorted(groups, key=_rank), sorted(areas, key=_rank)


def _rank(place: ThickGroup | UnreadArea) -> tuple[bool, float]:
    return not place.shows_chromogen, -place.diameter_um


def _regions(squares: Mask) -> Iterator[Floats]:
    """Yields the x and y of the squares in each group of neighbours."""
    if not squares.any():
        return
    joined = dilated(squares, _MERGED_WITHIN_SQUARES).view(np.uint8)
    _, labels, stats, _ = cv2.connectedComponentsWithStats(joined)
    for label, (x, y, width, height, _) in enumerate(stats[1:].tolist(), start=1):
        box = np.s_[y : y + height, x : x + width]
        yield (np.argwhere(squares[box] & (labels[box] == label))[:, ::-1] + (x, y)).astype(np.int32)


def _pieces(points: Floats, max_diameter: float) -> list[Floats]:
    """Splits a region by a grid into parts that each fit into a circle of that diameter."""
    if 2 * cv2.minEnclosingCircle(points)[1] <= max_diameter:
        return [points]
    extent = np.ptp(points, axis=0) + 1
    counts = np.ceil(extent / int(max_diameter / math.sqrt(2))).astype(int)
    numbers = ((points - points.min(axis=0)) * counts // extent) @ (1, counts[0])
    order = np.argsort(numbers, kind="stable")
    return np.split(points[order], np.flatnonzero(np.diff(numbers[order])) + 1)
