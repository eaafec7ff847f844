"""Fits a lasso to the MassARRAY units, and bootstraps the whole procedure."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr
from scipy.stats import rankdata

from cytotriage.common.arrays import Flags, Indices, Values
from cytotriage.methylation.fitting.checkpoints import Arrays, ResumableJob
from cytotriage.methylation.measurements import Measurements
from cytotriage.methylation.response.classifier import ResponseClassifier, fit_classifier, m_values_of

MAX_UNIT_P = 0.05


@dataclass(frozen=True)
class Refit:
    classifier: ResponseClassifier
    left_out: list[Values]
    """For each resample, the logits of its out-of-bag patients, and NaN for the others."""
    chosen_shares: Values
    """For each unit, the share of the resamples' classifiers that use it."""

    @property
    def held_out_logits(self) -> Values:
        """Each patient's mean out-of-bag logit. NaN for a patient who was in every resample."""
        is_out = ~np.isnan(self.left_out)
        with np.errstate(invalid="ignore"):
            return np.asarray(np.nansum(self.left_out, axis=0) / is_out.sum(axis=0))


def refit(ratios: Measurements, responded: Flags, resamples: int, seed: int, job: ResumableJob) -> Refit:
    """Fits and bootstraps the lasso. Each resample is stratified by response, and picks its own units and penalty."""
    values = m_values_of(ratios, ratios.markers)

    def fit(rows: Indices, rng: np.random.Generator) -> ResponseClassifier:
        kept = np.flatnonzero(rank_sum_p(ratios.values[rows].astype(float), responded[rows]) < MAX_UNIT_P)
        return fit_classifier(
            values[:, kept], [ratios.markers[unit] for unit in kept.tolist()], responded, rows, 1.0, rng
        )

    def resample(number: int) -> Arrays:
        rng = np.random.default_rng([seed, number + 1])
        rows = np.concatenate([rng.choice(np.flatnonzero(side), side.sum()) for side in (responded, ~responded)])
        logits = (classifier := fit(rows, rng)).logits(ratios)
        logits[rows] = np.nan
        return {"links": logits, "chosen": np.array([unit in classifier.markers for unit in ratios.markers], bool)}

    draws = job.each("Bootstrapping the refit", resamples, resample)
    classifier = fit(np.arange(len(responded)), np.random.default_rng(seed))
    return Refit(classifier, [draw["links"] for draw in draws], np.mean([draw["chosen"] for draw in draws], axis=0))


def rank_sum_p(values: Values, responded: Flags) -> Values:
    """Returns each column's Mann-Whitney p-value, by the normal approximation corrected for ties and continuity.

    Missing values are skipped. SciPy then takes the columns one by one, which would be most of the bootstrap's time.
    """
    known = ~np.isnan(values)
    count, first = known.sum(axis=0), known[responded].sum(axis=0)
    centred = (rankdata(np.where(known, values, np.inf), axis=0) - (count + 1) / 2) * known
    variance = first * (count - first) * (centred**2).sum(axis=0) / (count * (count - 1)).clip(1)
    excess = (np.abs(centred[responded].sum(axis=0)) - 0.5).clip(0)
    return np.asarray(2 * ndtr(-excess / np.sqrt(variance.clip(1e-12))))
