"""Draws an accuracy study's ROC curves, risks and box plots."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import cycle

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cytotriage.reports import numbers
from cytotriage.reports.drawing import COLOURS, FAINT, INK, MAX_PANELS, MUTED, panels, short_label, svg
from cytotriage.reports.plots import draw_boxes, is_crowded, roc_frame, roc_line, square_with_legend
from cytotriage.reports.study import study_text
from cytotriage.reports.study.study_flow import flow_figure
from cytotriage.reports.study.study_text import has_curve, with_cutoffs
from cytotriage.study.distributions import Distribution
from cytotriage.study.result import Population, Study

_SHAPES = "osD^vp"
_AFTER_NEGATIVE, _AFTER_POSITIVE = COLOURS[0], "#b3261e"


def figures(study: Study) -> dict[str, str | None]:
    """Returns each figure's SVG by name, or None if the study has no data for it."""
    overall = study.overall
    subgroups = [each for each in study.subgroups if 0 < each.cases < each.patients][:MAX_PANELS]
    counts = [(key, each) for key, each in study.distributions.items() if each.categories][:MAX_PANELS]
    counts = [((overall.tests[test].label, by), each) for (test, by), each in counts]
    has_risks = any(measures.positivity.complete for _, _, measures in with_cutoffs(overall))
    drawings: dict[str, tuple[object, Callable[[], Figure]]] = {
        "roc": (0 < overall.cases < overall.patients, partial(_roc_figure, overall)),
        "roc-subgroups": (subgroups, partial(_subgroup_figure, subgroups)),
        "risk": (has_risks, partial(_risk_figure, study)),
        "counts": (counts, partial(_counts_figure, counts)),
        "flow": (True, partial(flow_figure, study)),
    }
    return {name: svg(name, draw) if has_data else None for name, (has_data, draw) in drawings.items()}


def _roc_figure(population: Population) -> Figure:
    return square_with_legend(partial(_draw_roc, population=population, is_detailed=True))


def _subgroup_figure(populations: Sequence[Population]) -> Figure:
    figure, grid = panels(len(populations), 3, 3.7, (0.7, 0.6, 0.15, 0.5))
    for axes, population in zip(grid, populations, strict=True):
        _draw_roc(axes, population, is_detailed=False)
        axes.set_title(f"{short_label(population.name)}\n{study_text.size(population)}", fontsize=9)
        if axes.get_legend_handles_labels()[0]:
            axes.legend(loc="lower right", fontsize=8, handlelength=1.2)
    return figure


def _draw_roc(axes: Axes, population: Population, *, is_detailed: bool) -> None:
    roc_frame(axes, 20 if is_detailed else 25)
    colours = dict(zip(dict.fromkeys(each.column for each in population.tests.values()), cycle(COLOURS)))
    for (name, strategy), shape in zip(population.tests.items(), cycle(_SHAPES)):
        colour, curve, measures = colours[strategy.column], strategy.roc, strategy.accuracy
        if name == strategy.column and has_curve(strategy) and curve and curve.curve:
            text = f"AUC {numbers.point_estimate(curve.auc, numbers.thousandths)}"
            if is_detailed:
                text = f"{short_label(strategy.label)}: {text} ({numbers.interval(curve.auc, numbers.thousandths)})"
            roc_line(axes, curve, text, color=colour)
        if measures and measures.sensitivity.complete and measures.specificity.complete:
            x, x_high, x_low = (100 - 100 * share for share in measures.specificity.complete)
            y, y_low, y_high = (100 * share for share in measures.sensitivity.complete)
            text = f" {short_label(study_text.label(strategy), 60)}" if is_detailed else ""
            axes.plot([x_low, x_high, float("nan"), x, x], [y, y, float("nan"), y_low, y_high], color=colour, lw=0.9)
            axes.plot(x, y, shape, color=colour, markersize=8, markeredgecolor="white", mew=0.6, label=text, zorder=3)


