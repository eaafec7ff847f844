"""Fits a logistic regression for each of many markers, all with the same covariates, and gives their q-values."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import orth
from scipy.optimize import brentq
from scipy.special import ndtr
from scipy.stats import false_discovery_control

from cytotriage.common.arrays import Flags, Values
from cytotriage.methylation.fitting.elastic_net import Matrix

_MARKERS_PER_BLOCK = 512  # keeps a block's arrays in the processor's cache
_MAX_ITERATIONS = 25
_TOLERANCE = 2e-4
_MAX_STEP = 4.0
_THRESHOLDS = np.arange(1, 20) / 20
_SPLINE_DEGREES_OF_FREEDOM = 3


@dataclass(frozen=True)
class MarkerEffects:
    coefficients: Values
    """Log odds per unit of the marker. NaN for a marker that is constant, or collinear with the covariates."""
    errors: Values
    separates: Flags
    """Whether the marker separates the outcomes. The fit then has no finite optimum, and Wald's test misses it."""

    @property
    def z(self) -> Values:
        return self.coefficients / self.errors

    @property
    def p(self) -> Values:
        """The two-sided p-values of Wald's test."""
        return np.asarray(2 * ndtr(-np.abs(self.z)))


def logistic_each(x: Matrix, outcome: ArrayLike, covariates: Values | None = None) -> MarkerEffects:
    """Fits outcome ~ marker + covariates for each column of x. The covariates are samples by any number of columns."""
    y = np.asarray(outcome, np.float32)
    basis = np.ones((len(y), 1))
    if covariates is not None and covariates.size:
        centred = (covariates - covariates.mean(axis=0))[:, np.ptp(covariates, axis=0) > 0]
        basis = np.hstack([basis, orth(centred / centred.std(axis=0), 1e-8) * np.sqrt(len(y))])
    shared = basis.astype(np.float32)
    null = _fit(np.zeros((1, len(y)), np.float32), y, shared, np.zeros(shared.shape[1] + 1, np.float32))[0][0]
    effects = MarkerEffects(np.empty(x.shape[1]), np.empty(x.shape[1]), np.empty(x.shape[1], bool))
    for start in range(0, x.shape[1], _MARKERS_PER_BLOCK):
        block = slice(start, start + _MARKERS_PER_BLOCK)
        # Regressing out the covariates does not change the marker's effect, and makes single precision sufficient.
        markers = np.array(x[:, block].T - x[0, block, None], np.float32, order="C")
        total_squares = np.einsum("ij,ij->i", markers, markers)
        markers -= (markers @ shared / len(y)) @ shared.T
        residual_squares = np.einsum("ij,ij->i", markers, markers)
        scales = np.where(residual_squares > 1e-9 * total_squares, np.sqrt(residual_squares / len(y)), np.inf)
        markers /= scales[:, None]
        fitted, variances = _fit(markers, y, shared, null)
        scales[np.isinf(scales)] = np.nan
        effects.coefficients[block], effects.errors[block] = fitted[:, -1] / scales, np.sqrt(variances) / scales
        logits = fitted[:, :-1] @ shared.T + fitted[:, -1:] * markers
        effects.separates[block] = ((logits > 0) == (y > 0)).all(axis=1) & ~np.isnan(scales)
    return effects


def _fit(markers: Matrix, y: Matrix, shared: Matrix, start: Matrix) -> tuple[Matrix, Values]:
    """Fits all rows of `markers` at once by Newton's method. Returns the coefficients, and the last one's variance."""
    width = shared.shape[1]
    products = (shared[:, :, None] * shared[:, None, :]).reshape(len(y), -1)
    fitted, variances = np.tile(start, (len(markers), 1)), np.empty(len(markers))
    active = np.arange(len(markers))
    for _ in range(_MAX_ITERATIONS):
        halves = fitted[active] / 2
        centred_probabilities = halves[:, :-1] @ shared.T
        centred_probabilities += halves[:, -1:] * markers
        np.tanh(centred_probabilities, out=centred_probabilities)  # 2p - 1
        residuals = (2 * y - 1) - centred_probabilities
        weights = 1 - centred_probabilities * centred_probabilities
        weighted = weights * markers
        system = np.empty((width + 1, width + 2, len(active)))
        system[:width, :width] = (weights @ products).T.reshape(width, width, -1)
        system[width, :width] = system[:width, width] = (weighted @ shared).T
        system[width, width] = np.einsum("ij,ij->i", weighted, markers)
        system[:width, -1] = 2 * (residuals @ shared).T
        system[width, -1] = 2 * np.einsum("ij,ij->i", residuals, markers)
        steps, information = _eliminate(system)
        variances[active] = 4 / information
        lengths = np.abs(steps).max(axis=0)
        fitted[active] += (steps / np.maximum(1, lengths / _MAX_STEP)).T
        is_unconverged = lengths > _TOLERANCE
        if not is_unconverged.any():
            break
        if not is_unconverged.all():
            active, markers = active[is_unconverged], markers[is_unconverged]
    return fitted, variances


def _eliminate(system: Values) -> tuple[Values, Values]:
    """Solves many small systems by Gauss-Jordan elimination, which is far faster than a LAPACK call for each.

    The last axis counts the systems. Returns the solutions, and the last pivot: the information on the last unknown.
    """
    for index in range(len(system)):
        pivot = np.maximum(system[index, index], 1e-6)
        row = system[index, index + 1 :] / pivot
        system[:, index + 1 :] -= system[:, index, None] * row
        system[index, index + 1 :] = row
    return system[:, -1], pivot


def q_values(p: Values) -> Values:
    """Returns Storey's q-values. A missing p-value stays missing, and does not count as a test."""
    q, tested = np.full(len(p), np.nan), ~np.isnan(p)
    if tested.any():
        q[tested] = null_share(p[tested]) * false_discovery_control(p[tested])
    return q


def null_share(p: Values) -> float:
    """Estimates π₀. If no p-value is large enough for that, it is 1, which gives Benjamini and Hochberg's q-values."""
    shares = np.array([(p >= threshold).mean() for threshold in _THRESHOLDS]) / (1 - _THRESHOLDS)
    share = float(_smoothed(shares)[-1])
    return min(share, 1.0) if share > 0 and shares[-1] > 0 else 1.0


def _smoothed(values: Values) -> Values:
    """Smooths evenly spaced values with a natural cubic spline."""
    differences = np.diff(np.eye(len(values)), 2, axis=0)
    overlap = (4 * np.eye(len(differences)) + np.eye(len(differences), k=1) + np.eye(len(differences), k=-1)) / 6
    roughness, eigenvectors = np.linalg.eigh(differences.T @ np.linalg.solve(overlap, differences))
    penalty = brentq(lambda tried: (1 / (1 + tried * roughness)).sum() - _SPLINE_DEGREES_OF_FREEDOM, 0, 1e6)
    return np.asarray(eigenvectors @ (values @ eigenvectors / (1 + penalty * roughness)))
