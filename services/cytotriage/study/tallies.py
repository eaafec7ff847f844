"""Counts patients by outcome and test results. Every measure of a binary test is computed from these counts."""

from dataclasses import dataclass
from functools import reduce

import numpy as np
from numpy.typing import ArrayLike

from cytotriage.common.arrays import Flags, Values


@dataclass(frozen=True)
class ContingencyTable:
    """Arrays with an axis for the outcome and one for each test. Index 1 is a case, or a positive result."""

    patients: Values
    weights: Values
    squared_weights: Values

    def at_prevalence(self, prevalence: float) -> "ContingencyTable":
        """Reweights the cases and the others to a prevalence. If either group is empty, all weights become 0."""
        if not 0 < prevalence < 1:
            raise ValueError("a prevalence must be between 0 and 1")
        totals = self.weights.sum(axis=tuple(range(1, self.weights.ndim)), keepdims=True)
        scale = np.reshape([1 - prevalence, prevalence], totals.shape) / totals if totals.all() else 0.0
        return ContingencyTable(self.patients, self.weights * scale, self.squared_weights * scale**2)


def cross_tabulate(outcome: ArrayLike, *results: ArrayLike, weights: ArrayLike | None = None) -> ContingencyTable:
    axes = [as_flags(outcome), *map(as_flags, results)]
    shape = (2,) * len(axes)
    cells = reduce(lambda cell, flags: 2 * cell + flags, np.stack(axes).view(np.uint8)).astype(np.intp)

    def add_up(amounts: Values | None) -> Values:
        return np.bincount(cells, amounts, minlength=2 ** len(axes)).reshape(shape).astype(float)

    patients = add_up(None)
    if weights is None:
        return ContingencyTable(patients, patients, patients)
    amounts = as_weights(weights)
    return ContingencyTable(patients, add_up(amounts), add_up(amounts**2))


def as_flags(values: ArrayLike) -> Flags:
    """Converts 0 and 1 to booleans. It refuses values that NumPy would take as true, such as NaN."""
    array = np.asarray(values)
    if array.ndim != 1 or (array.dtype != bool and not np.isin(array, (0, 1)).all()):
        raise ValueError("outcomes and binary results must be a sequence of 0 and 1, with none missing")
    return array.astype(bool, copy=False)


def as_weights(values: ArrayLike) -> Values:
    """Checks sampling weights and scales the largest to 1, which keeps their squares finite. Only ratios matter."""
    weights = np.asarray(values, float)
    if not (np.isfinite(weights) & (weights > 0)).all():
        raise ValueError("sampling weights must be finite and above 0")
    return np.asarray(weights / weights.max(initial=np.finfo(float).tiny), float)
