"""ROC curves, and their areas with the variance of DeLong, DeLong and Clarke-Pearson (1988)."""

import math
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from cytotriage.common.arrays import Values
from cytotriage.study.estimates import Estimate, normal_interval, two_sided_p
from cytotriage.study.tallies import as_flags, as_weights

MAX_CURVE_POINTS = 1000


@dataclass(frozen=True)
class RocPoint:
    cutoff: float
    """A score at or beyond it is positive."""
    sensitivity: float
    specificity: float


@dataclass(frozen=True)
class Roc:
    auc: Estimate = field(default_factory=Estimate)
    curve: tuple[RocPoint, ...] = field(default=(), repr=False)
    """The points, starting from the most lenient cut-off. A long curve is thinned, but the area uses all of it."""
    best: RocPoint | None = None
    """The point with the highest Youden's index, which is optimistic. None unless some cut-off beats chance."""
    influences: Values | None = field(default=None, repr=False, compare=False)
    """Each patient's influence on the area. The squares add up to the area's variance."""


@dataclass(frozen=True)
class AucComparison:
    auc_difference: Estimate = field(default_factory=Estimate)
    """The first area minus the second."""
    auc_p: float | None = None


def roc(
    outcome: ArrayLike, scores: ArrayLike, *, weights: ArrayLike | None = None, lower_is_positive: bool = False
) -> Roc:
    """Returns the ROC curve and its area. The direction is never inferred, so a useless score stays near 0.5."""
    is_case, sign = as_flags(outcome), -1 if lower_is_positive else 1
    values = sign * np.asarray(scores, float)
    if values.shape != is_case.shape or np.isnan(values).any():
        raise ValueError("there must be one score for each outcome, with none missing")
    cases = int(is_case.sum())
    others = len(is_case) - cases
    if not (cases and others):
        return Roc()
    amounts = np.ones(len(values)) if weights is None else as_weights(weights)
    levels, level = np.unique(values, return_inverse=True)
    cell = level + len(levels) * is_case
    at = np.bincount(cell, amounts, minlength=2 * len(levels)).reshape(2, -1)
    up_to = at.cumsum(axis=1)
    totals = up_to[:, -1:]
    below, midrank = (up_to - at) / totals, (up_to - at / 2) / totals
    area = min(1.0, float(at[1] @ midrank[0] / totals[1, 0]))
    influences = None
    if min(cases, others) > 1:
        placements = np.stack([1 - midrank[1], midrank[0]])
        unbiased = np.sqrt([[others / (others - 1)], [cases / (cases - 1)]])
        influences = ((placements - area) * unbiased / totals).ravel()[cell] * amounts

    def point(index: int) -> RocPoint:
        return RocPoint(float(sign * levels[index]), float(1 - below[1, index]), float(below[0, index]))

    indices = below[0] - below[1]
    return Roc(
        auc=normal_interval(area, 0 if influences is None else float(influences @ influences), lowest=0.0),
        curve=tuple(map(point, _evenly_along(below.sum(axis=0)))),
        best=point(int(indices.argmax())) if indices.max() > 1e-12 else None,
        influences=influences,
    )


def compare_auc(first: Roc, second: Roc) -> AucComparison:
    """Compares two areas by DeLong's paired test. Both curves must be of the same patients, in the same order."""
    if first.auc.estimate is None or second.auc.estimate is None:
        return AucComparison()
    difference = first.auc.estimate - second.auc.estimate
    if first.influences is None or second.influences is None:
        return AucComparison(Estimate(difference))
    variance = float(np.square(first.influences - second.influences).sum())
    estimate = normal_interval(difference, variance, lowest=-1.0)
    if estimate.complete:
        return AucComparison(estimate, two_sided_p(difference / math.sqrt(variance)))
    return AucComparison(estimate, 1.0 if abs(difference) < 1e-12 else None)


def _evenly_along(distances: Values) -> list[int]:
    if len(distances) <= MAX_CURVE_POINTS:
        return list(range(len(distances)))
    # Keep both ends of each step, so that a large tie keeps its corners.
    after = np.searchsorted(distances, np.linspace(0, distances[-1], MAX_CURVE_POINTS // 2))
    return sorted({*map(int, after), *map(int, (after - 1).clip(0))})
