"""Normalises libraries, and compares two groups' counts by the exact test of Robinson and Smyth (2008)."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from scipy import special
from scipy.stats import betabinom, false_discovery_control

from cytotriage.common.arrays import Flags, Indices, Values
from cytotriage.common.errors import Refusal, RefusedError
from cytotriage.methylation.response.counts import Counts
from cytotriage.methylation.response.dispersion import (
    MIN_READS,
    Libraries,
    Prior,
    abundance,
    bin_dispersions,
    equalised,
    fit_prior,
    geometric_mean,
    log2_rates,
)

PRIOR_BINS = 5000
"""This many evenly spaced bins estimate the dispersions' trend nearly as well as all bins would."""
_BINS_AT_A_TIME, _LARGE_TOTAL, _PROMISING_Z = 4096, 900, 2.0
_RATIO_TRIM, _ABUNDANCE_TRIM = 0.3, 0.05


@dataclass(frozen=True)
class BinTests:
    common_dispersion: float
    prior_df: float
    dispersions: Values
    log2_fold_changes: Values
    """The log2 ratio of the second group to the first."""
    log2_cpm: Values
    p_values: Values
    q_values: Values
    """Benjamini and Hochberg's q-values."""


def exact_test(
    counts: Counts,
    sizes: Values,
    first: Indices,
    second: Indices,
    *,
    only_promising: bool = False,
    on_progress: Callable[[float], None] = lambda share: None,
) -> BinTests:
    """Tests each bin between two groups of columns. `sizes` has the effective size of every column's library.

    `only_promising` is several times faster. It gives p = 1 to each bin whose groups lie within two standard errors.
    """
    columns = np.concatenate([first, second])
    design = Libraries(sizes[columns], np.split(np.arange(len(columns)), [len(first)]))
    usable = np.flatnonzero(counts.sum(axis=1, where=np.isin(np.arange(len(sizes)), columns)) >= MIN_READS)
    if not len(usable):
        raise RefusedError(Refusal.BAD_INPUT, f"No bin has {MIN_READS} reads in the samples that are compared.")
    spread = usable[np.linspace(0, len(usable) - 1, min(len(usable), PRIOR_BINS)).round().astype(int)]
    prior = fit_prior(counts[spread][:, columns].astype(float), design)

    dispersions, changes, log2_cpm = np.full((3, len(counts)), np.nan)
    p_values, mean_size = np.ones(len(counts)), float(design.sizes.mean())

    def test_block(start: int) -> int:
        block = counts[start : start + _BINS_AT_A_TIME, columns].astype(float)
        kept = np.flatnonzero(_is_promising(block, design, prior)) if only_promising else np.arange(len(block))
        block, rows = block[kept], start + kept
        log2_cpm[rows] = abundance(block, design.sizes, prior.common)
        dispersions[rows] = own = bin_dispersions(block, design, prior, log2_cpm[rows])
        logs = [log2_rates(block[:, group], design.sizes[group], own, 0.125, mean_size) for group in design.groups]
        changes[rows] = logs[1] - logs[0]
        pseudo_counts = equalised(block, design.sizes, own, geometric_mean(design.sizes))
        totals = [pseudo_counts[:, group].sum(axis=1).round().clip(0) for group in design.groups]
        p_values[rows] = doubled_tail(totals[0], len(first), totals[1], len(second), own)
        return start

    with ThreadPoolExecutor(os.cpu_count()) as threads:  # SciPy's special functions release the GIL
        for start in threads.map(test_block, range(0, len(counts), _BINS_AT_A_TIME)):
            on_progress(start / len(counts))
    return BinTests(prior.common, prior.df, dispersions, changes, log2_cpm, p_values, false_discovery_control(p_values))


def doubled_tail(first: Values, first_n: int, second: Values, second_n: int, dispersions: Values) -> Values:
    """Returns twice the lower tail of one group's total, which is beta-binomial given the sum of both."""
    is_first_lower = first * second_n < second * first_n
    low, total = np.where(is_first_lower, first, second), first + second
    low_n = np.where(is_first_lower, first_n, second_n)
    high_n = first_n + second_n - low_n
    tails = np.ones(len(total))
    differs = first * second_n != second * first_n
    is_large = differs & (np.minimum(first, second) > _LARGE_TOTAL)
    mean = total / (first_n + second_n)
    shape = mean / (1 + dispersions * mean)  # of the gamma with a count's mean and variance
    tails[is_large] = special.betainc(
        *(each[is_large] for each in (low_n * shape, high_n * shape, (low + 0.5) / total.clip(1)))
    )
    is_summed = differs & ~is_large
    tails[is_summed] = _lower_tail(
        *(each[is_summed] for each in (low, total, low_n / dispersions, high_n / dispersions))
    )
    return (2 * tails).clip(max=1)


def _lower_tail(reads: Values, total: Values, alpha: Values, beta: Values) -> Values:
    """Sums the beta-binomial tail by recurrence until the terms vanish. SciPy's `cdf` takes one bin at a time."""
    term = np.asarray(betabinom.pmf(reads, total, alpha, beta))
    tails, rows = term.copy(), np.arange(len(reads))
    while (is_active := (reads > 0) & (term > 1e-14 * tails[rows])).any():
        rows, reads, total, alpha, beta, term = (each[is_active] for each in (rows, reads, total, alpha, beta, term))
        term *= reads * (total - reads + beta) / ((total - reads + 1) * (reads - 1 + alpha))
        tails[rows] += term
        reads = reads - 1
    return tails


def _is_promising(counts: Values, design: Libraries, prior: Prior) -> Flags:
    """Whether the groups' rates differ by over two standard errors, which every significant bin does by far."""
    rate = counts.sum(axis=1) / design.sizes.sum()
    trend = prior.trend(np.log2((rate + 2 / design.sizes.mean()) * 1e6))
    difference, variance = np.zeros((2, len(counts)))
    for sign, group in zip((-1, 1), design.groups, strict=True):
        means = rate[:, None] * design.sizes[group]
        damping = 1 / (1 + trend[:, None] * means)
        information = (means * damping).sum(axis=1) + 1e-9
        difference += sign * np.log(((counts[:, group] * damping).sum(axis=1) + 0.5) / information)
        variance += 1 / information
    return np.asarray(difference**2 > _PROMISING_Z**2 * variance)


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
