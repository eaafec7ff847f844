"""The figures of the arrays' quality report."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from cytotriage.methylation.arrays.components import Association, Components
from cytotriage.methylation.arrays.preprocessing import DENSITY_BINS, PreprocessingPlan, SampleQuality
from cytotriage.reports.drawing import COLOURS, MUTED, panels, short_label

_MARGINS_INCHES = 0.75, 0.55, 0.2, 0.35
_MOST_PANELS = 6


def samples_figure(quality: Sequence[SampleQuality], plan: PreprocessingPlan) -> Figure:
    read = [each for each in quality if each.failed_share is not None]
    has_intensities = read[0].log2_methylated is not None
    figure, (failures, densities, *rest) = panels(2 + has_intensities, 2 + has_intensities, 3.3, _MARGINS_INCHES)
    colours = [COLOURS[bool(each.reasons)] for each in read]
    failures.scatter(range(1, len(read) + 1), [100 * (each.failed_share or 0) for each in read], 16, colours)
    failures.axhline(100 * plan.max_failed, color=MUTED, linestyle="--", linewidth=1)
    failures.set(title="Failed probes", xlabel="Sample, in order", ylabel="%")
    failures.locator_params("x", integer=True, min_n_ticks=1)
    centres = (np.arange(DENSITY_BINS) + 0.5) / DENSITY_BINS
    lines = [np.column_stack([centres, each.density]) for each in read]
    densities.add_collection(LineCollection(lines, colors=colours, linewidths=0.9, alpha=0.6))
    densities.autoscale()
    densities.set(title="Betas", xlabel="Beta", ylabel="Density", xlim=(0, 1), ylim=(0, None))
    for axes in rest:
        medians = np.array([(each.log2_methylated, each.log2_unmethylated) for each in read], float)
        axes.scatter(medians[:, 0], medians[:, 1], 16, colours)
        for rule in axes.axhline, axes.axvline:
            rule(plan.min_intensity, color=MUTED, linestyle="--", linewidth=1)
        axes.set(title="Median intensity, log2", xlabel="Methylated", ylabel="Unmethylated")
    return figure


def components_figure(components: Components) -> Figure:
    """Draws a panel for each variable most associated with a principal component, plotted against PC1."""
    strongest: list[Association | None] = [*sorted(components.associations, key=lambda each: each.p_values.min())]
    shown = strongest[:_MOST_PANELS] or [None]
    figure, grid = panels(len(shown), 3, 3.3, _MARGINS_INCHES)
    for axes, association in zip(grid, shown, strict=True):
        up = max(int(association.p_values.argmin()), 1) if association else 1
        _scatter(axes, components, up, association)
        across_label, up_label = (f"PC{at + 1}, {components.variance_shares[at]:.0%}" for at in (0, up))
        axes.set(
            title=short_label(association.variable) if association else "Samples", xlabel=across_label, ylabel=up_label
        )
    return figure


def _scatter(axes: Axes, components: Components, up: int, association: Association | None) -> None:
    across, upward = components.scores[:, 0], components.scores[:, up]
    if association is None:
        axes.scatter(across, upward, 18, COLOURS[0])
    elif isinstance(association.values, np.ndarray):
        dots = axes.scatter(across, upward, 18, association.values)
        axes.figure.colorbar(dots, ax=axes, fraction=0.12, pad=0.03)
    else:
        labels = sorted(set(association.values) - {""})
        for at, label in enumerate(labels):
            is_here = np.array(association.values) == label
            shape = "osD^v<>PX*"[at // len(COLOURS) % 10]
            colour = COLOURS[at % len(COLOURS)]
            axes.scatter(across[is_here], upward[is_here], 18, colour, marker=shape, label=f" {short_label(label, 16)}")
        if len(labels) <= len(COLOURS):
            axes.legend(loc="best", fontsize=8, frameon=True, framealpha=0.6, handletextpad=0)
