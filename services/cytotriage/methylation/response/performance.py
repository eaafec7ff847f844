"""Measures a classifier's performance. Each figure has a basis, which says how far it can be trusted."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from cytotriage.common.arrays import Flags, Indices, Values
from cytotriage.methylation.fitting.cross_validation import penalty_curve
from cytotriage.study.estimates import Estimate, normal_interval
from cytotriage.study.roc import Roc, roc

Basis = Literal["apparent", "independent", "cross_validated", "bootstrap_632_plus", "out_of_bag"]
"""`apparent` is any figure from patients whose outcomes influenced the classifier, however little."""

_OUT_OF_BAG_WEIGHT = 0.632


@dataclass(frozen=True)
class ResponsePerformance:
    basis: Basis
    patients: int
    responders: int
    auc: Estimate
    error: float
    """The fraction that is misclassified at a probability cut-off of 0.5."""
    null_error: float
    """The error of predicting the commoner outcome for everyone."""
    sensitivity: float | None = None
    specificity: float | None = None
    curve: Roc | None = field(default=None, repr=False)

    @property
    def chance_auc(self) -> float | None:
        """The AUC that pure noise stays below 39 times in 40, in a cohort of this size. None for an apparent figure."""
        # Mann and Whitney's variance. Resampling can double it, since each patient is in the others' training sets.
        variance = (self.patients + 1) / (12 * self.responders * (self.patients - self.responders))
        bound = normal_interval(0.5, variance * (1 if self.basis == "independent" else 2), 0).high
        return None if self.basis == "apparent" else bound

    @property
    def beats_chance(self) -> bool:
        return (self.auc.estimate or 0) > (self.chance_auc or 1)


def measured(basis: Basis, responded: Flags, logits: Values) -> ResponsePerformance:
    is_right, curve, share = (logits >= 0) == responded, roc(responded, logits), float(responded.mean())
    return ResponsePerformance(
        basis,
        len(responded),
        int(responded.sum()),
        curve.auc,
        float(1 - is_right.mean()),
        min(share, 1 - share),
        float(is_right[responded].mean()),
        float(is_right[~responded].mean()),
        curve,
    )


def cross_validated(responded: Flags, logits: Values, folds: Indices) -> ResponsePerformance:
    """Returns cross-validated figures. The AUC is the folds' mean, since their scales differ, and has no interval."""
    area = float(penalty_curve(logits[:, None], responded, folds, "auc").means[0])
    return replace(measured("cross_validated", responded, logits), auc=Estimate(area), curve=None)


def bootstrapped(
    responded: Flags, apparent: Values, left_out: Sequence[Values]
) -> tuple[ResponsePerformance, ResponsePerformance]:
    """Returns the .632+ and the out-of-bag figures. `left_out` has each refit's logits, NaN for in-bag patients."""
    whole, logits = measured("apparent", responded, apparent), np.array(left_out)
    is_out = ~np.isnan(logits)
    times_out, times_wrong = is_out.sum(axis=0), (is_out & ((logits >= 0) != responded)).sum(axis=0)
    error = float(np.mean(times_wrong[times_out > 0] / times_out[times_out > 0]))
    areas = [roc(responded[out], row[out]).auc.estimate for row, out in zip(logits, is_out, strict=True)]
    area = float(np.mean([each for each in areas if each is not None] or [0.5]))
    observed, predicted = responded.mean(), (apparent >= 0).mean()
    by_chance = float(observed * (1 - predicted) + (1 - observed) * predicted)
    counts = whole.patients, whole.responders
    corrected_area = Estimate(1 - plus_632(1 - (whole.auc.estimate or 0.0), 1 - area, 0.5))
    return (
        ResponsePerformance(
            "bootstrap_632_plus", *counts, corrected_area, plus_632(whole.error, error, by_chance), whole.null_error
        ),
        ResponsePerformance("out_of_bag", *counts, Estimate(area), error, whole.null_error),
    )


def plus_632(apparent: float, out_of_bag: float, by_chance: float) -> float:
    """Returns the .632+ loss (Efron and Tibshirani, JASA 1997). The apparent loss counts less if a fit overfits."""
    capped, weight = min(out_of_bag, by_chance), _OUT_OF_BAG_WEIGHT
    overfitting = (capped - apparent) / (by_chance - apparent) if capped > apparent else 0.0
    shift = (capped - apparent) * weight * (1 - weight) * overfitting / (1 - (1 - weight) * overfitting)
    return (1 - weight) * apparent + weight * out_of_bag + shift
