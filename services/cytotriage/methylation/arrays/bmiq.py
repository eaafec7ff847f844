"""Beta-mixture quantile normalisation (Teschendorff et al. 2013), which maps type II probes onto type I's.

Each design's betas are fitted by a mixture of an unmethylated, a partly methylated and a methylated state. The fit
uses every probe and no random subset, so a sample always gives the same result.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import special
from scipy.ndimage import gaussian_filter1d

from cytotriage.common.arrays import Flags, Values

_FIRST_BORDERS = 0.2, 0.75
_TYPE_II_PEAKS_BEYOND = 0.4, 0.6
_MAX_ROUNDS, _TOLERANCE = 5, 0.001
_FEWEST_IN_STATE = 10
_DENSITY_POINTS, _MAP_POINTS = 512, 4096


class NoThreeStatesError(ValueError):
    """The betas lack the three states of a normal genome, as happens in a fully methylated control."""


@dataclass(frozen=True)
class _Mixture:
    shapes: Values
    """For each state, the two parameters of its beta distribution."""
    borders: tuple[float, float]
    """The highest betas of the first two states."""

    @property
    def means(self) -> Values:
        return np.asarray(self.shapes[:, 0] / self.shapes.sum(axis=1))


def bmiq(betas: NDArray[np.floating], is_type_ii: Flags) -> Values:
    """Returns one sample's betas with the type II probes normalised. Missing values stay missing."""
    result, is_measured = betas.astype(float), np.isfinite(betas)
    first, second = (_clip_inside(result[is_measured & (is_type_ii == design)]) for design in (False, True))
    target = _fit(first, _FIRST_BORDERS)
    (low, high), (below, above) = target.borders, _TYPE_II_PEAKS_BEYOND
    low_shift = _mode(second[second < below]) - _mode(first[first < low])
    high_shift = _mode(second[second > above]) - _mode(first[first > high])
    source = _fit(second, (low + low_shift, high + high_shift))

    # The methylated state's lower tail is poorly described by its fit, so it is stretched with the middle.
    is_low, is_high = second < source.borders[0], second > max(source.borders[1], source.means[2])
    lows, middles, highs = (_require_enough(second[each]) for each in (is_low, ~(is_low | is_high), is_high))
    mapped = np.empty_like(second)
    mapped[is_low] = new_lows = _same_quantiles(lows, source.shapes[0], target.shapes[0])
    mapped[is_high] = new_highs = _same_quantiles(highs, source.shapes[2], target.shapes[2])
    start = middles.min() + new_lows.max() - lows.max()  # keeps the gaps to the neighbouring states
    end = middles.max() + new_highs.min() - highs.min()
    if not start < end:
        raise NoThreeStatesError
    mapped[~(is_low | is_high)] = start + (end - start) * (middles - middles.min()) / np.ptp(middles)
    result[is_measured & is_type_ii] = mapped
    return result


def _require_enough(betas: Values) -> Values:
    if len(betas) < _FEWEST_IN_STATE or not np.ptp(betas):
        raise NoThreeStatesError
    return betas


def _clip_inside(betas: Values) -> Values:
    """Moves betas of exactly 0 or 1 inwards, since a beta distribution has no density there."""
    inner = _require_enough(betas[(betas > 0) & (betas < 1)])
    return np.clip(betas, inner.min(), inner.max())


def _fit(betas: Values, borders: tuple[float, float]) -> _Mixture:
    """Fits the mixture by a few rounds of expectation maximisation, starting from the states within `borders`."""
    logs = np.stack([np.log(betas), np.log1p(-betas)])
    is_in = np.stack([betas <= borders[0], (betas > borders[0]) & (betas <= borders[1]), betas > borders[1]])
    shapes = np.array([_shapes_by_moments(_require_enough(betas[each])) for each in is_in])
    weights, means = is_in.astype(float), np.full(3, np.inf)
    for _ in range(_MAX_ROUNDS):
        totals = weights.sum(axis=1)
        shapes = np.array(list(map(_likeliest_shapes, weights @ logs.T / totals[:, None], shapes)))
        weights = (shapes - 1) @ logs
        weights += (np.log(totals) - special.betaln(*shapes.T))[:, None]
        weights -= weights.max(axis=0)
        np.exp(weights, out=weights)
        weights /= weights.sum(axis=0)
        earlier, means = means, shapes[:, 0] / shapes.sum(axis=1)
        if np.abs(means - earlier).max() < _TOLERANCE:
            break
    # The broad middle state can be the likeliest again far out in a tail. Such betas must not set a border.
    is_first = (weights[0] >= np.maximum(weights[1], weights[2])) & (betas < means[2])
    is_second = (weights[1] > weights[0]) & (weights[1] >= weights[2]) & (betas < means[2])
    return _Mixture(shapes, (_require_enough(betas[is_first]).max(), _require_enough(betas[is_second]).max()))


def _shapes_by_moments(betas: Values) -> Values:
    mean = betas.mean()
    return np.asarray(np.array([mean, 1 - mean]) * (mean * (1 - mean) / betas.var() - 1))


def _likeliest_shapes(mean_logs: Values, shapes: Values) -> Values:
    """Fits a beta distribution by Newton's method. Its likelihood is concave, and needs only the mean logarithms."""
    for _ in range(100):
        slope = mean_logs - special.digamma(shapes) + special.digamma(shapes.sum())
        curvature = np.diag(special.polygamma(1, shapes)) - special.polygamma(1, shapes.sum())
        earlier, shapes = shapes, np.maximum(shapes + np.linalg.solve(curvature, slope), shapes / 2)
        if np.allclose(shapes, earlier, rtol=1e-9):
            return shapes
    raise NoThreeStatesError


def _mode(betas: Values) -> float:
    """The mode of a Gaussian kernel density with Silverman's bandwidth."""
    lower, upper = np.quantile(_require_enough(betas), [0.25, 0.75])
    bandwidth = 0.9 * (min(betas.std(ddof=1), (upper - lower) / 1.34) or betas.std(ddof=1)) * len(betas) ** -0.2
    grid, step = np.linspace(betas.min() - 3 * bandwidth, betas.max() + 3 * bandwidth, _DENSITY_POINTS, retstep=True)
    share, left = np.modf((betas - grid[0]) / step)
    cells = left.astype(np.intp)
    counts = np.bincount(cells, 1 - share, len(grid)) + np.bincount(cells + 1, share, len(grid))
    return float(grid[gaussian_filter1d(counts, bandwidth / step, mode="constant").argmax()])


def _same_quantiles(betas: Values, source: Values, target: Values) -> Values:
    """Maps betas to the same quantiles of `target`, through a table, since the inverse beta function is slow."""
    logits = special.logit(betas)
    grid, step = np.linspace(logits.min(), logits.max(), _MAP_POINTS, retstep=True)
    (a, b), (new_a, new_b) = source, target  # each tail is computed from its own end, for precision
    below, above = special.betainc(a, b, special.expit(grid)), special.betainc(b, a, special.expit(-grid))
    from_below, from_above = special.betaincinv(new_a, new_b, below), 1 - special.betaincinv(new_b, new_a, above)
    table = np.where(below < above, from_below, from_above)
    places = (logits - grid[0]) / step
    cells = np.minimum(places.astype(np.intp), _MAP_POINTS - 2)
    return np.asarray(table[cells] + (places - cells) * np.diff(table)[cells])
