"""Finds the cut: the value of a splitter at which the two sides' regressions fit best.

Trying every value costs two regressions each. But a side's deviance never falls as it gains samples, so no cut between
two others can beat the lower one's left side plus the higher one's right side. Bisection skips such intervals whole.
"""

from itertools import compress

import numpy as np
from scipy.special import expit

from cytotriage.common.arrays import Flags, Indices, Values
from cytotriage.methylation.tree.regression import FIRST_COLUMN, INTERCEPT, RIDGE, DesignMatrix

_TOLERANCE = 1e-4
_MASK_BYTES = 20_000_000
_MANY_CUTS = 250  # from here a shortlist saves more than it costs
_INTERVALS = 8
_ROUGH_TOLERANCE, _ROUNDING = 0.1, 1e-3


def best_cuts(
    design: DesignMatrix, rows: Flags, columns: Indices, fitted: Values, split_values: Values, min_leaf: int
) -> Values:
    """Returns each node's best cut. `split_values` has a row for each node, and each row must allow some cut."""
    allowed = [_allowed_cuts(values[own], min_leaf) for values, own in zip(split_values, rows, strict=True)]
    is_small, best = np.array([len(each) < _MANY_CUTS for each in allowed]), np.empty(len(rows))
    if is_small.any():
        small = (each[is_small] for each in (rows, columns, fitted, split_values))
        best[is_small] = _bisect(list(compress(allowed, is_small)), design, *small)
    for node in np.flatnonzero(~is_small).tolist():
        best[node] = _cut_large_node(
            allowed[node], design, rows[node], columns[node], fitted[node], split_values[node, rows[node]]
        )
    return best


def _cut_large_node(
    cuts: Values, design: DesignMatrix, rows: Flags, columns: Indices, fitted: Values, split_values: Values
) -> float:
    """Searches one large node, in a design matrix that has only that node's rows and columns."""
    own = DesignMatrix(design.columns[np.ix_(columns[1:], rows)].T, design.is_case[rows])
    columns = np.r_[INTERCEPT, FIRST_COLUMN : len(own.columns)]
    fitted = np.r_[fitted[0] + fitted @ own.centres[columns], (fitted * own.scales[columns])[1:]]
    cuts, everyone = shortlist(own, columns, fitted, split_values, cuts), np.ones((1, len(split_values)), bool)
    return float(_bisect([cuts], own, everyone, columns[None], fitted[None], split_values[None])[0])


