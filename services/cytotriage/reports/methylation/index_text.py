"""Formats an index discovery as sentences, tables, JSON and CSV."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from cytotriage.common.phrases import counted, printable
from cytotriage.common.version import __version__
from cytotriage.methylation.index.discovery import IndexDiscovery, describe_samples
from cytotriage.methylation.index.enrichment import Enrichment
from cytotriage.methylation.index.fitted import SIGNIFICANT_Q, IndexSearch
from cytotriage.methylation.index.validation import OddsRatio, ScoredSamples
from cytotriage.reports.methylation.discovery_report import spreadsheet
from cytotriage.reports.numbers import hundredths, in_one_line, p_value, percent, point_estimate, thousandths, whole
from cytotriage.reports.text_table import TextTable, text_table

_MAX_SETS = 20
Row = dict[str, Any]


def verdict(discovery: IndexDiscovery) -> list[str]:
    auc = discovery.validation.accuracies[0].roc.auc
    sentences = [
        f"In the validation set of {describe_samples(discovery.validation.is_case, discovery.labels)}, the index of "
        f"{counted(len(discovery.model.markers), 'CpG')} has an AUC of {in_one_line(auc, thousandths)}."
    ]
    if discovery.runs_backwards:
        sentences.append(
            f"The index runs backwards: a low value stands for {discovery.model.outcome}, so no model is written. "
            f"Check the outcome's coding. If it is right, give --index-sign {-discovery.plan.index_sign}."
        )
    elif auc.complete and auc.complete[1] <= 0.5:
        sentences.append("It is not shown to be better than chance.")
    if not discovery.runs_backwards:
        sentences.append(_cutoff_sentence(discovery))
    if discovery.search:
        tuned_auc, fitted_auc = discovery.search.tuning.chosen.auc, discovery.training.accuracies[0].roc.auc
        leak = ", with CpGs ranked on the held-out folds too" * discovery.plan.rank_once
        sentences.append(
            f"The training set's own figures tend to flatter it: {tuned_auc:.3f} as the best of "
            f"the cross-validated settings{leak}, and {point_estimate(fitted_auc, thousandths)} "
            "on the samples that it was fitted to."
        )
    if discovery.plan.cpgs or discovery.plan.weights:
        sentences.append("The validation is independent only if the published CpGs were not chosen on these samples.")
    return sentences


def _cutoff_sentence(discovery: IndexDiscovery) -> str:
    if not discovery.plan.specificity:
        return "It has no cut-off, so it gives no calls. --specificity sets one."
    found, withheld = discovery.validation.call_accuracy, discovery.validation.calls.count(None)
    sensitivity, specificity = (in_one_line(each, _percentage) for each in (found.sensitivity, found.specificity))
    return (
        f"It is positive from {discovery.model.cutoff:.4g}, which was set for a specificity of "
        f"{100 * discovery.plan.specificity:g}% in the training set. In the validation set that gives a sensitivity "
        f"of {sensitivity} and a specificity of {specificity}."
    ) + f" This leaves out {counted(withheld, 'sample')} whose missing CpGs allow no call." * bool(withheld)


def _percentage(share: float) -> str:
    return f"{percent(share)}%"


def ranking_sentence(search: IndexSearch, labels: tuple[str, str]) -> str:
    hyper = int((search.is_significant & search.is_hyper).sum())
    return (
        f"Adjusted for age and immune fraction, {search.is_significant.sum():,} of {counted(len(search.cpgs), 'CpG')} "
        f"differ at q < {SIGNIFICANT_Q} in the training set: {hyper:,} are hypermethylated in {labels[1]} samples, "
        f"and {search.is_significant.sum() - hyper:,} hypomethylated."
    )


def accuracy_table(scored: ScoredSamples, labels: tuple[str, str]) -> TextTable:
    rows = [
        [each.group, whole(each.samples - each.cases), whole(each.cases), in_one_line(each.roc.auc, thousandths)]
        for each in scored.accuracies
    ]
    return text_table(["Samples", *map(printable, labels), "AUC (95% CI)"], rows)


def set_table(enrichments: Sequence[Enrichment]) -> TextTable:
    sets = sorted((each for each in enrichments if each.kind.endswith("_set")), key=lambda each: each.p)
    rows = [
        [
            *(printable(each.group), each.selection, counted(each.size, "gene" if each.kind == "gene_set" else "CpG")),
            *(whole(each.observed), hundredths(each.expected), p_value(each.p), p_value(each.q)),
        ]
        for each in sets[:_MAX_SETS]
    ]
    return text_table(["Set", "CpGs chosen", "Members", "Observed", "Expected", "P", "q"], rows)


def discovery_json(discovery: IndexDiscovery) -> Row:
    return {
        "version": __version__,
        "model": None if discovery.runs_backwards else discovery.model.summary(),
        "runs_backwards": discovery.runs_backwards,
        "validation": _accuracies(discovery.validation),
        "calls": None if discovery.model.cutoff is None else _calls(discovery.validation),
        "tissues": {name: _accuracies(each) for name, each in discovery.tissues.items()},
        "odds_ratios": [_odds_ratio(each, "adjusted_for") for each in discovery.odds_ratios],
        "associations": [_odds_ratio(each, "covariate") for each in discovery.associations],
        "trends": [asdict(each) for each in discovery.trends],
        "enrichment": [vars(each) for each in discovery.enrichments],
        "notes": discovery.notes,
    } | ({"training": _training(discovery, discovery.search)} if discovery.search else {})


def spreadsheets(discovery: IndexDiscovery) -> dict[str, str | None]:
    """Returns each CSV by name, or None if it has no rows."""
    sets = [("training", discovery.training), ("validation", discovery.validation), *discovery.tissues.items()]
    sheets = {
        "scores": [row for name, scored in sets for row in _scores(name, scored, discovery.labels)],
        "weights": weight_rows(discovery),
        "ranking": _ranking(discovery.search) if discovery.search else [],
        "enrichment": [vars(each) for each in discovery.enrichments],
    }
    is_simulated = discovery.model.provenance.simulated
    return {name: spreadsheet(rows, list(rows[0]), is_simulated) if rows else None for name, rows in sheets.items()}


def weight_rows(discovery: IndexDiscovery) -> list[Row]:
    """Returns the index's weights, the largest first, in the form that `--weights` reads."""
    (leaf,) = discovery.model.leaves.values()
    terms = leaf.coefficients | {f"{cpg}:IC": weight for cpg, weight in leaf.immune_interactions.items()}
    ordered = [("(Intercept)", leaf.intercept), *sorted(terms.items(), key=lambda term: -abs(term[1]))]
    return [{"cpg": term, "weight": weight} for term, weight in ordered]


