"""The training set of an index, and how the validation samples are held out from it."""

from dataclasses import dataclass

import numpy as np

from cytotriage.common.arrays import Flags, Indices, Values
from cytotriage.methylation.fitting.elastic_net import Matrix

MAX_MISSING_SHARE = 0.1
CPGS_PER_BLOCK = 4096
AGE_SPLIT_YEARS, IMMUNE_SPLIT = 50, 0.5


@dataclass(frozen=True)
class Training:
    betas: Matrix
    """The betas, with each missing value replaced by its CpG's mean."""
    is_case: Flags
    ages: Values
    immune: Values
    fractions: Values | None = None
    """The fractions of every cell type. Only the non-linear index has them."""

    def terms(self, cpgs: Indices) -> Matrix:
        """Returns the elastic net's predictors. In the non-linear index, each β is followed by β × immune fraction."""
        betas = self.betas[:, cpgs]
        if self.fractions is None:
            return betas
        terms = np.repeat(betas.T, 2, axis=0)
        terms[1::2] *= self.immune
        return terms.T

    @property
    def terms_per_cpg(self) -> int:
        return 1 if self.fractions is None else 2


def hold_out(is_case: Flags, ages: Values, immune: Values, share: float, rng: np.random.Generator) -> Flags:
    """Chooses the validation set: evenly spaced samples after sorting by outcome, age group, immune group and age."""
    order = np.lexsort((rng.random(len(ages)), ages // 10, immune >= IMMUNE_SPLIT, ages >= AGE_SPLIT_YEARS, is_case))
    is_held = np.empty(len(ages), bool)
    is_held[order] = np.diff(np.floor(np.arange(len(ages) + 1) * share + rng.random())) > 0
    return is_held


def impute_usable_cpgs(betas: Matrix, rows: Indices) -> tuple[Matrix, Indices]:
    """Returns the mean-imputed betas of `rows`, and their columns, for the CpGs that vary and are seldom missing."""
    kept, filled, count = [], np.empty((betas.shape[1], len(rows)), np.float32), 0
    for start in range(0, betas.shape[1], CPGS_PER_BLOCK):
        block = betas[:, start : start + CPGS_PER_BLOCK].T[:, rows]
        is_usable = np.isnan(block).mean(axis=1) <= MAX_MISSING_SHARE
        is_usable &= np.fmax.reduce(block, axis=1) > np.fmin.reduce(block, axis=1)
        block = block[is_usable]
        gapped = np.isnan(block).any(axis=1)
        block[gapped] = np.where(np.isnan(block[gapped]), np.nanmean(block[gapped], axis=1)[:, None], block[gapped])
        filled[count : count + len(block)] = block
        kept.append(start + np.flatnonzero(is_usable))
        count += len(block)
    return filled[:count].T, np.concatenate(kept)
