"""Draws the ROC curves and box plots that several reports share."""

from collections.abc import Callable, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cytotriage.reports.drawing import COLOURS, INK, MUTED, WIDTH_INCHES, panels, short_label
from cytotriage.study.distributions import BoxStatistics
from cytotriage.study.roc import Roc

_MAX_TICK_CHARACTERS = 20


def square_with_legend(draw: Callable[[Axes], None]) -> Figure:
    figure, (axes,) = panels(1, 1, 5.2, (0.8, 0.6, WIDTH_INCHES - 5.3, 0.1))
    draw(axes)
    if axes.get_legend_handles_labels()[0]:
        axes.legend(loc="center left", bbox_to_anchor=(1.06, 0.5), labelspacing=min(1.2, 8 / len(axes.lines)))
    return figure


def roc_frame(axes: Axes, step_percent: int = 20) -> None:
    ticks = range(0, 101, step_percent)
    axes.set(xlim=(-2, 102), ylim=(-2, 102), xticks=ticks, yticks=ticks)
    axes.set(xlabel="100 \u2212 specificity, %", ylabel="Sensitivity, %")
    axes.grid()
    axes.plot([0, 100], [0, 100], color=MUTED, linewidth=0.8, linestyle=":")


def roc_line(axes: Axes, curve: Roc, label: str, **style: Any) -> None:
    """Draws an ROC curve. The label gets a leading space, since Matplotlib hides one that starts with `_`."""
    corners = [(100 - 100 * point.specificity, 100 * point.sensitivity) for point in curve.curve]
    axes.plot(*zip(*corners, (0, 0), strict=True), linewidth=1.8, label=f" {label}", **style)


def is_crowded(categories: Sequence[BoxStatistics], room_characters: int) -> bool:
    return (
        len(categories) * max(len(short_label(each.category, _MAX_TICK_CHARACTERS)) for each in categories)
        > room_characters
    )


def draw_boxes(axes: Axes, categories: Sequence[BoxStatistics], *, is_slanted: bool, has_extremes: bool = True) -> None:
    """Draws a box at x = 1, 2 and so on. Of the values beyond the whiskers, only the extremes are drawn."""
    statistics = [
        {"label": short_label(each.category, _MAX_TICK_CHARACTERS), "med": each.median, "q1": each.lower_quartile}
        | {"q3": each.upper_quartile, "whislo": each.lower_whisker, "whishi": each.upper_whisker}
        | {"fliers": [x for x in (each.minimum, each.maximum) if not each.lower_whisker <= x <= each.upper_whisker]}
        for each in categories
    ]
    axes.bxp(
        statistics,
        widths=0.55,
        patch_artist=True,
        showcaps=False,
        showfliers=has_extremes,
        boxprops={"facecolor": "#dbe9fa", "edgecolor": COLOURS[0]},
        whiskerprops={"color": COLOURS[0]},
        medianprops={"color": INK, "linewidth": 1.8},
        flierprops={"marker": ".", "markerfacecolor": MUTED, "markeredgecolor": "none"},
    )
    if is_slanted:
        axes.tick_params(axis="x", labelrotation=35, labelrotation_mode="xtick")
    axes.grid(axis="y")
