"""Builds the quality report of `methylation preprocess`: terminal summary, JSON, CSV, page and figures."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from cytotriage.common.phrases import counted, printable
from cytotriage.common.version import __version__
from cytotriage.methylation.arrays.components import MOST_VARIABLE_PROBES, Association, Components
from cytotriage.methylation.arrays.preprocessing import DENSITY_BINS, Preprocessed, PreprocessingPlan, SampleQuality
from cytotriage.reports.drawing import COLOURS, MUTED, panels, short_label
from cytotriage.reports.methylation.sections import Page, PageFigure, PageTable, Section
from cytotriage.reports.numbers import p_value, percent
from cytotriage.reports.spreadsheet import csv_text
from cytotriage.reports.text_table import TextTable, aligned, text_table

REPORT, SAMPLES = "quality-report.html", "sample-quality.csv"
_MEASURES = "failed_share", "log2_methylated", "log2_unmethylated"
_MOST_ROWS_PRINTED = 20
_MARGINS_INCHES = 0.75, 0.55, 0.2, 0.35
_MOST_PANELS = 6


def quality_json(result: Preprocessed) -> dict[str, Any]:
    components = result.components
    return {
        "steps": [step.lower() for step in result.steps],
        "samples": [_sample(each) | {"reasons": list(map(asdict, each.reasons))} for each in result.quality],
        "probes": {
            "read": result.probes_read,
            "kept": len(result.betas.markers),
            "removed": [{"cause": cause, "probes": count} for cause, count in result.probes_removed.items()],
        },
        "missing_values": result.gaps,
        "imputed": not result.plan.each_alone,
        "variance_shares": components.variance_shares.tolist() if components else [],
        "associations": [
            {"variable": each.variable, "test": each.test, "p_values": each.p_values.tolist()}
            for each in (components.associations if components else [])
        ],
        "notes": result.notes,
    }


def quality_summary(result: Preprocessed) -> str:
    left_out = aligned(_excluded_table(result), most_rows=_MOST_ROWS_PRINTED)
    notes = "\n".join(f"Note: {note}" for note in result.notes)
    findings = "\n".join(map(printable, _findings(result)))
    return "\n\n".join(filter(None, [findings, left_out, aligned(_probe_table(result)), notes]))


def quality_files(result: Preprocessed) -> dict[str, str]:
    rows = [_sample(each) | {"reasons": " ".join(reason.code for reason in each.reasons)} for each in result.quality]
    return {REPORT: _page(result).html(), SAMPLES: csv_text(rows, ("sample", "kept", *_MEASURES, "reasons"))}


def _sample(quality: SampleQuality) -> dict[str, Any]:
    measures = {name: round(value, 6) for name in _MEASURES if (value := getattr(quality, name)) is not None}
    return {"sample": quality.sample, "kept": not quality.reasons} | measures


def _findings(result: Preprocessed) -> Iterator[str]:
    kept, probes = result.betas.values.shape
    if not kept:
        yield "No sample passed quality control, so there are no betas."
        return
    normalised = f"normalised by {' and '.join(result.steps)}" if result.steps else "with no further normalisation"
    yield f"Kept {kept:,} of {counted(len(result.quality), 'sample')} and {counted(probes, 'CpG')}, {normalised}."
    fate = "left missing" if result.plan.each_alone else "imputed"
    yield f"Failed values {fate}: {result.gaps:,} ({percent(result.gaps / (kept * probes))}%)."
    if components := result.components:
        for each in components.associations:
            if strong := [f"PC{at + 1}" for at, p in enumerate(each.p_values) if p < components.threshold]:
                yield f"{each.variable} goes with {', '.join(strong)}."


def _excluded_table(result: Preprocessed) -> TextTable:
    rows = (
        [(printable(each.sample),), tuple(printable(reason.message) for reason in each.reasons)]
        for each in result.quality
        if each.reasons
    )
    return text_table(["Sample left out", "Why"], rows)


def _probe_table(result: Preprocessed) -> TextTable:
    counts = {"Read": result.probes_read, **result.probes_removed, "Kept": len(result.betas.markers)}
    return text_table(["Probes", "Count"], ([printable(cause), f"{count:,}"] for cause, count in counts.items()))


def _components_section(components: Components) -> Section:
    header = ["Variable", "Test", *(f"PC{at + 1}" for at in range(len(components.variance_shares)))]
    rows = [
        [
            printable(each.variable),
            each.test,
            *(p_value(p) + " *" * int(p < components.threshold) for p in each.p_values),
        ]
        for each in components.associations
    ]
    shares = ["Variance, %", "", *map(percent, components.variance_shares)]
    footnote = (
        f"* Under {components.threshold:.1g}, Bonferroni's limit for all these tests. Cell fractions and biology "
        "should explain components; a plate, a chip or a date should not. Nothing has been corrected for them."
    )
    caption = f"Principal components of the most variable CpGs, up to {MOST_VARIABLE_PROBES:,}"
    return Section(
        "Principal components",
        [
            PageTable(text_table(header, [shares, *rows]), f"{caption}, with P values.", footnote if rows else "", 2),
            PageFigure("components", partial(components_figure, components), f"{caption}. A dot is a sample."),
        ],
    )


def _page(result: Preprocessed) -> Page:
    plan, (kept, probes) = result.plan, result.betas.values.shape
    caption = "Samples that were kept are blue, and those left out orange. Dashed lines are the limits."
    picture = PageFigure("samples", partial(samples_figure, result.quality, plan), caption)
    sections = [
        Section(
            "Samples", [picture, PageTable(_excluded_table(result), "Samples that were left out.", word_columns=2)]
        ),
        Section("Probes", [PageTable(_probe_table(result), "A probe counts under the first cause that removes it.")]),
        *([_components_section(result.components)] if result.components else []),
    ]
    headlines = {"Samples kept": f"{kept:,} of {len(result.quality):,}", "CpGs kept": f"{probes:,}"}
    provenance = {
        "Input": result.source,
        "Manifest": plan.manifest.place if plan.manifest else "none",
        "Sample sheet": plan.sheet.place if plan.sheet else "none",
        "Normalisation": ", ".join(result.steps) or "none",
        "Software": f"cytotriage {__version__}",
    }
    summary = list(_findings(result))
    return Page("Array quality control", result.source, sections, headlines, summary, result.notes, provenance)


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
