"""What the exact test and the dispersions share: a group's rate, and counts moved to one library size.

After Robinson and Smyth, Biostatistics 2008. A count with mean m has the variance m + dispersion × m².
"""

import numpy as np
from scipy import special

from cytotriage.study.estimates import Values

_MAX_STEPS, _TOLERANCE = 50, 1e-7


def rates(counts: Values, sizes: Values, dispersions: Values) -> Values:
    """Returns each bin's maximum-likelihood fraction of a library. Counts may be fractional."""
    rate = counts.sum(axis=1) / sizes.sum()
    active = np.flatnonzero(rate)
    for _ in range(_MAX_STEPS):
        means = rate[active, None] * sizes
        damping = 1 / (1 + dispersions[active, None] * means)
        step = ((counts[active] - means) * damping).sum(axis=1) / (means * damping).sum(axis=1)
        rate[active] *= np.exp(step.clip(-2, 2))
        if not len(active := active[np.abs(step) > _TOLERANCE]):
            break
    return np.asarray(rate)


def equalised(counts: Values, sizes: Values, dispersions: Values, common_size: float) -> Values:
    """Returns pseudo-counts: each count mapped to the same quantile in a library of the common size.

    The discrete distribution has no exact map, so this is the mean of a normal's and a gamma's with the same moments.
    It can fall a little below zero.
    """
    rate = rates(counts, sizes, dispersions)[:, None]
    mean, new_mean = np.where(rate > 0, rate * sizes, 0.25), np.where(rate > 0, rate * common_size, 0.25)
    scale, new_scale = 1 + dispersions[:, None] * mean, 1 + dispersions[:, None] * new_mean
    by_normal = new_mean + (counts - mean) * np.sqrt(new_mean * new_scale / (mean * scale))
    shape, new_shape = mean / scale, np.broadcast_to(new_mean / new_scale, counts.shape)
    by_gamma = np.zeros_like(by_normal)
    for tail, inverse, side in (
        (special.gammainc, special.gammaincinv, (counts > 0) & (counts < mean)),
        (special.gammaincc, special.gammainccinv, counts >= mean),
    ):
        by_gamma[side] = inverse(new_shape[side], tail(shape[side], counts[side] / scale[side]))
    by_gamma *= new_scale
    is_beyond_floats = ~np.isfinite(by_gamma)
    by_gamma[is_beyond_floats] = (counts * new_scale / scale)[is_beyond_floats]
    return np.asarray((by_normal + by_gamma) / 2)


def log2_rates(counts: Values, sizes: Values, dispersions: Values, prior_count: float, mean_size: float) -> Values:
    """Returns log2 rates, after adding a count in proportion to each library's size so that no rate is zero."""
    added = prior_count * sizes / mean_size
    return np.log2(rates(counts + added, sizes + 2 * added, dispersions))


def geometric_mean(sizes: Values) -> float:
    return float(np.exp(np.log(sizes).mean()))
