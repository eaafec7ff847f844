"""A penalised logistic classifier on M-values, for arrays and for MassARRAY alike."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from cytotriage.common.arrays import Flags, Indices, Values
from cytotriage.methylation.fitting.cross_validation import cross_validate, has_outcomes, stratified_folds
from cytotriage.methylation.measurements import Measurements, m_values
from cytotriage.methylation.model import Assay, Imputation, Leaf, Model, Provenance

CLIP = 0.01
"""Betas are kept this far from 0 and 1, where M-values are infinite. EpiTYPER reports whole percentages, 0 to 100."""
FOLDS = 5
MIN_COVERAGE = 0.75
# With a smaller penalty, the fit is slow and separates a small cohort perfectly.
_PENALTIES, _LOWEST_PENALTY_SHARE = 15, 0.01


@dataclass(frozen=True)
class ResponseClassifier:
    """A fitted classifier. If it has no markers, it gives everyone the odds of response in its training set."""

    intercept: float
    markers: Sequence[str]
    weights: Values
    means: Values
    """The markers' mean M-values in the training set, which replace missing values."""
    penalty: float | None = None

    def logits(self, betas: Measurements) -> Values:
        """Returns the log odds of a response. Unlike a model's score, this needs no minimum coverage of markers."""
        values = m_values_of(betas, self.markers)
        return np.asarray(self.intercept + np.where(np.isnan(values), self.means, values) @ self.weights)

    def as_model(self, name: str, assay: Assay, provenance: Provenance, cutoff: float | None) -> Model:
        means = dict(zip(self.markers, self.means.tolist(), strict=True))
        return Model(
            name=name,
            outcome="Response to treatment",
            assay=assay,
            scale="m_value",
            clip=CLIP,
            link="logit",
            cutoff=cutoff,
            provenance=provenance,
            tree=Leaf(
                intercept=self.intercept, coefficients=dict(zip(self.markers, self.weights.tolist(), strict=True))
            ),
            imputation=Imputation(means=means, min_coverage=MIN_COVERAGE),
        )


def m_values_of(betas: Measurements, markers: Sequence[str]) -> Values:
    return np.asarray(m_values(betas.of(markers), CLIP), float)


def select_samples(betas: Measurements, rows: Indices, markers: Sequence[str]) -> Measurements:
    return Measurements([betas.samples[row] for row in rows], markers, betas.of(markers)[rows], betas.scale)


def fit_classifier(
    values: Values, markers: Sequence[str], responded: Flags, rows: Indices, alpha: float, rng: np.random.Generator
) -> ResponseClassifier:
    """Fits the classifier to these rows of M-values, choosing the penalty by five-fold cross-validated deviance.

    A row may be given several times, as in a bootstrap. Its copies share a fold, or the penalty would be too light.
    """
    x, y = values[rows], responded[rows]
    distinct, copies = np.unique(rows, return_inverse=True)
    if not len(markers) or not has_outcomes(responded[distinct], 2):
        return ResponseClassifier(float(logit(y.mean())), (), np.zeros(0), np.zeros(0))
    means = np.nanmean(x, axis=0)
    folds = stratified_folds(responded[distinct], FOLDS, rng)[copies]
    tried = cross_validate(
        np.where(np.isnan(x), means, x), y, alpha, folds, "deviance", _PENALTIES, _LOWEST_PENALTY_SHARE
    )
    fit, penalty = tried.best_fit, float(tried.path.penalties[tried.curve.best])
    return ResponseClassifier(
        fit.intercept, [markers[each] for each in fit.columns], fit.weights, means[fit.columns], penalty
    )
