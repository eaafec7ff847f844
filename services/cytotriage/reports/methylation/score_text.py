"""Formats methylation models and their scores, for a terminal and as CSV."""

from collections import Counter

from cytotriage.common.phrases import counted, printable
from cytotriage.methylation.file_scoring import ScoredFile
from cytotriage.methylation.model import SIMULATED_NOTICE, Leaf, Model
from cytotriage.reports.methylation.plate_text import codes, format_number, plate_heading, sentences, terminal_table
from cytotriage.reports.notices import model_status
from cytotriage.reports.spreadsheet import csv_text

_RESEARCH_USE = "For research use. A score is no advice on a patient's management."
_MOST_TERMS = 8
_COLUMNS = "sample", "score", "call", "leaf", "coverage", "immune_fraction", "reasons", "flags"


def model_heading(model: Model) -> str:
    origin = model.provenance
    cutoff = "no cut-off, so no calls" if model.cutoff is None else f"positive from {model.cutoff:g}"
    lines = [
        *([SIMULATED_NOTICE] if origin.simulated else []),
        model_status(*map(printable, (model.name, origin.trained_on, origin.validated_on))),
        f"  Outcome: {printable(model.outcome)}; {cutoff}",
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
        rule = model.qmsp
        limits = f"below Ct {rule.reference_ct_limit:g}; markers count below Ct {rule.marker_ct_limit:g}"
        lines.append(f"Valid with {rule.reference_gene} {limits}")
    if model.imputation:
        lines.append(f"Missing markers take their training means, down to {model.imputation.min_coverage:.0%} coverage")
    if model.cell_reference:
        lines.append(f"The immune fraction comes from {counted(len(model.cell_reference.betas), 'reference CpG')}")
    if model.standardisation:
        lines.append(f"Standardised by mean {model.standardisation.mean:g} and SD {model.standardisation.sd:g}")
    lines += [f"For {name}: {_equation(leaf)}" for name, leaf in model.leaves.items()]
    return "\n  ".join([model_heading(model), *map(printable, lines)])


def scores_text(scored: ScoredFile) -> str:
    model = scored.model
    shared = [flag for flag in scored.samples[0].flags if all(flag in each.flags for each in scored.samples)]
    rows = (
        (
            each.sample,
            format_number(each.score, "z.3f"),
            each.call or "no call",
            each.leaf or "",
            f"{each.coverage:.1%}",
            format_number(each.immune_fraction),
            ", ".join(f"{term} {value:+z.2f}" for term, value in each.contributions(3).items()),
            sentences(
                finding
                for finding in each.reasons + each.flags
                if finding.code != "no_cutoff" and finding not in shared
            ),
        )
        for each in scored.samples
    )
    is_shown = {"leaf": len(model.leaves) > 1, "coverage": model.imputation, "immune": model.cell_reference}
    header = "sample", "score", "call", *is_shown, "largest contributions", ""
    table = terminal_table(header, rows, [name for name, shown in is_shown.items() if not shown])
    calls = Counter(each.call for each in scored.samples)
    total = f"{calls['positive']:,} positive, {calls['negative']:,} negative, {calls[None]:,} with no call."
    if shared:
        total += f"\nFor every sample: {printable(sentences(shared))}"
    ending = SIMULATED_NOTICE if model.provenance.simulated else _RESEARCH_USE
    return "\n\n".join([model_heading(model), *map(plate_heading, scored.plates), table, f"{total}\n{ending}"])


def scores_csv(scored: ScoredFile) -> str:
    model = scored.model
    notice = SIMULATED_NOTICE if model.provenance.simulated else _RESEARCH_USE
    of_model = {"model": model.name, "model_digest": model.digest, "notice": notice}
    rows = (
        each.as_json(0) | {"reasons": codes(each.reasons), "flags": codes(each.flags)} | of_model
        for each in scored.samples
    )
    return csv_text(rows, (*_COLUMNS, *of_model))


def _equation(leaf: Leaf) -> str:
    terms = leaf.coefficients | {f"{marker} × immune": weight for marker, weight in leaf.immune_interactions.items()}
    if leaf.immune_coefficient:
        terms["immune"] = leaf.immune_coefficient
    largest = sorted(terms.items(), key=lambda term: -abs(term[1]))[:_MOST_TERMS]
    more = f" and {counted(len(terms) - len(largest), 'more term')}" if len(terms) > len(largest) else ""
    shown = "".join(f" {'-' if weight < 0 else '+'} {abs(weight):.4g} × {name}" for name, weight in largest)
    return f"{leaf.intercept:.4g}{shown}{more}"
