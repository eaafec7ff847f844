"""The logistic elastic net along a path of penalties, with the conventions of R's glmnet.

It minimises the mean negative log-likelihood plus penalty × (alpha × |w|₁ + (1 - alpha) × |w|₂² / 2) over the weights
w of the standardised markers. Weights are reported on the markers' own scale.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.linalg.lapack import dposv, sposv
from scipy.special import expit, logit
from threadpoolctl import ThreadpoolController

from cytotriage.common.arrays import Flags, Indices, Values

Matrix = NDArray[np.floating]
"""A complete matrix of samples by markers. Single precision is kept, so that a whole array fits in memory."""

STEPS = 100
_STEPS_PER_CHECK = 10
_SPARE_MARKERS = 400
_THREAD_POOLS = ThreadpoolController()
_LOGIT_TOLERANCE = 1e-5
_GRADIENT_TOLERANCE = 1e-7
_LEAST_RIDGE = 0.02
_MAX_STEPS = 500
_LARGE_VALUES, _SAFE_RIDGE_SHARE, _ROUGH_STEPS = 200_000, 1e-5, 6


@dataclass(frozen=True)
class Fit:
    """One fitted model, whose logits are intercept + x[:, columns] @ weights."""

    intercept: float
    columns: Indices
    """The columns whose weight is not zero."""
    weights: Values

    def logits(self, x: Matrix) -> Values:
        return np.asarray(self.intercept + x[:, self.columns] @ self.weights)


@dataclass(frozen=True)
class PenaltyPath:
    penalties: Values
    """The penalties in decreasing order, which glmnet calls lambda."""
    intercepts: Values
    columns: Indices
    """The columns that have a non-zero weight at any penalty."""
    weights: Values
    """A matrix of penalties by `columns`."""

    @property
    def sizes(self) -> Indices:
        return np.asarray(np.count_nonzero(self.weights, axis=1))

    def at(self, penalty: float) -> Fit:
        """Returns the fit at this penalty, interpolated between two steps. Beyond the path, it is the nearer end's."""
        shares = self._interpolation(np.array([penalty]))[0]
        weights = shares @ self.weights
        return Fit(float(shares @ self.intercepts), self.columns[weights != 0], weights[weights != 0])

    def logits(self, x: Matrix, penalties: Values) -> Values:
        """Returns a matrix of logits, samples by penalties."""
        return np.asarray((self.intercepts + x[:, self.columns] @ self.weights.T) @ self._interpolation(penalties).T)

    def _interpolation(self, penalties: Values) -> Values:
        steps = np.arange(len(self.penalties))
        places = np.interp(-penalties, -self.penalties, steps)
        return np.asarray(np.maximum(0, 1 - np.abs(places[:, None] - steps)))


class Solution(NamedTuple):
    logits: Values
    intercept: float
    weights: Values


def fit_path(
    x: Matrix, outcome: ArrayLike, alpha: float, steps: int = STEPS, lowest_share: float | None = None
) -> PenaltyPath:
    """Fits the path from the penalty that keeps no marker down to `lowest_share` times that penalty.

    Alpha 1 is the lasso and 0 is ridge. `lowest_share` defaults to 0.01, or to 0.0001 with few markers. The path ends
    early once the fit stops improving.
    """
    y = np.asarray(outcome, float)
    if not 0 < y.mean() < 1:
        raise ValueError("both outcomes must occur")
    # NumPy and SciPy each bring a BLAS. Called in turn on small matrices, their threads slow each other tenfold.
    with _THREAD_POOLS.limit(limits=1, user_api="blas"):
        return _path(x, y, alpha, np.geomspace(1, lowest_share or (1e-2 if len(y) < x.shape[1] else 1e-4), steps))


