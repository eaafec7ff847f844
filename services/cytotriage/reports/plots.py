"""Draws the ROC curves and box plots that several reports share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle, product
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cytotriage.common.arrays import Values
from cytotriage.reports.drawing import COLOURS, INK, MUTED, WIDTH_INCHES, panels, short_label
from cytotriage.reports.numbers import in_one_line, thousandths
from cytotriage.study.distributions import BoxStatistics, distribution
from cytotriage.study.roc import Roc

_MAX_TICK_CHARACTERS = 20
_MAX_DOTS = 300
_CHARACTERS_ACROSS = 110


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


def roc_figure(curves: Mapping[str, Roc], marks: Mapping[str, tuple[float, float]] | None = None) -> Figure:
    """Draws named ROC curves, each with its AUC and interval.

    `marks` gives the sensitivity and specificity at a cut-off, as fractions, by the name of the curve.
    """

    def draw(axes: Axes) -> None:
        roc_frame(axes)
        for (name, curve), (dashes, colour) in zip(curves.items(), cycle(product(("-", "--", ":"), COLOURS))):
            label = f"{short_label(name)}: AUC {in_one_line(curve.auc, thousandths)}"
            roc_line(axes, curve, label, color=colour, linestyle=dashes)
            if marks and name in marks:
                sensitivity, specificity = marks[name]
                axes.plot(100 - 100 * specificity, 100 * sensitivity, "o", color=colour, ms=8, mec="white", zorder=3)

    return square_with_legend(draw)


@dataclass(frozen=True)
class BoxPlot:
    title: str
    groups: Mapping[str, Values]
    """Values by category, in order, with none missing. An empty category is left out."""
    axis: str = ""
    """The label of the value axis."""
    cutoff: float | None = None
    """Drawn as a dashed line."""
    is_reversed: bool = False
    """Whether low values are at the top, as is usual for ΔCt."""


def box_figure(plots: Sequence[BoxPlot], across: int = 3, height_inches: float = 2.9) -> Figure:
    """Draws a grid of box plots. Each box shows up to 300 samples as dots, picked evenly from its sorted values."""
    statistics = [distribution(plot.groups).categories for plot in plots]
    is_slanted = any(is_crowded(each, _CHARACTERS_ACROSS // across) for each in statistics)
    figure, grid = panels(len(plots), across, height_inches, (0.7, 0.85 if is_slanted else 0.45, 0.15, 0.35))
    jitter = np.random.default_rng(0)
    for axes, plot, categories in zip(grid, plots, statistics, strict=True):
        draw_boxes(axes, categories, is_slanted=is_slanted, has_extremes=False)
        dots = [_thinned(plot.groups[each.category]) for each in categories]
        places = np.concatenate([place + jitter.uniform(-0.2, 0.2, len(each)) for place, each in enumerate(dots, 1)])
        axes.plot(places, np.concatenate(dots), ".", color=INK, alpha=0.35, ms=4, mew=0, zorder=2.05)
        if plot.cutoff is not None:
            axes.axhline(plot.cutoff, color=COLOURS[1], linestyle="--", linewidth=1.2)
        axes.yaxis.set_inverted(plot.is_reversed)
        axes.set(title=short_label(plot.title, _CHARACTERS_ACROSS // across), ylabel=short_label(plot.axis))
    return figure


def _thinned(values: Values) -> Values:
    return np.sort(values).take(np.linspace(0, len(values) - 1, min(len(values), _MAX_DOTS)).round().astype(int))
