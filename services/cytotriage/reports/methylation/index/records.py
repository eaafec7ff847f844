"""A discovery as JSON and as spreadsheets."""

from dataclasses import asdict
from typing import Any

import numpy as np

from cytotriage.common.version import __version__
from cytotriage.methylation.index.discovery import IndexDiscovery
from cytotriage.methylation.index.fitted import IndexSearch
from cytotriage.methylation.index.validation import OddsRatio, Scored
from cytotriage.reports.methylation.folder import spreadsheet

Row = dict[str, Any]


def discovery_json(found: IndexDiscovery) -> Row:
    return {
        "version": __version__,
        "model": None if found.runs_backwards else found.model.summary(),
        "runs_backwards": found.runs_backwards,
        "validation": _accuracies(found.validation),
        "tissues": {name: _accuracies(each) for name, each in found.tissues.items()},
        "odds_ratios": [_odds_ratio(each, "adjusted_for") for each in found.odds_ratios],
        "associations": [_odds_ratio(each, "covariate") for each in found.associations],
        "trends": [asdict(each) for each in found.trends],
        "enrichment": [vars(each) for each in found.enrichments],
        "notes": found.notes,
    } | ({"training": _training(found, found.search)} if found.search else {})


def spreadsheets(found: IndexDiscovery) -> dict[str, str | None]:
    """By name. None for one that has no rows."""
    sets = [("training", found.training), ("validation", found.validation), *found.tissues.items()]
    sheets = {
        "scores": [row for name, scored in sets for row in _scores(name, scored, found.labels)],
        "weights": weight_rows(found),
        "ranking": _ranking(found.search) if found.search else [],
        "enrichment": [vars(each) for each in found.enrichments],
    }
    is_simulated = found.model.provenance.simulated
    return {name: spreadsheet(rows, list(rows[0]), is_simulated) if rows else None for name, rows in sheets.items()}


def weight_rows(found: IndexDiscovery) -> list[Row]:
    """The largest first, in the form that `--weights` reads."""
    (leaf,) = found.model.leaves.values()
    terms = leaf.coefficients | {f"{cpg}:IC": weight for cpg, weight in leaf.immune_interactions.items()}
    ordered = [("(Intercept)", leaf.intercept), *sorted(terms.items(), key=lambda term: -abs(term[1]))]
    return [{"cpg": term, "weight": weight} for term, weight in ordered]


def _training(found: IndexDiscovery, search: IndexSearch) -> Row:
    fitted = found.training.accuracies[0]
    return {
        "samples": fitted.samples,
        "cases": fitted.cases,
        "cpgs": len(search.cpgs),
        "hypermethylated": int((search.is_significant & search.is_hyper).sum()),
        "hypomethylated": int((search.is_significant & ~search.is_hyper).sum()),
        "apparent_auc": fitted.roc.auc.estimate,
        "ranked_inside_folds": not found.plan.rank_once,
        "chosen": asdict(search.tuning.chosen),
        "candidates": [asdict(each) for each in search.tuning.candidates],
    }


def _accuracies(scored: Scored) -> list[Row]:
    return [
        {"group": each.group, "samples": each.samples, "cases": each.cases, "auc": asdict(each.roc.auc)}
        for each in scored.accuracies
    ]


def _odds_ratio(ratio: OddsRatio, term: str) -> Row:
    return {"group": ratio.group, term: ratio.term, "samples": ratio.samples} | asdict(ratio.effect)


def _scores(name: str, scored: Scored, labels: tuple[str, str]) -> list[Row]:
    return [
        {"sample": sample, "set": name, "outcome": labels[int(scored.is_case[row])], "index": scored.index[row]}
        | {"age": _known(scored.ages[row]), "immune_fraction": _known(scored.immune[row])}
        for row, sample in enumerate(scored.samples)
    ]


def _ranking(search: IndexSearch) -> list[Row]:
    """The CpGs of the chosen pool, and any others that differ."""
    order = search.tuning.ranking.order
    ranks = np.flatnonzero(search.is_significant[order] | (np.arange(len(order)) < search.tuning.chosen.pool))
    statistics = search.tuning.ranking.statistics | {"q": search.q}
    columns = {"rank": (ranks + 1).tolist(), "cpg": [search.cpgs[column] for column in order[ranks]]}
    columns |= {name: [_known(each) for each in values[order[ranks]].tolist()] for name, values in statistics.items()}
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _known(value: float) -> float | None:
    return float(f"{value:.6g}") if value == value else None