def _path(x: Matrix, y: Values, alpha: float, shares: Values) -> PenaltyPath:
    markers, means, scales = _standardised(x)
    highest = np.abs(markers @ (y - y.mean()).astype(markers.dtype)).max(initial=1e-12) / len(y) / max(alpha, 1e-3)
    penalties = float(highest) * shares
    if alpha == 0 and len(markers) > len(y):
        # Ridge is invariant to rotation, so a square root of the samples' Gram matrix can replace the markers.
        eigenvalues, eigenvectors = np.linalg.eigh((markers.T @ markers).astype(float))
        solutions = _solve_path((eigenvectors * np.sqrt(eigenvalues.clip(0))).T, y, alpha, penalties)[0]
        columns = np.flatnonzero(np.isfinite(scales))
        weights = (_covariances(markers, y, solutions).T / penalties[: len(solutions), None])[:, columns]
    else:
        solutions, working_sets = _solve_path(markers, y, alpha, penalties)
        kept = [working[found.weights != 0] for found, working in zip(solutions, working_sets, strict=True)]
        columns = np.unique(np.concatenate(kept))
        weights = np.zeros((len(solutions), len(columns)))
        for row, found, chosen in zip(weights, solutions, kept, strict=True):
            row[np.searchsorted(columns, chosen)] = found.weights[found.weights != 0]
    weights[0] = 0
    weights /= scales[columns]
    intercepts = np.array([found.intercept for found in solutions]) - weights @ means[columns]
    return PenaltyPath(penalties[: len(solutions)], intercepts, columns, weights)


def _standardised(x: Matrix) -> tuple[Matrix, Values, Values]:
    """Returns the standardised markers as rows, with their means and scales. A constant marker's scale is infinite."""
    markers = np.array(x.T, np.result_type(x, np.float32), order="C")
    means = markers.mean(axis=1, dtype=float)
    if not np.isfinite(means).all():
        raise ValueError("no value may be missing")
    markers -= means.astype(markers.dtype)[:, None]
    scales = np.sqrt(np.einsum("ij,ij->i", markers, markers) / len(x)).astype(float)
    scales[scales <= 1e-10 * np.abs(means)] = np.inf
    markers /= scales.astype(markers.dtype)[:, None]
    return markers, means, scales


def _solve_path(markers: Matrix, y: Values, alpha: float, penalties: Values) -> tuple[list[Solution], list[Indices]]:
    """Solves a few penalties on a working set of markers, then checks the other markers' optimality in one pass."""
    null = float(logit(y.mean()))
    solutions, working_sets = [Solution(np.full(len(y), null), null, np.zeros(0))], [np.zeros(0, np.intp)]
    explained = [0.0]
    gradients = np.abs(_covariances(markers, y, solutions)[:, 0])
    missed = np.zeros(0, np.intp)
    while len(solutions) < len(penalties):
        done = len(solutions)
        active = working_sets[-1][solutions[-1].weights != 0]
        left_out = max(0, len(markers) - _SPARE_MARKERS - len(active) * 3 // 2) if alpha else 0
        working = np.unique(np.concatenate([np.argpartition(gradients, left_out)[left_out:], active, missed]))
        solver = Solver(markers[working].astype(float), y)
        weights = np.zeros(len(markers))
        weights[working_sets[-1]] = solutions[-1].weights
        trial = [solutions[max(0, done - 2)], solutions[-1]._replace(weights=weights[working])]
        batch = penalties[done : done + _STEPS_PER_CHECK]
        for penalty in batch:
            trial.append(
                solver.solve(penalty, alpha, trial[-1]._replace(logits=2 * trial[-1].logits - trial[-2].logits))
            )
        covariances = np.abs(_covariances(markers, y, trial[2:]))
        gradients = covariances[:, -1].copy()
        covariances[working] = 0
        violates_optimality = covariances > (alpha * batch).astype(covariances.dtype)
        missed = np.flatnonzero(violates_optimality.any(axis=1))
        for found, wrong in zip(trial[2:], violates_optimality[missed].T, strict=True):
            if wrong.any():
                missed = np.union1d(missed, working) if len(solutions) == done else missed
                break
            solutions.append(found)
            working_sets.append(working)
            explained.append(1 - _loss(y, found.logits) / _loss(y, solutions[0].logits))
            if len(solutions) >= 5 and (explained[-1] > 0.999 or explained[-1] - explained[-2] < 1e-5):
                return solutions, working_sets
    return solutions, working_sets


def _covariances(markers: Matrix, y: Values, solutions: list[Solution]) -> Matrix:
    residuals = (y - expit([found.logits for found in solutions])) / len(y)
    return np.asarray(markers @ residuals.T.astype(markers.dtype))


def _loss(y: Values, logits: Values) -> float:
    return float(np.logaddexp(0, logits).sum() - y @ logits)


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
