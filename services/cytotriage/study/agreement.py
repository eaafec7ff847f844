"""Agreement between two readers."""

from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass

import numpy as np

from cytotriage.study.estimates import Estimate, normal_interval, wilson


@dataclass(frozen=True)
class Agreement:
    pairs: int
    observed: Estimate
    """The share of pairs that agree."""
    kappa: Estimate
    """Not estimable if both readers always made one and the same call. Perfect agreement has no interval."""


def cohens_kappa(first: Iterable[Hashable], second: Iterable[Hashable]) -> Agreement:
    """Returns unweighted kappa, with the large-sample interval of Fleiss, Cohen and Everitt (1969)."""
    pairs = Counter(zip(first, second, strict=True))
    if not pairs:
        return Agreement(0, Estimate(), Estimate())
    calls = list(dict.fromkeys(call for pair in pairs for call in pair))
    counts = np.array([[pairs[row, column] for column in calls] for row in calls])
    shares, observed = counts / pairs.total(), int(counts.trace()) / pairs.total()
    kappa = Estimate()
    if len(calls) > 1:
        by_first, by_second = shares.sum(axis=1), shares.sum(axis=0)
        chance = float(by_first @ by_second)
        estimate = (observed - chance) / (1 - chance)
        influences = (np.eye(len(calls)) - np.add.outer(by_second, by_first) * (1 - estimate)) / (1 - chance)
        variance = float((shares * (influences - (shares * influences).sum()) ** 2).sum()) / pairs.total()
        kappa = normal_interval(estimate, variance, lowest=-1.0)
    return Agreement(pairs.total(), wilson(observed, pairs.total()), kappa)
