"""Estimates each bin's negative binomial dispersion, shrunk towards that of bins of similar abundance.

After Robinson and Smyth (Bioinformatics 2007) and Chen, Lun and Smyth (2014). The prior's weight comes from how much
the bins' deviances vary, by the moments of Smyth (2004). A count with mean m has the variance m + dispersion × m².
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special
from scipy.interpolate import CubicSpline, PchipInterpolator
from scipy.optimize import brentq

from cytotriage.common.arrays import Flags, Indices, Values

MIN_READS = 5
"""A bin with fewer reads says nothing about its dispersion, and takes the trend's."""
_GRID = np.arange(-10.0, 11.0)
_FINE_GRID = np.linspace(_GRID[0], _GRID[-1], 161)
_TO_FINE_GRID = CubicSpline(_GRID, np.eye(len(_GRID)))(_FINE_GRID).T
_LOG2_MILLION = float(np.log2(1e6))
_FIRST_GUESS, _FIRST_GUESS_BINS = 0.01, 500
_TREND_POINTS, _MAX_PRIOR_DF = 100, 1e6
_MAX_STEPS, _TOLERANCE = 50, 1e-7


@dataclass(frozen=True)
class Libraries:
    sizes: Values
    """Each library's effective size."""
    groups: Sequence[Indices]

    @property
    def residual_df(self) -> int:
        return len(self.sizes) - len(self.groups)


@dataclass(frozen=True)
class Prior:
    common: float
    df: float
    abundances: Values
    """Abundances in ascending order, in log2 counts per million."""
    likelihoods: Values
    """The mean log-likelihood of the bins near each abundance, over the grid of dispersions."""

    def near(self, abundances: Values) -> Values:
        if len(self.abundances) == 1:
            return np.repeat(self.likelihoods, len(abundances), axis=0)
        return PchipInterpolator(self.abundances, self.likelihoods)(abundances.clip(*self.abundances[[0, -1]]))

    def trend(self, abundances: Values) -> Values:
        return np.asarray(np.interp(abundances, self.abundances, _likeliest(self.likelihoods)))


def abundance(counts: Values, sizes: Values, dispersion: float) -> Values:
    """Returns each bin's abundance in log2 counts per million."""
    return log2_rates(counts, sizes, np.full(len(counts), dispersion), 2.0, float(sizes.mean())) + _LOG2_MILLION


def fit_prior(counts: Values, design: Libraries) -> Prior:
    """Fits the prior to bins that each have at least `MIN_READS` reads."""
    common = _FIRST_GUESS
    for subset in counts[:: 1 + len(counts) // _FIRST_GUESS_BINS], counts:  # equalising needs a first estimate
        likelihoods = _likelihoods(subset, design, common)
        common = float(_likeliest(likelihoods.sum(axis=0, keepdims=True))[0])
    abundances = abundance(counts, design.sizes, common)
    points = np.unique(np.linspace(abundances.min(), abundances.max(), _TREND_POINTS))
    means = _local_means(abundances, likelihoods, points)
    trend = Prior(common, _MAX_PRIOR_DF, points, means).trend(abundances)
    return Prior(common, _prior_df(counts, design, trend, abundances), points, means)


def bin_dispersions(counts: Values, design: Libraries, prior: Prior, abundances: Values) -> Values:
    own = _likelihoods(counts, design, prior.common) * (counts.sum(axis=1) >= MIN_READS)[:, None]
    return _likeliest(own + prior.df / design.residual_df * prior.near(abundances))


def _likelihoods(counts: Values, design: Libraries, common: float) -> Values:
    """Returns log-likelihoods over the grid of dispersions, given each group's total. Each row's maximum is 0."""
    found = np.zeros((len(counts), len(_GRID)))
    for group in design.groups:
        pseudo = equalised(
            counts[:, group], design.sizes[group], np.full(len(counts), common), geometric_mean(design.sizes)
        )
        pseudo = pseudo.clip(0)
        total, members = pseudo.sum(axis=1), len(group)
        for point, size in enumerate(1 / _dispersion(_GRID)):
            found[:, point] += special.gammaln(pseudo + size).sum(axis=1) - special.gammaln(total + members * size)
            found[:, point] += special.gammaln(members * size) - members * special.gammaln(size)
    return np.asarray(found - found.max(axis=1, keepdims=True))


def _dispersion(grid_positions: Values) -> Values:
    return 0.1 * 2**grid_positions


def _likeliest(likelihoods: Values) -> Values:
    """Returns the dispersion at each row's maximum, refined by a parabola through the spline's three highest points."""
    fine = likelihoods @ _TO_FINE_GRID
    top = fine.argmax(axis=1)
    middle = top.clip(1, len(_FINE_GRID) - 2)
    left, centre, right = (fine[np.arange(len(fine)), middle + step] for step in (-1, 0, 1))
    curvature = left - 2 * centre + right
    shift = np.divide(left - right, 2 * curvature, out=np.zeros(len(fine)), where=(top == middle) & (curvature < 0))
    return _dispersion(_FINE_GRID[top] + shift * (_FINE_GRID[1] - _FINE_GRID[0]))


def _local_means(abundances: Values, likelihoods: Values, points: Values) -> Values:
    """Averages the likelihoods with tricube weights. The span falls from all of a few bins to a quarter of many."""
    share = min(1.0, 0.25 + 0.75 * np.sqrt(50 / len(abundances)))
    distances = np.abs(abundances - points[:, None])
    half_width = np.quantile(distances, share, axis=1, keepdims=True, method="inverted_cdf") + 1e-6
    weights = (1 - (distances / half_width).clip(max=1) ** 3) ** 3
    return np.asarray(weights @ likelihoods / weights.sum(axis=1, keepdims=True))


def _prior_df(counts: Values, design: Libraries, trend: Values, abundances: Values) -> float:
    deviances, df = np.zeros(len(counts)), np.zeros(len(counts))
    size = 1 / trend[:, None]
    for group in design.groups:
        reads = counts[:, group]
        means = (rates(reads, design.sizes[group], trend)[:, None] * design.sizes[group]).clip(1e-300)
        halves = special.xlogy(reads, reads / means) - (reads + size) * np.log((reads + size) / (means + size))
        deviances += 2 * halves.sum(axis=1)
        df += (len(group) - 1) * reads.any(axis=1)
    has_df: Flags = df > 0
    variances, halves, abundances = deviances[has_df] / df[has_df], df[has_df] / 2, abundances[has_df]
    knots = np.unique(np.quantile(abundances, np.linspace(0, 1, 4)))
    if len(knots) < 2 or len(variances) <= len(knots):
        return _MAX_PRIOR_DF
    logs = np.log(variances.clip(1e-5 * (np.median(variances) or 1))) - special.digamma(halves) + np.log(halves)
    basis = CubicSpline(knots, np.eye(len(knots)), bc_type="natural")(abundances)
    residuals = logs - basis @ np.linalg.lstsq(basis, logs)[0]
    excess = residuals @ residuals / (len(logs) - len(knots)) - special.polygamma(1, halves).mean()
    if excess <= special.polygamma(1, _MAX_PRIOR_DF / 2):
        return _MAX_PRIOR_DF
    return float(brentq(lambda df: special.polygamma(1, df / 2) - excess, 1e-6, _MAX_PRIOR_DF))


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
