"""Reads a study's table into the patients who can be analysed, with notes on every row that is left out."""

from dataclasses import dataclass
from os import PathLike

import numpy as np

from cytotriage.common.arrays import Flags, Values
from cytotriage.common.errors import require
from cytotriage.study import columns
from cytotriage.study.columns import Categories
from cytotriage.study.join import MACHINE_TESTS, Joined, join_results
from cytotriage.study.ledger import RowSelection
from cytotriage.study.markers import Marker, read_marker, with_cutoffs
from cytotriage.study.notes import Note
from cytotriage.study.plan import MAX_STRATEGIES, StudyPlan
from cytotriage.tables import Column, Table, read_table
from cytotriage.tables.words import squeeze

_NUMBERED = "id", "number", "no", "nr", "#"
_ACCESSION = (
    "accession",
    *(f"{noun} {word}" for noun in ("accession", "case", "sample", "specimen", "lab") for word in _NUMBERED),
    "barcode",
)
_PATIENT = (
    *(f"{noun} {word}".strip() for noun in ("patient", "subject", "participant") for word in (*_NUMBERED, "")),
    *("mrn", "pat id", "pid"),
)


@dataclass(frozen=True)
class StudyCohort:
    source: str
    rows_read: int
    endpoint: str
    is_case: Flags
    weights: Values | None
    markers: list[Marker]
    subgroups: list[Categories]
    count_categories: list[Categories]
    notes: list[Note]
    models: list[dict[str, str]]


def read_cohort(path: str | PathLike[str], plan: StudyPlan) -> StudyCohort:
    own_tests = [name for name in plan.tests if not (plan.results and name in MACHINE_TESTS)]
    accession = (plan.accession,) if plan.accession else _ACCESSION
    needs = [plan.outcome, *own_tests, *([accession] if plan.results else [])]
    table = read_table(path, needs, sheet=plan.sheet, decimal_mark=plan.decimal_mark)
    table.require_no_hidden_rows()
    require(len(table), f"{table.place}: there are no rows under the header. Add one for each patient.")
    outcomes, endpoint, diagnoses = columns.read_outcome(table.column(plan.outcome), plan.outcome, plan.endpoint)
    joined = _joined(table, accession, plan) if plan.results else Joined({}, [], [])
    markers = [joined.markers.get(name) or read_marker(table.column(name), name, plan) for name in plan.tests]
    weights = columns.read_weights(table.column(plan.weight)) if plan.weight else None

    selection = RowSelection(table, outcomes)
    selection.leave_out("missing_outcome", np.isnan(outcomes), "no outcome")
    if weights is not None:
        selection.leave_out("missing_weight", np.isnan(weights), "no sampling weight")
    patients = _patient_column(table, plan)
    if patients and plan.results:
        _require_one_patient_each(table.column(*accession), patients)
    selection.check_duplicates(patients, diagnoses, markers, plan.duplicates)
    selection.note_unbiopsied(diagnoses)
    for marker in markers:
        selection.note_absences(marker)
    rows = np.flatnonzero(selection.is_kept)

    markers = [with_cutoffs(marker, plan).of(rows) for marker in markers]
    require(
        sum(len(each.cutoffs) or 1 for each in markers) <= MAX_STRATEGIES, f"Give at most {MAX_STRATEGIES} cut-offs."
    )
    has_numbers = any(marker.kind == "numeric" for marker in markers)
    require(has_numbers or not plan.cutoffs.get(""), "No test is a count or a score. Give the cut-off as TEST=VALUE.")
    smears = [marker.name for marker in markers if marker.kind == "cytology"]
    by_name = {
        name: columns.read_categories(table.column(name), name).of(rows)
        for name in dict.fromkeys([*plan.subgroups, *smears, *plan.counts_by])
    }
    vaccinated = [selection.without_hpv16_or_18([*map(table.column, plan.hpv16_18)]).of(rows)] if plan.hpv16_18 else []
    counts_by = [by_name[name] for name in dict.fromkeys([*smears, *plan.counts_by]) if name != plan.outcome]
    return StudyCohort(
        source=table.place,
        rows_read=len(table),
        endpoint=endpoint,
        is_case=outcomes[rows] == 1,
        weights=None if weights is None else weights[rows],
        markers=markers,
        subgroups=[*vaccinated, *(by_name[name] for name in dict.fromkeys(plan.subgroups))],
        count_categories=[*counts_by, diagnoses.of(rows)],
        notes=[*selection.notes, *joined.notes],
        models=joined.models,
    )


def _patient_column(table: Table, plan: StudyPlan) -> Column | None:
    """Finds the column that identifies patients. The accession is used only if there is no such column."""
    if plan.patient:
        return table.column(plan.patient)
    given = [table.column(plan.accession).name] if plan.accession else []
    taken = set(map(squeeze, [plan.outcome, *plan.tests, *plan.subgroups]))
    return table.find(*(name for name in (*_PATIENT, *given, *_ACCESSION, "id") if squeeze(name) not in taken))


def _require_one_patient_each(accessions: Column, patients: Column) -> None:
    """Refuses an accession that two patients share, since one slide's result would count for both."""
    first: dict[str, tuple[str, int]] = {}
    for row, (accession, patient) in enumerate(zip(accessions.identifiers(), patients.identifiers(), strict=True)):
        if accession and patient and (earlier := first.setdefault(accession, (patient, row)))[0] != patient:
            raise accessions.refusal(row, f"belongs to another patient on line {accessions.lines[earlier[1]]}.")


def _joined(table: Table, accession: tuple[str, ...], plan: StudyPlan) -> Joined:
    tests = [name for name in plan.tests if name in MACHINE_TESTS]
    require(tests, f"With --results, give one of {', '.join(MACHINE_TESTS)} as a test.")
    for name in tests:
        require(not table.find(name), f"{table.place}: both it and the results have {name!r}. Rename its column.")
    return join_results(table.column(*accession).identifiers(), plan)
