"""The report's numbers as CSV: unrounded, shares as fractions, and empty where not estimable."""

from collections.abc import Iterable
from dataclasses import fields
from typing import Any

from cytotriage.reports.spreadsheet import csv_text, flatten
from cytotriage.study.estimates import Estimate
from cytotriage.study.programme.limits import WeeklyPoint
from cytotriage.study.programme.readings import DiscordantCase, ReaderAgreement
from cytotriage.study.programme.report import QualityReport
from cytotriage.study.programme.turnaround import OpenCases, Turnaround


def spreadsheets(report: QualityReport) -> dict[str, str]:
    """Returns each CSV by name. Numbers are unrounded, shares are fractions, and what is not estimable is empty."""
    stages = {"to_analysis": report.to_analysis, "to_report": report.to_report}
    points = (
        {"scanner": scanner.scanner, "measure": chart.measure, "week": week, "centre": chart.centre} | vars(point)
        for scanner in report.scanners
        for chart in scanner.charts
        for week, point in zip(report.weeks, chart.points, strict=True)
    )
    return {
        "agreement": _csv(map(vars, report.agreement), ReaderAgreement),
        "discordant": _csv(map(vars, report.discordant), DiscordantCase),
        "turnaround": _csv(({"stage": name} | vars(each) for name, each in stages.items()), Turnaround, "stage"),
        "open": _csv(map(vars, report.open), OpenCases),
        "weeks": _csv(points, WeeklyPoint, "scanner", "measure", "week", "centre"),
    }


def _csv(rows: Iterable[dict[str, Any]], kind: Any, *leading: str) -> str:
    columns = list(leading)
    for field in fields(kind):
        columns += [field.name + end for end in (("", "_low", "_high") if field.type is Estimate else ("",))]
    return csv_text(map(flatten, rows), columns)
