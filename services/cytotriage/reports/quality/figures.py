"""A scanner's control charts, as one figure."""

import math
from collections.abc import Sequence
from itertools import groupby

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from cytotriage.reports.drawing import COLOURS, MUTED, panels, short_label, svg
from cytotriage.reports.numbers import NOT_ESTIMABLE
from cytotriage.reports.quality import wording
from cytotriage.study.programme.charts import ScannerCharts, WeeklyChart

_SIGNAL, _BAND, _LOT = "#ab1d35", "#e3ecf7", "#7440b5"
_WEEK_LABELS, _LOT_LABELS = 4, 12


def scanner_figure(name: str, scanner: ScannerCharts, weeks: Sequence[str]) -> str:
    """Returns a scanner's control charts as one SVG."""

    def draw() -> Figure:
        figure, grid = panels(len(scanner.charts), 3, 2.1, (0.55, 0.35, 0.2, 0.5))
        for axes, chart in zip(grid, scanner.charts, strict=True):
            _draw_chart(axes, chart, weeks)
            _mark_lots(axes, scanner, weeks)
        figure.text(0, 0.995, short_label(wording.scanner_name(scanner), 80), va="top", weight="bold", size=11)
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
        axes.set_title(f"centre {wording.charted(chart, chart.centre)}", loc="right", color=MUTED, size=9)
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
