"""Joins the betas to the sample table, and notes which samples cannot be used."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress

import numpy as np

from cytotriage.common.arrays import Flags, Indices, Values
from cytotriage.common.errors import refusal
from cytotriage.common.phrases import counted, quoted
from cytotriage.methylation.arrays.beta_tables.betas import read_betas
from cytotriage.methylation.arrays.cell_types import cell_fractions
from cytotriage.methylation.fitting.checkpoints import Progress
from cytotriage.methylation.index.abundances import Abundances, read_abundances
from cytotriage.methylation.index.plan import IndexPlan
from cytotriage.methylation.index.samples import Samples, read_samples
from cytotriage.methylation.index.training import CPGS_PER_BLOCK, MAX_MISSING_SHARE
from cytotriage.methylation.index.validation import ScoredSamples
from cytotriage.methylation.measurements import Measurements
from cytotriage.methylation.model import CellReference, Model
from cytotriage.methylation.scoring import score
from cytotriage.tables import fold


@dataclass(frozen=True)
class IndexCohort:
    """The usable samples of one beta table. They are sorted by name, so that the files' row order has no effect."""

    betas: Measurements
    samples: Samples
    beta_rows: Indices
    table_rows: Indices
    immune: Values
    fractions: Values | None

    @property
    def is_case(self) -> Flags:
        return np.asarray(self.samples.outcomes[self.table_rows] == 1)

    @property
    def ages(self) -> Values:
        return self.samples.ages[self.table_rows]

    def only(self, rows: Flags) -> "IndexCohort":
        fractions = None if self.fractions is None else self.fractions[rows]
        return IndexCohort(
            self.betas, self.samples, self.beta_rows[rows], self.table_rows[rows], self.immune[rows], fractions
        )

    def scored(self, model: Model, what: str, notes: list[str]) -> ScoredSamples:
        """Scores the samples from their unimputed betas, with the same code as `methylation score`."""
        names = [self.betas.samples[row] for row in self.beta_rows]
        values = self.betas.of(model.inputs)[self.beta_rows]
        results = score(model, Measurements(names, model.inputs, values, "beta", immune_fraction=self.immune))
        index = np.array([each.score for each in results], float)
        has_index = ~np.isnan(index)
        if lacking := int((~has_index).sum()):
            notes.append(f"Left out {counted(lacking, f'{what} sample')} with too few of the index's CpGs.")
        kept = self.only(has_index)
        covariates = {name: each[kept.table_rows] for name, each in self.samples.covariates.items()}
        names, calls = [*compress(names, has_index)], [each.call for each in compress(results, has_index)]
        return ScoredSamples(names, index[has_index], kept.is_case, kept.ages, kept.immune, covariates, calls)


def read_outcomes(plan: IndexPlan) -> tuple[Samples, Abundances | None]:
    samples = read_samples(plan)
    if not plan.abundances:
        return samples, None
    abundances = read_abundances(plan.abundances, samples.keys, samples.table.header, plan.decimal_mark)
    return replace(samples, outcomes=abundances.is_o_type(samples.keys)), abundances


def read_cohort(
    plan: IndexPlan, samples: Samples, reference: CellReference | None, notes: list[str], progress: Progress
) -> IndexCohort:
    betas = read_betas(plan.betas, scale=plan.scale, progress=partial(progress, "Reading the betas"))
    cohort = _joined(betas, str(plan.betas), samples, samples.keys, reference, notes)
    if absent := sum(map(bool, samples.keys)) - len(cohort.table_rows):
        notes.append(f"The sample table has {counted(absent, 'row')} without betas.")
    exclusions = {
        "without an outcome": np.isnan(samples.outcomes[cohort.table_rows]),
        "without an age": np.isnan(cohort.ages),
        f"with over {MAX_MISSING_SHARE:.0%} of the CpGs missing": _is_sparse(betas)[cohort.beta_rows],
        "without an immune fraction" + " (too few of the reference's CpGs)" * bool(reference): np.isnan(cohort.immune),
    }
    if samples.is_validation is not None:
        exclusions["in neither set"] = np.isnan(samples.is_validation[cohort.table_rows])
    return _exclude(cohort, exclusions, "sample", notes)


def read_tissue(
    plan: IndexPlan, tissue: str, model: Model, reference: CellReference | None, trained: IndexCohort, notes: list[str]
) -> ScoredSamples:
    """Scores another tissue's samples. Women in the training set are left out, since their tissues are correlated."""
    cpgs, samples = [*model.inputs, *(reference.betas if reference else ())], trained.samples
    betas = read_betas(plan.tissues[tissue], cpgs=cpgs, scale=plan.scale)
    unknown = replace(samples, immune=np.full(len(samples.keys), np.nan))  # known only for the main tissue
    cohort = _joined(betas, str(plan.tissues[tissue]), unknown, samples.keys_in(tissue), reference, notes)
    exclusions = {
        "without an outcome": np.isnan(samples.outcomes[cohort.table_rows]),
        "of women in the training set": np.isin(cohort.table_rows, trained.table_rows),
    }
    return _exclude(cohort, exclusions, f"{tissue} sample", notes).scored(model, tissue, notes)


def _joined(
    betas: Measurements,
    place: str,
    samples: Samples,
    keys: list[str],
    reference: CellReference | None,
    notes: list[str],
) -> IndexCohort:
    names, row_of = list(map(fold, betas.samples)), {key: row for row, key in enumerate(keys) if key}
    if (commonest := Counter(names).most_common(1)[0])[1] > 1:
        raise refusal(place, f"two samples are named {quoted(commonest[0])}, but for letter case. Rename one.")
    beta_rows = np.array([row for row in np.argsort(names) if names[row] in row_of], np.intp)
    if not len(beta_rows):
        raise refusal(place, f"none of its samples, such as {quoted(betas.samples[0])}, is in {samples.table.place}.")
    if unlisted := len(names) - len(beta_rows):
        notes.append(f"Left out {counted(unlisted, 'sample')} of {place} that the sample table does not list.")
    table_rows = np.array([row_of[names[row]] for row in beta_rows], np.intp)
    if not reference:
        return IndexCohort(betas, samples, beta_rows, table_rows, samples.immune[table_rows], None)
    cells = cell_fractions(betas, reference)
    return IndexCohort(betas, samples, beta_rows, table_rows, cells.immune[beta_rows], cells.fractions[beta_rows])


def _is_sparse(betas: Measurements) -> Flags:
    """Whether each sample lacks too many CpGs, counting only the CpGs that most samples have."""
    missing, common = np.zeros(len(betas.samples)), 0
    for start in range(0, len(betas.markers), CPGS_PER_BLOCK):
        gaps = np.isnan(betas.values[:, start : start + CPGS_PER_BLOCK])
        is_common = gaps.sum(axis=0) < len(gaps) / 2
        missing += gaps[:, is_common].sum(axis=1)
        common += int(is_common.sum())
    return missing > MAX_MISSING_SHARE * common


def _exclude(cohort: IndexCohort, exclusions: dict[str, Flags], noun: str, notes: list[str]) -> IndexCohort:
    is_kept = np.ones(len(cohort.beta_rows), bool)
    for cause, applies in exclusions.items():
        if count := int((applies & is_kept).sum()):
            notes.append(f"Left out {counted(count, noun)} {cause}.")
        is_kept &= ~applies
    return cohort.only(is_kept)
