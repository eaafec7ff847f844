"""Ranks the CpGs by their evidence of a difference between cases and controls. A constant CpG's tests are NaN."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.stats import rankdata

from cytotriage.methylation.fitting.elastic_net import Matrix
from cytotriage.methylation.fitting.logistic import logistic_each
from cytotriage.methylation.index import cpg_tests
from cytotriage.methylation.index.training import CPGS_PER_BLOCK, Training
from cytotriage.study.estimates import Flags, Indices, Values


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
            found["welch_p"] = cpg_tests.welch_p(wide, is_case)
            found["bartlett_p"] = cpg_tests.bartlett_p(wide, is_case)
            found["delta_beta"] = cpg_tests.epithelial_difference(wide, is_case, immune)
            found["celldmc_p"] = np.fmin.reduce(cpg_tests.cell_dmc(wide, is_case, training.fractions[rows], ages).p)
    return found
