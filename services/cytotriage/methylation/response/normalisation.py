"""Library sizes by the trimmed mean of M-values (Robinson and Oshlack, Genome Biology 2010)."""

import numpy as np
from numpy.typing import NDArray

from cytotriage.study.estimates import Flags, Values

Counts = NDArray[np.int32]
"""A row for each bin, and a column for each sample."""

_RATIO_TRIM, _ABUNDANCE_TRIM = 0.3, 0.05


def tmm_factors(counts: Counts, depths: Values) -> Values:
    """Returns the factors that turn depths into effective library sizes. Their geometric mean is 1.

    They are trimmed means of M-values (Robinson and Oshlack, Genome Biology 2010).
    """
    upper_quartiles = np.array([np.quantile(column, 0.75) for column in counts.T]) / depths
    if np.median(upper_quartiles) > 0:
        reference = np.abs(upper_quartiles - upper_quartiles.mean()).argmin()
    else:  # so sparse that the quartiles tell nothing: take the library that is spread most widely
        reference = np.argmax([np.sqrt(column).sum() for column in counts.T])
    against = counts[:, reference].copy()
    logs = np.array(
        [
            _trimmed_mean(column, depth, against, depths[reference])
            for column, depth in zip(counts.T, depths, strict=True)
        ]
    )
    return np.asarray(2 ** (logs - logs.mean()))


def _trimmed_mean(counts: Counts, depth: float, reference: Counts, reference_depth: float) -> float:
    in_both = (counts > 0) & (reference > 0)
    if not in_both.any():
        return 0.0
    first, second = counts[in_both] / depth, reference[in_both] / reference_depth
    ratios = np.log2(first / second)
    is_kept = _is_central(ratios, _RATIO_TRIM) & _is_central((np.log2(first) + np.log2(second)) / 2, _ABUNDANCE_TRIM)
    variances = (1 - first) / (first * depth) + (1 - second) / (second * reference_depth)
    return float(np.average(ratios[is_kept], weights=1 / variances[is_kept])) if is_kept.any() else 0.0


def _is_central(values: Values, trim: float) -> Flags:
    """Whether each value survives trimming. Tied values share their mean rank, so they stay or go together."""
    levels, ties = np.unique(values, return_counts=True)
    ranks, cut = ties.cumsum() - (ties - 1) / 2, int(len(values) * trim)
    central = levels[(ranks >= cut + 1) & (ranks <= len(values) - cut)]
    return np.asarray((values >= central.min(initial=np.inf)) & (values <= central.max(initial=-np.inf)))
