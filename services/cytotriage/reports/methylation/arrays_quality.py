"""Builds the quality report of `methylation preprocess`: terminal summary, JSON, CSV, page and figures."""

from collections.abc import Iterator
from dataclasses import asdict
from functools import partial
from typing import Any

from cytotriage.common.phrases import counted, printable
from cytotriage.common.version import __version__
from cytotriage.methylation.arrays.components import MOST_VARIABLE_PROBES, Components
from cytotriage.methylation.arrays.preprocessing import Preprocessed, SampleQuality
from cytotriage.reports.methylation.arrays_figures import components_figure, samples_figure
from cytotriage.reports.methylation.page import Page, PageFigure, PageTable, Section
from cytotriage.reports.numbers import p_value, percent
from cytotriage.reports.spreadsheet import csv_text
from cytotriage.reports.text_table import TextTable, aligned, text_table

REPORT, SAMPLES = "quality-report.html", "sample-quality.csv"
_MEASURES = "failed_share", "log2_methylated", "log2_unmethylated"
_MOST_ROWS_PRINTED = 20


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
