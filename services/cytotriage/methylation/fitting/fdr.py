"""False discovery rates by Storey and Tibshirani (2003), with the defaults of R's qvalue."""

import numpy as np
from scipy.optimize import brentq
from scipy.stats import false_discovery_control

from cytotriage.study.estimates import Values

_THRESHOLDS = np.arange(1, 20) / 20
_SPLINE_DEGREES_OF_FREEDOM = 3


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
