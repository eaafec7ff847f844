"""Joins the product's own results to a table of outcomes, by accession."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import PureWindowsPath

import numpy as np

from cytotriage.common.calls import Call, case_call
from cytotriage.common.errors import Refusal, RefusedError, require
from cytotriage.common.identifiers import accessions_matching
from cytotriage.common.phrases import counted
from cytotriage.study.joining.matching import Join, Stray, explain
from cytotriage.study.joining.records import read_results
from cytotriage.study.joining.scans import ResultRow
from cytotriage.study.joining.scores import ScoreRow, sample_result
from cytotriage.study.markers import Marker
from cytotriage.study.notes import Note
from cytotriage.study.plan import COUNTS, METHYLATION_SCORE, METHYLATION_TESTS, SCAN_TESTS, StudyPlan
from cytotriage.tables import Column, fold

_CALLED = (Call.POSITIVE, Call.NEGATIVE)


class JoinedResults:
    """Reads a plan's results. `tests` names those that they give, and `marker` returns one after `join_to`."""

    def __init__(self, plan: StudyPlan) -> None:
        self._pattern = _compiled(plan.accession_pattern)
        scans, self._scores = read_results(plan.results)
        self._scans = _newest([scan for scan in scans if scan.state != "duplicate" and not scan.is_replaced])
        self._has_scans = bool(scans or (plan.results and not self._scores))
        self.tests = [*SCAN_TESTS * self._has_scans, *METHYLATION_TESTS * bool(self._scores)]
        self.notes = [*_replaced_notes(scans)]
        self.models: list[dict[str, str]] = []
        self.joins: list[Join] = []
        self._accessions: list[str] = []
        self._calls: dict[str, str] = {}
        self._scans_of: dict[str, list[ResultRow]] = defaultdict(list)
        self._scores_of: dict[str, list[ScoreRow]] = defaultdict(list)

    def join_to(self, column: Column) -> None:
        """Finds the results of each accession in the column."""
        self._accessions = column.identifiers()
        wanted = set(self._accessions) - {""}
        if self._has_scans:
            self._join_scans(column, wanted)
        if self._scores:
            self._join_scores(column, wanted)

    def marker(self, name: str) -> Marker:
        def result(key: str) -> float | str:
            if name in METHYLATION_TESTS:
                return sample_result(name, self._scores_of.get(key, ()))
            return _result(name, self._calls[key], self._scans_of.get(key, ()))

        rows, is_numeric = [*map(result, self._accessions)], name in (*COUNTS, METHYLATION_SCORE)
        values = np.array([math.nan if isinstance(each, str) else each for each in rows])
        absences = {row: each for row, each in enumerate(rows) if isinstance(each, str)}
        return Marker(name, "numeric" if is_numeric else "binary", values, absences, is_numeric)

    def _join_scans(self, column: Column, wanted: set[str]) -> None:
        strays, positives = [], defaultdict[str, int](int)
        for scan in self._scans:
            # A Windows path splits at either kind of slash.
            name = scan.accession or PureWindowsPath(scan.file).stem.removeprefix("'")
            key = "" if scan.disputed_accessions else fold(scan.accession or self._accession_in(name))
            if key in wanted:
                self._scans_of[key].append(scan)
            else:
                disputed = [*map(fold, scan.disputed_accessions)]
                strays.append(Stray(scan.source, scan.line, key or fold(name), bool(key), disputed))
                positives[scan.source] += scan.was_ever_positive
        held = {accession for stray in strays for accession in stray.disputed}
        self._record("scan", column, self._scans_of.__contains__, len(self._scans), strays, positives, wanted & held)
        self._calls = {key: _case_call(self._scans_of.get(key, ()), is_disputed=key in held) for key in (*wanted, "")}
        if rescanned := sum(len(case) > 1 for case in self._scans_of.values()):
            rule = "A positive scan makes the accession positive, and the highest count is used."
            self.notes.append(Note("several_scans", f"{counted(rescanned, 'accession')} had several scans. {rule}"))
        self.models += (models := _models(self._scans_of.values()))
        if len(models) > 1:
            message = f"The results come from {len(models)} models, and describe none alone."
            self.notes.append(Note("several_models", message))

    def _join_scores(self, column: Column, wanted: set[str]) -> None:
        strays, positives = [], defaultdict[str, int](int)
        for score in self._scores:
            name = fold(score.sample)
            if (key := name if name in wanted else fold(self._accession_in(name))) in wanted:
                self._scores_of[key].append(score)
            else:
                strays.append(Stray(score.source, score.line, key or name, has_accession=True))
                positives[score.source] += score.call == Call.POSITIVE
        self._record("methylation result", column, self._scores_of.__contains__, len(self._scores), strays, positives)
        if repeated := sum(len(each) > 1 for each in self._scores_of.values()):
            rule = "A positive one makes the accession positive, and the highest score is used."
            message = f"{counted(repeated, 'accession')} had several methylation results. {rule}"
            self.notes.append(Note("several_methylation_results", message))
        self.models += (models := _models(self._scores_of.values()))
        require(len(models) == 1, f"The methylation scores come from {len(models)} models. Give those of one.")

    def _record(
        self,
        kind: str,
        column: Column,
        is_matched: Callable[[str], bool],
        results: int,
        strays: Sequence[Stray],
        positives: dict[str, int],
        held: Iterable[str] = (),
    ) -> None:
        """Records what did not match, and refuses results of which none did. `positives` counts strays by file."""
        unmatched = [row for row, key in enumerate(self._accessions) if not is_matched(key)]
        mismatches = explain(column.place, column.lines, self._accessions, unmatched, strays)
        self.joins.append(join := Join(kind, len(self._accessions), results, *mismatches))
        if len(strays) == results and not held:
            sizes = f"{counted(len(set(self._accessions) - {''}), 'accession')}, {counted(results, kind)}"
            message = f"No row of the table matches a result ({sizes}). {join.likely_reasons}"
            raise RefusedError(Refusal.BAD_INPUT, message.strip())
        for file, positive in positives.items():
            lines = [stray.line for stray in strays if stray.file == file]
            message = (
                f"{counted(len(lines), kind)} ({positive:,} positive) had no row in the table, or no sure accession."
            )
            self.notes.append(Note(f"unmatched_{kind.replace(' ', '_')}s", message, file, lines))

    def _accession_in(self, name: str) -> str:
        found = accessions_matching(self._pattern, name)
        return found[0] if len(found) == 1 else ""


def _replaced_notes(scans: Sequence[ResultRow]) -> Iterator[Note]:
    for file in dict.fromkeys(scan.source for scan in scans if scan.is_replaced):
        replaced = [scan for scan in scans if scan.is_replaced and scan.source == file]
        what = f"{counted(len(replaced), 'result')} ({sum(scan.was_ever_positive for scan in replaced):,} positive)"
        message = f"Left out, since the slide's file was later replaced, renamed, refused or analysed again: {what}."
        yield Note("replaced_scans", message, file, [scan.line for scan in replaced])


def _models(cases: Iterable[Sequence[ResultRow | ScoreRow]]) -> list[dict[str, str]]:
    models: dict[str, dict[str, str]] = defaultdict(dict)
    for model in (each.model for case in cases for each in case if "digest" in each.model):
        models[model["digest"]] |= model
    return list(models.values())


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
