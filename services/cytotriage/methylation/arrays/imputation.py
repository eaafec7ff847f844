"""Missing betas from the nearest probes (Troyanskaya et al. 2001)."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from cytotriage.methylation.arrays.beta_tables.columns import Betas

Rows = NDArray[np.intp]

NEIGHBOURS = 10
_MAX_MISSING_SHARE = 0.5
_MAX_GROUP = 1500
_DIRECTIONS, _PROBES_FOR_DIRECTIONS = 12, 4000
_ROWS_AT_A_TIME = 4096


def impute(betas: Betas, progress: Callable[[float], None] = lambda share: None) -> None:
    """Fills probes by samples in place: a gap gets the mean of that sample's betas at the ten most alike probes.

    Neighbours are sought within groups of up to 1,500 alike probes. A probe that lacks over half its values, or whose
    neighbours all lack that sample's, gets the sample's mean.
    """
    gaps = np.concatenate([np.isnan(each).sum(axis=1) for each in in_slices(betas)])
    if not gaps.any():
        return
    is_usable = gaps <= _MAX_MISSING_SHARE * betas.shape[1]
    done = 0
    for group in _groups(betas, np.flatnonzero(is_usable)):
        if len(wanting := np.flatnonzero(gaps[group])):
            betas[group[wanting]] = _from_neighbours(betas[group], wanting)
        done += len(group)
        progress(done / len(betas))
    if any(np.isnan(each).any() for each in in_slices(betas)):
        sums = sum(np.nansum(each, axis=0, dtype=float) for each in in_slices(betas))
        means = sums / sum(np.isfinite(each).sum(axis=0) for each in in_slices(betas))
        for each in in_slices(betas):
            np.copyto(each, means, where=np.isnan(each), casting="same_kind")


def in_slices(betas: Betas) -> Iterator[Betas]:
    return (betas[start : start + _ROWS_AT_A_TIME] for start in range(0, len(betas), _ROWS_AT_A_TIME))


def _groups(betas: Betas, rows: Rows) -> Iterator[Rows]:
    """Halves the probes again and again along their main direction, within the table's leading components."""
    if len(rows) <= _MAX_GROUP:
        yield rows
        return
    some = _level_filled(betas[rows[:: max(1, len(rows) // _PROBES_FOR_DIRECTIONS)]])
    directions = np.linalg.svd(some - some.mean(axis=0), full_matrices=False).Vh[:_DIRECTIONS].T
    places = np.concatenate([_level_filled(each) @ directions for each in in_slices(betas)])
    waiting = [rows]
    while waiting:
        if len(group := waiting.pop()) <= _MAX_GROUP:
            yield group
            continue
        centred = places[group] - places[group].mean(axis=0)
        along = centred @ np.linalg.eigh(centred.T @ centred).eigenvectors[:, -1]
        waiting += np.array_split(group[np.argpartition(along, len(group) // 2)], 2)


def _level_filled(betas: Betas) -> Betas:
    """With each probe's own mean in its gaps."""
    is_missing = np.isnan(betas)
    filled = np.where(is_missing, np.float32(0), betas)
    means = filled.sum(axis=1) / np.maximum(betas.shape[1] - is_missing.sum(axis=1), 1)
    np.copyto(filled, means[:, None], where=is_missing, casting="same_kind")
    return filled


def _from_neighbours(group: Betas, wanting: Rows) -> Betas:
    """Distance is the mean squared difference over the samples that both probes have."""
    is_measured = np.isfinite(group)
    has = is_measured.astype(np.float32)
    centred = np.where(is_measured, group - _level_filled(group).mean(axis=0), np.float32(0))  # keeps float32's digits
    squares = centred**2
    # Probes without gaps need no product to tell which samples they share.
    shared = np.repeat(has[wanting].sum(axis=1, keepdims=True), len(group), axis=1)
    own = np.repeat(squares[wanting].sum(axis=1, keepdims=True), len(group), axis=1)
    shared[:, wanting], own[:, wanting] = has[wanting] @ has[wanting].T, squares[wanting] @ has[wanting].T
    distances = own + has[wanting] @ squares.T - 2 * centred[wanting] @ centred.T
    distances = np.divide(distances, shared, out=np.full_like(distances, np.inf), where=shared > 0)
    distances[np.arange(len(wanting)), wanting] = np.inf
    count = min(NEIGHBOURS, len(group))
    nearest = np.argpartition(distances, count - 1, axis=1)[:, :count]
    filled = group[wanting]
    rows, samples = np.nonzero(~is_measured[wanting])
    offered = group[nearest[rows], samples[:, None]]
    with np.errstate(invalid="ignore"):
        filled[rows, samples] = np.nansum(offered, axis=1) / np.isfinite(offered).sum(axis=1)
    return filled
