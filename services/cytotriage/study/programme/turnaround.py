"""Measures turnaround times. Unfinished work counts too, or a growing backlog would make the times look shorter."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

MIN_FOR_MEDIAN, MIN_FOR_P90 = 5, 20

Span = tuple[float, float | None]
"""A start time, and an end time or None if the work is unfinished."""


@dataclass(frozen=True)
class Turnaround:
    finished: int
    unfinished: int
    median_s: float | None
    p90_s: float | None


@dataclass(frozen=True)
class OpenCases:
    status: str
    cases: int
    longest_s: float


def turnaround(spans: Sequence[Span], now: float) -> Turnaround:
    """Returns the Kaplan-Meier median and 90th percentile of the time taken."""
    began_at, ended_at = np.array(spans, float).reshape(-1, 2).T
    is_open = np.isnan(ended_at)
    taken_s = np.maximum(np.where(is_open, now, ended_at) - began_at, 0)
    order = np.lexsort((is_open, taken_s))
    finished_share = 1 - np.cumprod(1 - ~is_open[order] / np.arange(len(order), 0, -1))
    finished = int((~is_open).sum())

    def quantile(share: float, fewest: int) -> float | None:
        reached = np.flatnonzero(finished_share >= share - 1e-9)
        return float(taken_s[order[reached[0]]]) if finished >= fewest and len(reached) else None

    return Turnaround(finished, len(spans) - finished, quantile(0.5, MIN_FOR_MEDIAN), quantile(0.9, MIN_FOR_P90))