def _training(discovery: IndexDiscovery, search: IndexSearch) -> Row:
    fitted = discovery.training.accuracies[0]
    return {
        "samples": fitted.samples,
        "cases": fitted.cases,
        "cpgs": len(search.cpgs),
        "hypermethylated": int((search.is_significant & search.is_hyper).sum()),
        "hypomethylated": int((search.is_significant & ~search.is_hyper).sum()),
        "apparent_auc": fitted.roc.auc.estimate,
        "ranked_inside_folds": not discovery.plan.rank_once,
        "chosen": asdict(search.tuning.chosen),
        "candidates": [asdict(each) for each in search.tuning.candidates],
    }


def _accuracies(scored: ScoredSamples) -> list[Row]:
    return [
        {"group": each.group, "samples": each.samples, "cases": each.cases, "auc": asdict(each.roc.auc)}
        for each in scored.accuracies
    ]


def _calls(scored: ScoredSamples) -> Row:
    found = asdict(scored.call_accuracy)
    return {name: found[name] for name in ("counts", "sensitivity", "specificity")} | {
        "withheld": scored.calls.count(None)
    }


def _odds_ratio(ratio: OddsRatio, term: str) -> Row:
    return {"group": ratio.group, term: ratio.term, "samples": ratio.samples} | asdict(ratio.effect)


def _scores(name: str, scored: ScoredSamples, labels: tuple[str, str]) -> list[Row]:
    return [
        {"sample": sample, "set": name, "outcome": labels[int(scored.is_case[row])], "index": scored.index[row]}
        | {"age": _rounded_or_none(scored.ages[row]), "immune_fraction": _rounded_or_none(scored.immune[row])}
        | {"call": scored.calls[row]}
        for row, sample in enumerate(scored.samples)
    ]


def _ranking(search: IndexSearch) -> list[Row]:
    """Returns a row for each CpG that is in the chosen pool or differs significantly."""
    order = search.tuning.ranking.order
    ranks = np.flatnonzero(search.is_significant[order] | (np.arange(len(order)) < search.tuning.chosen.pool))
    statistics = search.tuning.ranking.statistics | {"q": search.q}
    columns = {"rank": (ranks + 1).tolist(), "cpg": [search.cpgs[column] for column in order[ranks]]}
    columns |= {
        name: [_rounded_or_none(each) for each in values[order[ranks]].tolist()] for name, values in statistics.items()
    }
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _rounded_or_none(value: float) -> float | None:
    return float(f"{value:.6g}") if value == value else None
