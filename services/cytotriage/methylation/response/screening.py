"""Analyses the screening cohort: finds regions from the counts, and fits an array classifier to their probes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cytotriage.common.arrays import Flags, Indices, Values
from cytotriage.common.errors import Refusal, RefusedError
from cytotriage.methylation.fitting.checkpoints import Arrays, ResumableJob
from cytotriage.methylation.fitting.cross_validation import has_outcomes, stratified_folds
from cytotriage.methylation.measurements import Measurements
from cytotriage.methylation.response.classifier import (
    FOLDS,
    ResponseClassifier,
    fit_classifier,
    m_values_of,
    select_samples,
)
from cytotriage.methylation.response.confirmation import Places, ProbeCheck, check_probe, confirmed, probes_by_bin
from cytotriage.methylation.response.counts import BinCounts
from cytotriage.methylation.response.exact_test import exact_test, tmm_factors
from cytotriage.methylation.response.patients import Patients
from cytotriage.methylation.response.regions import ArmComparison, Filters, TopList, top_list

MIN_TO_COMPARE = 2
_ELASTIC_NET_ALPHA = 0.5


@dataclass(frozen=True)
class Screen:
    bins: BinCounts
    sizes: Values
    patient_rows: Indices
    """The patient's row for each column of the counts."""
    responded: Flags
    is_treated: Flags
    treated: ArmComparison
    control: ArmComparison | None
    top: TopList

    def rpkm(self, rows: Indices) -> Values:
        """Returns reads per kilobase per million, as bins by samples."""
        return np.asarray(1e9 * self.bins.counts[rows] / self.sizes / (self.bins.ends - self.bins.starts)[rows, None])


@dataclass(frozen=True)
class ArrayStage:
    patient_rows: Indices
    """The treated patients who have both counts and betas."""
    betas: Measurements
    """The betas of the patients in `patient_rows`, at the probes in the top list of the whole cohort or of any fold."""
    checks: Sequence[ProbeCheck]
    classifier: ResponseClassifier
    folds: Indices
    held_out_logits: Values
    """Each patient's logit from a repeat of the whole screen that left that patient out."""


def screen(bins: BinCounts, patients: Patients, filters: Filters, job: ResumableJob) -> Screen:
    """Tests the bins in each arm, and makes the top list. Every column of the counts must belong to a patient."""
    rows = patients.rows(bins.samples)
    responded, is_treated = patients.responded[rows], patients.is_treated[rows]
    require_outcomes(responded[is_treated], MIN_TO_COMPARE, "with enough reads")
    job.progress("Normalising the libraries", 0)
    sizes = bins.depths * tmm_factors(bins.counts, bins.depths)

    def compare(label: str, is_in_arm: Flags) -> ArmComparison:
        groups = _groups(responded, is_in_arm)
        return ArmComparison(**job.each(label, 1, lambda _: vars(_compared(bins, sizes, groups, job, label)))[0])

    treated = compare("Testing the treated arm's bins", is_treated)
    has_control = has_outcomes(responded[~is_treated], MIN_TO_COMPARE)
    control = compare("Testing the control arm's bins", ~is_treated) if has_control else None
    top = top_list(bins, sizes, _groups(responded, is_treated), treated, control, filters)
    return Screen(bins, sizes, rows, responded, is_treated, treated, control, top)


def array_stage(
    found: Screen,
    betas: Measurements,
    beta_rows: Indices,
    places: Places,
    *,
    filters: Filters,
    min_correlation: float | None,
    seed: int,
    job: ResumableJob,
) -> ArrayStage:
    """Fits and cross-validates the array classifier. `beta_rows` has each column's row in the betas, or -1."""
    columns = np.flatnonzero(found.is_treated & (beta_rows >= 0))
    responded = found.responded[columns]
    folds = stratified_folds(responded, FOLDS, np.random.default_rng(seed))
    label = "Repeating the screen without each fold"

    def screen_without(fold: int) -> Arrays:
        is_used = found.is_treated.copy()
        is_used[columns[folds == fold]] = False
        groups = _groups(found.responded, is_used)
        again = _compared(found.bins, found.sizes, groups, job, label, fold)
        top = top_list(found.bins, found.sizes, groups, again, found.control, filters).bins
        return {"bins": top, "changes": again.log2_fold_changes[top]}

    whole: Arrays = {"bins": found.top.bins, "changes": found.treated.log2_fold_changes[found.top.bins]}
    lists = [*job.each(label, FOLDS, screen_without), whole]
    probes_in = probes_by_bin(found.bins, np.unique(np.concatenate([each["bins"] for each in lists])), places)
    near = select_samples(betas, beta_rows[columns], sorted({probe for each in probes_in.values() for probe in each}))

    def fit(top: Arrays, rows: Indices) -> tuple[list[ProbeCheck], ResponseClassifier]:
        checks = [
            check_probe(probe, row, rpkm[columns[rows]], near.of([probe])[rows, 0], responded[rows], change)
            for row, change, rpkm in zip(top["bins"].tolist(), top["changes"], found.rpkm(top["bins"]), strict=True)
            for probe in probes_in[row]
        ]
        checks = confirmed(checks, min_correlation)
        kept = list(dict.fromkeys(each.probe for each in checks if each.is_confirmed))
        rng = np.random.default_rng(seed)
        return checks, fit_classifier(m_values_of(near, kept), kept, responded, rows, _ELASTIC_NET_ALPHA, rng)

    logits = np.zeros(len(columns))
    for fold in range(FOLDS):
        logits[folds == fold] = fit(lists[fold], np.flatnonzero(folds != fold))[1].logits(near)[folds == fold]
    return ArrayStage(found.patient_rows[columns], near, *fit(whole, np.arange(len(columns))), folds, logits)


def require_outcomes(responded: Flags, least: int, which: str) -> None:
    if not has_outcomes(responded, least):
        numbers = f"{responded.sum()} responded and {(~responded).sum()} did not"
        raise RefusedError(Refusal.BAD_INPUT, f"Of the treated patients {which}, {numbers}. It needs {least} of each.")


def _groups(responded: Flags, is_used: Flags) -> tuple[Indices, Indices]:
    return np.flatnonzero(is_used & ~responded), np.flatnonzero(is_used & responded)


def _compared(
    bins: BinCounts,
    sizes: Values,
    groups: tuple[Indices, Indices],
    job: ResumableJob,
    label: str,
    fold: int | None = None,
) -> ArmComparison:
    tests = exact_test(
        bins.counts,
        sizes,
        *groups,
        only_promising=fold is not None,
        on_progress=lambda share: job.progress(label, share if fold is None else (fold + share) / FOLDS),
    )
    return ArmComparison(tests.log2_fold_changes, tests.p_values, tests.q_values)