def _bisect(
    allowed: list[Values], design: DesignMatrix, rows: Flags, columns: Indices, fitted: Values, split_values: Values
) -> Values:
    cuts, counts = np.concatenate(allowed), np.array([len(each) for each in allowed])
    node_of = np.repeat(np.arange(len(rows)), counts)
    # An interval lies strictly between two positions in `cuts`. `floors` are lower bounds on its left and right sides'
    # deviances, and `starts` are coefficients that were fitted to sides that contain them.
    highs = counts.cumsum()
    lows = highs - counts - 1
    floors, starts = np.zeros((len(rows), 2)), np.stack([fitted, fitted], axis=1)
    totals, best = np.full(len(cuts), np.inf), np.full(len(rows), np.inf)
    while len(lows):
        middles = (lows + highs) // 2
        nodes = node_of[middles]
        found, deviances = np.empty_like(starts), np.empty_like(floors)
        for part in np.array_split(np.arange(len(nodes)), 1 + len(nodes) * split_values[0].nbytes // _MASK_BYTES):
            is_left = split_values[nodes[part]] <= cuts[middles[part], None]
            sides = (np.stack([is_left, ~is_left], axis=1) & rows[nodes[part], None]).reshape(-1, rows.shape[1])
            own_columns, own_starts = columns[nodes[part]].repeat(2, axis=0), np.concatenate(starts[part])
            coefficients, deviance = design.maximise(sides, own_columns, own_starts, _TOLERANCE)
            found[part], deviances[part] = coefficients.reshape(len(part), 2, -1), deviance.reshape(-1, 2)
        totals[middles] = deviances.sum(axis=1)
        np.minimum.at(best, nodes, totals[middles])

        lows, highs = np.r_[lows, middles], np.r_[middles, highs]
        floors, starts = _halves(floors, deviances), _halves(found, starts)
        is_open = (highs - lows > 1) & (floors.sum(axis=1) < np.tile(best[nodes], 2))
        lows, highs, floors, starts = lows[is_open], highs[is_open], floors[is_open], starts[is_open]
    winners = np.flatnonzero(totals == best[node_of])
    return cuts.take(winners[np.unique(node_of[winners], return_index=True)[1]])


def _allowed_cuts(values: Values, min_leaf: int) -> Values:
    ordered = np.sort(values)[min_leaf - 1 : len(values) - min_leaf + 1]
    return ordered[:-1].compress(np.diff(ordered) > 0)


def _halves(first: Values, second: Values) -> Values:
    """Pairs the left of `first` with the right of `second` for the lower halves, and the reverse for the upper."""
    return np.concatenate([np.stack([first[:, 0], second[:, 1]], 1), np.stack([second[:, 0], first[:, 1]], 1)])


def shortlist(design: DesignMatrix, columns: Indices, fitted: Values, split_values: Values, cuts: Values) -> Values:
    """Returns the `cuts` that could be a large node's best split. `cuts` ascend, and `design` has only the node's rows.

    A regression that was fitted at one cut bounds the deviance at the cuts near it. If Newton's step from there
    predicts a gain G and moves no sample's log odds by more than R < 1, the least deviance lies between G × (2 - e^R)
    and G / (1 - R) below the present one. The second follows from the dual of the likelihood. Running sums give G at
    every cut.
    """
    intervals = np.array_split(np.arange(len(cuts)), _INTERVALS)
    is_left = split_values <= cuts[[each[len(each) // 2] for each in intervals], None]
    sides, copies = np.concatenate([is_left, ~is_left]), (2 * _INTERVALS, 1)
    fits = design.maximise(sides, np.tile(columns, copies), np.tile(fitted, copies), _ROUGH_TOLERANCE)[0]
    order = np.argsort(split_values, kind="stable")
    inputs, is_case = design.columns[np.ix_(columns, order)].T, design.is_case[order]
    below = np.searchsorted(split_values[order], cuts, "right")
    bounds = np.concatenate(
        [
            _bounds(inputs, is_case, left, below[each])
            + _bounds(inputs[::-1], is_case[::-1], right, len(order) - below[each])
            for each, left, right in zip(intervals, fits[:_INTERVALS], fits[_INTERVALS:], strict=True)
        ]
    )
    return cuts.compress(bounds[:, 0] <= bounds[:, 1].min() + _ROUNDING)


def _bounds(inputs: Values, is_case: Flags, coefficients: Values, sizes: Indices) -> Values:
    """Returns, for each of `sizes`, a lower and an upper bound on the best deviance of that many leading samples."""
    shared, inputs, is_case = sizes.min(), inputs[: sizes.max()], is_case[: sizes.max()]
    logits = inputs @ coefficients
    probabilities = expit(logits)
    weighted = inputs * (probabilities * (1 - probabilities))[:, None]
    deviances = 2 * (np.logaddexp(0, logits) - logits * is_case).cumsum()[sizes - 1]
    gradients = (inputs * (is_case - probabilities)[:, None]).cumsum(axis=0)[sizes - 1]
    first = weighted[:shared].T @ inputs[:shared] + RIDGE * np.eye(len(coefficients))
    information = np.concatenate([first[None], weighted[shared:, :, None] * inputs[shared:, None]]).cumsum(axis=0)
    steps = np.linalg.solve(information[sizes - shared], gradients[:, :, None])[:, :, 0]
    gains = (steps * gradients).sum(axis=1)
    largest_changes = np.minimum(_largest_change_bound(inputs, steps), 1)
    least = np.where(largest_changes < 1, deviances - gains / np.maximum(1 - largest_changes, RIDGE), 0)
    return np.column_stack([least, deviances - gains * np.maximum(2 - np.exp(largest_changes), 0)])


def _largest_change_bound(inputs: Values, steps: Values) -> Values:
    """Returns an upper bound on each step's product with any row, by the Cauchy-Schwarz inequality."""
    spread = inputs.T @ inputs + RIDGE * np.eye(inputs.shape[1])
    leverage = (inputs @ np.linalg.inv(spread) * inputs).sum(axis=1).max()
    return np.asarray(np.sqrt(leverage * np.abs((steps @ spread * steps).sum(axis=1))))
