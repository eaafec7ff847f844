"""Shewhart charts, with limits three standard errors from the centre. Each period's limits depend on its size."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

_SIGMAS = 3


@dataclass(frozen=True)
class ChartPoint:
    size: int
    value: float | None = None
    """None for an empty period."""
    low: float | None = None
    """The limits are None if the variation cannot be estimated."""
    high: float | None = None
    is_out_of_control: bool = False


@dataclass(frozen=True)
class ControlChart:
    centre: float | None
    points: tuple[ChartPoint, ...]


def p_chart(events: Sequence[int], sizes: Sequence[int], *, centre: float | None = None) -> ControlChart:
    """Charts a proportion, such as positivity. By default the centre is the proportion over all periods."""
    periods = list(zip(events, sizes, strict=True))
    if not all(0 <= count <= size for count, size in periods) or not 0 <= (centre or 0) <= 1:
        raise ValueError("a period's events must be between 0 and its size, and the centre between 0 and 1")
    if centre is None and any(sizes):
        centre = sum(events) / sum(sizes)
    sigma = None if centre is None else math.sqrt(centre * (1 - centre))
    return _chart(periods, centre, sigma, 0.0, 1.0)


def mean_chart(
    periods: Sequence[Sequence[float]], *, centre: float | None = None, sigma: float | None = None
) -> ControlChart:
    """Charts a measurement's mean. By default `sigma` is pooled within periods, so that a drift does not widen it."""
    filled = [values for values in periods if len(values)]
    if not all(math.isfinite(value) for values in filled for value in values) or (sigma or 0) < 0:
        raise ValueError("measurements must be finite, and sigma must not be negative")
    if centre is None and filled:
        centre = fmean(value for values in filled for value in values)
    if sigma is None and any(min(values) < max(values) for values in filled):
        squares = sum(math.dist(values, [fmean(values)] * len(values)) ** 2 for values in filled)
        sigma = math.sqrt(squares / sum(len(values) - 1 for values in filled))
    return _chart([(math.fsum(values), len(values)) for values in periods], centre, sigma, -math.inf, math.inf)


def _chart(
    sums_and_sizes: Sequence[tuple[float, int]], centre: float | None, sigma: float | None, least: float, most: float
) -> ControlChart:
    def point(total: float, size: int) -> ChartPoint:
        if not size:
            return ChartPoint(0)
        value = total / size
        if centre is None or sigma is None:
            return ChartPoint(size, value)
        half_width = _SIGMAS * sigma / math.sqrt(size)
        low, high = max(least, centre - half_width), min(most, centre + half_width)
        return ChartPoint(size, value, low, high, is_out_of_control=abs(value - centre) > half_width * (1 + 1e-9))

    return ControlChart(centre, tuple(point(*period) for period in sums_and_sizes))
