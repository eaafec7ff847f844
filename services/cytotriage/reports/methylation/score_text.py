"""Formats methylation models and their scores, for a terminal and as CSV."""

from collections.abc import Sequence

from cytotriage.common.phrases import counted, printable
from cytotriage.methylation.file_scoring import ScoredFile
from cytotriage.methylation.measurements import CYCLE_SCALES, QMSP_UNITS, Flag
from cytotriage.methylation.model import SIMULATED_NOTICE, Leaf, Model
from cytotriage.methylation.scoring import SampleScore
from cytotriage.reports.methylation.next_steps import next_steps
from cytotriage.reports.methylation.plate_text import (
    format_number,
    plate_heading,
    sentences,
    steps_text,
    terminal_table,
)
from cytotriage.reports.notices import model_status
from cytotriage.reports.numbers import beside_cutoff
from cytotriage.reports.spreadsheet import csv_header, csv_lines

_MOST_TERMS = 8


def rule(model: Model) -> str:
    """Says in words when the model calls a sample positive."""
    if model.cutoff is None:
        return "no cut-off, so no calls"
    if not model.thresholds:
        return f"positive from {model.cutoff:g}"
    (leaf,), sign = model.leaves.values(), "≤" if model.scale in CYCLE_SCALES else "≥"
    unit, points = QMSP_UNITS.get(model.scale, model.scale), leaf.coefficients
    tests = {marker: f"{marker} {unit} {sign} {threshold:g}" for marker, threshold in model.thresholds.items()}
    if min(points.values()) >= model.cutoff:
        return f"positive if {' or '.join(tests.values())}"
    return f"positive from {model.cutoff:g} points, with " + ", ".join(
        f"{points[m]:g} for {t}" for m, t in tests.items()
    )


def model_heading(model: Model) -> str:
    origin = model.provenance
    lines = [
        *([SIMULATED_NOTICE] if origin.simulated else []),
        model_status(*map(printable, (model.name, origin.trained_on, origin.validated_on))),
        f"  Outcome: {printable(model.outcome)}; {printable(rule(model))}",
        f"  Digest: {model.digest}",
    ]
    return "\n".join(lines)


def model_text(model: Model) -> str:
    lines = [f"Source: {model.provenance.source}"]
    lines += [f"{name}: {value}" for name, value in model.provenance.details.items()]
    lines.append(
        f"Input: {counted(len(model.markers), 'marker')} by {model.assay}, as {model.scale}; link {model.link}"
    )
    if model.assay == "qmsp":
        assay = model.qmsp
        limits = f"below Ct {assay.reference_ct_limit:g}; markers count below Ct {assay.marker_ct_limit:g}"
        lines.append(f"Valid with {assay.reference_gene} {limits}")
        lines += [
            f"The calibrator's {gene} must have Ct {a:g} to {b:g}" for gene, (a, b) in assay.calibrator_cts.items()
        ]
    if model.imputation:
        lines.append(f"Missing markers take their training means, down to {model.imputation.min_coverage:.0%} coverage")
    if model.cell_reference:
        lines.append(f"The immune fraction comes from {counted(len(model.cell_reference.betas), 'reference CpG')}")
    if model.standardisation:
        lines.append(f"Standardised by mean {model.standardisation.mean:g} and SD {model.standardisation.sd:g}")
    lines += [f"For {name}: {_equation(leaf)}" for name, leaf in model.leaves.items() if not leaf.thresholds]
    return "\n  ".join([model_heading(model), *map(printable, lines)])


def scores_text(scored: ScoredFile) -> str:
    model, shared = scored.model, shared_flags(scored)
    rows = (
        (
            each.sample,
            score_cell(each, model),
            each.call or "no call",
            each.leaf or "",
            f"{each.coverage:.1%}",
            format_number(each.immune_fraction),
            ", ".join(f"{term} {value:+z.2f}" for term, value in each.contributions(3).items() if value),
            remarks(each, shared),
        )
        for each in scored.samples
    )
    is_shown = {"leaf": len(model.leaves) > 1, "coverage": model.imputation, "immune": model.cell_reference}
    header = "sample", "score", "call", *is_shown, "largest contributions", ""
    table = terminal_table(header, rows, [name for name, shown in is_shown.items() if not shown])
    for_all = f"For every sample: {printable(sentences(shared))}" if shared else ""
    ending = "\n".join(filter(None, [f"{scored.totals}.", for_all, steps_text(next_steps(scored)), model.notice]))
    return "\n\n".join([model_heading(model), *map(plate_heading, scored.plates), table, ending])


def score_cell(result: SampleScore, model: Model) -> str:
    if result.score is None:
        return ""
    return f"{result.score:g}" if model.thresholds else beside_cutoff(result.score, model.cutoff)


def shared_flags(scored: ScoredFile) -> list[Flag]:
    """Returns the flags that every sample has, which are shown once."""
    return [flag for flag in scored.samples[0].flags if all(flag in each.flags for each in scored.samples)]


def remarks(result: SampleScore, shared: Sequence[Flag]) -> str:
    return sentences(each for each in result.reasons + result.flags if each.code != "no_cutoff" and each not in shared)


def scores_csv(scored: ScoredFile) -> str:
    columns = scored.to_columns()
    return csv_header(list(columns)) + csv_lines(zip(*columns.values(), strict=True))


def _equation(leaf: Leaf) -> str:
    terms = leaf.coefficients | {f"{marker} × immune": weight for marker, weight in leaf.immune_interactions.items()}
    if leaf.immune_coefficient:
        terms["immune"] = leaf.immune_coefficient
    largest = sorted(terms.items(), key=lambda term: -abs(term[1]))[:_MOST_TERMS]
    more = f" and {counted(len(terms) - len(largest), 'more term')}" if len(terms) > len(largest) else ""
    shown = "".join(f" {'-' if weight < 0 else '+'} {abs(weight):.4g} × {name}" for name, weight in largest)
    return f"{leaf.intercept:.4g}{shown}{more}"
