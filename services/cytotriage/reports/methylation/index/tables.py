"""Formats an index discovery as sentences, tables, JSON and CSV."""

from collections.abc import Sequence

from cytotriage.common.phrases import counted, printable
from cytotriage.methylation.index.discovery import IndexDiscovery, described
from cytotriage.methylation.index.enrichment import Enrichment
from cytotriage.methylation.index.fitted import SIGNIFICANT_Q, IndexSearch
from cytotriage.methylation.index.validation import Scored
from cytotriage.reports.numbers import hundredths, in_one_line, p_value, point_estimate, thousandths, whole
from cytotriage.reports.text_table import TextTable, text_table

_MAX_SETS = 20


def verdict(discovery: IndexDiscovery) -> list[str]:
    auc = discovery.validation.accuracies[0].roc.auc
    sentences = [
        f"In the validation set of {described(discovery.validation.is_case, discovery.labels)}, the index of "
        f"{counted(len(discovery.model.markers), 'CpG')} has an AUC of {in_one_line(auc, thousandths)}."
    ]
    if discovery.runs_backwards:
        sentences.append(
            f"The index runs backwards: a low value stands for {discovery.model.outcome}, so no model is written. "
            f"Check the outcome's coding. If it is right, give --index-sign {-discovery.plan.index_sign}."
        )
    elif auc.complete and auc.complete[1] <= 0.5:
        sentences.append("It is not shown to be better than chance.")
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


def ranking_sentence(search: IndexSearch, labels: tuple[str, str]) -> str:
    hyper = int((search.is_significant & search.is_hyper).sum())
    return (
        f"Adjusted for age and immune fraction, {search.is_significant.sum():,} of {counted(len(search.cpgs), 'CpG')} "
        f"differ at q < {SIGNIFICANT_Q} in the training set: {hyper:,} are hypermethylated in {labels[1]} samples, "
        f"and {search.is_significant.sum() - hyper:,} hypomethylated."
    )


def accuracy_table(scored: Scored, labels: tuple[str, str]) -> TextTable:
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
