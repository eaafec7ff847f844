"""Fits many nodes' logistic regressions at once, by maximum likelihood or, under separation, by Firth's method."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, ndtr

from cytotriage.common.arrays import Flags, Indices, Values

INTERCEPT, UNUSED, FIRST_COLUMN = 0, 1, 2
"""The design matrix's columns: ones, zeros, and then the table's columns."""
RIDGE = 1e-10
"""Keeps a singular matrix solvable, and is too small to move a fit."""
_CACHED_VALUES = 32_000
_MAX_STEPS = 100
_MAX_EXPONENT = 300.0
_TOLERANCE = 1e-11
_ALIASED_SHARE = 1e-10
_SEPARATED_VARIANCE = 1e7  # of the fitted log odds, summed over samples: in a sound fit, tens or hundreds
_PERFECT_DEVIANCE = 1e-3
_FIRTH_TOLERANCE, _MAX_FIRTH_STEPS, _MAX_FIRTH_LOG_ODDS_STEP = 1e-7, 200, 5.0


class DesignMatrix:
    """A table's standardised columns and its outcome, on which many logistic regressions are fitted at once.

    A search fits millions of tiny regressions. Side by side, each of Newton's steps is a few large matrix products.
    """

    def __init__(self, values: Values, is_case: Flags) -> None:
        spreads = values.std(axis=0)
        self.centres = np.r_[0, 0, values.mean(axis=0)]
        self.scales = np.r_[1, 1, np.where(np.ptp(values, axis=0) > 0, spreads, 1)]
        self.is_case = is_case
        rows = np.column_stack([np.ones(len(values)), np.zeros(len(values)), values])
        self.columns: Values = np.ascontiguousarray(((rows - self.centres) / self.scales).T)
        self._against = self.columns * np.where(is_case, -1, 1)  # times coefficients: the log odds of being wrong
        first, second = np.triu_indices(len(self.columns))
        self._products = np.ascontiguousarray((self.columns[first] * self.columns[second]).T)
        self._product_of = np.empty((len(self.columns),) * 2, np.intp)
        self._product_of[first, second] = self._product_of[second, first] = np.arange(len(first))

    def maximise(self, rows: Flags, columns: Indices, starts: Values, tolerance: float) -> tuple[Values, Values]:
        """Returns each fit's coefficients and deviance. A separated fit stops within `tolerance` of its limit."""
        coefficients, steps = starts.copy(), np.zeros_like(starts)
        deviances, gains = np.full(len(rows), np.inf), np.full(len(rows), np.inf)
        active = np.arange(len(rows))
        at_a_time = max(8, _CACHED_VALUES // rows.shape[1])
        for _ in range(_MAX_STEPS):
            for first in range(0, len(active), at_a_time):
                fits = active[first : first + at_a_time]
                tried = coefficients[fits] + steps[fits]
                deviance, step, gain = self._newton(rows[fits], columns[fits], tried)
                is_better = deviance <= deviances[fits] + tolerance / 10
                steps[fits] /= 4
                taken = fits[is_better]
                coefficients[taken], steps[taken] = tried[is_better], step[is_better]
                deviances[taken], gains[taken] = deviance[is_better], gain[is_better]
            if not len(active := active[gains[active] > tolerance]):
                break
        return coefficients + steps, deviances - np.minimum(gains, tolerance)

    def _newton(self, rows: Flags, columns: Indices, coefficients: Values) -> tuple[Values, Values, Values]:
        """Returns the deviance, the next Newton step, and the fall in deviance that the step predicts."""
        fits = np.arange(len(rows))[:, None]
        spread_out = np.zeros((len(rows), len(self.columns)))
        spread_out[fits, columns] = coefficients
        odds = spread_out @ self._against
        np.exp(odds.clip(-_MAX_EXPONENT, _MAX_EXPONENT, out=odds), out=odds)
        odds *= rows
        totals = odds + 1
        wrong = np.divide(odds, totals, out=odds)
        gradients = -(wrong @ self._against.T)[fits, columns]
        weights = np.divide(wrong, totals, out=wrong)
        products = self._product_of[columns[:, :, None], columns[:, None, :]]
        information = (weights @ self._products)[fits[:, :, None], products] + RIDGE * np.eye(columns.shape[1])
        steps = np.asarray(np.linalg.solve(information, gradients[:, :, None])[:, :, 0], float)
        return 2 * np.log(totals, out=totals).sum(axis=1), steps, (steps * gradients).sum(axis=1)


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
