"""Reads a study's table into the patients who can be analysed, with notes on every row that is left out."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike

import numpy as np

from cytotriage.common.arrays import Flags, Indices, Values
from cytotriage.common.errors import require
from cytotriage.common.phrases import counted
from cytotriage.study import columns
from cytotriage.study.columns import Categories, read_hpv16_or_18
from cytotriage.study.headings import ACCESSION_COLUMN, PATIENT_COLUMN
from cytotriage.study.join import JOINED_TESTS, JoinedResults, join_results
from cytotriage.study.markers import Marker, read_marker, with_cutoffs
from cytotriage.study.notes import Note
from cytotriage.study.plan import MAX_STRATEGIES, StudyPlan
from cytotriage.study.vocabulary import NO_BIOPSY
from cytotriage.tables import Column, Table, read_table
from cytotriage.tables.words import name_key

_DUPLICATES = {
    "keep": "All are counted, which makes the intervals too narrow. See the option --duplicates.",
    "first": "Only the first of each is counted.",
    "worst": "Each is counted once, by the row with the worst outcome. If that column does not name patients, give "
    "--patient or --duplicates keep.",
}
_MISSING_REASONS = {
    "missing": "the cell is empty or marked as missing",
    "unmatched": "no scan has the accession",
    "unsigned": "no report of the slide is released",
    "held": "a scan is held until its accession is settled",
    "uncounted": "the results do not hold the count of the scan that decided the call",
}


class RowSelection:
    def __init__(self, table: Table, outcomes: Values) -> None:
        self._place, self._lines, self._is_case = table.place, np.asarray(table.lines), outcomes == 1
        self.is_kept = np.ones(len(table), bool)
        self.notes: list[Note] = []
        if lines := table.skipped_lines:
            message = f"Passed over, as a header, a rule or totals: {counted(len(lines), 'row')}."
            self.notes.append(Note("skipped_rows", message, self._place, lines))

    def leave_out(self, code: str, is_lacking: Flags, what: str) -> None:
        rows = np.flatnonzero(is_lacking & self.is_kept)
        self._note(code, rows, f"Left out, with {what}: {counted(len(rows), 'row')}.")
        self.is_kept[rows] = False

    def check_duplicates(
        self, column: Column | None, diagnoses: Categories, markers: Sequence[Marker], policy: str
    ) -> None:
        if column is None:
            message = (
                "Duplicate patients were not looked for, since no column identifies them. Name one with --patient."
            )
            self.notes.append(Note("no_identifier", message))
            return
        patients = _first_rows(column.identifiers())
        rows = np.flatnonzero(self.is_kept & (patients < 0))
        self._note("missing_identifier", rows, f"Counted, but with no {column.name!r}: {counted(len(rows), 'row')}.")
        rows = np.flatnonzero(self.is_kept & (patients >= 0))
        rows = rows[np.bincount(patients[rows])[patients[rows]] > 1]
        missing = np.isnan([marker.values[rows] for marker in markers]).sum(axis=0)  # prefer the row with more results
        ranked = (
            rows[np.lexsort((missing, -diagnoses.codes[rows], ~self._is_case[rows]))] if policy == "worst" else rows
        )
        chosen = ranked[np.unique(patients[ranked], return_index=True)[1]]
        found = f"Duplicates in {column.name!r}: {counted(len(chosen), 'patient')} in {len(rows):,} rows."
        self._note("duplicates", rows, f"{found} {_DUPLICATES[policy]}")
        if policy != "keep":
            self.is_kept[np.setdiff1d(rows, chosen)] = False

    def note_unbiopsied(self, diagnoses: Categories) -> None:
        if NO_BIOPSY in diagnoses.labels:
            rows = np.flatnonzero(self.is_kept & (diagnoses.codes == diagnoses.labels.index(NO_BIOPSY)))
            message = f"Counted as free of disease, with no biopsy: {counted(len(rows), 'patient')}."
            self._note("no_biopsy", rows, f"{message} Any case among them is missing from the sensitivity.")

    def note_absences(self, marker: Marker) -> None:
        by_reason = defaultdict(list)
        for row, reason in marker.absences.items():
            by_reason[reason].append(row)
        for reason, absent in sorted(by_reason.items()):
            rows = np.array(absent)[self.is_kept[absent]]
            who = f"{counted(len(rows), 'patient')}, with {counted(int(self._is_case[rows].sum()), 'case')}"
            message = f"Left out of {marker.name!r} ({_MISSING_REASONS.get(reason, reason)}): {who}."
            self._note(f"{reason.replace(' ', '_')}_result", rows, message)

    def without_hpv16_or_18(self, columns: Sequence[Column]) -> Categories:
        """Returns the subgroup without HPV16 or HPV18, which stands in for a vaccinated population."""
        found = np.array([read_hpv16_or_18(column) for column in columns])
        is_free = (found == 0).all(axis=0)
        rows = np.flatnonzero(self.is_kept & ~is_free & ~(found == 1).any(axis=0))
        message = f"Left out of the group without HPV16/18, with no genotype: {counted(len(rows), 'patient')}."
        self._note("missing_genotype", rows, message)
        return Categories("", ["No HPV16/18"], np.where(is_free, 0, -1))

    def _note(self, code: str, rows: Indices, message: str) -> None:
        if len(rows):
            self.notes.append(Note(code, message, self._place, self._lines[rows].tolist()))


def _first_rows(keys: Sequence[str]) -> Indices:
    """Returns the first row that has each key, or -1 for an empty key. Sorting hashes avoids a huge dictionary."""
    hashes = np.fromiter(map(hash, keys), np.int64, len(keys))
    ordered = np.sort(hashes)
    suspects = np.flatnonzero(np.isin(hashes, np.append(ordered[1:][ordered[1:] == ordered[:-1]], hash(""))))
    first_rows, seen = np.arange(len(keys)), {"": -1}
    first_rows[suspects] = [seen.setdefault(keys[row], row) for row in suspects.tolist()]
    return first_rows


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
    own_tests = [name for name in plan.tests if not (plan.results and name in JOINED_TESTS)]
    accession = (plan.accession,) if plan.accession else ACCESSION_COLUMN
    needs = [plan.outcome, *own_tests, *([accession] if plan.results else [])]
    table = read_table(path, needs, sheet=plan.sheet, decimal_mark=plan.decimal_mark)
    table.require_no_hidden_rows()
    require(len(table), f"{table.place}: there are no rows under the header. Add one for each patient.")
    outcomes, endpoint, diagnoses = columns.read_outcome(table.column(plan.outcome), plan.outcome, plan.endpoint)
    joined = _joined(table, accession, plan) if plan.results else JoinedResults({}, [], [])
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
    taken = set(map(name_key, [plan.outcome, *plan.tests, *plan.subgroups]))
    return table.find(
        *(name for name in (*PATIENT_COLUMN, *given, *ACCESSION_COLUMN, "id") if name_key(name) not in taken)
    )


def _require_one_patient_each(accessions: Column, patients: Column) -> None:
    """Refuses an accession that two patients share, since one slide's result would count for both."""
    first: dict[str, tuple[str, int]] = {}
    for row, (accession, patient) in enumerate(zip(accessions.identifiers(), patients.identifiers(), strict=True)):
        if accession and patient and (earlier := first.setdefault(accession, (patient, row)))[0] != patient:
            raise accessions.refusal(row, f"belongs to another patient on line {accessions.lines[earlier[1]]}.")


def _joined(table: Table, accession: tuple[str, ...], plan: StudyPlan) -> JoinedResults:
    tests = [name for name in plan.tests if name in JOINED_TESTS]
    require(tests, f"With --results, give one of {', '.join(JOINED_TESTS)} as a test.")
    for name in tests:
        require(not table.find(name), f"{table.place}: both it and the results have {name!r}. Rename its column.")
    return join_results(table.column(*accession).identifiers(), plan)
