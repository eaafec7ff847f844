"""Builds the report of `methylation discover index`, with the figures of the WID-LO paper."""

import re
from functools import partial

import numpy as np

from cytotriage.common.phrases import counted, printable
from cytotriage.methylation.clustering import cluster_rows
from cytotriage.methylation.index.abundances import Abundances
from cytotriage.methylation.index.discovery import IndexDiscovery
from cytotriage.methylation.index.fitted import SIGNIFICANT_Q, IndexSearch
from cytotriage.methylation.index.validation import ScoredSamples
from cytotriage.reports.methylation import index_figures, index_text
from cytotriage.reports.methylation.discovery_report import DiscoveryReport
from cytotriage.reports.methylation.heat_map import HeatMap
from cytotriage.reports.methylation.index_text import weight_rows
from cytotriage.reports.methylation.sections import Blocks, Page, PageFigure, PageTable, Section
from cytotriage.reports.numbers import in_one_line, thousandths, whole
from cytotriage.reports.plots import roc_figure
from cytotriage.reports.text_table import aligned, text_table

_MAX_SPECIES, _MAX_WEIGHTS = 20, 10
_GENUS = re.compile(r"^.*([A-Z])[a-z]+[\W_]+(?:s__)?(?=[a-z]+$)")
_REGIONS = {"island": "relation to CpG islands", "gene_region": "gene region"}


def index_report(discovery: IndexDiscovery) -> DiscoveryReport:
    sets = [("Validation", discovery.validation), *discovery.tissues.items()]
    paragraphs = [
        printable(index_text.ranking_sentence(discovery.search, discovery.labels)) if discovery.search else "",
        "\n".join(map(printable, index_text.verdict(discovery))),
        *(aligned(index_text.accuracy_table(each, discovery.labels), printable(name)) for name, each in sets),
    ]
    record, sheets = index_text.discovery_json(discovery), index_text.spreadsheets(discovery)
    models = {"index-model.json": None if discovery.runs_backwards else discovery.model}
    return DiscoveryReport("index", discovery_page(discovery), record, sheets, models, paragraphs)


def discovery_page(discovery: IndexDiscovery) -> Page:
    model, plan = discovery.model, discovery.plan
    sections = {
        "Validation": _validation(discovery),
        "Covariates": _covariates(discovery),
        "Other tissues": _tissues(discovery),
        "How the index was chosen": _search(discovery, discovery.search) if discovery.search else [],
        "Enrichment": _enrichment(discovery),
        "Weights": _weights(discovery),
        "Community types": _communities(discovery, discovery.abundances) if discovery.abundances else [],
    }
    headlines = {
        "Validation AUC": in_one_line(discovery.validation.accuracies[0].roc.auc, thousandths),
        "CpGs in the index": whole(len(model.markers)),
        "Validation samples": whole(len(discovery.validation.samples)),
    }
    files = {"Betas": plan.betas, "Samples": plan.samples, "Abundances": plan.abundances, "Manifest": plan.manifest}
    provenance = {name: path.name for name, path in (files | {"Cell reference": plan.reference}).items() if path}
    provenance |= {"Source": model.provenance.source, "Trained on": model.provenance.trained_on}
    provenance |= {"Validated on": model.provenance.validated_on, "Seed": str(plan.seed), "Digest": model.digest}
    cutoff = "It has no cut-off." if model.cutoff is None else f"It is positive from {model.cutoff:.4g}."
    return Page(
        model.name,
        "The index runs backwards."
        if discovery.runs_backwards
        else f"A high index stands for {model.outcome}. {cutoff}",
        [Section(title, content) for title, blocks in sections.items() if (content := list(blocks))],
        headlines,
        index_text.verdict(discovery),
        discovery.notes,
        provenance,
        model.provenance.simulated,
    )


def _accuracy(name: str, where: str, scored: ScoredSamples, labels: tuple[str, str]) -> Blocks:
    if curves := {each.group: each.roc for each in scored.accuracies if each.roc.curve}:
        yield PageFigure(name, partial(roc_figure, curves), f"ROC curves of the index in {where}.")
    footnote = "Intervals are DeLong's. A subgroup needs both outcomes."
    yield PageTable(index_text.accuracy_table(scored, labels), f"Accuracy in {where}.", footnote)


