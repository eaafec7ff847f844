"""The logistic elastic net along a path of penalties, with the conventions of R's glmnet.

It minimises the mean negative log-likelihood plus penalty × (alpha × |w|₁ + (1 - alpha) × |w|₂² / 2) over the weights
w of the standardised markers. Weights are reported on the markers' own scale.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit, logit
from threadpoolctl import ThreadpoolController

from cytotriage.methylation.fitting.newton import Solution, Solver
from cytotriage.study.estimates import Indices, Values

Matrix = NDArray[np.floating]
"""A complete matrix of samples by markers. Single precision is kept, so that a whole array fits in memory."""

STEPS = 100
_STEPS_PER_CHECK = 10
_SPARE_MARKERS = 400
_THREAD_POOLS = ThreadpoolController()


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
