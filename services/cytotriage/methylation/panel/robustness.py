"""Measures how well a panel's tree is reproduced when it is fitted again to resampled training sets."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import bdtr

from cytotriage.common.arrays import Flags, Values
from cytotriage.methylation.fitting.cross_validation import roc_aucs
from cytotriage.methylation.tree.growing import grow
from cytotriage.methylation.tree.node import Node, Path, TreeSettings

MAX_COEFFICIENT_SD = 1.0
SIGNIFICANT_P = 0.05
_LOOKS = (15, 25, 50, 100, 250)
_FUTILITY_P = 1e-4


@dataclass(frozen=True)
class Robustness:
    resamples: int
    """The number of resamples run. It is lower than planned if the panel was stopped early."""
    splitter: int
    """The number of resamples whose tree split on the same markers, or had no split if the panel's tree has none."""
    predictors: tuple[int, ...]
    """For each predictor, the number of resamples in which it was significant in some leaf."""
    coefficient_sds: tuple[float | None, ...]
    """For each leaf, the mean of its coefficients' standard deviations. None if under two refits had that leaf."""
    auc: float
    """The mean AUC on the resamples' test sets."""

    @property
    def weakest(self) -> int:
        return min(self.splitter, *self.predictors)

    @property
    def is_robust(self) -> bool:
        is_steady = all(sd is not None and sd < MAX_COEFFICIENT_SD for sd in self.coefficient_sds)
        return is_steady and 2 * self.weakest > self.resamples


def robustness(
    tree: Node, values: Values, is_case: Flags, test_sets: Flags, settings: TreeSettings, looks: Sequence[int] = _LOOKS
) -> Robustness:
    """Refits the tree without each row of `test_sets`. Every row must hold as many cases, and as many other samples.

    After each number of resamples in `looks`, it stops early if the panel clearly recurs in under half (p < 0.0001).
    """
    refits: list[Node] = []
    aucs: list[float] = []
    for look in [*(look for look in looks if look < len(test_sets)), len(test_sets)]:
        held = test_sets[len(refits) : look]
        trees = list(grow(values, is_case, ~held, tree.predictors, tree.predictors, settings))
        probabilities = np.array([each.probabilities(values) for each in trees])
        cases, others = (probabilities[held & kind].reshape(len(held), -1) for kind in (is_case, ~is_case))
        refits += trees
        aucs += roc_aucs(np.hstack([cases, others]).T, np.repeat([True, False], [len(cases.T), len(others.T)])).tolist()
        found = _compare(tree, refits, float(np.mean(aucs)))
        if bdtr(found.weakest, look, 0.5) < _FUTILITY_P:
            break
    return found


def _compare(tree: Node, refits: list[Node], auc: float) -> Robustness:
    coefficients: dict[Path, list[tuple[float, ...]]] = defaultdict(list)
    same_splitters, significant, leaves = 0, np.zeros(len(tree.predictors), int), tree.leaves()
    for refit in refits:
        nodes = dict(refit.walk())
        significant += np.min([node.wald_p for node in nodes.values() if not node.split], axis=0) < SIGNIFICANT_P
        if leaves.keys() <= nodes.keys() and bool(tree.split) == bool(refit.split):
            same_splitters += 1
            for path in leaves:
                coefficients[path].append(nodes[path].coefficients)
    sds = (float(np.std(coefficients[path], axis=0, ddof=1).mean()) if same_splitters > 1 else None for path in leaves)
    return Robustness(len(refits), same_splitters, tuple(significant.tolist()), tuple(sds), auc)
