"""Searches for a panel: clusters the markers, tries every panel, resamples the best, and chooses one."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cytotriage.common.arrays import Flags, Indices, Values
from cytotriage.common.errors import Refusal, RefusedError
from cytotriage.methylation.clustering import Dendrogram, cluster_rows_by_spearman
from cytotriage.methylation.fitting.cross_validation import stratified_folds
from cytotriage.methylation.fitting.work import Progress
from cytotriage.methylation.panel.plan import FOLDS, MAX_PANELS, PanelPlan
from cytotriage.methylation.panel.robustness import Robustness, robustness
from cytotriage.methylation.panel.screening import PanelCandidate, count_panels, panels, screen

RUNNERS_UP = 5
"""This many panels with the best BIC are resampled too, since a small test set rejects good panels by chance."""


@dataclass(frozen=True)
class Finalist:
    candidate: PanelCandidate
    robustness: Robustness

    @property
    def is_selected(self) -> bool:
        return self.candidate.meets_criteria and self.robustness.is_robust


@dataclass(frozen=True)
class PanelSearch:
    dendrogram: Dendrogram
    clusters: list[list[int]]
    is_test: Flags
    candidates: Sequence[PanelCandidate]
    """Every panel: those that meet the criteria first, and then by MCC."""
    finalists: Sequence[Finalist]
    """The panels that were resampled: selected ones first, then robust ones, and then by resampled AUC."""

    @property
    def best(self) -> Finalist:
        return self.finalists[0]


def draw_test_sets(diagnoses: Indices, count: int, rng: np.random.Generator) -> Flags:
    return np.array([stratified_folds(diagnoses, FOLDS, rng) == 0 for _ in range(count)])


def search(values: Values, is_case: Flags, diagnoses: Indices, plan: PanelPlan, progress: Progress) -> PanelSearch:
    dendrogram = cluster_rows_by_spearman(values.T)
    clusters = dendrogram.cut(plan.cluster_height)
    if (count := count_panels(clusters, plan.max_markers)) > MAX_PANELS:
        problem = f"The {len(clusters)} clusters of markers give {count:,} panels, and the limit is {MAX_PANELS:,}."
        raise RefusedError(Refusal.TOO_LARGE, f"{problem} Lower --max-markers, or choose fewer with --markers.")
    test_sets = draw_test_sets(diagnoses, 1 + plan.resamples, np.random.default_rng(plan.seed))

    candidates: list[PanelCandidate] = []
    for candidate in screen(values, is_case, test_sets[0], panels(clusters, plan.max_markers), plan):
        progress("fitting panels", len(candidates) / count)
        candidates.append(candidate)
    candidates.sort(key=lambda each: (each.meets_criteria, each.mcc), reverse=True)

    finalists: list[Finalist] = []
    runners_up = sorted((each for each in candidates if not each.meets_criteria), key=lambda each: each.bic)
    shortlist = [*(each for each in candidates if each.meets_criteria), *runners_up[:RUNNERS_UP]]
    for candidate in shortlist:
        progress("resampling the best", len(finalists) / len(shortlist))
        found = robustness(candidate.classifier.tree, values, is_case, test_sets[1:], plan.tree)
        finalists.append(Finalist(candidate, found))
    finalists.sort(key=lambda each: (each.is_selected, each.robustness.is_robust, each.robustness.auc), reverse=True)
    return PanelSearch(dendrogram, clusters, test_sets[0], candidates, finalists)
