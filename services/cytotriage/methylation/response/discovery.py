"""Runs the whole response discovery, from a study's data to its classifiers and their performance."""

from dataclasses import dataclass, field

import numpy as np

from cytotriage.common.arrays import Indices, Values
from cytotriage.common.phrases import first_few, quoted
from cytotriage.methylation.fitting.checkpoints import ResumableJob
from cytotriage.methylation.fitting.cross_validation import has_outcomes
from cytotriage.methylation.measurements import Measurements
from cytotriage.methylation.response.classifier import FOLDS, ResponseClassifier, select_samples
from cytotriage.methylation.response.clinical import Clinical, clinical
from cytotriage.methylation.response.performance import (
    Basis,
    ResponsePerformance,
    bootstrapped,
    cross_validated,
    measured,
)
from cytotriage.methylation.response.refit import Refit, rank_sum_p, refit
from cytotriage.methylation.response.screening import ArrayStage, Screen, array_stage, require_outcomes, screen
from cytotriage.methylation.response.study import ResponseSettings, ResponseStudy
from cytotriage.methylation.response.transfer import QualityControl, Transfer, quality_control, transfer

_MAX_NAMED = 8


@dataclass(frozen=True)
class Arm:
    """The validation cohort's patients in one arm."""

    patient_rows: Indices
    ratios: Measurements
    unit_p_values: Values


@dataclass
class ResponseDiscovery:
    """The results of each stage. A stage is None if its files were not given, or it had too few patients."""

    study: ResponseStudy
    settings: ResponseSettings
    screen: Screen
    notes: list[str]
    arrays: ArrayStage | None = None
    quality: QualityControl | None = None
    treated: Arm | None = None
    control: Arm | None = None
    transfer: Transfer | None = None
    refit: Refit | None = None
    classifiers: dict[str, ResponseClassifier] = field(default_factory=dict)
    """The classifiers `array`, `transferred` and `massarray`, in that order. One without markers is left out."""
    performance: dict[str, dict[str, ResponsePerformance]] = field(default_factory=dict)
    """The figures by classifier, and then by basis for the treated arm, or under `control_arm`."""
    held_out: dict[str, tuple[Indices, Values]] = field(default_factory=dict)
    """By classifier, the rows of its treated patients and their logits from fits that left them out."""
    clinical: Clinical | None = None
    """The clinical analysis of the last classifier in `held_out`."""

    def evaluate(self, name: str, basis: Basis, rows: Indices, logits: Values, key: str | None = None) -> None:
        if has_outcomes(responded := self.study.patients.responded[rows], 1):
            self.performance.setdefault(name, {})[key or basis] = measured(basis, responded, logits)


def discover_response(study: ResponseStudy, settings: ResponseSettings, job: ResumableJob) -> ResponseDiscovery:
    patients, bins, notes = study.patients, study.bins, list[str]()
    _note(notes, "Left out for want of a response or an arm", sorted(patients.listed - patients.row_of.keys()))
    _note(notes, "Columns of the counts that name no patient", list(bins.other_columns))
    is_deep, is_known = bins.depths >= settings.min_reads, patients.rows(bins.samples) >= 0
    _note(notes, f"Left out with under {settings.min_reads:,} reads", np.array(bins.samples)[~is_deep].tolist())
    bins = bins.of_samples(is_deep & is_known)
    if study.betas:  # refuses too few patients before the long screen
        rows = np.intersect1d(patients.rows(bins.samples), patients.rows(study.betas.samples))
        require_outcomes(patients.responded[rows[patients.is_treated[rows]]], FOLDS, "with enough reads and with betas")
    found = ResponseDiscovery(study, settings, screen(bins, patients, settings.filters, job), notes)
    if found.screen.control is None:
        notes.append("No control arm was screened, so the regions may go with response to any treatment.")
    if study.betas:
        _add_arrays(found, study.betas, job)
    if study.ratios:
        _add_validation(found, study.ratios, job)
    if found.held_out:
        found.clinical = clinical(patients, *list(found.held_out.values())[-1])
        ungrouped = [name for name in patients.survival if name not in found.clinical.survival]
        _note(notes, "Survival is not compared, since all with follow-up fall in one group", ungrouped)
    return found


