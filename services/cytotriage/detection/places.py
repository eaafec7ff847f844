"""Turns the unread squares of a deposit into a short list of circles that a person can view."""

import math
from collections.abc import Iterator

import cv2
import numpy as np

from cytotriage.detection.deposit import DepositMap
from cytotriage.detection.geometry import MAP_PX, Frame
from cytotriage.detection.masks import dilated
from cytotriage.detection.result import MAX_PLACE_DIAMETER_UM, Cause, ThickGroup, UnreadArea
from cytotriage.images import Mask

_MERGED_WITHIN_SQUARES = 2  # on each side
# A square at the edge of a fault is only partly spoiled, and may have passed.
_MARGIN_UM = 50
_MAX_GROUP_DIAMETER_UM = 500


def circle_unread_squares(deposit: DepositMap, frame: Frame) -> tuple[list[ThickGroup], list[UnreadArea]]:
    """Returns the thick groups and the unread areas. Those that show chromogen come first, then the largest."""
    groups, areas = [], []
    for cause, squares in deposit.unread.items():
        for corner, region in _regions(squares):
            pieces = [_circle(deposit, frame, cause, corner, piece) for piece in _pieces(region, frame)]
            first = pieces[0]
            if cause is Cause.DARK and len(pieces) == 1 and first.diameter_um <= _MAX_GROUP_DIAMETER_UM:
                groups.append(ThickGroup(first.x_px, first.y_px, first.diameter_um, first.shows_chromogen))
            else:
                areas += pieces
    return sorted(groups, key=_rank), sorted(areas, key=_rank)


def _rank(place: ThickGroup | UnreadArea) -> tuple[bool, float]:
    return not place.shows_chromogen, -place.diameter_um


def _regions(squares: Mask) -> Iterator[tuple[tuple[int, int], Mask]]:
    """Yields each group of neighbouring squares, cut out, with its corner."""
    joined = dilated(squares, _MERGED_WITHIN_SQUARES).view(np.uint8)
    _, labels, stats, _ = cv2.connectedComponentsWithStats(joined)
    for label, (x, y, width, height, _) in enumerate(stats[1:].tolist(), start=1):
        box = np.s_[y : y + height, x : x + width]
        yield (x, y), squares[box] & (labels[box] == label)


def _pieces(region: Mask, frame: Frame) -> list[np.ndarray]:
    """Splits a region into parts that each fit into the largest circle. Gives the x and y of their squares."""
    across = (MAX_PLACE_DIAMETER_UM - 2 * _MARGIN_UM) / (MAP_PX * frame.mpp) - math.sqrt(2)
    points = np.argwhere(region)[:, ::-1].astype(np.int32)
    if 2 * cv2.minEnclosingCircle(points)[1] <= across:
        return [points]
    extent = np.ptp(points, axis=0) + 1
    counts = np.ceil(extent / int(across / math.sqrt(2))).astype(int)
    numbers = ((points - points.min(axis=0)) * counts // extent) @ (1, counts[0])
    order = np.argsort(numbers, kind="stable")
    return np.split(points[order], np.flatnonzero(np.diff(numbers[order])) + 1)


def _circle(deposit: DepositMap, frame: Frame, cause: Cause, corner: tuple[int, int], piece: np.ndarray) -> UnreadArea:
    points = piece + np.array(corner, np.int32)
    centre, radius = cv2.minEnclosingCircle(points)
    x_px, y_px = (
        (((np.array(centre) + 0.5) * MAP_PX + frame.bounds[:2]) * frame.downsample).round().astype(int).tolist()
    )
    diameter_um = (2 * radius + math.sqrt(2)) * MAP_PX * frame.mpp + 2 * _MARGIN_UM
    shows_chromogen = cause is not Cause.UNSTAINED and bool(deposit.shows_chromogen[points[:, 1], points[:, 0]].any())
    return UnreadArea(x_px, y_px, math.floor(diameter_um), cause, shows_chromogen)
