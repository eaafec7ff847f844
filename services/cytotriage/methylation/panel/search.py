"""Searches for a panel: clusters the markers, tries every panel, resamples the best, and chooses one."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import combinations, groupby, product

import numpy as np

from cytotriage.common.arrays import Flags, Indices, Values
from cytotriage.common.errors import Refusal, RefusedError
from cytotriage.methylation.clustering import Dendrogram, cluster_rows_by_spearman
from cytotriage.methylation.fitting.checkpoints import Progress
from cytotriage.methylation.fitting.cross_validation import stratified_folds
from cytotriage.methylation.fitting.cutoffs import probability_cutoff
from cytotriage.methylation.panel.classifier import PanelClassifier
from cytotriage.methylation.panel.robustness import Robustness, robustness
from cytotriage.methylation.tree.growing import grow
from cytotriage.methylation.tree.node import Node, TreeSettings

FOLDS = 5
"""The number of folds. One of them is the test set."""
NESTED_RESAMPLES = 100
MIN_OF_EACH_OUTCOME = 20
MAX_PANELS = 100_000
Panel = tuple[int, ...]
"""The columns of a panel's markers. Each marker is both a predictor and a splitter."""
_ABOVE_ALL = math.nextafter(1, 2)  # the cut-off of a panel that has no positive sample at the specificity
RUNNERS_UP = 5
"""This many panels with the best BIC are resampled too, since a small test set rejects good panels by chance."""


@dataclass(frozen=True)
class PanelPlan:
    max_markers: int = 6
    cluster_height: float = 0.5
    min_sensitivity: float = 0.8
    min_specificity: float = 0.65
    min_mcc: float = 0.5
    resamples: int = 1000
    seed: int = 0
    name: str | None = None
    tree: TreeSettings = field(default_factory=TreeSettings)
    specificity: float | None = None
    """The training set's specificity at the cut-off. By default the cut-off has the highest Youden's index."""


@dataclass(frozen=True)
class PanelCandidate:
    classifier: PanelClassifier
    sensitivity: float
    specificity: float
    mcc: float
    """Matthews' correlation coefficient. Like sensitivity and specificity, it is measured on the test set."""
    meets_criteria: bool
    bic: float
    """The Bayesian information criterion on the training set, with each split as two parameters. Lower is better."""

    @property
    def panel(self) -> Panel:
        return self.classifier.tree.predictors


def count_panels(clusters: Sequence[Sequence[int]], max_markers: int) -> int:
    by_size = [1] + [0] * max_markers
    for cluster in clusters:
        by_size[1:] = [without + len(cluster) * smaller for without, smaller in zip(by_size[1:], by_size, strict=False)]
    return sum(by_size[1:])


def panels(clusters: Sequence[Sequence[int]], max_markers: int) -> list[Panel]:
    """Lists the panels that have at most one marker from each cluster, the smallest first."""
    sizes = range(1, max_markers + 1)
    return [panel for size in sizes for chosen in combinations(clusters, size) for panel in product(*chosen)]


def screen(
    values: Values, is_case: Flags, is_test: Flags, to_screen: Sequence[Panel], plan: PanelPlan
) -> Iterator[PanelCandidate]:
    for _, same_size in groupby(to_screen, len):
        columns = list(same_size)
        for tree in grow(values, is_case, ~is_test, columns, columns, plan.tree):
            probabilities = tree.probabilities(values)
            cutoff = min(probability_cutoff(is_case[~is_test], probabilities[~is_test], plan.specificity), _ABOVE_ALL)
            cells = 2 * is_case[is_test] + (probabilities[is_test] >= cutoff)
            (tn, fp), (fn, tp) = np.bincount(cells, minlength=4).reshape(2, 2).tolist()
            sensitivity, specificity = tp / (tp + fn), tn / (tn + fp)
            margins = (tp + fn) * (tn + fp) * (tp + fp) * (tn + fn)
            mcc = (tp * tn - fn * fp) / math.sqrt(margins or 1)
            meets = sensitivity > plan.min_sensitivity and specificity > plan.min_specificity and mcc > plan.min_mcc
            yield PanelCandidate(
                PanelClassifier(tree, cutoff),
                sensitivity,
                specificity,
                mcc,
                meets,
                _bic(tree, is_case[~is_test], probabilities[~is_test]),
            )


def _bic(tree: Node, is_case: Flags, probabilities: Values) -> float:
    parameters = len(tree.leaves()) * (len(tree.coefficients) + 2) - 2
    likelihoods = np.where(is_case, probabilities, 1 - probabilities).clip(1e-15)
    return float(parameters * math.log(tree.samples) - 2 * np.log(likelihoods).sum())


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
