"""Estimates with two-sided 95% intervals."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist, median

import numpy as np

from cytotriage.common.arrays import Values

_Z = NormalDist().inv_cdf(0.975)


@dataclass(frozen=True)
class Estimate:
    """A value and its 95% interval. None means not estimable, and the interval alone may be None."""

    estimate: float | None = None
    low: float | None = None
    high: float | None = None

    @property
    def complete(self) -> tuple[float, float, float] | None:
        if self.estimate is None or self.low is None or self.high is None:
            return None
        return self.estimate, self.low, self.high

    def times(self, factor: float) -> "Estimate":
        return Estimate(*(factor * value for value in self.complete or ()))

    def reciprocal(self) -> "Estimate":
        match self.complete:
            case estimate, low, high if low > 0:
                return Estimate(1 / estimate, 1 / high, 1 / low)
        return Estimate()


def wilson(share: float, trials: float) -> Estimate:
    shrinkage = _Z**2 / trials
    centre = (share + shrinkage / 2) / (1 + shrinkage)
    half_width = math.sqrt(shrinkage * share * (1 - share) + shrinkage**2 / 4) / (1 + shrinkage)
    return Estimate(
        share, max(centre - half_width, 0.0) if share else 0.0, min(centre + half_width, 1.0) if share < 1 else 1.0
    )


def normal_interval(estimate: float, variance: float, lowest: float) -> Estimate:
    """Returns a normal interval, clipped to `lowest` and 1. Zero variance gives none, since no estimate is exact."""
    if not variance > 1e-24:
        return Estimate(estimate)
    half_width = _Z * math.sqrt(variance)
    return Estimate(estimate, max(estimate - half_width, lowest), min(estimate + half_width, 1.0))


def youden(sensitivity: Estimate, specificity: Estimate) -> Estimate:
    """Returns Youden's index with Newcombe's interval, which combines the two Wilson intervals."""
    if not (sensitivity.complete and specificity.complete):
        return Estimate()
    estimates, lows, highs = zip(sensitivity.complete, specificity.complete, strict=True)
    index = sum(estimates) - 1
    return Estimate(index, index - math.dist(estimates, lows), index + math.dist(estimates, highs))


def two_sided_p(z: float) -> float:
    return math.erfc(abs(z) / math.sqrt(2))


def mcnemar_exact_p(only_first: int, only_second: int) -> float:
    """Returns the two-sided p-value of McNemar's exact test, given the two counts of discordant pairs."""
    return min(1.0, 2 * float(_fair_coin_cdf(only_first + only_second)[min(only_first, only_second)]))


def median_estimate(values: Sequence[float]) -> Estimate:
    """Returns the median, with the interval of order statistics that covers at least 95%. That needs six values."""
    ordered = sorted(values)
    if not (rank := int((_fair_coin_cdf(len(ordered)) <= 0.025).sum())):
        return Estimate(median(ordered) if ordered else None)
    return Estimate(median(ordered), ordered[rank - 1], ordered[-rank])


def _fair_coin_cdf(tosses: int) -> Values:
    """Returns the chance of at most 0, 1, 2... heads. The API uses it, and SciPy is not in its installation."""
    heads = np.arange(1, tosses + 1)
    log_ways = np.append(0, np.cumsum(np.log((tosses + 1 - heads) / heads)))
    chances: Values = np.cumsum(np.exp(log_ways - tosses * math.log(2)))
    return chances
