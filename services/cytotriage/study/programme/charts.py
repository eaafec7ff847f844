"""Builds each scanner's weekly control charts of positivity, unsatisfactory scans and stain strength."""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import NormalDist, fmean, median
from typing import NamedTuple

import numpy as np

from cytotriage.common.calls import Call
from cytotriage.study.control_charts import ChartPoint, mean_chart, p_chart
from cytotriage.study.programme.period import Period

MIN_SCANS, MIN_WEEKS, MIN_WEEKS_FOR_BATCHES = 5, 4, 6
_TAIL = NormalDist().cdf(-3)
_MEDIAN_DEVIATION = NormalDist().inv_cdf(0.75)
BY_HAND = "api"
"""The scanner name that is recorded for a slide that a person submitted."""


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


class FirstResult(NamedTuple):
    scanner: str
    scanned_at: float
    call: str
    brown_density: float | None
    red_density: float | None
    """A density is 0 if no cell with that stain was seen, and None if it was not measured."""
    reagent_lot: str | None = None


@dataclass(frozen=True)
class WeeklyChart:
    measure: str
    title: str
    is_share: bool
    centre: float | None
    points: list[WeeklyPoint]


@dataclass(frozen=True)
class ReagentLot:
    lot: str
    first_week: str
    last_week: str
    scans: int
    brown_density: float | None
    red_density: float | None


@dataclass(frozen=True)
class ScannerCharts:
    scanner: str
    by_hand: bool
    scans: int
    charts: list[WeeklyChart]
    lots: list[ReagentLot]


def scanner_charts(results: Iterable[FirstResult], period: Period) -> list[ScannerCharts]:
    """Returns each scanner's charts, the busiest first and slides submitted by hand last.

    Results from the period's lead-in help to set the limits, but are not shown.
    """
    mondays = [*(period.lead_in.mondays if period.lead_in else ()), *period.mondays]
    weeks_start_at = list(map(period.midnight_at, mondays))
    by_scanner: dict[str, list[list[FirstResult]]] = defaultdict(lambda: [[] for _ in weeks_start_at])
    for result in results:
        by_scanner[result.scanner][bisect_right(weeks_start_at, result.scanned_at) - 1].append(result)
    scanners = (_charts(*each, period.weeks) for each in by_scanner.items())
    return sorted((each for each in scanners if each.scans), key=lambda each: (each.by_hand, -each.scans, each.scanner))


def _charts(scanner: str, weeks: Sequence[Sequence[FirstResult]], week_names: Sequence[str]) -> ScannerCharts:
    has_limits, shown = scanner != BY_HAND, slice(-len(week_names), None)

    def share(measure: str, title: str, flags: list[list[bool]]) -> WeeklyChart:
        centre, points = share_series(flags, has_limits=has_limits)
        return WeeklyChart(measure, title, True, centre, points[shown])

    def strength(measure: str, title: str, densities: list[list[float]]) -> WeeklyChart:
        seen = [[density for density in week if density] for week in densities]
        centre, points = mean_series(seen, has_limits=has_limits)
        return WeeklyChart(measure, title, False, centre, points[shown])

    calls = [[each.call for each in week] for week in weeks]
    browns = [[each.brown_density for each in week if each.brown_density is not None] for week in weeks]
    reds = [[each.red_density for each in week if each.red_density is not None] for week in weeks]
    positives = [[call == Call.POSITIVE for call in week if call != Call.UNSATISFACTORY] for week in calls]
    charts = [
        share("positivity", "Positivity", positives),
        strength("brown_density", "Brown (p16) strength", browns),
        strength("red_density", "Red (Ki-67) strength", reds),
        share("unsatisfactory", "Unsatisfactory", [[call == Call.UNSATISFACTORY for call in week] for week in calls]),
        share("no_brown", "No brown cell seen", [[not density for density in week] for week in browns]),
        share("no_red", "No red nucleus seen", [[not density for density in week] for week in reds]),
    ]
    return ScannerCharts(scanner, not has_limits, sum(map(len, weeks[shown])), charts, _lots(weeks[shown], week_names))


def _lots(weeks: Sequence[Sequence[FirstResult]], week_names: Sequence[str]) -> list[ReagentLot]:
    uses = defaultdict(list)
    for name, week in zip(week_names, weeks, strict=True):
        for each in sorted((each for each in week if each.reagent_lot), key=lambda each: each.scanned_at):
            uses[each.reagent_lot or ""].append((name, each.brown_density, each.red_density))
    lots = []
    for lot, rows in uses.items():
        names, *densities = zip(*rows, strict=True)
        brown, red = (fmean(filter(None, each)) if any(each) else None for each in densities)
        lots.append(ReagentLot(lot, names[0], names[-1], len(rows), brown, red))
    return lots
