"""Chooses a model's cut-off from the scores of its training samples."""

import math

import numpy as np

from cytotriage.common.arrays import Flags, Values
from cytotriage.common.errors import require
from cytotriage.study.roc import roc


def probability_cutoff(is_case: Flags, probabilities: Values, specificity: float | None) -> float:
    """Returns the cut-off for a specificity or, without one, the cut-off with the highest Youden's index.

    If none beats chance, every sample is positive. It lies midway between two samples, so rounding changes no call.
    """
    if specificity is not None:
        return cutoff_at_specificity(is_case, probabilities, specificity)
    best = roc(is_case, probabilities).best
    lowest_positive = best.cutoff if best else probabilities.min()
    return float(lowest_positive + probabilities.max(where=probabilities < lowest_positive, initial=0)) / 2


def cutoff_at_specificity(is_case: Flags, scores: Values, specificity: float) -> float:
    """Returns the lowest cut-off, midway between two samples, that has at least this specificity.

    It is infinite if no sample could then be positive.
    """
    controls = np.sort(scores[~is_case])
    highest_negative = controls[math.ceil(specificity * len(controls) * (1 - 1e-12)) - 1]
    lowest_positive = scores.min(where=scores > highest_negative, initial=math.inf)
    return float(max((highest_negative + lowest_positive) / 2, np.nextafter(highest_negative, math.inf)))


def require_positive_case(is_case: Flags, scores: Values, cutoff: float) -> None:
    """Refuses a cut-off that would call every case negative."""
    require((scores[is_case] >= cutoff).any(), "No training case is positive at that specificity. Lower --specificity.")
