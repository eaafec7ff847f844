"""Fits every panel to a training set, and evaluates it on a test set."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, groupby, product

import numpy as np

from cytotriage.common.arrays import Flags, Values
from cytotriage.methylation.panel.classifier import PanelClassifier, youden_cutoff
from cytotriage.methylation.panel.plan import PanelPlan
from cytotriage.methylation.tree.growing import grow
from cytotriage.methylation.tree.node import Node

Panel = tuple[int, ...]
"""The columns of a panel's markers. Each marker is both a predictor and a splitter."""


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
            cutoff = youden_cutoff(is_case[~is_test], probabilities[~is_test])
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
