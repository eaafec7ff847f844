"""Imputes missing betas from the k nearest probes (Troyanskaya et al. 2001)."""

from collections.abc import Callable, Iterator

import numpy as np

from cytotriage.common.arrays import Indices
from cytotriage.methylation.arrays.beta_tables.columns import Betas

NEIGHBOURS = 10
_MAX_MISSING_SHARE = 0.5
_MAX_GROUP = 1500
_DIRECTIONS, _PROBES_FOR_DIRECTIONS = 12, 4000
_ROWS_AT_A_TIME = 4096


def impute(betas: Betas, progress: Callable[[float], None] = lambda share: None) -> None:
    """Fills the gaps of a probes-by-samples matrix in place, with the sample's mean at the ten most similar probes.

    Neighbours are sought within groups of up to 1,500 similar probes. A probe that lacks over half its values, or whose
    neighbours all lack a value for that sample, gets the sample's mean.
    """
    gaps = np.concatenate([np.isnan(each).sum(axis=1) for each in in_slices(betas)])
    if not gaps.any():
        return
    is_usable = gaps <= _MAX_MISSING_SHARE * betas.shape[1]
    done = 0
    for group in _groups(betas, np.flatnonzero(is_usable)):
        if len(gapped := np.flatnonzero(gaps[group])):
            betas[group[gapped]] = _from_neighbours(betas[group], gapped)
        done += len(group)
        progress(done / len(betas))
    if any(np.isnan(each).any() for each in in_slices(betas)):
        sums = sum(np.nansum(each, axis=0, dtype=float) for each in in_slices(betas))
        means = sums / sum(np.isfinite(each).sum(axis=0) for each in in_slices(betas))
        for each in in_slices(betas):
            np.copyto(each, means, where=np.isnan(each), casting="same_kind")


def in_slices(betas: Betas) -> Iterator[Betas]:
    return (betas[start : start + _ROWS_AT_A_TIME] for start in range(0, len(betas), _ROWS_AT_A_TIME))


def _groups(betas: Betas, rows: Indices) -> Iterator[Indices]:
    """Yields groups of similar probes, by repeatedly halving them along their first principal component."""
    if len(rows) <= _MAX_GROUP:
        yield rows
        return
    subset = _mean_filled(betas[rows[:: max(1, len(rows) // _PROBES_FOR_DIRECTIONS)]])
    directions = np.linalg.svd(subset - subset.mean(axis=0), full_matrices=False).Vh[:_DIRECTIONS].T
    projections = np.concatenate([_mean_filled(each) @ directions for each in in_slices(betas)])
    waiting = [rows]
    while waiting:
        if len(group := waiting.pop()) <= _MAX_GROUP:
            yield group
            continue
        centred = projections[group] - projections[group].mean(axis=0)
        along = centred @ np.linalg.eigh(centred.T @ centred).eigenvectors[:, -1]
        waiting += np.array_split(group[np.argpartition(along, len(group) // 2)], 2)


def _mean_filled(betas: Betas) -> Betas:
    """Returns a copy in which each probe's gaps are filled with that probe's mean."""
    is_missing = np.isnan(betas)
    filled = np.where(is_missing, np.float32(0), betas)
    means = filled.sum(axis=1) / np.maximum(betas.shape[1] - is_missing.sum(axis=1), 1)
    np.copyto(filled, means[:, None], where=is_missing, casting="same_kind")
    return filled


def _from_neighbours(group: Betas, gapped: Indices) -> Betas:
    """Imputes the `gapped` rows. Distance is the mean squared difference over the samples that both probes have."""
    is_measured = np.isfinite(group)
    has = is_measured.astype(np.float32)
    centred = np.where(is_measured, group - _mean_filled(group).mean(axis=0), np.float32(0))  # keeps float32's digits
    squares = centred**2
    # The samples shared with a complete probe are known without a matrix product.
    shared = np.repeat(has[gapped].sum(axis=1, keepdims=True), len(group), axis=1)
    own = np.repeat(squares[gapped].sum(axis=1, keepdims=True), len(group), axis=1)
    shared[:, gapped], own[:, gapped] = has[gapped] @ has[gapped].T, squares[gapped] @ has[gapped].T
    distances = own + has[gapped] @ squares.T - 2 * centred[gapped] @ centred.T
    distances = np.divide(distances, shared, out=np.full_like(distances, np.inf), where=shared > 0)
    distances[np.arange(len(gapped)), gapped] = np.inf
    count = min(NEIGHBOURS, len(group))
    nearest = np.argpartition(distances, count - 1, axis=1)[:, :count]
    filled = group[gapped]
    rows, samples = np.nonzero(~is_measured[gapped])
    neighbour_betas = group[nearest[rows], samples[:, None]]
    with np.errstate(invalid="ignore"):
        filled[rows, samples] = np.nansum(neighbour_betas, axis=1) / np.isfinite(neighbour_betas).sum(axis=1)
    return filled
