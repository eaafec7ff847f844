"""Chooses the pool of top CpGs, alpha and the penalty by cross-validated AUC, and fits the index with them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from cytotriage.common.arrays import Flags, Indices
from cytotriage.common.errors import Refusal, RefusedError
from cytotriage.methylation.fitting.cross_validation import penalty_curve
from cytotriage.methylation.fitting.elastic_net import Fit, fit_path
from cytotriage.methylation.fitting.work import Arrays, Work
from cytotriage.methylation.index.ranking import Ranking, rank_cpgs
from cytotriage.methylation.index.training import Training

_RANKING = "Ranking CpGs"


@dataclass(frozen=True)
class IndexCandidate:
    """A pool size and an alpha, with their best penalty and its cross-validated AUC."""

    pool: int
    alpha: float
    penalty: float
    terms: int
    auc: float
    auc_error: float


@dataclass(frozen=True)
class Tuning:
    ranking: Ranking
    """The ranking on all the training samples."""
    candidates: list[IndexCandidate]
    chosen: IndexCandidate
    fit: Fit
    """The final fit. Its columns are those of `Training.terms` for the ranked CpGs."""


def tune(
    training: Training, pools: Sequence[int], alphas: Sequence[float], folds: Indices, rank_once: bool, job: Work
) -> Tuning:
    """Tries each pool and alpha. Each fold is ranked without its own samples, unless `rank_once` follows the paper."""
    sizes = sorted({min(pool, training.betas.shape[1]) for pool in pools})
    subsets = [np.ones(len(folds), bool), *(folds != fold for fold in range(folds.max() + 1))]
    ranked_on = subsets[:1] if rank_once or sizes[0] == training.betas.shape[1] else subsets

    def rank(step: int) -> Arrays:
        found = rank_cpgs(
            training, ranked_on[step], lambda share: job.progress(_RANKING, (step + share) / len(ranked_on))
        )
        return {"order": found.order[: sizes[-1]]} if step else {"order": found.order, **found.statistics}

    rankings = job.each(_RANKING, len(ranked_on), rank)
    orders = [rankings[step if len(rankings) > 1 else 0]["order"] for step in range(len(subsets))]
    grid = list(product(sizes, sorted(set(alphas), reverse=True)))  # a tie goes to the first, which is the sparsest
    tried = job.each("Fitting elastic nets", len(grid), lambda step: _evaluate(training, subsets, orders, *grid[step]))
    candidates = [
        IndexCandidate(
            pool, alpha, float(each["penalty"]), len(each["columns"]), float(each["auc"]), float(each["error"])
        )
        for (pool, alpha), each in zip(grid, tried, strict=True)
    ]
    best = int(np.argmax([round(each.auc, 12) for each in candidates]))
    fit = Fit(float(tried[best]["intercept"]), tried[best]["columns"], tried[best]["weights"])
    statistics = {name: values for name, values in rankings[0].items() if name != "order"}
    return Tuning(Ranking(orders[0], statistics), candidates, candidates[best], fit)


def _evaluate(
    training: Training, subsets: Sequence[Flags], orders: Sequence[Indices], pool: int, alpha: float
) -> Arrays:
    is_case = training.is_case
    path = fit_path(training.terms(orders[0][:pool]), is_case, alpha)
    penalties = path.penalties[path.sizes > 0]
    if not len(penalties):
        raise RefusedError(Refusal.BAD_INPUT, "No CpG differs at all between the two outcomes.")
    logits, folds = np.empty((len(is_case), len(penalties))), np.empty(len(is_case), np.intp)
    for fold, (rows, order) in enumerate(zip(subsets[1:], orders[1:], strict=True)):
        terms = training.terms(order[:pool])
        logits[~rows] = fit_path(terms.T[:, rows].T, is_case[rows], alpha).logits(terms[~rows], penalties)
        folds[~rows] = fold
    curve = penalty_curve(logits, is_case, folds, "auc")
    fit = path.at(penalties[curve.best])
    found = {"penalty": penalties[curve.best], "auc": curve.means[curve.best], "error": curve.errors[curve.best]}
    return found | {"intercept": np.array(fit.intercept), "columns": fit.columns, "weights": fit.weights}
