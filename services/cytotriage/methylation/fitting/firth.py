"""Logistic regression with Firth's bias reduction, and profile-likelihood inference as in R's logistf."""

import math
import warnings
from dataclasses import dataclass, field

import numpy as np
from firthmodels import FirthLogisticRegression
from numpy.typing import ArrayLike

from cytotriage.common.arrays import Values
from cytotriage.study.estimates import Estimate

_MAX_ITERATIONS = 200


@dataclass(frozen=True)
class Effect:
    """The effect of one unit of a predictor. A figure that could not be estimated is None."""

    odds_ratio: Estimate = field(default_factory=Estimate)
    p: float | None = None


def firth(predictors: ArrayLike, outcome: ArrayLike) -> list[Effect]:
    """Estimates each column's effect, adjusted for the others, with a 95% interval. The intercept is added here.

    Rows with a missing value are left out. Nothing is estimated if only one outcome occurs, or if a column is constant
    or collinear with the others.
    """
    y = np.asarray(outcome, bool)
    x: Values = np.asarray(predictors, float).reshape(len(y), -1) if len(y) else np.zeros((0, 1))
    complete = np.isfinite(x).all(axis=1)
    x, y = x[complete], y[complete]
    if y.all() or not y.any() or not np.ptp(x, axis=0).all():
        return [Effect()] * x.shape[1]
    scales = x.std(axis=0)
    standardised = (x - x.mean(axis=0)) / scales
    if np.linalg.matrix_rank(standardised, tol=1e-8) < x.shape[1]:
        return [Effect()] * x.shape[1]
    with warnings.catch_warnings(action="ignore"):  # a failed estimate is returned as NaN
        model = FirthLogisticRegression("numpy", max_iter=_MAX_ITERATIONS, gtol=1e-6, xtol=1e-6).fit(standardised, y)
        if not model.converged_:
            return [Effect()] * x.shape[1]
        columns = list(range(x.shape[1]))
        bounds = model.conf_int(method="pl", features=columns, max_iter=_MAX_ITERATIONS, tol=1e-6)[:-1]
        p_values = model.lrt(columns).lrt_pvalues_[:-1]
    with np.errstate(over="ignore"):
        ratios = np.exp(np.column_stack([model.coef_, bounds]) / scales[:, None])
    return [Effect(Estimate(*map(_finite, row)), _finite(p)) for row, p in zip(ratios, p_values, strict=True)]


def _finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None
