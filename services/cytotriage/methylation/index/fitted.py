"""Builds an index, either by fitting it to the training samples or from published weights."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress, product
from pathlib import Path

import numpy as np

from cytotriage.common.arrays import Flags, Indices, Values
from cytotriage.common.errors import Refusal, RefusedError, refusal
from cytotriage.common.phrases import counted
from cytotriage.methylation.fitting.checkpoints import Arrays, Progress, ResumableJob
from cytotriage.methylation.fitting.cross_validation import penalty_curve, stratified_folds
from cytotriage.methylation.fitting.elastic_net import Fit, Matrix, fit_path
from cytotriage.methylation.fitting.logistic import q_values
from cytotriage.methylation.index.cohort import IndexCohort
from cytotriage.methylation.index.plan import IndexPlan
from cytotriage.methylation.index.ranking import Ranking, rank_cpgs
from cytotriage.methylation.index.training import MAX_MISSING_SHARE, Training, impute_usable_cpgs
from cytotriage.methylation.model import Imputation, Leaf

_RANKING = "Ranking CpGs"
SIGNIFICANT_Q = 0.05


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
    """The final fit. Its columns are the terms that `Training.terms` gives for the ranked CpGs."""
    held_out: Values
    """Each training sample's index under the chosen settings, from the fit that left out its fold."""


def tune(
    training: Training,
    pools: Sequence[int],
    alphas: Sequence[float],
    folds: Indices,
    rank_once: bool,
    job: ResumableJob,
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
    tried = job.each(
        "Fitting the elastic nets", len(grid), lambda step: _evaluate(training, subsets, orders, *grid[step])
    )
    candidates = [
        IndexCandidate(
            pool, alpha, float(each["penalty"]), len(each["columns"]), float(each["auc"]), float(each["error"])
        )
        for (pool, alpha), each in zip(grid, tried, strict=True)
    ]
    best = int(np.argmax([round(each.auc, 12) for each in candidates]))
    fit = Fit(float(tried[best]["intercept"]), tried[best]["columns"], tried[best]["weights"])
    statistics = {name: values for name, values in rankings[0].items() if name != "order"}
    return Tuning(Ranking(orders[0], statistics), candidates, candidates[best], fit, tried[best]["held_out"])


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
    found["held_out"] = logits[:, curve.best]
    return found | {"intercept": np.array(fit.intercept), "columns": fit.columns, "weights": fit.weights}


@dataclass(frozen=True)
class IndexSearch:
    cpgs: list[str]
    """The CpGs that were ranked."""
    tuning: Tuning
    q: Values
    job: ResumableJob

    @property
    def is_hyper(self) -> Flags:
        """Whether each CpG is more methylated in the cases, after adjustment."""
        return self.tuning.ranking.statistics["log_odds"] > 0

    @property
    def is_significant(self) -> Flags:
        return self.q < SIGNIFICANT_Q


@dataclass(frozen=True)
class Index:
    leaf: Leaf
    imputation: Imputation
    search: IndexSearch | None = None
    omitted: int = 0
    """The number of published CpGs that the cohort's betas lack."""


def fit_index(
    cohort: IndexCohort,
    plan: IndexPlan,
    listed: Sequence[str],
    notes: list[str],
    checkpoints: Path | None,
    progress: Progress,
) -> Index:
    """Fits an index to the training cohort. If CpGs are `listed`, they are the only pool that is tried."""
    names = listed or cohort.betas.markers
    betas, columns = impute_usable_cpgs(cohort.betas.of(listed) if listed else cohort.betas.values, cohort.beta_rows)
    unusable = f"absent, constant or missing in over {MAX_MISSING_SHARE:.0%} of the training samples"
    if not len(columns):
        raise RefusedError(Refusal.BAD_INPUT, f"Every {'listed ' * bool(listed)}CpG is {unusable}.")
    if dropped := len(names) - len(columns):
        notes.append(f"Left out {dropped:,} of {counted(len(names), 'CpG')} as {unusable}.")
    fractions = cohort.fractions if plan.method == "nonlinear" else None
    training = Training(betas, cohort.is_case, cohort.ages, cohort.immune, fractions)
    folds = stratified_folds(training.is_case, plan.folds, np.random.default_rng([plan.seed, 1]))
    settings = [len(columns)] if listed else list(plan.pools), list(plan.alphas), folds, plan.rank_once
    job = ResumableJob(checkpoints, [*vars(training).values(), *settings], progress)
    tuning = tune(training, *settings, job)

    cpgs = [names[column] for column in columns]
    ranks, is_product = np.divmod(tuning.fit.columns, training.terms_per_cpg)
    chosen = tuning.ranking.order[ranks]
    alone, with_immune = (
        {cpgs[column]: float(weight) for column, weight in zip(chosen[kind], tuning.fit.weights[kind], strict=True)}
        for kind in (is_product == 0, is_product == 1)
    )
    return Index(
        Leaf(intercept=tuning.fit.intercept, coefficients=alone, immune_interactions=with_immune),
        _imputation([cpgs[column] for column in chosen], betas[:, chosen]),
        IndexSearch(cpgs, tuning, q_values(tuning.ranking.statistics["p"]), job),
    )


def published_index(cohort: IndexCohort, leaf: Leaf, place: str, notes: list[str]) -> Index:
    """Builds an index from published weights. They come without means for imputation, so this cohort's are used."""
    cpgs = list(leaf.coefficients | leaf.immune_interactions)
    betas = cohort.betas.of(cpgs)[cohort.beta_rows]
    is_measured = [np.isfinite(each).any() for each in betas.T]
    index = Index(leaf, _imputation(list(compress(cpgs, is_measured)), betas[:, is_measured]))
    means = index.imputation.means
    if not (omitted := len(cpgs) - len(means)):
        return index
    weights = np.array([abs(leaf.coefficients.get(cpg, 0)) + abs(leaf.immune_interactions.get(cpg, 0)) for cpg in cpgs])
    share, floor = weights[[cpg in means for cpg in cpgs]].sum() / weights.sum(), index.imputation.min_coverage
    found = f"the betas have {len(means):,} of its {counted(len(cpgs), 'CpG')}, with {share:.1%} of its weight."
    if min(share, len(means) / len(cpgs)) < floor:
        raise refusal(place, f"{found} It needs {floor:.0%} of each. Give it as --cpgs to fit new weights to the rest.")
    notes.append(f"{place}: {found} The index leaves the others out, so its values are not on the published scale.")
    alone, with_immune = (
        {cpg: weight for cpg, weight in terms.items() if cpg in means}
        for terms in (leaf.coefficients, leaf.immune_interactions)
    )
    kept = Leaf(intercept=leaf.intercept, coefficients=alone, immune_interactions=with_immune)
    return replace(index, leaf=kept, omitted=omitted)


def _imputation(cpgs: Sequence[str], betas: Matrix) -> Imputation:
    means = np.nanmean(betas, axis=0, dtype=float)
    ranges = np.column_stack([np.nanmin(betas, axis=0), np.nanmax(betas, axis=0)]).astype(float).round(6)
    return Imputation(
        means=dict(zip(cpgs, means.tolist(), strict=True)), ranges=dict(zip(cpgs, ranges.tolist(), strict=True))
    )
