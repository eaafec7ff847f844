"""Andrews' sup-LM test: does a node's regression change along a splitter?"""

import numpy as np
from scipy.special import chdtrc, gammaln

from cytotriage.common.arrays import Flags, Indices, Values
from cytotriage.methylation.tree.regression import RIDGE

_LEAST_VARIANCE = 1e-8
_GRID_POINTS = 1000
_OVERSHOOT = 0.583  # Siegmund's: how far, in steps, a random walk lands beyond a boundary


def sup_lm(scores: Values, rows: Flags, splitters: Indices, values: Values, margins: Indices) -> Values:
    """Returns the statistic of each node and splitter, from the scores' running sum in the splitter's order.

    The sum is read only where the splitter's value changes. Within a run of ties it depends on the order of the rows,
    so reading it there would find a change in any table that is sorted by outcome.
    """
    factors = np.linalg.cholesky(scores @ scores.mT + RIDGE * np.eye(scores.shape[1]))
    whitened = np.linalg.inv(factors) @ scores
    statistics = np.zeros(splitters.shape)
    for column in np.unique(splitters):
        nodes, places = np.nonzero(splitters == column)
        order = np.argsort(values[:, column], kind="stable")
        ends = np.flatnonzero(np.diff(values[order, column]))
        if not len(ends):
            continue
        sums = whitened[nodes].take(order[: ends[-1] + 1], axis=2).cumsum(axis=2)
        squares = np.einsum("ncs,ncs->ns", sums, sums)[:, ends]
        sizes, below = rows[nodes].sum(axis=1, keepdims=True), rows[nodes][:, order].cumsum(axis=1)[:, ends]
        is_inside = np.minimum(below, sizes - below) >= margins[nodes, None]
        by_cut = squares / np.where(is_inside, below * (sizes - below) / sizes**2, np.inf)
        highest = by_cut.max(axis=1)
        is_mostly_tied = 2 * np.diff(below, axis=1, prepend=0, append=sizes).max(axis=1) > sizes[:, 0]
        if is_mostly_tied.any():
            cuts = values[order[ends[by_cut[is_mostly_tied].argmax(axis=1)]], column]
            checked = _at_one_cut(whitened[nodes[is_mostly_tied]], values[:, column] <= cuts[:, None])
            highest[is_mostly_tied] = np.minimum(highest[is_mostly_tied], checked)
        statistics[nodes, places] = highest
    return statistics


def _at_one_cut(whitened: Values, is_left: Flags) -> Values:
    """Returns the LM statistic at one cut, using the actual variance of the running sum there.

    Andrews assumes that every sample carries equal information. If most samples did not amplify, the few that did carry
    all the information on that marker's slope, and his statistic is too high.
    """
    left = whitened * is_left[:, None, :]
    sums, shares = left.sum(axis=2, keepdims=True), left @ left.mT
    variances = shares - shares @ shares + _LEAST_VARIANCE * np.eye(shares.shape[1])
    return np.asarray((sums * np.linalg.solve(variances, sums)).sum(axis=(1, 2)))


def tail_probability(statistics: Values, coefficients: Indices, trims: Values) -> Values:
    """Returns the p-value of a sup-LM statistic. It is accurate below 0.25, and only approximate above.

    Either the process starts above the statistic, which is a chi-squared tail, or it crosses it later, at the rate that
    the usual large-level expansion gives. Like the published critical values, it takes the process at 1,000 points.
    """
    level, half = np.maximum(statistics, coefficients), coefficients / 2
    at_start = chdtrc(coefficients, level)
    density = np.exp((half - 1) * np.log(level / 2) - level / 2 - gammaln(half)) / 2
    mean_step = 1 / (_GRID_POINTS * (1 / 4 - (1 - 2 * trims) ** 2 / 12))
    span = (level - coefficients) * 2 * np.log((1 - trims) / trims)
    near_start = -2 * np.expm1(-np.sqrt(span))  # the expansion's constant, 2, which must fade as the span closes
    crossings = density * (span * np.exp(-_OVERSHOOT * np.sqrt(level * mean_step)) + near_start)
    return np.where(level > coefficients, at_start - (1 - at_start) * np.expm1(-crossings / (1 - at_start)), 1)
