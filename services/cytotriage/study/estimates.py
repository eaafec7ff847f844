"""Estimates with two-sided 95% intervals."""

import math
from dataclasses import dataclass
from statistics import NormalDist

from cytotriage.common.arrays import Flags as Flags
from cytotriage.common.arrays import Indices as Indices
from cytotriage.common.arrays import Values as Values

_Z = NormalDist().inv_cdf(0.975)


@dataclass(frozen=True)
class Estimate:
    """None means not estimable. An estimate may lack only its interval."""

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
    pull = _Z**2 / trials
    centre = (share + pull / 2) / (1 + pull)
    reach = math.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    return Estimate(share, max(centre - reach, 0.0) if share else 0.0, min(centre + reach, 1.0) if share < 1 else 1.0)


def normal(estimate: float, variance: float, lowest: float) -> Estimate:
    """For a measure from `lowest` to 1. Without variance it has no interval, since one of no width would be false."""
    if not variance > 1e-24:
        return Estimate(estimate)
    reach = _Z * math.sqrt(variance)
    return Estimate(estimate, max(estimate - reach, lowest), min(estimate + reach, 1.0))


def youden(sensitivity: Estimate, specificity: Estimate) -> Estimate:
    """With Newcombe's interval, which combines the two Wilson intervals."""
    if not (sensitivity.complete and specificity.complete):
        return Estimate()
    estimates, lows, highs = zip(sensitivity.complete, specificity.complete, strict=True)
    index = sum(estimates) - 1
    return Estimate(index, index - math.dist(estimates, lows), index + math.dist(estimates, highs))


def two_sided_p(z: float) -> float:
    return math.erfc(abs(z) / math.sqrt(2))