def _risk_figure(study: Study) -> Figure:
    rows = list(with_cutoffs(study.overall))
    labels = [short_label(study_text.label(strategy)) for _, strategy, _ in rows]
    figure, (axes,) = panels(1, 1, 1.5 + 0.75 * len(rows), (0.4 + 0.085 * max(map(len, labels)), 0.95, 0.5, 0.45))
    axes.set_xscale("symlog", linthresh=1, linscale=0.4)
    ticks = [0, 1, 2, 4, 10, 20, 50, 100]
    axes.set_xticks(ticks, [str(tick) for tick in ticks])
    axes.set_yticks(range(len(rows)), labels, color=INK, fontsize=10)
    axes.minorticks_off()
    axes.tick_params(axis="y", length=0, pad=8)
    axes.spines["left"].set_visible(False)
    axes.set(xlim=(-0.2, 115), ylim=(len(rows) - 0.5, -0.6), xlabel=f"Risk of {short_label(study.endpoint)}, %")
    for action, threshold in study.risk_thresholds.items():
        axes.axvline(100 * threshold, color=MUTED, linestyle=(0, (2, 2)), linewidth=1)
        axes.text(100 * threshold, -0.68, f"{threshold:.0%}: {action} threshold", ha="center", size=9, color=MUTED)
    for y, (_, _, measures) in enumerate(rows):
        axes.axhline(y, color=FAINT, linewidth=0.8, zorder=0)
        if (before := measures.prevalence.estimate) is not None:
            axes.plot(100 * before, y, "|", color=INK, markersize=11, label="Before the test")
        positive = measures.positivity.estimate or 0
        for risk, share, colour, shape, side, text in (
            (measures.risk_after_negative, 1 - positive, _AFTER_NEGATIVE, "s", 1, "negative"),
            (measures.ppv, positive, _AFTER_POSITIVE, "o", -1, "positive"),
        ):
            if risk.complete:
                x, low, high = (100 * each for each in risk.complete)
                axes.plot([low, high], [y + side * 0.04] * 2, color=colour, linewidth=2)
                axes.plot(
                    x, y + side * 0.04, shape, color=colour, markeredgecolor="white", ms=8, label=f"After a {text}"
                )
                words = f"{numbers.percent(x / 100)}% in the {share:.0%} who are {text}"
                align = "left" if x < 0.45 else "right" if x > 45 else "center"
                backing = {"facecolor": "white", "edgecolor": "none", "pad": 0.6}
                axes.text(x, y + side * 0.25, words, ha=align, va="center", size=8.5, color=colour, bbox=backing)
    handles = {text: handle for handle, text in zip(*axes.get_legend_handles_labels(), strict=True)}
    figure.legend(handles.values(), handles, loc="lower center", ncols=3)
    return figure


def _counts_figure(counts: Sequence[tuple[tuple[str, str], Distribution]]) -> Figure:
    is_slanted = any(is_crowded(distribution.categories, 50) for _, distribution in counts)
    figure, grid = panels(len(counts), 2, 3.6, (1.0, 1.15 if is_slanted else 0.45, 0.2, 0.4))
    for axes, ((test, by), distribution) in zip(grid, counts, strict=True):
        categories = distribution.categories
        draw_boxes(axes, categories, is_slanted=is_slanted)
        highest = max(each.maximum for each in categories)
        if min(each.minimum for each in categories) == 0 and 30 < highest < 1e7:  # counts have a long tail
            axes.set_yscale("symlog", linthresh=1, linscale=0.4)
            ticks = [0, *(10**power for power in range(len(str(int(highest)))))]
            axes.set_yticks(ticks, [f"{tick:,}" for tick in ticks])
            axes.set_ylim(-0.2, 1.5 * highest)
            axes.minorticks_off()
        axes.set(title=f"By {short_label(by, 26)}: {numbers.p_phrase(distribution.anova_p)}", ylabel=short_label(test))
    return figure