def _validation(discovery: IndexDiscovery) -> Blocks:
    yield from _accuracy("roc", "the validation set", discovery.validation, discovery.labels)
    yield PageFigure(
        "trends",
        partial(index_figures.trend_figure, discovery.validation, discovery.trends, discovery.labels),
        "The index against immune fraction and age in the validation set, with a least-squares line for each outcome.",
    )
    yield PageFigure(
        "odds-ratios",
        partial(index_figures.forest_figure, discovery.odds_ratios, "Odds ratio for one SD of the index"),
        f"Odds of {discovery.model.outcome} in the validation set, by age group and by what is adjusted for. Firth's "
        "regression, with 95% profile-likelihood intervals. "
        f"One standard deviation is {discovery.validation.index.std(ddof=1):.3g} units of the index.",
    )


def _covariates(discovery: IndexDiscovery) -> Blocks:
    if discovery.associations:
        yield PageFigure(
            "covariates",
            partial(index_figures.forest_figure, discovery.associations, "Odds ratio for one SD of the index"),
            "Odds of each covariate in the validation set, by Firth's regression on the index. A number is split at "
            "its median. P values are not corrected for the number of tests.",
        )


def _tissues(discovery: IndexDiscovery) -> Blocks:
    for number, (tissue, scored) in enumerate(discovery.tissues.items()):
        where = f"{tissue} samples of women outside the training set"
        yield from _accuracy(f"tissue-{number}", where, scored, discovery.labels)


def _search(discovery: IndexDiscovery, search: IndexSearch) -> Blocks:
    plan, chosen = discovery.plan, search.tuning.chosen
    yield f"Trained on {discovery.model.provenance.trained_on} {index_text.ranking_sentence(search, discovery.labels)}"
    ranking = "Wald's test in that regression"
    if plan.method == "nonlinear":
        ranking = f"the geometric mean of five ranks: {ranking}, Welch's test, Bartlett's test, Δβ and CellDMC"
    where = "once, on all the training samples" if plan.rank_once else "again inside each fold"
    pool = "The published list is the pool." if plan.cpgs else f"CpGs were ranked by {ranking}, {where}."
    products = ", and their products with the immune fraction," * (plan.method == "nonlinear")
    yield (
        f"{pool} From {counted(chosen.pool, 'CpG')}{products} an elastic net with alpha {chosen.alpha:g} and a "
        f"penalty of {chosen.penalty:.3g} kept {counted(chosen.terms, 'term')}."
    )
    caption = f"The best mean AUC over {plan.folds} folds of the training set, for each pool and alpha."
    yield PageFigure("tuning", partial(index_figures.tuning_figure, search.tuning), caption)


def _enrichment(discovery: IndexDiscovery) -> Blocks:
    for kind, words in _REGIONS.items():
        if shown := [each for each in discovery.enrichments if each.kind == kind]:
            direction = f"in {discovery.model.outcome} samples" if discovery.search else "by the sign of their weights"
            caption = (
                f"Hyper- and hypomethylated CpGs ({direction}) by {words}, against all the cohort's CpGs in the "
                f"manifest. A star marks q < {SIGNIFICANT_Q} by Fisher's exact test."
            )
            yield PageFigure(kind, partial(index_figures.region_figure, shown), caption)
    if (table := index_text.set_table(discovery.enrichments)).rows:
        footnote = (
            "A gene counts once, and is expected to be hit as often as genes with as many probes. Sets of CpGs are "
            "tested as if neighbours were independent, which overstates the evidence where they are not."
        )
        yield PageTable(table, "The most enriched sets. index-report-enrichment.csv has all.", footnote, 2)


def _weights(discovery: IndexDiscovery) -> Blocks:
    rows = [[row["cpg"], f"{row['weight']:.4g}"] for row in weight_rows(discovery)[: _MAX_WEIGHTS + 1]]
    footnote = "The index is the intercept plus each weight times its beta, and for :IC times the immune fraction too."
    yield PageTable(
        text_table(["Term", "Weight"], rows), "The largest weights. index-report-weights.csv has all.", footnote
    )


def _communities(discovery: IndexDiscovery, abundances: Abundances) -> Blocks:
    known = np.argsort(-abundances.lactobacilli, kind="stable")[: np.isfinite(abundances.lactobacilli).sum()]
    shares, types = abundances.shares[known], abundances.is_o_type(abundances.keys)[known]
    shown = np.lexsort((-shares.mean(axis=0), ~abundances.is_lactobacillus))[:_MAX_SPECIES]
    groups = {label: np.flatnonzero(types == code) for code, label in enumerate(discovery.labels)}
    names = [_GENUS.sub(r"\1. ", abundances.species[column]) for column in shown]
    values = shares[:, shown].T
    heat_map = HeatMap(values, names, groups, "Share of the community", cluster_rows(values), limits=(0, 1))
    caption = "A sample is L-type if L. crispatus, gasseri, iners and jensenii make up at least half of its community."
    yield PageFigure("communities", heat_map.figure, caption)
