"""Compares two binary tests on the same patients. A p-value is two-sided, and None if it cannot be estimated."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from cytotriage.common.arrays import Flags
from cytotriage.study.estimates import mcnemar_exact_p, two_sided_p
from cytotriage.study.tallies import ContingencyTable, cross_tabulate

_CASE, _FIRST, _SECOND = np.indices((2, 2, 2)).astype(bool)


@dataclass(frozen=True)
class PairedTests:
    positivity_p: float | None = None
    sensitivity_p: float | None = None
    specificity_p: float | None = None
    ppv_p: float | None = None
    npv_p: float | None = None


def compare(
    outcome: ArrayLike,
    first: ArrayLike,
    second: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    prevalence: float | None = None,
) -> PairedTests:
    sample = cross_tabulate(outcome, first, second, weights=weights)
    population = sample if prevalence is None else sample.at_prevalence(prevalence)
    return PairedTests(
        positivity_p=_mcnemar_p(population, _CASE | ~_CASE),
        sensitivity_p=_mcnemar_p(sample, _CASE),
        specificity_p=_mcnemar_p(sample, ~_CASE),
        # Predictive values that are equal at one prevalence are equal at any, so these need no correction.
        ppv_p=_generalised_score_p(sample, _FIRST, _SECOND),
        npv_p=_generalised_score_p(sample, ~_FIRST, ~_SECOND),
    )


def _mcnemar_p(cells: ContingencyTable, among: Flags) -> float | None:
    """McNemar's exact test, or the weighted score test if the discordant pairs differ in weight."""
    if not cells.weights[among].any():
        return None
    only_first, only_second = among & _FIRST & ~_SECOND, among & ~_FIRST & _SECOND
    discordant = only_first | only_second
    pairs, squares = int(cells.patients[discordant].sum()), cells.squared_weights[discordant].sum()
    if math.isclose(cells.weights[discordant].sum() ** 2, pairs * squares, rel_tol=1e-9):
        return mcnemar_exact_p(int(cells.patients[only_first].sum()), int(cells.patients[only_second].sum()))
    return two_sided_p((cells.weights[only_first].sum() - cells.weights[only_second].sum()) / math.sqrt(squares))


def _generalised_score_p(cells: ContingencyTable, by_first: Flags, by_second: Flags) -> float | None:
    """Tests whether two predictive values are equal, by the method of Leisenring, Alonzo and Pepe (2000)."""
    if not (cells.patients[by_first].any() and cells.patients[by_second].any()):
        return None
    selections = by_first.astype(int) + by_second
    total = (cells.weights * selections).sum()
    case_share = (cells.weights * selections * _CASE).sum() / total
    second_share = (cells.weights * by_second).sum() / total
    scores = (_CASE - case_share) * (by_second - selections * second_share)
    if not cells.patients[by_first != by_second].any():
        return 1.0
    variance = (cells.squared_weights * scores**2).sum()
    return two_sided_p((cells.weights * scores).sum() / math.sqrt(variance)) if variance else None
