"""Draws the flow of participants, as STARD asks: from the table's rows to each test's results and outcomes."""

from collections.abc import Sequence
from textwrap import wrap

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from cytotriage.common.phrases import counted
from cytotriage.reports.drawing import MUTED, WIDTH_INCHES, short_label
from cytotriage.reports.study import study_text
from cytotriage.study.result import Strategy, Study

_LEFT_OUT = {
    "missing_outcome": "with no outcome",
    "missing_weight": "with no sampling weight",
    "duplicates": "of a patient with another row",
}
# All sizes are in inches, and y runs down the page.
_LINE, _PADDING, _GAP = 0.19, 0.1, 0.22
_SPINE_X, _TEST_X, _TEST_WIDTH = 0.35, 0.7, 2.35
_RESULT_BOXES = (3.4, 1.95), (5.5, 1.95), (7.6, 2.85)
"""The left edge and the width of each."""


def flow_figure(study: Study) -> Figure:
    figure = Figure()
    axes, overall, endpoint = figure.add_axes((0, 0, 1, 1)), study.overall, short_label(study.endpoint, 14)
    y = top = _box(axes, 0.05, 0.05, 3.0, [f"{counted(study.rows_read, 'row')} in the table"])
    if left_out := study.flow.left_out:
        reasons = [f"{count:,} {_LEFT_OUT[code]}" for code, count in left_out.items()]
        y = _box(axes, _RESULT_BOXES[0][0], top + _GAP / 2, 3.2, [f"{sum(left_out.values()):,} left out", *reasons])
        _arrow(axes, [_SPINE_X, _RESULT_BOXES[0][0]], [(top + _GAP / 2 + y) / 2] * 2)
    _arrow(axes, [_SPINE_X] * 2, [top, y + _GAP])
    outcomes = _outcomes(overall.cases, overall.patients - overall.cases, endpoint)
    y = top = _box(axes, 0.05, y + _GAP, 3.0, [f"{counted(overall.patients, 'patient')} analysed", *outcomes])
    for strategy in (each for name, each in overall.tests.items() if name == each.column):
        y += 1.5 * _GAP
        _arrow(axes, [_SPINE_X, _SPINE_X, _TEST_X], [top, y + _GAP, y + _GAP])
        y = _test_row(axes, y, strategy, study, endpoint)
    figure.set_size_inches(WIDTH_INCHES, y + 0.05)
    axes.set(xlim=(0, WIDTH_INCHES), ylim=(y + 0.05, 0))
    axes.set_axis_off()
    return figure


def _test_row(axes: Axes, y: float, strategy: Strategy, study: Study, endpoint: str) -> float:
    """Draws a test and its results, and returns their lower edge."""
    if counts := strategy.accuracy and strategy.accuracy.counts:
        groups = {
            "positive": (counts.true_positives, counts.false_positives),
            "negative": (counts.false_negatives, counts.true_negatives),
        }
    else:
        groups = {"with a score": (strategy.cases, strategy.patients - strategy.cases)}
    boxes = [[f"{sum(each):,} {name}", *_outcomes(*each, endpoint)] for name, each in groups.items()]
    if absent := study.flow.no_result.get(strategy.column):
        reasons = [f"{each.patients:,} {reason} ({counted(each.cases, 'case')})" for reason, each in absent.items()]
        boxes.append([f"{sum(each.patients for each in absent.values()):,} with no result", *reasons])
    title = wrap(short_label(study_text.label(strategy), 75), 26)
    lowest = _box(axes, _TEST_X, y, _TEST_WIDTH, title, bold_lines=len(title), fill="#e8eef7")
    start_x, start_y = _TEST_X + _TEST_WIDTH, y + _GAP / 3
    for lines, (x, width) in zip(boxes, _RESULT_BOXES, strict=False):
        _arrow(axes, [start_x, x + width / 2, x + width / 2], [start_y, start_y, y + 1.2 * _GAP])
        lowest = max(lowest, _box(axes, x, y + 1.2 * _GAP, width, lines))
    return lowest


def _outcomes(cases: int, others: int, endpoint: str) -> list[str]:
    return [f"{cases:,} with {endpoint}", f"{others:,} without"]


def _box(
    axes: Axes, x: float, y: float, width: float, lines: Sequence[str], *, bold_lines: int = 1, fill: str = "white"
) -> float:
    """Draws lines of text in a box, and returns its lower edge."""
    height = _LINE * len(lines) + 2 * _PADDING
    axes.add_artist(Rectangle((x, y), width, height, facecolor=fill, edgecolor=MUTED, linewidth=0.8))
    for index, line in enumerate(lines):
        weight = "bold" if index < bold_lines else "normal"
        axes.text(x + _PADDING, y + _PADDING + _LINE * (index + 0.75), line, size=9.5, weight=weight)
    return y + height


def _arrow(axes: Axes, xs: Sequence[float], ys: Sequence[float]) -> None:
    """Draws a line through the points. Its last part must point right or down."""
    points_down, back = xs[-1] == xs[-2], 0.04
    axes.plot(xs, ys, color=MUTED, linewidth=0.8, zorder=0)
    tip = (xs[-1], ys[-1] - back) if points_down else (xs[-1] - back, ys[-1])
    axes.plot(*tip, "v" if points_down else ">", color=MUTED, markersize=4.5)
