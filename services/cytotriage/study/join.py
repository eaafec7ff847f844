"""Joins the product's own results to a table of outcomes, by accession."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PureWindowsPath

import numpy as np

from cytotriage.common.calls import Call, case_call
from cytotriage.common.errors import Refusal, RefusedError
from cytotriage.common.identifiers import accessions_matching
from cytotriage.common.phrases import counted
from cytotriage.study.markers import Marker
from cytotriage.study.notes import Note
from cytotriage.study.plan import StudyPlan
from cytotriage.study.scans import COUNTS, ResultRow, read_scans
from cytotriage.tables import fold

JOINED_TESTS = ("call", "signed_call", *COUNTS)
_CALLED = (Call.POSITIVE, Call.NEGATIVE)


@dataclass(frozen=True)
class JoinedResults:
    markers: dict[str, Marker]
    notes: list[Note]
    models: list[dict[str, str]]


def join_results(accessions: Sequence[str], plan: StudyPlan) -> JoinedResults:
    """Returns the joined tests for each row. `accessions` has one for each row, normalised with `fold`."""
    scans = _newest([scan for each in plan.results for scan in read_scans(each) if scan.state != "duplicate"])
    pattern, wanted = _compiled(plan.accession_pattern), set(accessions) - {""}
    disputed = {fold(accession) for scan in scans for accession in scan.disputed_accessions}
    by_case: dict[str, list[ResultRow]] = defaultdict(list)
    unjoined: list[ResultRow] = []
    for scan in scans:
        key = "" if scan.disputed_accessions else fold(scan.accession or _accession_in(scan.file, pattern))
        (by_case[key] if key in wanted else unjoined).append(scan)
    notes = _unjoined_notes(unjoined, wanted - by_case.keys())
    if not by_case and not wanted & disputed:
        sizes = f"{counted(len(wanted), 'accession')}, {counted(len(scans), 'scan')}"
        cause = f"No row of the table matches a result ({sizes})."
        raise RefusedError(Refusal.BAD_INPUT, " ".join([cause, *(f"{note.file}: {note.message}" for note in notes)]))
    calls = {key: _case_call(by_case.get(key, []), is_disputed=key in disputed) for key in set(accessions)}
    markers = {}
    for name in set(plan.tests).intersection(JOINED_TESTS):
        results = {key: _result(name, call, by_case.get(key, [])) for key, call in calls.items()}
        rows = [results[key] for key in accessions]
        values = np.array([math.nan if isinstance(result, str) else result for result in rows])
        absences = {row: result for row, result in enumerate(rows) if isinstance(result, str)}
        markers[name] = Marker(name, "numeric" if name in COUNTS else "binary", values, absences, name in COUNTS)
    models: dict[str, dict[str, str]] = {}
    for scan in (scan for case in by_case.values() for scan in case if "digest" in scan.model):
        models[scan.model["digest"]] = models.get(scan.model["digest"], {}) | scan.model
    if rescanned := sum(len(case) > 1 for case in by_case.values()):
        rule = "A positive scan makes the accession positive, and the highest count is used."
        notes.append(Note("several_scans", f"{counted(rescanned, 'accession')} had several scans. {rule}"))
    if len(models) > 1:
        notes.append(Note("several_models", f"The results come from {len(models)} models, and describe none alone."))
    return JoinedResults(markers, notes, list(models.values()))


def _case_call(scans: Sequence[ResultRow], *, is_disputed: bool) -> str:
    """Returns the case's call, or a word for why it has none."""
    # A database knows the order of the scans, and those that a filter kept out of the file.
    stated = next((scan.case_call for scan in reversed(scans) if scan.case_call is not None), None)
    states = {scan.state for scan in scans}
    withheld = "held" if is_disputed else _why_no_call(states, stated)
    last = stated or (Call.NEGATIVE if Call.NEGATIVE in states else Call.UNSATISFACTORY)
    positives = [Call.POSITIVE for scan in scans if scan.was_ever_positive]
    return case_call([*positives, last], is_outstanding=bool(withheld)) or withheld


def _why_no_call(states: set[str], stated: str | None) -> str:
    causes = {
        "unmatched": not states,
        "pending": "pending" in states,
        "failed": "failed" in states,
        "refused": "refused" in states and not stated,
    }
    return next((cause for cause, holds in causes.items() if holds), "pending" if stated == "" else "")


def _result(name: str, call: str, scans: Sequence[ResultRow]) -> float | str:
    """Returns a case's value for a test, or why it has none. A positive case never takes a negative scan's count."""
    if name == "signed_call" and scans:
        # The last listing from a database has any amendment. `analyze` knows of no signature.
        listed = [scan.signed_call for scan in scans if scan.signed_call or scan.case_call is not None]
        call = (listed and listed[-1]) or "unsigned"
    if call not in _CALLED:
        return call
    if name not in COUNTS:
        return float(call == Call.POSITIVE)
    counts = [scan.counts[name] for scan in scans if scan.state == call and name in scan.counts]
    return max(counts) if counts else "uncounted"


def _newest(scans: Sequence[ResultRow]) -> list[ResultRow]:
    """Drops repeats of scans that several files list. It keeps the last listing, and any positive that it lacks."""
    last = {scan.id: scan for scan in scans}
    return [
        scan
        for scan in scans
        if not scan.id or scan is last[scan.id] or scan.was_ever_positive > last[scan.id].was_ever_positive
    ]


def _compiled(pattern: str | None) -> re.Pattern[str]:
    try:
        return re.compile(pattern or "(?s).+", re.IGNORECASE)
    except re.error as error:
        raise RefusedError(Refusal.BAD_INPUT, f"--accession-pattern is not a regular expression: {error}.") from error


def _accession_in(file: str, pattern: re.Pattern[str]) -> str:
    stem = PureWindowsPath(file).stem  # a Windows path splits at either kind of slash
    found = accessions_matching(pattern, stem.removeprefix("'"))
    return found[0] if len(found) == 1 else ""


def _unjoined_notes(unjoined: Sequence[ResultRow], unmatched: set[str]) -> list[Note]:
    notes, without_zeros = [], {key.lstrip("0") for key in unmatched}
    for source in dict.fromkeys(scan.source for scan in unjoined):
        scans = [scan for scan in unjoined if scan.source == source]
        positives = sum(scan.was_ever_positive for scan in scans)
        count = f"{counted(len(scans), 'scan')} ({positives:,} positive)"
        message = f"{count} had no row in the table, or no sure accession."
        if any(not scan.accession and not scan.disputed_accessions for scan in scans):
            message += " If the files' names hold more than the accession, give --accession-pattern."
        if any(fold(scan.accession or PureWindowsPath(scan.file).stem).lstrip("0") in without_zeros for scan in scans):
            message += " Some differ from the table's only in leading zeros, which a spreadsheet may have dropped."
        notes.append(Note("unmatched_scans", message, source, [scan.line for scan in scans]))
    return notes
