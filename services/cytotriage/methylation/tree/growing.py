"""Grows many trees side by side, a level at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from cytotriage.common.arrays import Flags, Indices, Values
from cytotriage.methylation.tree.cutting import best_cuts
from cytotriage.methylation.tree.instability import sup_lm, tail_probability
from cytotriage.methylation.tree.node import FittedSplit, Node, TreeSettings
from cytotriage.methylation.tree.regression import DesignMatrix, Regressions, regress

_SAMPLES_AT_A_TIME = 80_000


def canonical_order(values: Values, labels: Flags | Indices) -> Indices:
    """Returns an order of the rows that depends only on their values, so that a fit is reproducible to the last bit."""
    return np.lexsort((*values.T, labels))


def fit_tree(
    values: Values, is_case: Flags, predictors: Sequence[int], splitters: Sequence[int], settings: TreeSettings
) -> Node:
    order = canonical_order(values, is_case)
    return next(grow(values[order], is_case[order], np.ones(len(values)), predictors, splitters, settings))


def grow(
    values: Values, is_case: Flags, rows: ArrayLike, predictors: ArrayLike, splitters: ArrayLike, settings: TreeSettings
) -> Iterator[Node]:
    """Yields a tree for each row of `rows` (masks), `predictors` and `splitters` (columns), broadcasting them."""
    plans = np.atleast_2d(np.asarray(rows, bool), np.asarray(predictors, np.intp), np.asarray(splitters, np.intp))
    trees = max(map(len, plans))
    at_a_time = max(1, _SAMPLES_AT_A_TIME // len(values))
    for first in range(0, trees, at_a_time):
        own = [np.broadcast_to(each, (trees, each.shape[1]))[first : first + at_a_time] for each in plans]
        is_needed, used = own[0].any(axis=0), np.unique(own[1])
        design = DesignMatrix(values[np.ix_(is_needed, used)], is_case[is_needed])
        yield from _Grower(values[is_needed], design, used, settings).nodes(own[0][:, is_needed], own[1], own[2])


@dataclass(frozen=True)
class _Grower:
    values: Values
    design: DesignMatrix
    in_design: Indices
    """The columns of `values` that the design holds."""
    settings: TreeSettings

    def nodes(self, rows: Flags, predictors: Indices, splitters: Indices) -> list[Node]:
        fits = regress(self.design, rows, np.searchsorted(self.in_design, predictors))
        splits = self._splits(fits, rows, predictors, splitters)
        details = zip(
            rows.sum(axis=1).tolist(),
            (rows & self.design.is_case).sum(axis=1).tolist(),
            *(map(tuple, each.tolist()) for each in (predictors, fits.coefficients, fits.wald_p)),
            fits.is_separated.tolist(),
            map(splits.get, range(len(rows))),
            strict=True,
        )
        return [Node(*each) for each in details]

    def _splits(
        self, fits: Regressions, rows: Flags, predictors: Indices, splitters: Indices
    ) -> dict[int, FittedSplit]:
        sizes, settings = rows.sum(axis=1), self.settings
        margins = np.maximum(np.ceil(sizes * settings.trim).astype(np.intp), settings.min_leaf)
        tested = np.flatnonzero((sizes >= 2 * margins) & ~fits.is_perfect)
        if not (len(tested) and splitters.shape[1]):
            return {}
        statistics = sup_lm(fits.scores[tested], rows[tested], splitters[tested], self.values, margins[tested])
        highest = statistics.max(axis=1)
        p = splitters.shape[1] * tail_probability(highest, fits.ranks[tested], margins[tested] / sizes[tested])
        is_split = p < settings.alpha
        if not len(nodes := tested[is_split]):
            return {}
        chosen = splitters[nodes, statistics.argmax(axis=1)[is_split]]
        split_values, own = self.values.T[chosen], rows[nodes]
        cuts = best_cuts(
            self.design, own, fits.columns[nodes], fits.standardised[nodes], split_values, settings.min_leaf
        )
        is_left, twice = split_values <= cuts[:, None], np.tile(nodes, 2)
        children = self.nodes(np.concatenate([own & is_left, own & ~is_left]), predictors[twice], splitters[twice])
        details = (each.tolist() for each in (chosen, cuts, highest[is_split], p[is_split]))
        splits = map(FittedSplit, *details, children[: len(nodes)], children[len(nodes) :])
        return dict(zip(nodes.tolist(), splits, strict=True))
