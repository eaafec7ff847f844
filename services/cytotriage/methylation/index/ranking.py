"""Ranks the CpGs by their evidence of a difference between cases and controls. A constant CpG's tests are NaN."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc, stdtr
from scipy.stats import rankdata

from cytotriage.common.arrays import Flags, Indices, Values
from cytotriage.methylation.fitting.elastic_net import Matrix
from cytotriage.methylation.fitting.logistic import logistic_each
from cytotriage.methylation.index.training import CPGS_PER_BLOCK, Training


@dataclass(frozen=True)
class Ranking:
    order: Indices
    """The CpGs' columns, with the strongest evidence first."""
    statistics: dict[str, Values]
    """For each CpG: `log_odds` and `p` adjusted for age and immune fraction, and the non-linear index's other tests."""


def rank_cpgs(training: Training, rows: Flags, progress: Callable[[float], None] = lambda share: None) -> Ranking:
    """Ranks the CpGs, using only the samples in `rows`."""
    count, blocks = training.betas.shape[1], []
    for start in range(0, count, CPGS_PER_BLOCK):
        progress(start / count)
        blocks.append(_statistics(training.betas[:, start : start + CPGS_PER_BLOCK].T[:, rows].T, training, rows))
    found = {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}
    # Wald's test gives a CpG that separates the outcomes completely a p-value near 1, and so would put the best last.
    keys = [np.where(found.pop("separates"), -1, found["p"])]
    if training.fractions is not None:
        keys += [found["welch_p"], found["bartlett_p"], -np.abs(found["delta_beta"]), found["celldmc_p"]]
    log_ranks = np.sum([np.log(rankdata(np.nan_to_num(key, nan=np.inf))) for key in keys], axis=0)
    return Ranking(np.argsort(log_ranks, kind="stable"), found)


def _statistics(betas: Matrix, training: Training, rows: Flags) -> dict[str, Values]:
    is_case, ages, immune = training.is_case[rows], training.ages[rows], training.immune[rows]
    effects = logistic_each(betas, is_case, np.column_stack([ages, immune]))
    found = {"log_odds": effects.coefficients, "p": effects.p, "separates": effects.separates.astype(float)}
    if training.fractions is not None:
        wide = betas.astype(float)
        with np.errstate(divide="ignore", invalid="ignore"):
            found["welch_p"] = welch_p(wide, is_case)
            found["bartlett_p"] = bartlett_p(wide, is_case)
            found["delta_beta"] = epithelial_difference(wide, is_case, immune)
            found["celldmc_p"] = np.fmin.reduce(cell_dmc(wide, is_case, training.fractions[rows], ages).p)
    return found


@dataclass(frozen=True)
class CellEffects:
    """CellDMC's effects, as cell types by CpGs. NaN for a cell type whose effect is confounded with the others'."""

    estimates: Values
    errors: Values
    p: Values


def welch_p(betas: Values, is_case: Flags) -> Values:
    groups = betas[is_case], betas[~is_case]
    first, second = (group.var(axis=0, ddof=1) / len(group) for group in groups)
    df = (first + second) ** 2 / (first**2 / (len(groups[0]) - 1) + second**2 / (len(groups[1]) - 1))
    return _two_sided((groups[0].mean(axis=0) - groups[1].mean(axis=0)) / np.sqrt(first + second), df)


def bartlett_p(betas: Values, is_case: Flags) -> Values:
    dfs = np.array([is_case.sum(), (~is_case).sum()]) - 1
    variances = np.array([betas[rows].var(axis=0, ddof=1) for rows in (is_case, ~is_case)])
    statistic = dfs.sum() * np.log(dfs @ variances / dfs.sum()) - dfs @ np.log(variances)
    return np.asarray(chdtrc(1, statistic.clip(0) / (1 + ((1 / dfs).sum() - 1 / dfs.sum()) / 3)))


def epithelial_difference(betas: Values, is_case: Flags, immune: Values) -> Values:
    """Returns the paper's Δβ: cases minus controls, with each group extrapolated to an immune fraction of 0."""
    contrast = np.zeros(len(betas))
    for rows, sign in (is_case, 1), (~is_case, -1):
        slope = immune[rows] - immune[rows].mean()
        contrast[rows] = sign * (1 / rows.sum() - immune[rows].mean() * slope / (slope @ slope + 1e-12))
    return contrast @ betas


def cell_dmc(betas: Values, is_case: Flags, fractions: Values, covariates: Values) -> CellEffects:
    """CellDMC (Zheng et al., 2018): β ~ fractions + fractions × outcome + covariates, with no intercept."""
    design = np.column_stack([fractions, covariates, fractions * is_case[:, None]])
    inverse = np.linalg.pinv(design, rtol=1e-10)
    df = len(design) - round(np.trace(inverse @ design))
    coefficients = inverse @ betas
    residuals = betas - design @ coefficients
    effects = slice(-fractions.shape[1], None)
    is_estimable = np.diag(inverse @ design)[effects] > 1 - 1e-6
    estimates = np.where(is_estimable[:, None], coefficients[effects], np.nan)
    variances = np.where(np.ptp(betas, axis=0) > 0, np.einsum("ij,ij->j", residuals, residuals) / df, np.nan)
    errors = np.sqrt(np.outer((inverse[effects] ** 2).sum(axis=1), variances))
    return CellEffects(estimates, errors, _two_sided(estimates / errors, df))


def _two_sided(t: Values, df: Values | int) -> Values:
    return np.asarray(2 * stdtr(df, -np.abs(t)))
