"""Builds each scanner's weekly control charts of positivity, unsatisfactory scans and stain strength."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from cytotriage.study.programme.limits import WeeklyPoint, mean_series, share_series
from cytotriage.study.programme.period import Period
from cytotriage.study.programme.readings import POSITIVE, UNSATISFACTORY

BY_HAND = "api"
"""The scanner name that is recorded for a slide that a person submitted."""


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
    positives = [[call == POSITIVE for call in week if call != UNSATISFACTORY] for week in calls]
    charts = [
        share("positivity", "Positivity", positives),
        strength("brown_density", "Brown (p16) strength", browns),
        strength("red_density", "Red (Ki-67) strength", reds),
        share("unsatisfactory", "Unsatisfactory", [[call == UNSATISFACTORY for call in week] for week in calls]),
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
