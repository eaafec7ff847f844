"""The ROC curves and box plots of the discovery reports. Give one to `page.Picture` with `functools.partial`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle, product

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cytotriage.common.arrays import Values
from cytotriage.reports.drawing import COLOURS, INK, panels, short_label
from cytotriage.reports.numbers import in_one_line, thousandths
from cytotriage.reports.plots import draw_boxes, is_crowded, roc_frame, roc_line, square_with_legend
from cytotriage.study.distributions import distribution
from cytotriage.study.roc import Roc

_MAX_DOTS = 300
_CHARACTERS_ACROSS = 110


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
