"""Pairs the cells that were found with the simulator's truth."""

import math
from collections.abc import Sequence
from typing import Protocol, TypeVar

MATCH_UM = 8.0


class Located(Protocol):
    @property
    def x_px(self) -> float: ...

    @property
    def y_px(self) -> float: ...


First, Second = TypeVar("First", bound=Located), TypeVar("Second", bound=Located)


def distance_px(first: Located, second: Located) -> float:
    return math.hypot(first.x_px - second.x_px, first.y_px - second.y_px)


def match(wanted: Sequence[First], found: Sequence[Second], mpp: float) -> dict[First, Second]:
    """One to one, nearest pairs first, so one detection never stands for two touching cells."""
    distances = ((distance_px(one, other), i, j) for i, one in enumerate(wanted) for j, other in enumerate(found))
    pairs: dict[First, Second] = {}
    used = set()
    for _, i, j in sorted(entry for entry in distances if entry[0] * mpp <= MATCH_UM):
        if wanted[i] not in pairs and j not in used:
            pairs[wanted[i]] = found[j]
            used.add(j)
    return pairs
