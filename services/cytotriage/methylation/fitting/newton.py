"""Solves one penalised logistic regression by Newton's method on its dual, which has one unknown for each sample.

At the optimum each weight is the soft-thresholded covariance of its marker with the residuals, over the ridge
penalty. So the samples' links decide everything, and markers that move together, which stall coordinate descent,
cost nothing more.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg.lapack import dposv, sposv
from scipy.special import expit

from cytotriage.study.estimates import Flags, Values

_LOGIT_TOLERANCE = 1e-5
_GRADIENT_TOLERANCE = 1e-7
_LEAST_RIDGE = 0.02
_MAX_STEPS = 500
_LARGE_VALUES, _SAFE_RIDGE_SHARE, _ROUGH_STEPS = 200_000, 1e-5, 6


class Solution(NamedTuple):
    logits: Values
    intercept: float
    weights: Values


class _Point(NamedTuple):
    logits: Values
    probabilities: Values
    weights: Values
    cost: float
    mean_residual: float


class Solver:
    """Solves one penalised logistic regression by Newton's method on its dual, which has one unknown for each sample.

    At the optimum each weight is the soft-thresholded covariance of its marker with the residuals, divided by the ridge
    penalty. So the samples' logits determine the solution, and correlated markers, which stall coordinate descent, cost
    no extra time. `markers` has a standardised row for each marker. The Gram matrix is reused between penalties.
    """

    def __init__(self, markers: Values, outcome: Values) -> None:
        self._markers, self._outcome = markers, outcome
        self._in_gram = np.zeros(len(markers), bool)
        self._gram: Values | None = None

    def solve(self, penalty: float, alpha: float, start: Solution) -> Solution:
        lasso, ridge = penalty * alpha, penalty * (1 - alpha)
        # The dual needs a ridge penalty, which the lasso lacks. So add a proximal term, and iterate to a fixed point.
        proximal_ridge = max(0.0, _LEAST_RIDGE * penalty - ridge)
        for _ in range(_MAX_STEPS):
            found = self._minimise(start, proximal_ridge * start.weights, lasso, ridge + proximal_ridge)
            if proximal_ridge * np.abs(found.weights - start.weights).max(initial=0) <= _GRADIENT_TOLERANCE * penalty:
                break
            start = found
        return found

    def _minimise(self, start: Solution, proximal_term: Values, lasso: float, ridge: float) -> Solution:
        count = len(self._outcome)

        def point_at(logits: Values) -> _Point:
            probabilities = expit(logits)
            residuals = (self._outcome - probabilities) / count
            covariances = self._markers @ residuals + proximal_term
            weights = (covariances - np.minimum(np.maximum(covariances, -lasso), lasso)) / ridge
            cost = (probabilities @ logits - np.logaddexp(0, logits).sum()) / count + ridge / 2 * (weights @ weights)
            return _Point(logits, probabilities, weights, cost, residuals.sum())

        point, intercept = point_at(start.logits), start.intercept
        for number in range(_MAX_STEPS):
            gap = point.weights @ self._markers + intercept - point.logits
            if max(np.abs(gap).max(), abs(point.mean_residual)) < _LOGIT_TOLERANCE:
                return Solution(point.logits, intercept, point.weights)
            roots = np.sqrt(np.maximum(point.probabilities * (1 - point.probabilities), 1e-12) / count)
            active = point.weights != 0
            # Single precision halves a large step's time, and is safe where the ridge penalty outweighs its rounding.
            is_safe = number < _ROUGH_STEPS and ridge > _SAFE_RIDGE_SHARE * active.sum() * (roots @ roots)
            precision = np.float32 if is_safe and active.sum() * count > _LARGE_VALUES else np.float64
            for_gap, for_intercept = self._solve_linear(active, roots.astype(precision), ridge, gap).T.astype(float)
            shift = (point.mean_residual - roots @ for_gap) / (roots @ for_intercept)
            step, intercept = (for_gap + shift * for_intercept) / roots, intercept + shift
            step /= max(1.0, np.abs(step).max() / 4)
            ceiling = point.cost + intercept * point.mean_residual + 1e-13
            while (tried := point_at(point.logits + step)).cost + intercept * tried.mean_residual > ceiling:
                step /= 2
            point = tried
        raise ArithmeticError("the elastic net did not converge")

    def _solve_linear(self, active: Flags, roots: NDArray[np.floating], ridge: float, gap: Values) -> Values:
        """Solves (I + R Z'Z R / ridge) u = R [gap, 1] in the smaller of the samples' and the markers' spaces."""
        sides = np.array([roots * gap, roots], roots.dtype).T
        size = np.count_nonzero(active)
        if not size:
            return sides
        if size > 0.6 * len(roots):
            system = np.multiply(self._gram_of(active), roots, dtype=roots.dtype)
            system *= roots[:, None]
            return ridge * _solve_shifted(system, ridge, sides)
        scaled = np.multiply(self._markers[active], roots, dtype=roots.dtype)
        return np.asarray(sides - scaled.T @ _solve_shifted(scaled @ scaled.T, ridge, scaled @ sides))

    def _gram_of(self, active: Flags) -> Values:
        changed = np.flatnonzero(active != self._in_gram)
        rows = self._markers[changed]
        if self._gram is None:
            self._gram = rows.T @ rows
        elif len(changed):
            self._gram += (rows.T * np.where(active[changed], 1.0, -1.0)) @ rows
        self._in_gram = active
        return self._gram


def _solve_shifted(system: Values, shift: float, sides: Values) -> Values:
    system.flat[:: len(system) + 1] += shift
    solved: Values = (sposv if system.dtype == np.float32 else dposv)(system.T, sides, lower=1, overwrite_a=1)[1]
    return solved
