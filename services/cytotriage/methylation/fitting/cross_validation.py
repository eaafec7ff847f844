"""Chooses an elastic net's penalty by cross-validation, as R's cv.glmnet does."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit
from scipy.stats import rankdata

from cytotriage.methylation.fitting.elastic_net import STEPS, Fit, Matrix, PenaltyPath, fit_path
from cytotriage.study.estimates import Flags, Indices, Values

Measure = Literal["auc", "deviance"]


@dataclass(frozen=True)
class PenaltyCurve:
    """A measure at each penalty: its mean over the folds, and that mean's standard error.

    The best of these was picked for being best, so it is no estimate of accuracy on new samples.
    """

    means: Values
    errors: Values
    best: int
    """The step of lambda.min. Of equals it is the most penalised."""


@dataclass(frozen=True)
class CrossValidation:
    path: PenaltyPath
    """Fitted to all the samples."""
    curve: PenaltyCurve

    @property
    def best_fit(self) -> Fit:
        return self.path.at(self.path.penalties[self.curve.best])


def stratified_folds(strata: ArrayLike, count: int, rng: np.random.Generator) -> Indices:
    """Each sample's fold, from 0. Every stratum is dealt out evenly."""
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
    """Each fold follows its own path, read off at the penalties of the whole. For AUC each needs both outcomes."""
    is_case = np.asarray(outcome, bool)
    path = fit_path(x, is_case, alpha, steps, lowest_share)
    links = np.empty((len(x), len(path.penalties)))
    for fold in np.unique(folds):
        held = folds == fold
        links[held] = fit_path(x[~held], is_case[~held], alpha, steps, lowest_share).links(x[held], path.penalties)
    return CrossValidation(path, curve_of(links, is_case, folds, measure))


def curve_of(links: Values, is_case: Flags, folds: Indices, measure: Measure) -> PenaltyCurve:
    """From each sample's links, a column a penalty, by the models that did not see it."""
    names, sizes = np.unique(folds, return_counts=True)
    judge, sign = (areas, -1) if measure == "auc" else (_deviance, 1)
    by_fold = np.array([judge(links[folds == name], is_case[folds == name]) for name in names])
    means = np.average(by_fold, axis=0, weights=sizes)
    errors = np.sqrt(np.average((by_fold - means) ** 2, axis=0, weights=sizes) / (len(names) - 1))
    return PenaltyCurve(means, errors, int((sign * means).round(12).argmin()))


def areas(links: Values, is_case: Flags) -> Values:
    """The AUC of each column."""
    cases, others = is_case.sum(), (~is_case).sum()
    if not (cases and others):
        raise ValueError("for AUC, every fold must hold both outcomes")
    return np.asarray((rankdata(links, axis=0)[is_case].mean(axis=0) - (cases + 1) / 2) / others)


def _deviance(links: Values, is_case: Flags) -> Values:
    chances = expit(np.where(is_case[:, None], links, -links)).clip(1e-5, 1 - 1e-5)
    return np.asarray(-2 * np.log(chances).mean(axis=0))
