"""Sets the centre and limits of weekly charts, so that a fault does not move the centre and usual weeks stay inside."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import NormalDist, fmean, median

import numpy as np

from cytotriage.study.control_charts import ChartPoint, mean_chart, p_chart

MIN_SCANS, MIN_WEEKS, MIN_WEEKS_FOR_BATCHES = 5, 4, 6
_TAIL = NormalDist().cdf(-3)
_MEDIAN_DEVIATION = NormalDist().inv_cdf(0.75)


@dataclass(frozen=True)
class WeeklyPoint:
    scans: int
    events: int | None = None
    value: float | None = None
    low: float | None = None
    high: float | None = None
    signal: str = ""


Series = tuple[float | None, list[WeeklyPoint]]
"""The centre, and a point for each week."""


def share_series(weeks: Sequence[Sequence[bool]], *, has_limits: bool) -> Series:
    """Charts a weekly proportion. Outlying weeks are left out of the centre, but more than half always remain."""
    counts = [(sum(week), len(week)) for week in weeks]
    usual = [count for count in counts if count[1] >= MIN_SCANS]
    if not has_limits or len(usual) < MIN_WEEKS:
        return None, [_point(scans, events, events / (scans or 1)) for events, scans in counts]
    fewest = len(usual) // 2 + 1
    while True:
        baseline = sum(events for events, _ in usual), sum(scans for _, scans in usual)
        centre = baseline[0] / baseline[1]
        worst = max(usual, key=lambda count: abs(count[0] - centre * count[1]) / math.sqrt(count[1]))
        if len(usual) == fewest or not _share_point(*worst, baseline).signal:
            return centre, [_share_point(*count, baseline) for count in counts]
        usual.remove(worst)


def _share_point(events: int, scans: int, baseline: tuple[int, int]) -> WeeklyPoint:
    if not scans:
        return WeeklyPoint(0, 0)
    normal = p_chart([events], [scans], centre=baseline[0] / baseline[1]).points[0]
    # The normal limits are too tight for rare events. Half an event is added in case the baseline has none.
    exact = _binomial_limits(scans, (baseline[0] + 0.5) / (baseline[1] + 1))
    return _point(scans, events, events / scans, normal, exact)


def _binomial_limits(scans: int, probability: float) -> ChartPoint:
    """Returns exact limits, beyond which a count is no more likely than beyond three standard errors."""
    counts = np.arange(scans)
    steps = np.log((scans - counts) / (counts + 1) * probability / (1 - probability))
    at_most = np.exp(scans * math.log1p(-probability) + np.cumsum(np.append(0, steps))).cumsum()
    low, high = np.searchsorted(at_most, [_TAIL, 1 - _TAIL]).tolist()
    return ChartPoint(scans, low=low / scans, high=high / scans)


def mean_series(weeks: Sequence[Sequence[float]], *, has_limits: bool) -> Series:
    means = [fmean(week) if week else 0.0 for week in weeks]
    usual = [(mean, len(week)) for mean, week in zip(means, weeks, strict=True) if len(week) >= MIN_SCANS]
    if not has_limits or len(usual) < MIN_WEEKS:
        return None, [_point(len(week), None, mean) for mean, week in zip(means, weeks, strict=True)]
    centre = median(mean for mean, _ in usual)
    charts = [mean_chart(weeks, centre=centre)]
    # Slides that are stained together are alike, so weeks differ by more than the spread within one predicts.
    if len(usual) >= MIN_WEEKS_FOR_BATCHES and (step := _median_weekly_change(usual)):
        charts.append(mean_chart(weeks, centre=centre, sigma=step / _MEDIAN_DEVIATION))
    return centre, [
        _point(len(week), None, mean, *(chart.points[index] for chart in charts if len(week) >= MIN_SCANS))
        for index, (mean, week) in enumerate(zip(means, weeks, strict=True))
    ]


def _median_weekly_change(weeks: Sequence[tuple[float, int]]) -> float:
    """Returns the median change in mean between weeks, scaled to one scan. A drift or one jump hardly affects it."""
    return median(abs(a[0] - b[0]) / math.sqrt(1 / a[1] + 1 / b[1]) for a, b in pairwise(weeks))


def _point(scans: int, events: int | None, value: float, *limits: ChartPoint) -> WeeklyPoint:
    """Returns a week's point, with the widest of the limits. A week with too few scans for a value can still signal."""
    low = min((max(each.low, 0.0) for each in limits if each.low is not None), default=None)
    high = max((each.high for each in limits if each.high is not None), default=None)
    signal = "" if low is None or high is None else "above" if value > high else "below" if value < low else ""
    if scans < MIN_SCANS:
        return WeeklyPoint(scans, events, signal=signal)
    return WeeklyPoint(scans, events, value, low, high, signal)
