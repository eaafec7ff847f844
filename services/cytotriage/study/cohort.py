"""Reads a study's table into the patients who can be analysed, with notes on every row that is left out."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cytotriage.common.arrays import Flags, Indices, Values
from cytotriage.common.errors import require
from cytotriage.common.phrases import counted
from cytotriage.study import columns
from cytotriage.study.columns import Categories, read_hpv16_or_18
from cytotriage.study.headings import ACCESSION_COLUMN, PATIENT_COLUMN
from cytotriage.study.joining.join import JoinedResults
from cytotriage.study.joining.merged import MergedTable
from cytotriage.study.markers import Marker, read_marker, with_cutoffs
from cytotriage.study.notes import Flow, NoResult, Note
from cytotriage.study.plan import HPV16_18, MAX_STRATEGIES, StudyPlan
from cytotriage.study.recoding import Recoding
from cytotriage.study.strategies import combine
from cytotriage.study.vocabulary import NO_BIOPSY
from cytotriage.tables import Column, Table, read_table
from cytotriage.tables.frames import TableSource
from cytotriage.tables.words import name_key

_DUPLICATES = {
    "keep": "All are counted, which makes the intervals too narrow. See the option --duplicates.",
    "first": "Only the first of each is counted.",
    "worst": "Each is counted once, by the row with the worst outcome. If that column does not name patients, give "
    "--patient or --duplicates keep.",
}
_MISSING_REASONS = {
    "missing": "the cell is empty or marked as missing",
    "unmatched": "no result has the accession",
    "withheld": "the assay gave none, or one that is in doubt",
    "unsigned": "no report of the slide is released",
    "held": "a scan is held until its accession is settled",
    "uncounted": "the results do not hold the count of the scan that decided the call",
}


class RowSelection:
    def __init__(self, table: Table, outcomes: Values) -> None:
        self._place, self._lines, self._is_case = table.place, np.asarray(table.lines), outcomes == 1
        self.is_kept = np.ones(len(table), bool)
        self.notes: list[Note] = []
        self.left_out: dict[str, list[int]] = {}
        self.no_result: dict[str, dict[str, NoResult]] = defaultdict(dict)
        if lines := table.skipped_lines:
            message = f"Passed over, as a header, a rule or totals: {counted(len(lines), 'row')}."
            self.notes.append(Note("skipped_rows", message, self._place, lines))

    def leave_out(self, code: str, is_lacking: Flags, what: str) -> None:
        rows = np.flatnonzero(is_lacking & self.is_kept)
        self._note(code, rows, f"Left out, with {what}: {counted(len(rows), 'row')}.")
        self._drop(code, rows)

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
            self._drop("duplicates", np.setdiff1d(rows, chosen))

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
            if not len(rows):
                continue
            self.no_result[marker.name][reason] = absence = NoResult(len(rows), int(self._is_case[rows].sum()))
            who = f"{counted(absence.patients, 'patient')}, with {counted(absence.cases, 'case')}"
            message = f"Left out of {marker.name!r} ({_MISSING_REASONS.get(reason, reason)}): {who}."
            self._note(f"{reason.replace(' ', '_')}_result", rows, message)

    def note_partly_tested(self, strategy: Marker, parts: Sequence[Marker]) -> None:
        is_partial = np.isnan([part.values for part in parts]).any(axis=0) & ~np.isnan(strategy.values)
        rows = np.flatnonzero(self.is_kept & is_partial)
        who = f"{counted(len(rows), 'patient')} ({int(strategy.values[rows].sum()):,} positive)"
        message = f"Counted in {strategy.name!r} without a test that they did not need, as in reflex testing: {who}."
        if np.isnan(strategy.values[self.is_kept]).any():
            message += " Those who needed a missing test are left out, so the estimates lean towards these patients."
        self._note("partly_tested", rows, message)

    def without_hpv16_or_18(self, genotype: Marker) -> Categories:
        """Returns the subgroup without HPV16 or HPV18, which stands in for a vaccinated population."""
        rows = np.flatnonzero(self.is_kept & np.isnan(genotype.values))
        message = f"Left out of the group without HPV16/18, with no genotype: {counted(len(rows), 'patient')}."
        self._note("missing_genotype", rows, message)
        return Categories("", ["No HPV16/18"], np.where(genotype.values == 0, 0, -1))

    def _drop(self, code: str, rows: Indices) -> None:
        self.is_kept[rows] = False
        if len(rows):
            self.left_out[code] = rows.tolist()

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
    joined: JoinedResults
    flow: Flow
    merged: MergedTable


def read_cohort(source: TableSource, plan: StudyPlan) -> StudyCohort:
    joined = JoinedResults(plan)
    own_tests = [name for name in plan.inputs if name not in (*joined.tests, *[HPV16_18] * bool(plan.hpv16_18))]
    accession = (plan.accession,) if plan.accession else ACCESSION_COLUMN
    needs = [plan.outcome, *own_tests, *([accession] if plan.results else [])]
    table = read_table(source, needs, sheet=plan.sheet, decimal_mark=plan.decimal_mark)
    table.require_no_hidden_rows()
    require(len(table), f"{table.place}: there are no rows under the header. Add one for each patient.")
    _require_distinct_names(table, joined.tests, plan)

    recoding, inputs, genotypes, weights = Recoding(table, plan.recode), {}, [], None
    table = recoding.table
    with recoding.gathering():
        outcomes, endpoint, diagnoses = columns.read_outcome(table.column(plan.outcome), plan.outcome, plan.endpoint)
    for name in own_tests:
        with recoding.gathering():
            inputs[name] = read_marker(table.column(name), name, plan)
    for name in plan.hpv16_18:
        with recoding.gathering():
            genotypes.append(read_hpv16_or_18(table.column(name)))
    with recoding.gathering():
        weights = columns.read_weights(table.column(plan.weight)) if plan.weight else None
    recoding.require_understood()

    if plan.results:
        joined.join_to(table.column(*accession))
    inputs |= {name: joined.marker(name) for name in plan.inputs if name in joined.tests}
    inputs |= {HPV16_18: _any_positive(HPV16_18, genotypes)} if genotypes else {}
    inputs = {name: with_cutoffs(marker, plan) for name, marker in inputs.items()}
    strategies = {
        name: combine(name, rule, inputs, plan.labels, ~np.isnan(outcomes)) for name, rule in plan.rules.items()
    }
    markers = [strategies.get(name) or inputs[name] for name in plan.reported]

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
    for name, rule in plan.rules.items():
        selection.note_partly_tested(strategies[name], [inputs[term.test] for term in rule.terms()])
    rows = np.flatnonzero(selection.is_kept)

    require(
        sum(len(each.cutoffs) or 1 for each in markers) <= MAX_STRATEGIES, f"Give at most {MAX_STRATEGIES} cut-offs."
    )
    has_numbers = any(marker.kind == "numeric" for marker in inputs.values())
    require(has_numbers or not plan.cutoffs.get(""), "No test is a count or a score. Give the cut-off as TEST=VALUE.")
    smears = [marker.name for marker in markers if marker.kind == "cytology"]
    by_name = {
        name: columns.read_categories(table.column(name), name).of(rows)
        for name in dict.fromkeys([*plan.subgroups, *smears, *plan.counts_by])
    }
    vaccinated = [selection.without_hpv16_or_18(inputs[HPV16_18]).of(rows)] if genotypes else []
    counts_by = [by_name[name] for name in dict.fromkeys([*smears, *plan.counts_by]) if name != plan.outcome]
    identifiers = {*map(name_key, [*accession, *([patients.name] if patients else [])])}
    return StudyCohort(
        source=table.place,
        rows_read=len(table),
        endpoint=endpoint,
        is_case=outcomes[rows] == 1,
        weights=None if weights is None else weights[rows],
        markers=[marker.of(rows) for marker in markers],
        subgroups=[*vaccinated, *(by_name[name] for name in dict.fromkeys(plan.subgroups))],
        count_categories=[*counts_by, diagnoses.of(rows)],
        notes=[*recoding.notes([plan.outcome, *own_tests, *plan.hpv16_18, *by_name]), *selection.notes, *joined.notes],
        joined=joined,
        flow=Flow({code: len(each) for code, each in selection.left_out.items()}, dict(selection.no_result)),
        merged=MergedTable(recoding, identifiers, outcomes, selection.left_out, markers, joined),
    )


def _any_positive(name: str, results: Sequence[Values]) -> Marker:
    found = np.array(results)
    values = np.where((found == 1).any(axis=0), 1.0, found.max(axis=0))
    return Marker(name, "binary", values, dict.fromkeys(np.flatnonzero(np.isnan(values)).tolist(), "missing"))


def _patient_column(table: Table, plan: StudyPlan) -> Column | None:
    """Finds the column that identifies patients. The accession is used only if there is no such column."""
    if plan.patient:
        return table.column(plan.patient)
    given = [table.column(plan.accession).name] if plan.accession else []
    taken = set(map(name_key, [plan.outcome, *plan.inputs, *plan.subgroups]))
    return table.find(
        *(name for name in (*PATIENT_COLUMN, *given, *ACCESSION_COLUMN, "id") if name_key(name) not in taken)
    )


def _require_one_patient_each(accessions: Column, patients: Column) -> None:
    """Refuses an accession that two patients share, since one slide's result would count for both."""
    first: dict[str, tuple[str, int]] = {}
    for row, (accession, patient) in enumerate(zip(accessions.identifiers(), patients.identifiers(), strict=True)):
        if accession and patient and (earlier := first.setdefault(accession, (patient, row)))[0] != patient:
            raise accessions.refusal(row, f"belongs to another patient on line {accessions.lines[earlier[1]]}.")


def _require_distinct_names(table: Table, joined_tests: Sequence[str], plan: StudyPlan) -> None:
    """Refuses a name that could mean two things, and results of which no test is used."""
    used = [name for name in plan.inputs if name in joined_tests]
    require(used or not plan.results, f"With --results, give one of {', '.join(joined_tests)} as a test.")
    for name in used:
        require(not table.find(name), f"{table.place}: both it and the results have {name!r}. Rename its column.")
    for name in plan.strategies:
        is_taken = not name or name in (*joined_tests, *plan.inputs) or table.find(name)
        require(not is_taken, f"Give the strategy {name!r} a name that no column or test has, as NAME=RULE.")
