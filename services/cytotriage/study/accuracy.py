"""The accuracy of a binary test."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from cytotriage.common.arrays import Flags
from cytotriage.study.estimates import Estimate, wilson, youden
from cytotriage.study.tallies import ContingencyTable, cross_tabulate

_CASE, _POSITIVE = np.indices((2, 2)).astype(bool)
_ALL = np.ones((2, 2), bool)


@dataclass(frozen=True)
class Counts:
    """The numbers of patients in the two-by-two table. They are never weighted."""

    true_negatives: int
    false_positives: int
    false_negatives: int
    true_positives: int

    @property
    def positives(self) -> int:
        return self.true_positives + self.false_positives


@dataclass(frozen=True)
class Accuracy:
    counts: Counts
    prevalence: Estimate
    positivity: Estimate
    sensitivity: Estimate
    specificity: Estimate
    youden: Estimate
    ppv: Estimate
    """Also the risk after a positive result."""
    npv: Estimate
    risk_after_negative: Estimate
    found_per_test: Estimate
    missed_per_test: Estimate
    colposcopies_per_case: Estimate
    """Assumes that every positive patient is referred."""
    tests_per_case: Estimate


def accuracy(
    outcome: ArrayLike, positive: ArrayLike, *, weights: ArrayLike | None = None, prevalence: float | None = None
) -> Accuracy:
    """Measures a binary test. If cases are oversampled, give sampling weights or the population's prevalence."""
    sample = cross_tabulate(outcome, positive, weights=weights)
    population = sample if prevalence is None else sample.at_prevalence(prevalence)

    def share(part: Flags, whole: Flags) -> Estimate:
        return _share(population, part, whole, is_sampled_by_outcome=prevalence is not None)

    sensitivity, specificity = _share(sample, _POSITIVE, _CASE), _share(sample, ~_POSITIVE, ~_CASE)

    def cases_per_test(result: Flags) -> Estimate:
        if prevalence is None:
            return share(_CASE & result, _ALL)
        return _share(sample, result, _CASE).times(prevalence)

    ppv, found_per_test = share(_CASE, _POSITIVE), cases_per_test(_POSITIVE)
    return Accuracy(
        counts=Counts(*map(int, sample.patients.flat)),
        prevalence=share(_CASE, _ALL) if prevalence is None else Estimate(prevalence),
        positivity=share(_POSITIVE, _ALL),
        sensitivity=sensitivity,
        specificity=specificity,
        youden=youden(sensitivity, specificity),
        ppv=ppv,
        npv=share(~_CASE, ~_POSITIVE),
        risk_after_negative=share(_CASE, ~_POSITIVE),
        found_per_test=found_per_test,
        missed_per_test=cases_per_test(~_POSITIVE),
        colposcopies_per_case=ppv.reciprocal(),
        tests_per_case=found_per_test.reciprocal(),
    )


def _share(cells: ContingencyTable, part: Flags, whole: Flags, *, is_sampled_by_outcome: bool = False) -> Estimate:
    """Estimates a proportion, with Wilson's interval on the effective sample size (without weights, the real size)."""
    total = cells.weights[whole].sum()
    if not total:
        return Estimate()
    share = float(cells.weights[part & whole].sum() / total)
    residuals = whole * (part - share) / total
    variance = plain_variance = (cells.squared_weights * residuals**2).sum()
    if is_sampled_by_outcome:  # the numbers of cases and others were chosen, and add no variance
        variance -= ((cells.weights * residuals).sum(axis=1) ** 2 / cells.patients.sum(axis=1)).sum()
    if variance > 1e-9 * plain_variance:
        return wilson(share, float(share * (1 - share) / variance))
    # The variance is zero, so take the effective size from the weight that one patient in an empty cell would have.
    unseen = (whole & (cells.patients == 0)).any(axis=1)
    sums, squares = cells.weights.sum(axis=1), cells.squared_weights.sum(axis=1)
    if (kinds := unseen & (sums > 0)).any():
        return wilson(share, float(total / (squares[kinds] / sums[kinds]).max()))
    return wilson(share, float(total**2 / cells.squared_weights[whole].sum()))
