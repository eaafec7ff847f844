"""The few cuts of a large node that can be its best.

A regression that was fitted at one cut bounds the deviance at the cuts near it. If Newton's step from there promises a
gain G and moves no sample's log odds by more than R < 1, the least deviance lies between G × (2 - e^R) and G / (1 - R)
below the present one. The second follows from the dual of the likelihood. Running sums give G at every cut.
"""

import numpy as np
from scipy.special import expit

from cytotriage.methylation.tree.likelihood import RIDGE, DesignMatrix
from cytotriage.study.estimates import Flags, Indices, Values

_INTERVALS = 8
_ROUGH_TOLERANCE, _ROUNDING = 0.1, 1e-3


def shortlist(design: DesignMatrix, columns: Indices, fitted: Values, split_values: Values, cuts: Values) -> Values:
    """Returns those of the ascending `cuts` that can be a large node's best. The design holds only this node.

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
