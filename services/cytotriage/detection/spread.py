"""Tests whether a stain's cells are spread over the deposit as all its cells are.

This is Kulldorff's scan statistic. It compares the stained cells in each of many regions with the number that the
region's share of the material predicts, and so allows for their being few.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from cytotriage.images import Floats, Mask

_GRID_SIDE, _DIRECTIONS, _DISC_CENTRES = 48, 16, 12
_MAX_RATE_RATIO = 0.2
# An evenly stained slide exceeds this about once in 500 times for each stain.
_MIN_LOG_LIKELIHOOD_RATIO = 11.0
_MAX_SHARE_WITHOUT_CELLS = 2 / 3


class Gap(NamedTuple):
    """The part of a deposit that a stain is not shown to have reached."""

    share: float
    squares: Mask
    """Empty if the stained cells are so few that the gap may be chance."""


def find_gap(material: Floats, stained: Mask) -> Gap:
    """`material` weighs each square by the cells that could be read in it. `stained` marks those with a stained one."""
    none = np.zeros_like(stained)
    if not (stained.any() and material.any()):
        return Gap(0.0, none)
    rows, columns = np.nonzero(material > 0)
    step = math.ceil((max(np.ptp(rows), np.ptp(columns)) + 1) / _GRID_SIDE)
    weights, counts = (_summed(values, step) for values in (material, stained))
    # Stained cells come in clusters, so each square of the grid counts once.
    occupied = np.nonzero((weights > 0) | (counts > 0))
    places, hits = occupied[1] + 1j * occupied[0], counts[occupied] > 0
    total, shares = hits.sum(), weights[occupied] / weights.sum()
    best_ratio, best_share, widest_empty, best_region = 0.0, 0.0, 0.0, np.zeros(len(places), bool)
    for bins, is_direction in _orderings(places):
        share, seen = (_interval_sums(bins, values) for values in (shares, hits))
        ratios = _log_likelihood_ratios(seen, share.clip(1e-9, 1 - 1e-9), total)
        if not is_direction:  # only discs, and what lies outside them
            ratios[1:, :-1] = 0
        else:
            widest_empty = max(widest_empty, share[0][seen[0] == 0].max(), share[:, -1][seen[:, -1] == 0].max())
        start, end = np.unravel_index(ratios.argmax(), ratios.shape)
        if ratios[start, end] > best_ratio:
            best_ratio, best_share, best_region = ratios[start, end], share[start, end], (start <= bins) & (bins < end)
    if best_ratio < _MIN_LOG_LIKELIHOOD_RATIO:
        return Gap(float(widest_empty) if widest_empty > _MAX_SHARE_WITHOUT_CELLS else 0.0, none)
    region = np.zeros(weights.shape, bool)
    region[occupied] = best_region
    return Gap(float(best_share), region.repeat(step, 0).repeat(step, 1)[: len(none), : none.shape[1]])


def _summed(values: Floats | Mask, step: int) -> Floats:
    padded = np.pad(values.astype(np.float32), [(0, -side % step) for side in values.shape])
    return cv2.resize(padded, (padded.shape[1] // step, len(padded) // step), interpolation=cv2.INTER_AREA)


def _orderings(places: Floats) -> Iterator[tuple[Floats, bool]]:
    """Each place's whole distance along a direction, or from a centre. An interval of it is a strip, or a ring."""
    for turn in np.exp(1j * np.pi * np.arange(_DIRECTIONS) / _DIRECTIONS):
        along = (places * turn).real
        yield (along - along.min() + 0.5).astype(int), True
    across, down = (np.linspace(part.min(), part.max(), _DISC_CENTRES - 1) for part in (places.real, places.imag))
    for centre in (across + 1j * down[:, None]).ravel():
        yield abs(places - centre).astype(int), False


def _interval_sums(bins: Floats, values: Floats | Mask) -> Floats:
    """At [i, j], the sum over the bins from i up to j."""
    running = np.pad(np.bincount(bins, values).cumsum(), (1, 0))
    return np.asarray((running - running[:, None]).clip(0))


def _log_likelihood_ratios(seen: Floats, share: Floats, total: int) -> Floats:
    """0 unless the region has a far lower rate of stained cells than the rest."""
    rate_inside, rate_outside = seen / share / total, (total - seen) / (1 - share) / total
    ratios = seen * np.log(rate_inside.clip(1e-9)) + (total - seen) * np.log(rate_outside.clip(1e-9))
    return np.where(rate_inside < _MAX_RATE_RATIO * rate_outside, ratios, 0)
