"""Chooses an elastic net's penalty by cross-validation, as R's cv.glmnet does."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit
from scipy.stats import rankdata

from cytotriage.common.arrays import Flags, Indices, Values
from cytotriage.methylation.fitting.elastic_net import STEPS, Fit, Matrix, PenaltyPath, fit_path

Measure = Literal["auc", "deviance"]


@dataclass(frozen=True)
class PenaltyCurve:
    """A measure at each penalty: its mean over the folds, and that mean's standard error.

    The best of these was picked for being best, so it is no estimate of accuracy on new samples.
    """

    means: Values
    errors: Values
    best: int
    """The step of glmnet's lambda.min. A tie goes to the strongest penalty."""


@dataclass(frozen=True)
class CrossValidation:
    path: PenaltyPath
    """The path fitted to all the samples."""
    curve: PenaltyCurve

    @property
    def best_fit(self) -> Fit:
        return self.path.at(self.path.penalties[self.curve.best])


def has_outcomes(is_case: Flags, least: int) -> bool:
    """Whether each of the two outcomes has at least this many samples."""
    return bool(np.bincount(is_case, minlength=2).min() >= least)


def stratified_folds(strata: ArrayLike, count: int, rng: np.random.Generator) -> Indices:
    """Assigns each sample to a fold, numbered from 0. Every stratum is spread evenly over the folds."""
    labels = np.asarray(strata)
    folds = np.empty(len(labels), np.intp)
    folds[np.lexsort((rng.random(len(labels)), labels))] = np.arange(len(labels)) % count
    return folds


def cross_validate(
    x: Matrix,
    outcome: ArrayLike,
    alpha: float,
    folds: Indices,
    measure: Measure = "deviance",
    steps: int = STEPS,
    lowest_share: float | None = None,
) -> CrossValidation:
    """Fits a path in each fold, and evaluates it at the penalties of the full path. AUC needs both outcomes in each."""
    is_case = np.asarray(outcome, bool)
    path = fit_path(x, is_case, alpha, steps, lowest_share)
    logits = np.empty((len(x), len(path.penalties)))
    for fold in np.unique(folds):
        held = folds == fold
        logits[held] = fit_path(x[~held], is_case[~held], alpha, steps, lowest_share).logits(x[held], path.penalties)
    return CrossValidation(path, penalty_curve(logits, is_case, folds, measure))


def penalty_curve(logits: Values, is_case: Flags, folds: Indices, measure: Measure) -> PenaltyCurve:
    """Computes the curve from held-out logits, which have a row for each sample and a column for each penalty."""
    names, sizes = np.unique(folds, return_counts=True)
    metric, sign = (roc_aucs, -1) if measure == "auc" else (_deviance, 1)
    by_fold = np.array([metric(logits[folds == name], is_case[folds == name]) for name in names])
    means = np.average(by_fold, axis=0, weights=sizes)
    errors = np.sqrt(np.average((by_fold - means) ** 2, axis=0, weights=sizes) / (len(names) - 1))
    return PenaltyCurve(means, errors, int((sign * means).round(12).argmin()))


def roc_aucs(logits: Values, is_case: Flags) -> Values:
    """Returns the AUC of each column."""
    cases, others = is_case.sum(), (~is_case).sum()
    if not (cases and others):
        raise ValueError("for AUC, every fold must hold both outcomes")
    return np.asarray((rankdata(logits, axis=0)[is_case].mean(axis=0) - (cases + 1) / 2) / others)


def _deviance(logits: Values, is_case: Flags) -> Values:
    probabilities = expit(np.where(is_case[:, None], logits, -logits)).clip(1e-5, 1 - 1e-5)
    return np.asarray(-2 * np.log(probabilities).mean(axis=0))
