"""Tracks which rows of a study's table are analysed, and writes a note for each reason that rows are left out."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from cytotriage.common.arrays import Flags, Indices, Values
from cytotriage.common.phrases import counted
from cytotriage.study.columns import Categories, read_hpv16_or_18
from cytotriage.study.markers import Marker
from cytotriage.study.notes import Note
from cytotriage.study.vocabulary import NO_BIOPSY
from cytotriage.tables import Column, Table

_DUPLICATES = {
    "keep": "All are counted, which makes the intervals too narrow. See the option --duplicates.",
    "first": "Only the first of each is counted.",
    "worst": "Each is counted once, by the row with the worst outcome. If that column does not name patients, give "
    "--patient or --duplicates keep.",
}
_MISSING_REASONS = {
    "missing": "the cell is empty or marked as missing",
    "unmatched": "no scan has the accession",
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
