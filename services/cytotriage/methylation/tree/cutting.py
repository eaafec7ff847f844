"""The value of a splitter at which two regressions fit best.

Trying every value costs two regressions each. But a side's deviance never falls as it gains samples, so no cut between
two others can beat the lower one's left side plus the higher one's right side. Bisection skips such stretches whole.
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
    design: DesignMatrix, rows: Flags, columns: Indices, fitted: Values, along: Values, min_leaf: int
) -> Values:
    """For each node, whose splitter's values are a row of `along` and allow some cut."""
    allowed = [_allowed(values[own], min_leaf) for values, own in zip(along, rows, strict=True)]
    is_small, best = np.array([len(each) < _MANY_CUTS for each in allowed]), np.empty(len(rows))
    if is_small.any():
        small = (each[is_small] for each in (rows, columns, fitted, along))
        best[is_small] = _bisected(list(compress(allowed, is_small)), design, *small)
    for node in np.flatnonzero(~is_small).tolist():
        best[node] = _alone(allowed[node], design, rows[node], columns[node], fitted[node], along[node, rows[node]])
    return best


def _alone(cuts: Values, design: DesignMatrix, rows: Flags, columns: Indices, fitted: Values, along: Values) -> float:
    """A large node is searched in a design of only its own rows and columns."""
    own = DesignMatrix(design.columns[np.ix_(columns[1:], rows)].T, design.is_case[rows])
    columns = np.r_[INTERCEPT, FIRST_COLUMN : len(own.columns)]
    fitted = np.r_[fitted[0] + fitted @ own.centres[columns], (fitted * own.scales[columns])[1:]]
    cuts, everyone = shortlist(own, columns, fitted, along, cuts), np.ones((1, len(along)), bool)
    return float(_bisected([cuts], own, everyone, columns[None], fitted[None], along[None])[0])


def _bisected(
    allowed: list[Values], design: DesignMatrix, rows: Flags, columns: Indices, fitted: Values, along: Values
) -> Values:
    cuts, counts = np.concatenate(allowed), np.array([len(each) for each in allowed])
    node_of = np.repeat(np.arange(len(rows)), counts)
    # A stretch lies strictly between two places in `cuts`. Its floors bound its left and right sides' deviances, and
    # its starts were fitted to sides that contain them.
    highs = counts.cumsum()
    lows = highs - counts - 1
    floors, starts = np.zeros((len(rows), 2)), np.stack([fitted, fitted], axis=1)
    totals, best = np.full(len(cuts), np.inf), np.full(len(rows), np.inf)
    while len(lows):
        middles = (lows + highs) // 2
        nodes = node_of[middles]
        found, deviances = np.empty_like(starts), np.empty_like(floors)
        for part in np.array_split(np.arange(len(nodes)), 1 + len(nodes) * along[0].nbytes // _MASK_BYTES):
            is_left = along[nodes[part]] <= cuts[middles[part], None]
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


def _allowed(values: Values, min_leaf: int) -> Values:
    ordered = np.sort(values)[min_leaf - 1 : len(values) - min_leaf + 1]
    return ordered[:-1].compress(np.diff(ordered) > 0)


def _halves(first: Values, second: Values) -> Values:
    """The lower halves have the left of `first` and the right of `second`; the upper halves have the reverse."""
    return np.concatenate([np.stack([first[:, 0], second[:, 1]], 1), np.stack([second[:, 0], first[:, 1]], 1)])
