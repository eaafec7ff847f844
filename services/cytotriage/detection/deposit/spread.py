"""Tests whether a stain's cells are spread over the deposit as all its cells are.

This is Kulldorff's scan statistic. It compares the stained cells in each of many regions with the number that the
region's share of the material predicts, and so allows for their being few.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from cytotriage.common.arrays import Floats, Mask

_GRID_SIDE, _DIRECTIONS, _DISC_CENTRES = 48, 24, 9
# A gap has a far lower rate than the rest, and no more stained cells than could be misreadings.
_MAX_RATE_RATIO, _MAX_STRAYS = 0.2, 5
# Log likelihood ratios. An evenly stained slide passes each about 999 times in 1,000. The more regions of a shape
# there are, the more evidence one of them needs.
_LIMITS = {"rim": 7.0, "side": 10.0, "stripe": 13.0, "disc": 12.5}
_MAX_SHARE_WITHOUT_CELLS = 2 / 3


class Gap(NamedTuple):
    """The part of a deposit that a stain is not shown to have reached."""

    share: float
    squares: Mask
    """Empty if the stained cells are so few that the gap may be chance."""


class _Regions(NamedTuple):
    """Regions of one shape. Each holds the places whose distance is from one of `starts` up to the matching end."""

    shape: str
    distances: Floats
    starts: Floats
    ends: Floats

    def sums(self, values: Floats | Mask) -> Floats:
        running = np.bincount(self.distances + 1, values).cumsum()  # it begins with 0
        return np.asarray(running[self.ends] - running[self.starts])

    def places_in(self, index: int) -> Mask:
        return np.asarray((self.starts[index] <= self.distances) & (self.distances < self.ends[index]))


def find_gaps(material: Floats, stains: Sequence[Mask]) -> list[Gap]:
    """Returns the likeliest gap of each stain, or an empty one.

    `material` weighs each square by the cells that could be read in it. Each stain marks the squares of its cells.
    """
    no_gap = Gap(0.0, np.zeros(material.shape, bool))
    if not material.any():
        return [no_gap] * len(stains)
    step = math.ceil(max(cv2.boundingRect((material > 0).view(np.uint8))[2:]) / _GRID_SIDE)
    weights = _averaged(material, step)
    rows, columns = np.nonzero(weights)
    shares = weights[rows, columns] / weights.sum()
    families = [*_regions(columns + 1j * rows, shares)]
    counts = [len(family.starts) for family in families]
    shapes, firsts = np.repeat([family.shape for family in families], counts), np.cumsum([0, *counts])
    limits = np.repeat([_LIMITS[family.shape] for family in families], counts)
    share = np.concatenate([family.sums(shares) for family in families]).clip(1e-6, 1 - 1e-6)

    def gap_of(stained: Mask) -> Gap:
        # Stained cells come in clusters, so each square of the grid counts once.
        hits = _averaged(stained, step)[rows, columns] > 0
        if not hits.any():
            return no_gap
        seen = np.concatenate([family.sums(hits) for family in families])
        excesses = _log_likelihood_ratios(seen, share, hits.sum()) - limits
        if excesses[best := int(excesses.argmax())] <= 0:
            widest_empty = float(share[(shapes == "side") & (seen == 0)].max(initial=0))
            return no_gap._replace(share=widest_empty if widest_empty > _MAX_SHARE_WITHOUT_CELLS else 0.0)
        family = int(np.searchsorted(firsts, best, side="right")) - 1
        region = np.zeros(weights.shape, bool)
        region[rows, columns] = families[family].places_in(best - firsts[family])
        squares = region.repeat(step, axis=0).repeat(step, axis=1)
        return Gap(float(share[best]), squares[: len(stained), : stained.shape[1]])

    return [*map(gap_of, stains)]


def _averaged(values: Floats | Mask, step: int) -> Floats:
    padded = np.pad(values.astype(np.float32), [(0, -side % step) for side in values.shape])
    return cv2.resize(padded, (padded.shape[1] // step, len(padded) // step), interpolation=cv2.INTER_AREA)


def _regions(places: Floats, shares: Floats) -> Iterator[_Regions]:
    for turn in np.exp(1j * np.pi * np.arange(_DIRECTIONS) / _DIRECTIONS):
        along = (places * turn).real
        distances = (along - along.min() + 0.5).astype(int)
        starts, ends = np.triu_indices(distances.max() + 2, 1)
        is_side = (starts == 0) | (ends > distances.max())
        yield _Regions("side", distances, starts[is_side], ends[is_side])
        yield _Regions("stripe", distances, starts, ends)
    distances = abs(places - shares @ places).astype(int)
    radii = np.arange(distances.max() + 1)
    yield _Regions("rim", distances, radii, np.full_like(radii, len(radii)))
    across, down = (np.linspace(part.min(), part.max(), _DISC_CENTRES) for part in (places.real, places.imag))
    for centre in (across + 1j * down[:, None]).ravel():
        distances = abs(places - centre).astype(int)
        radii = np.arange(distances.max() + 1)
        yield _Regions("disc", distances, np.zeros_like(radii), radii + 1)
        yield _Regions("disc", distances, radii, np.full_like(radii, len(radii)))  # all but a disc


def _log_likelihood_ratios(seen: Floats, share: Floats, total: int) -> Floats:
    """Returns the evidence that each region is a gap."""
    rate_inside, rate_outside = seen / share / total, (total - seen) / (1 - share) / total
    ratios = seen * np.log(rate_inside.clip(1e-9)) + (total - seen) * np.log(rate_outside.clip(1e-9))
    is_gap = (rate_inside < _MAX_RATE_RATIO * rate_outside) & (seen <= _MAX_STRAYS)
    # A lone stained cell in a sliver of the deposit says nothing about the rest.
    return np.where(is_gap & (total - seen > 1), ratios, 0)
