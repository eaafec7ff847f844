"""The few cuts of a large node that can be its best.

A regression that was fitted at one cut bounds the deviance at the cuts near it. If Newton's step from there promises a
gain G and moves no sample's log odds by more than R < 1, the least deviance lies between G × (2 - e^R) and G / (1 - R)
below the present one. The second follows from the dual of the likelihood. Running sums give G at every cut.
"""

import numpy as np
from scipy.special import expit

from cytotriage.methylation.tree.likelihood import RIDGE, DesignMatrix
from cytotriage.study.estimates import Flags, Indices, Values

_STRETCHES = 8
_ROUGH_TOLERANCE, _ROUNDING = 0.1, 1e-3


def shortlist(design: DesignMatrix, columns: Indices, fitted: Values, along: Values, cuts: Values) -> Values:
    """Of `cuts`, which rise. The design holds just this node."""
    stretches = np.array_split(np.arange(len(cuts)), _STRETCHES)
    is_left = along <= cuts[[each[len(each) // 2] for each in stretches], None]
    sides, copies = np.concatenate([is_left, ~is_left]), (2 * _STRETCHES, 1)
    fits = design.maximise(sides, np.tile(columns, copies), np.tile(fitted, copies), _ROUGH_TOLERANCE)[0]
    order = np.argsort(along, kind="stable")
    inputs, is_case = design.columns[np.ix_(columns, order)].T, design.is_case[order]
    below = np.searchsorted(along[order], cuts, "right")
    bounds = np.concatenate(
        [
            _bounds(inputs, is_case, left, below[each])
            + _bounds(inputs[::-1], is_case[::-1], right, len(order) - below[each])
            for each, left, right in zip(stretches, fits[:_STRETCHES], fits[_STRETCHES:], strict=True)
        ]
    )
    return cuts.compress(bounds[:, 0] <= bounds[:, 1].min() + _ROUNDING)


def _bounds(inputs: Values, is_case: Flags, coefficients: Values, sizes: Indices) -> Values:
    """For the first so many samples, a row of the least and the most that their best fit's deviance can be."""
    shared, inputs, is_case = sizes.min(), inputs[: sizes.max()], is_case[: sizes.max()]
    links = inputs @ coefficients
    chances = expit(links)
    weighted = inputs * (chances * (1 - chances))[:, None]
    deviances = 2 * (np.logaddexp(0, links) - links * is_case).cumsum()[sizes - 1]
    gradients = (inputs * (is_case - chances)[:, None]).cumsum(axis=0)[sizes - 1]
    first = weighted[:shared].T @ inputs[:shared] + RIDGE * np.eye(len(coefficients))
    information = np.concatenate([first[None], weighted[shared:, :, None] * inputs[shared:, None]]).cumsum(axis=0)
    steps = np.linalg.solve(information[sizes - shared], gradients[:, :, None])[:, :, 0]
    gains = (steps * gradients).sum(axis=1)
    reaches = np.minimum(_farthest(inputs, steps), 1)
    least = np.where(reaches < 1, deviances - gains / np.maximum(1 - reaches, RIDGE), 0)
    return np.column_stack([least, deviances - gains * np.maximum(2 - np.exp(reaches), 0)])


def _farthest(inputs: Values, steps: Values) -> Values:
    """At least the largest product of each step with any row, by Cauchy and Schwarz."""
    spread = inputs.T @ inputs + RIDGE * np.eye(inputs.shape[1])
    leverage = (inputs @ np.linalg.inv(spread) * inputs).sum(axis=1).max()
    return np.asarray(np.sqrt(leverage * np.abs((steps @ spread * steps).sum(axis=1))))
