"""Writes the quality report as HTML, CSV and SVG, replacing an earlier report in the same folder."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import fields
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from cytotriage.reports.drawing import COLOURS, MUTED, panels, short_label, svg
from cytotriage.reports.numbers import NOT_ESTIMABLE
from cytotriage.reports.quality import quality_text
from cytotriage.reports.spreadsheet import csv_text, flatten
from cytotriage.reports.writing import render_page, replace_files
from cytotriage.study.estimates import Estimate
from cytotriage.study.programme.charts import ScannerCharts, WeeklyChart, WeeklyPoint
from cytotriage.study.programme.readings import DiscordantCase, ReaderAgreement
from cytotriage.study.programme.report import MAX_SCANNERS, QualityReport
from cytotriage.study.programme.turnaround import OpenCases, Turnaround

PAGE_FILE = "quality-report.html"
# The files are numbered, since a scanner's name may not be a valid file name.
_FIGURE_FILES = [f"quality-report-scanner-{number + 1}.svg" for number in range(MAX_SCANNERS)]
_SIGNAL, _BAND, _LOT = "#ab1d35", "#e3ecf7", "#7440b5"
_WEEK_LABELS, _LOT_LABELS = 4, 12


def write_quality_report(report: QualityReport, out: Path) -> Path:
    """Writes the report's files, and returns the path of the HTML page."""
    scanners = zip(_FIGURE_FILES, report.scanners, strict=False)
    figures = {name: scanner_figure(name, scanner, report.weeks) for name, scanner in scanners}
    sheets = {f"quality-report-{name}.csv": text for name, text in spreadsheets(report).items()}
    page = render_page("quality/quality.html", report=report, figures=[*figures.values()], text=quality_text)
    files = {PAGE_FILE: page, **sheets, **figures}
    replace_files(out, {**dict.fromkeys(_FIGURE_FILES[len(figures) :]), **files})
    return out / PAGE_FILE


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


def scanner_figure(name: str, scanner: ScannerCharts, weeks: Sequence[str]) -> str:
    """Returns a scanner's control charts as one SVG."""

    def draw() -> Figure:
        figure, grid = panels(len(scanner.charts), 3, 2.1, (0.55, 0.35, 0.2, 0.5))
        for axes, chart in zip(grid, scanner.charts, strict=True):
            _draw_chart(axes, chart, weeks)
            _mark_lots(axes, scanner, weeks)
        figure.text(0, 0.995, short_label(quality_text.scanner_name(scanner), 80), va="top", weight="bold", size=11)
        return figure

    return svg(name, draw)


def _draw_chart(axes: Axes, chart: WeeklyChart, weeks: Sequence[str]) -> None:
    values, lows, highs = np.array([(each.value, each.low, each.high) for each in chart.points], float).T
    places = np.arange(len(weeks))
    edges = np.add.outer(places, [-0.5, 0.5]).ravel()
    axes.fill_between(edges, lows.repeat(2), highs.repeat(2), color=_BAND, linewidth=0)
    axes.plot(places, values, color=COLOURS[0], marker="o", markersize=2.8, linewidth=1.1, clip_on=False)
    if chart.centre is not None:
        axes.axhline(chart.centre, color=MUTED, linewidth=0.8, linestyle="--")
        axes.set_title(f"centre {quality_text.charted(chart, chart.centre)}", loc="right", color=MUTED, size=9)
    if np.isnan(values).all():
        axes.text(0.5, 0.5, NOT_ESTIMABLE, transform=axes.transAxes, ha="center", color=MUTED, style="italic")
        axes.set_yticks([])
    else:
        _set_y_axis(axes, chart)
    for place, point in enumerate(chart.points):
        if point.signal:
            is_above = point.signal == "above"
            height = axes.get_ylim()[is_above] if point.value is None else point.value
            axes.plot(place, height, "^" if is_above else "v", color=_SIGNAL, markersize=6.5, clip_on=False)
    labelled = places[:: math.ceil(len(weeks) / _WEEK_LABELS)]
    axes.set_xticks(labelled, [weeks[place] if place == 0 else weeks[place][5:] for place in labelled])
    axes.set_xlim(-0.5, len(weeks) - 0.5)
    axes.set_title(chart.title)


def _mark_lots(axes: Axes, scanner: ScannerCharts, weeks: Sequence[str]) -> None:
    begun = [(week, [each.lot for each in lots]) for week, lots in groupby(scanner.lots, lambda each: each.first_week)]
    for week, names in begun:
        axes.axvline(left := weeks.index(week) - 0.5, color=_LOT, linewidth=0.8, linestyle=":")
        if len(begun) <= _LOT_LABELS:
            place, name = axes.get_xaxis_transform(), short_label(", ".join(names), 16)
            axes.text(left + len(weeks) / 100, 0.03, name, transform=place, rotation=90, color=_LOT, size=7)


def _set_y_axis(axes: Axes, chart: WeeklyChart) -> None:
    axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    axes.margins(y=0.12)
    if chart.is_share:
        axes.set_ylim(0, min(max(axes.get_ylim()[1], 0.05), 1))
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    else:
        axes.ticklabel_format(axis="y", useOffset=False)
