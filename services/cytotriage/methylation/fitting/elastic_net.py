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
"""Samples by markers, with nothing missing. Single precision is not widened, so an array's worth fits in memory."""

STEPS = 100
_STEPS_PER_CHECK = 10
_SPARE_MARKERS = 400
_THREAD_POOLS = ThreadpoolController()


@dataclass(frozen=True)
class Fit:
    """One model: its link (log odds) is intercept + x[:, columns] @ weights."""

    intercept: float
    columns: Indices
    """Those whose weight is not zero."""
    weights: Values

    def links(self, x: Matrix) -> Values:
        return np.asarray(self.intercept + x[:, self.columns] @ self.weights)


@dataclass(frozen=True)
class PenaltyPath:
    penalties: Values
    """glmnet's lambdas, falling."""
    intercepts: Values
    columns: Indices
    """Those that have a weight at any penalty."""
    weights: Values
    """Penalties by `columns`."""

    @property
    def sizes(self) -> Indices:
        return np.asarray(np.count_nonzero(self.weights, axis=1))

    def at(self, penalty: float) -> Fit:
        """Interpolated between two steps. Beyond the path it is the nearer end."""
        shares = self._shares(np.array([penalty]))[0]
        weights = shares @ self.weights
        return Fit(float(shares @ self.intercepts), self.columns[weights != 0], weights[weights != 0])

    def links(self, x: Matrix, penalties: Values) -> Values:
        """Samples by penalties."""
        return np.asarray((self.intercepts + x[:, self.columns] @ self.weights.T) @ self._shares(penalties).T)

    def _shares(self, penalties: Values) -> Values:
        steps = np.arange(len(self.penalties))
        places = np.interp(-penalties, -self.penalties, steps)
        return np.asarray(np.maximum(0, 1 - np.abs(places[:, None] - steps)))


def fit_path(
    x: Matrix, outcome: ArrayLike, alpha: float, steps: int = STEPS, lowest_share: float | None = None
) -> PenaltyPath:
    """From the penalty that keeps no marker down to `lowest_share` of it. Alpha 1 is the lasso and 0 is ridge.

    That share is by default 0.01, or 0.0001 with few markers. The path ends early once the fit stops improving.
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
        # Ridge is blind to rotation, so a square root of the samples' Gram matrix can stand in for all the markers.
        spreads, axes = np.linalg.eigh((markers.T @ markers).astype(float))
        solutions = _follow((axes * np.sqrt(spreads.clip(0))).T, y, alpha, penalties)[0]
        columns = np.flatnonzero(np.isfinite(scales))
        weights = (_covariances(markers, y, solutions).T / penalties[: len(solutions), None])[:, columns]
    else:
        solutions, working_sets = _follow(markers, y, alpha, penalties)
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
    """Gives a row for each marker. A constant one has an infinite scale, and so is never chosen."""
    markers = np.array(x.T, np.result_type(x, np.float32), order="C")
    means = markers.mean(axis=1, dtype=float)
    if not np.isfinite(means).all():
        raise ValueError("no value may be missing")
    markers -= means.astype(markers.dtype)[:, None]
    scales = np.sqrt(np.einsum("ij,ij->i", markers, markers) / len(x)).astype(float)
    scales[scales <= 1e-10 * np.abs(means)] = np.inf
    markers /= scales.astype(markers.dtype)[:, None]
    return markers, means, scales


def _follow(markers: Matrix, y: Values, alpha: float, penalties: Values) -> tuple[list[Solution], list[Indices]]:
    """Solves several steps on the likeliest markers alone, then checks all the others in one pass over memory."""
    null = float(logit(y.mean()))
    solutions, working_sets = [Solution(np.full(len(y), null), null, np.zeros(0))], [np.zeros(0, np.intp)]
    explained = [0.0]
    promise = np.abs(_covariances(markers, y, solutions)[:, 0])
    missed = np.zeros(0, np.intp)
    while len(solutions) < len(penalties):
        done = len(solutions)
        active = working_sets[-1][solutions[-1].weights != 0]
        spurned = max(0, len(markers) - _SPARE_MARKERS - len(active) * 3 // 2) if alpha else 0
        working = np.unique(np.concatenate([np.argpartition(promise, spurned)[spurned:], active, missed]))
        solver = Solver(markers[working].astype(float), y)
        weights = np.zeros(len(markers))
        weights[working_sets[-1]] = solutions[-1].weights
        trial = [solutions[max(0, done - 2)], solutions[-1]._replace(weights=weights[working])]
        batch = penalties[done : done + _STEPS_PER_CHECK]
        for penalty in batch:
            trial.append(solver.solve(penalty, alpha, trial[-1]._replace(links=2 * trial[-1].links - trial[-2].links)))
        covariances = np.abs(_covariances(markers, y, trial[2:]))
        promise = covariances[:, -1].copy()
        covariances[working] = 0
        wrongly_left_out = covariances > (alpha * batch).astype(covariances.dtype)
        missed = np.flatnonzero(wrongly_left_out.any(axis=1))
        for found, wrong in zip(trial[2:], wrongly_left_out[missed].T, strict=True):
            if wrong.any():
                missed = np.union1d(missed, working) if len(solutions) == done else missed
                break
            solutions.append(found)
            working_sets.append(working)
            explained.append(1 - _loss(y, found.links) / _loss(y, solutions[0].links))
            if len(solutions) >= 5 and (explained[-1] > 0.999 or explained[-1] - explained[-2] < 1e-5):
                return solutions, working_sets
    return solutions, working_sets


def _covariances(markers: Matrix, y: Values, solutions: list[Solution]) -> Matrix:
    residuals = (y - expit([found.links for found in solutions])) / len(y)
    return np.asarray(markers @ residuals.T.astype(markers.dtype))


def _loss(y: Values, links: Values) -> float:
    return float(np.logaddexp(0, links).sum() - y @ links)
