"""Draws the figures of a response discovery: volcano plots, heat maps, confirmation and survival."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from cytotriage.common.arrays import Indices, Values
from cytotriage.methylation.clustering import cluster_rows
from cytotriage.methylation.response.clinical import Survival
from cytotriage.methylation.response.screening import ArrayStage, Screen
from cytotriage.reports.drawing import COLOURS, panels, short_label
from cytotriage.reports.methylation.heat_map import HeatMap
from cytotriage.reports.methylation.response_text import GROUPS
from cytotriage.reports.numbers import p_phrase

VARIABLE_BINS, MAX_SCATTERS = 1000, 6
_MARGINS_INCHES = (0.7, 0.55, 0.2, 0.35)
_BINS_AT_A_TIME = 100_000


def volcano_figure(screen: Screen, fdr: float) -> Figure:
    arms = {name: each for name, each in (("Treated arm", screen.treated), ("Control arm", screen.control)) if each}
    figure, grid = panels(len(arms), 2, 3.8, _MARGINS_INCHES)
    for axes, (name, arm) in zip(grid, arms.items(), strict=True):
        changes, heights = arm.log2_fold_changes, -np.log10(arm.p_values.clip(1e-300))
        is_significant = arm.q_values <= fdr
        # Merge overlapping dots. A whole genome's bins would take longer to draw than to test.
        spots = np.unique((changes + 1j * heights)[~is_significant].round(2))
        axes.plot(spots.real, spots.imag, ".", color="#aab2bb", ms=3, mew=0, rasterized=True)
        for side, colour, words in (changes > 0, COLOURS[0], "higher"), (changes < 0, COLOURS[1], "lower"):
            shown = side & is_significant
            label = f"{shown.sum():,} {words} in responders"
            axes.plot(
                changes[shown],
                heights[shown],
                ".",
                color=colour,
                ms=7,
                mew=0,
                label=label,
                rasterized=shown.sum() > 500,
            )
        axes.set(title=name, xlabel="log2 fold change", ylabel="\u2212log10 P", ylim=(0, 1.25 * heights.max() + 0.1))
        axes.legend(loc="upper center", ncols=2, handletextpad=0, columnspacing=0.5)
    return figure


def cluster_figure(screen: Screen) -> Figure:
    """Clusters the samples by the most variable bins, which are chosen without the outcomes."""
    starts = range(0, len(screen.bins.counts), _BINS_AT_A_TIME)
    spreads = np.concatenate(
        [_log_counts(screen, slice(start, start + _BINS_AT_A_TIME)).var(axis=1) for start in starts]
    )
    rows = np.argsort(-spreads, kind="stable")[:VARIABLE_BINS]
    return _heat_map(screen, rows, np.arange(len(screen.sizes)))


def top_list_figure(screen: Screen) -> Figure:
    return _heat_map(screen, screen.top.bins, np.flatnonzero(screen.is_treated))


def _log_counts(screen: Screen, rows: Indices | slice) -> Values:
    return np.asarray(np.log2(screen.bins.counts[rows] / screen.sizes * screen.sizes.mean() + 2))


def _heat_map(screen: Screen, rows: Indices, columns: Indices) -> Figure:
    logs = _log_counts(screen, rows)[:, columns]
    logs -= logs.mean(axis=1, keepdims=True)
    groups = {
        f"{arm}, {outcome}": members
        for arm, is_treated in (("Treated", True), ("Control", False))
        for outcome, responded in (("response", True), ("none", False))
        if len(
            members := np.flatnonzero(((screen.is_treated == is_treated) & (screen.responded == responded))[columns])
        )
    }
    names = [screen.bins.name(row).partition("-")[0] for row in rows.tolist()]
    trees = cluster_rows(logs), cluster_rows(logs.T)
    return HeatMap(
        logs, names, groups, "log2 reads, less the bin's mean", *trees, colour_map="RdBu_r", limits=(-3, 3)
    ).figure()


def confirmation_figure(screen: Screen, stage: ArrayStage) -> Figure:
    checks = list({each.bin: each for each in reversed(stage.checks) if each.is_confirmed}.values())[::-1][
        :MAX_SCATTERS
    ]
    responded = screen.responded[np.isin(screen.patient_rows, stage.patient_rows)]
    figure, grid = panels(len(checks), 3, 2.9, _MARGINS_INCHES)
    for axes, check in zip(grid, checks, strict=True):
        for side, colour, label in (responded, COLOURS[0], "Response"), (~responded, COLOURS[1], "None"):
            axes.plot(check.rpkm[side], check.betas[side], "o", color=colour, ms=4.5, mew=0, alpha=0.8, label=label)
        axes.set(title=f"{check.probe}, rho {check.correlation:.2f}", xlabel="RPKM", ylabel="Beta", ylim=(0, 1))
    grid[0].legend(loc="upper left", handletextpad=0)
    return figure


def survival_figure(outcomes: Mapping[str, Survival]) -> Figure:
    figure, grid = panels(len(outcomes), 2, 3.8, _MARGINS_INCHES)
    for axes, (name, survival) in zip(grid, outcomes.items(), strict=True):
        for curve, colour, label in zip(survival.curves, (COLOURS[1], COLOURS[0]), GROUPS, strict=True):
            axes.step([0, *curve.times], [100, *100 * curve.surviving], where="post", color=colour, label=label)
            marks = 100 * curve.surviving[np.searchsorted(curve.times, curve.censored)]
            axes.plot(curve.censored, marks, "|", color=colour, ms=7)
        axes.set(
            title=f"Log-rank {p_phrase(survival.log_rank_p)}", xlabel=short_label(name), ylabel="Without the event, %"
        )
        axes.set(xlim=(0, None), ylim=(0, 102))
        axes.legend(loc="upper right")
    return figure
