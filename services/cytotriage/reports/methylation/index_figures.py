"""Draws the figures of an index discovery: odds ratios, trends, tuning and enrichment."""

from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from cytotriage.methylation.index.enrichment import Enrichment
from cytotriage.methylation.index.fitted import SIGNIFICANT_Q, Tuning
from cytotriage.methylation.index.validation import OddsRatio, ScoredSamples, Trend
from cytotriage.reports.drawing import COLOURS, INK, MUTED, panels, short_label
from cytotriage.reports.numbers import in_one_line, p_phrase


def _ratio(value: float) -> str:
    return f"{value:.2f}" if 0.01 <= value < 100 else f"{value:,.0f}" if 100 <= value < 1e6 else f"{value:.1g}"


def forest_figure(ratios: Sequence[OddsRatio], axis: str) -> Figure:
    lines: list[str | OddsRatio] = []
    for group in dict.fromkeys(each.group for each in ratios):
        lines += [group, *(each for each in ratios if each.group == group)]
    figure, (axes,) = panels(1, 1, 0.75 + 0.25 * len(lines), (3.2, 0.6, 3.2, 0.1))
    beside = {"transform": axes.get_yaxis_transform(), "va": "center"}
    for row, line in enumerate(lines):
        if isinstance(line, str):
            axes.text(-0.75, row, line, beside, weight="bold")
            continue
        estimate = line.effect.odds_ratio
        axes.text(-0.71, row, f"{short_label(line.term, 28)} (n = {line.samples:,})", beside, size=9)
        p = f", {p_phrase(line.effect.p)}" if estimate.complete else ""
        axes.text(1.04, row, in_one_line(estimate, _ratio) + p, beside, size=9)
        if estimate.complete:
            axes.plot(estimate.complete[1:], [row, row], color=COLOURS[0], linewidth=1.6)
            axes.plot(estimate.complete[0], row, "s", color=COLOURS[0])
    axes.axvline(1, color=MUTED, linestyle=":", linewidth=1)
    axes.set(xscale="log", yticks=[], ylim=(len(lines) - 0.4, -0.6), xlabel=axis)
    low, high = axes.get_xlim()
    axes.set_xlim(max(min(low, 0.5), 1e-6), min(max(high, 2), 1e6))
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high / low < 500 else (1,)))
    axes.xaxis.set(major_formatter=StrMethodFormatter("{x:g}"), minor_formatter=NullFormatter())
    axes.spines["left"].set_visible(False)
    return figure


def trend_figure(scored: ScoredSamples, trends: Sequence[Trend], labels: tuple[str, str]) -> Figure:
    figure, grid = panels(2, 2, 3.9, (0.8, 0.6, 0.2, 0.55))
    across = ("immune_fraction", "Immune fraction", scored.immune), ("age", "Age, years", scored.ages)
    for axes, (against, title, values) in zip(grid, across, strict=True):
        for is_case in False, True:
            rows, colour, label = scored.is_case == is_case, COLOURS[is_case], f" {short_label(labels[is_case], 20)}"
            for trend in trends:
                if (trend.against, trend.is_case) == (against, is_case):
                    ends = np.array([values[rows].min(), values[rows].max()])
                    axes.plot(ends, trend.intercept + trend.slope * ends, color=colour)
                    label += f": slope {trend.slope:.3g}, {p_phrase(trend.p)}"
            axes.plot(values[rows], scored.index[rows], "o^"[is_case], color=colour, alpha=0.6, ms=5, label=label)
        axes.set(xlabel=title, ylabel="Index")
        axes.legend(loc="lower left", bbox_to_anchor=(0, 1), borderaxespad=0)
    return figure


def tuning_figure(tuning: Tuning) -> Figure:
    figure, (axes,) = panels(1, 1, 3.7, (0.8, 0.6, 2.6, 0.15))
    for alpha in sorted({each.alpha for each in tuning.candidates}):
        points = [(each.pool, each.auc) for each in tuning.candidates if each.alpha == alpha]
        colour = colormaps["viridis"](0.9 * alpha)
        axes.plot(*zip(*points, strict=True), "o-", color=colour, ms=4, linewidth=1.2, label=f"alpha {alpha:g}")
    axes.plot(tuning.chosen.pool, tuning.chosen.auc, "o", ms=13, mfc="none", color=COLOURS[1], mew=2, label="Chosen")
    pools = sorted({each.pool for each in tuning.candidates})
    axes.set(xlabel="CpGs in the pool", ylabel="Cross-validated AUC", xscale="log")
    axes.set_xticks(pools, [f"{pool:,}" for pool in pools], rotation=45 * (len(pools) > 4), rotation_mode="xtick")
    axes.minorticks_off()
    axes.grid()
    axes.legend(loc="center left", bbox_to_anchor=(1.03, 0.5))
    return figure


def region_figure(enrichments: Sequence[Enrichment]) -> Figure:
    """Draws a panel for each list of CpGs, with its hyper- and hypomethylated halves side by side."""
    groups = list(dict.fromkeys(each.group for each in enrichments))
    lists = list(dict.fromkeys(each.selection.rpartition(", ")[0] for each in enrichments))
    figure, grid = panels(len(lists), len(lists), 3.3, (0.7, 0.85, 0.15, 0.35))
    tallest = max(each.observed / each.expected for each in enrichments)
    for axes, name in zip(grid, lists, strict=True):
        for offset, colour, direction in (-0.2, COLOURS[1], "hyper"), (0.2, COLOURS[0], "hypo"):
            if shown := [each for each in enrichments if each.selection == f"{name}, {direction}"]:
                places = [groups.index(each.group) + offset for each in shown]
                heights = [each.observed / each.expected for each in shown]
                bars = axes.bar(places, heights, 0.38, color=colour, label=direction)
                axes.bar_label(bars, ["*" * (each.q < SIGNIFICANT_Q) for each in shown])
        axes.axhline(1, color=INK, linestyle=":", linewidth=1)
        axes.set_xticks(
            range(len(groups)), [short_label(each, 14) for each in groups], rotation=35, rotation_mode="xtick"
        )
        axes.set(title=name, ylabel="Observed / expected", ylim=(0, 1.1 * max(tallest, 1)))
        axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, borderaxespad=0, handlelength=1)
    return figure