def _add_arrays(found: ResponseDiscovery, betas: Measurements, job: ResumableJob) -> None:
    patients, settings, screened = found.study.patients, found.settings, found.screen.patient_rows
    rows = patients.rows(betas.samples)
    _note(found.notes, "Arrays of no patient with a known response", np.array(betas.samples)[rows < 0].tolist())
    row_of = {patient: row for row, patient in enumerate(rows.tolist())}
    found.arrays = stage = array_stage(
        found.screen,
        betas,
        np.array([row_of.get(patient, -1) for patient in screened.tolist()]),
        found.study.places,
        filters=settings.filters,
        min_correlation=settings.min_correlation,
        seed=settings.seed,
        job=job,
    )
    responded = patients.responded[stage.patient_rows]
    found.performance["array"] = {"cross_validated": cross_validated(responded, stage.held_out_logits, stage.folds)}
    if not stage.classifier.markers:
        found.notes.append("The screen left no CpG in a classifier, so there is no array model.")
        return
    found.classifiers["array"] = stage.classifier
    found.held_out["array"] = stage.patient_rows, stage.held_out_logits
    found.evaluate("array", "apparent", stage.patient_rows, stage.classifier.logits(stage.betas))
    logits, is_control = stage.classifier.logits(betas), (rows >= 0) & ~patients.is_treated[rows]
    is_new = (rows >= 0) & ~is_control & ~np.isin(rows, screened)
    found.evaluate("array", "independent", rows[is_new], logits[is_new])
    was_screened = found.screen.control is not None and np.isin(rows[is_control], screened).any()
    found.evaluate(
        "array", "apparent" if was_screened else "independent", rows[is_control], logits[is_control], "control_arm"
    )


def _add_validation(found: ResponseDiscovery, ratios: Measurements, job: ResumableJob) -> None:
    """Adds the MassARRAY stages. Screened patients helped to choose the amplicons, so they only compare platforms."""
    study, patients, settings = found.study, found.study.patients, found.settings
    is_known = patients.rows(ratios.samples) >= 0
    _note(
        found.notes,
        "MassARRAY samples of no patient with a known response",
        np.array(ratios.samples)[~is_known].tolist(),
    )
    found.quality = quality_control(select_samples(ratios, np.flatnonzero(is_known), ratios.markers))
    _note(found.notes, "Left out with over half of their MassARRAY units missing", list(found.quality.dropped_samples))
    ratios = found.quality.ratios
    rows = patients.rows(ratios.samples)

    def arm(is_treated: bool) -> Arm | None:
        chosen = np.flatnonzero((patients.is_treated[rows] == is_treated) & ~np.isin(rows, found.screen.patient_rows))
        if not (ratios.markers and has_outcomes(responded := patients.responded[rows[chosen]], 1)):
            return None
        arm_ratios = select_samples(ratios, chosen, ratios.markers)
        return Arm(rows[chosen], arm_ratios, rank_sum_p(arm_ratios.values.astype(float), responded))

    found.treated, found.control = treated, control = arm(True), arm(False)

    def add(name: str, classifier: ResponseClassifier, basis: Basis) -> None:
        found.classifiers[name] = classifier
        if treated:
            found.evaluate(name, basis, treated.patient_rows, classifier.logits(treated.ratios))
        if control:
            found.evaluate(name, "independent", control.patient_rows, classifier.logits(control.ratios), "control_arm")

    if study.betas and study.units and "array" in found.classifiers:
        found.transfer = transfer(found.classifiers["array"], study.units, study.places, ratios, study.betas)
        if (transferred := found.transfer.classifier).markers:
            add("transferred", transferred, "independent")
            if treated:
                found.held_out["transferred"] = treated.patient_rows, transferred.logits(treated.ratios)
        else:
            found.notes.append("No unit that passed quality control covers a CpG of the array model.")
    if not (treated and has_outcomes(responded := patients.responded[treated.patient_rows], FOLDS)):
        found.notes.append(
            f"No refit: that takes a usable unit, and {FOLDS} unscreened treated patients of each outcome."
        )
        return
    found.refit = refit(treated.ratios, responded, settings.bootstraps, settings.seed, job)
    figures = bootstrapped(responded, found.refit.classifier.logits(treated.ratios), found.refit.left_out)
    found.performance["massarray"] = {each.basis: each for each in figures}
    if found.refit.classifier.markers:
        add("massarray", found.refit.classifier, "apparent")
        was_out = ~np.isnan(logits := found.refit.held_out_logits)
        found.held_out["massarray"] = treated.patient_rows[was_out], logits[was_out]
    else:
        found.notes.append("The lasso kept no unit, so there is no refitted model.")


def _note(notes: list[str], what: str, names: list[str]) -> None:
    if names:
        notes.append(f"{what}: {first_few(names, _MAX_NAMED, quoted)}.")
