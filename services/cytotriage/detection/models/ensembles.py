"""The mean score of a bundle's networks, on either device."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cytotriage.common.arrays import Floats, Rgb
from cytotriage.common.errors import CytotriageError
from cytotriage.detection.models.cpu import Network

FIRST_PASS_TOLERANCE = 0.02
"""How far a cleared tile's low-precision score may lie from its float score."""


@dataclass(frozen=True)
class TileEnsemble:
    """Networks of low precision clear the plainly negative tiles, and float ones score the rest.

    So every tile near or above the threshold has the same score on any processor or GPU.
    """

    exact: Sequence[Network]
    quick: Sequence[Network]
    """Empty if there are none."""
    rescore_from: float

    def __call__(self, tiles: Rgb) -> Floats:
        scores = _mean(self.quick, tiles) if self.quick else np.ones(len(tiles))
        if (needs_rescoring := ~(scores < self.rescore_from)).any():  # NaN too, which float16 can give
            scores[needs_rescoring] = require_finite(_mean(self.exact, tiles[needs_rescoring]))
        return scores


def require_finite(values: Floats) -> Floats:
    """Raises an error for NaN, which passes no threshold and so would make a slide negative."""
    if not np.isfinite(values).all():
        raise CytotriageError("the model gave a score that is not a number")
    return values


def sigmoid(logits: Floats) -> Floats:
    return np.asarray(0.5 + 0.5 * np.tanh(logits / 2))


def _mean(networks: Sequence[Network], inputs: Any) -> Floats:
    """Returns the mean score, or NaN where a network overflowed: minus infinity would be a sure negative."""
    logits = np.array([network(inputs)[:, 0] for network in networks], float)
    return np.asarray(sigmoid(np.where(np.isfinite(logits), logits, np.nan)).mean(axis=0))
