"""Finds the cut: the value of a splitter at which the two sides' regressions fit best.

Trying every value costs two regressions each. But a side's deviance never falls as it gains samples, so no cut between
two others can beat the lower one's left side plus the higher one's right side. Bisection skips such intervals whole.
"""

from itertools import compress

import numpy as np

from cytotriage.methylation.tree.likelihood import FIRST_COLUMN, INTERCEPT, DesignMatrix
from cytotriage.methylation.tree.shortlist import shortlist
from cytotriage.study.estimates import Flags, Indices, Values

_TOLERANCE = 1e-4
_MASK_BYTES = 20_000_000
_MANY_CUTS = 250  # from here a shortlist saves more than it costs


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
