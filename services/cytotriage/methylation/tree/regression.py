"""Fits many nodes' logistic regressions at once, by maximum likelihood or, under separation, by Firth's method."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, ndtr

from cytotriage.methylation.tree.likelihood import FIRST_COLUMN, INTERCEPT, RIDGE, UNUSED, DesignMatrix
from cytotriage.study.estimates import Flags, Indices, Values

_TOLERANCE = 1e-11
_ALIASED_SHARE = 1e-10
_SEPARATED_VARIANCE = 1e7  # of the fitted log odds, summed over samples: in a sound fit, tens or hundreds
_PERFECT_DEVIANCE = 1e-3
_FIRTH_TOLERANCE, _MAX_FIRTH_STEPS, _MAX_FIRTH_LOG_ODDS_STEP = 1e-7, 200, 5.0


@dataclass(frozen=True)
class Regressions:
    """The fitted regressions of many nodes. The first axis of each array is the node."""

    columns: Indices
    standardised: Values
    coefficients: Values
    """The coefficients in the table's own units, with the intercept first."""
    wald_p: Values
    scores: Values
    """Each sample's contribution to the likelihood's gradient, by coefficient and sample. They add up to 0."""
    is_separated: Flags
    is_perfect: Flags

    @property
    def ranks(self) -> Indices:
        return np.asarray((self.columns != UNUSED).sum(axis=1))


def regress(design: DesignMatrix, rows: Flags, predictors: Indices) -> Regressions:
    columns = np.column_stack([np.full(len(rows), INTERCEPT), predictors + FIRST_COLUMN])
    inputs = design.columns[columns] * rows[:, None, :]
    is_used = _is_independent(inputs @ inputs.mT)
    is_used[np.isin((rows & design.is_case).sum(axis=1) / rows.sum(axis=1), (0, 1)), 1:] = False
    columns = np.where(is_used, columns, UNUSED)
    inputs *= is_used[:, :, None]

    fitted, deviances = design.maximise(rows, columns, np.zeros(columns.shape), _TOLERANCE)
    probabilities, _, covariances = _evaluate(inputs, fitted)
    residuals = design.is_case - probabilities
    is_separated = (covariances * (inputs @ inputs.mT)).sum(axis=(1, 2)) > _SEPARATED_VARIANCE
    if is_separated.any():
        penalised = _firth(inputs[is_separated], design.is_case)
        fitted[is_separated], covariances[is_separated], residuals[is_separated] = penalised

    coefficients = fitted / design.scales[columns]
    coefficients[:, 0] -= (coefficients * design.centres[columns]).sum(axis=1)
    wald_p = 2 * ndtr(-np.abs(fitted) / np.sqrt(np.abs(covariances.diagonal(axis1=1, axis2=2))))
    scores = inputs * residuals[:, None, :]
    return Regressions(
        columns, fitted, coefficients, wald_p[:, 1:], scores, is_separated, deviances < _PERFECT_DEVIANCE
    )


def _is_independent(products: Values) -> Flags:
    """Whether each column is linearly independent of those before it, by Gaussian elimination."""
    left, is_used = products.copy(), np.zeros(products.shape[:2], bool)
    for column in range(products.shape[1]):
        pivots = left[:, column, column]
        is_used[:, column] = pivots > _ALIASED_SHARE * products[:, column, column] + RIDGE
        shares = left[:, column] / np.where(is_used[:, column], pivots, np.inf)[:, None]
        left -= shares[:, :, None] * left[:, None, column]
    return is_used


def _evaluate(inputs: Values, coefficients: Values) -> tuple[Values, Values, Values]:
    """Returns each sample's probability and weight, and the coefficients' covariance."""
    probabilities = expit(np.einsum("fc,fcs->fs", coefficients, inputs))
    weights = probabilities * (1 - probabilities)
    return probabilities, weights, _inverse_information(inputs, weights)


def _inverse_information(inputs: Values, weights: Values) -> Values:
    information = (inputs * weights[:, None, :]) @ inputs.mT
    return np.asarray(np.linalg.inv(information + RIDGE * np.eye(inputs.shape[1])), float)


def _firth(inputs: Values, is_case: Flags) -> tuple[Values, Values, Values]:
    """Returns Firth's coefficients, covariances and residuals. Half a sample's leverage is added to each outcome."""
    coefficients = np.zeros(inputs.shape[:2])
    covariances, residuals = np.empty((*coefficients.shape, inputs.shape[1])), np.empty(inputs[:, 0].shape)
    active = np.arange(len(inputs))
    for _ in range(_MAX_FIRTH_STEPS):
        probabilities, weights, covariances[active] = _evaluate(inputs, coefficients[active])
        leverages = weights * (covariances[active] @ inputs * inputs).sum(axis=1)
        residuals[active] = is_case - probabilities + leverages * (0.5 - probabilities)
        steps = _inverse_information(inputs, weights * (1 + leverages)) @ (inputs @ residuals[active, :, None])
        largest_change = np.abs(steps.mT @ inputs).max(axis=(1, 2))
        coefficients[active] += steps[:, :, 0] / np.maximum(1, largest_change / _MAX_FIRTH_LOG_ODDS_STEP)[:, None]
        active, inputs = active[largest_change > _FIRTH_TOLERANCE], inputs[largest_change > _FIRTH_TOLERANCE]
        if not len(active):
            break
    return coefficients, covariances, residuals
