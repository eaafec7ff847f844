"""One reading of a set's slide: who may open it, what they see, and its verdicts and call."""

import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import select
from sqlalchemy.orm import Session

from cytotriage.cases import audit
from cytotriage.cases.db.case_tables import Analysis, Scan
from cytotriage.cases.db.database import DAY_S
from cytotriage.cases.db.reading_tables import Reading, ReadingSet, Round, SetSlide
from cytotriage.cases.db.review_tables import VerdictValue
from cytotriage.cases.reading_sets import sets
from cytotriage.cases.review import blinding, findings
from cytotriage.cases.review.signing import MAX_COMMENT_LENGTH
from cytotriage.cases.users import READERS, Person
from cytotriage.common.calls import CALLS, Call
from cytotriage.common.errors import Refusal, RefusedError, require
from cytotriage.v1 import cells_pb2
from cytotriage.v1.cells_pb2 import Finding
from cytotriage.v1.scans_pb2 import AnalysisSummary

_CALLED = "You have called this slide. You can see it again when the set is closed."
_WITH_CONTEXT = (
    select(Reading, Round, ReadingSet, SetSlide, Analysis, Scan)
    .join(Round, Round.id == Reading.round_id)
    .join(ReadingSet, ReadingSet.id == Round.set_id)
    .join(SetSlide, SetSlide.id == Reading.slide_id)
    .join(Analysis, Analysis.id == SetSlide.analysis_id)
    .join(Scan, Scan.id == SetSlide.scan_id)
)


@dataclass(frozen=True)
class ReadingView:
    """A reading, as one person may see it."""

    reading: Reading
    round: Round
    reading_set: ReadingSet
    slide: SetSlide
    analysis: Analysis
    scan: Scan
    person: Person
    shows_key: bool

    @classmethod
    def find(cls, session: Session, person: Person, reading_id: str) -> "ReadingView":
        """Finds the person's own reading. An organiser who may see the key also finds others' finished ones."""
        if row := session.execute(_WITH_CONTEXT.where(Reading.id == reading_id)).one_or_none():
            view = cls(*row, person, sets.may_see_key(session, person, row[2]))
            if view.round.reader == person.name or (view.shows_key and sets.is_organiser(person) and view.reading.call):
                return view
        raise RefusedError(Refusal.NOT_FOUND, "There is no such reading. Its slide may have been erased.")

    def require_visible(self) -> None:
        # A look back at a first round would inform the second.
        require(self.shows_key or not self.reading.call, _CALLED, Refusal.NOT_READY)
        require(not self.scan.images_removed_at, "The slide's images are no longer kept.", Refusal.NOT_FOUND)
        if self.round.is_assisted and self.person.is_blinded:
            raise blinding.refusal("the machine's help, which this round has")

    @property
    def is_open(self) -> bool:
        return not (self.shows_key or self.reading.call) and bool(self.person.roles & READERS)

    @property
    def shows_machine(self) -> bool:
        """Whoever sees the key sees the machine's cells too, which shows a reader what they missed."""
        return self.round.is_assisted or (self.shows_key and not self.person.is_blinded)

    def analysis_summary(self) -> AnalysisSummary:
        summary = AnalysisSummary.FromString(self.slide.summary)
        for example in (*summary.brown_examples, *summary.red_examples):
            example.reading_id = self.reading.id
        return summary if self.shows_machine else AnalysisSummary(slide=summary.slide, mpp=summary.mpp)

    def machine_findings(self) -> dict[str, Finding]:
        return findings.machine_findings(self.analysis) if self.shows_machine else {}

    def gallery(self) -> list[Finding]:
        shown = self.machine_findings()
        for finding_id, given in self.reading.verdicts.items():
            shown.setdefault(finding_id, Finding(id=finding_id, kind=findings.ADDED)).MergeFrom(Finding(**given))
        for finding in shown.values():
            finding.analysis_id, finding.scan_id, finding.reading_id = 0, "", self.reading.id
        return findings.in_gallery_order(shown.values())


def set_verdicts(session: Session, person: Person, reading_id: str, verdicts: Sequence[cells_pb2.Verdict]) -> None:
    view = _own_reading(session, person, reading_id)
    sets.require_open(view.reading_set)
    view.require_visible()
    known, stored = view.machine_findings(), dict(view.reading.verdicts)
    versions = {key: (each["verdict"], each["verdict_version"]) for key, each in stored.items()}
    for given in findings.verdict_changes(verdicts, known, versions):
        key = given.finding_id
        if not given.verdict:
            stored.pop(key, None)
            continue
        if key not in stored:
            at = known.get(key) or findings.added_cell(verdicts, key, view.analysis.stored_result.slide)
            stored[key] = {"x_px": at.x_px, "y_px": at.y_px, "plane": at.plane}
        stored[key] = stored[key] | {"verdict": given.verdict, "verdict_version": given.version or secrets.token_hex(8)}
    findings.require_few_added(stored.keys() - known.keys())
    view.reading.verdicts = stored


def finish(session: Session, person: Person, reading_id: str, call: str, reading_s: float, comment: str) -> str:
    """Stores the reader's call. Returns the id of the round's next reading, if it has one."""
    require(call in CALLS, "A call is positive, negative or unsatisfactory.")
    require(0 < reading_s <= DAY_S, "The reading time must be above 0 seconds, and up to a day.")
    require(len(comment) <= MAX_COMMENT_LENGTH, f"A comment has up to {MAX_COMMENT_LENGTH:,} characters.")
    view = _own_reading(session, person, reading_id)
    reading = view.reading
    if reading.call:
        is_repeat = (reading.call, reading.comment) == (call, comment.strip())
        require(is_repeat, "You have already called this slide, and that call stands.", Refusal.CONFLICT)
    else:
        sets.require_open(view.reading_set)
        view.require_visible()
        has_cell = any(each["verdict"] == VerdictValue.CONFIRMED for each in reading.verdicts.values())
        require(has_cell or call != Call.POSITIVE, "A positive needs a confirmed cell.", Refusal.NOT_READY)
        require(not has_cell or call != Call.NEGATIVE, "A negative cannot have a confirmed cell.", Refusal.NOT_READY)
        reading.call, reading.comment, reading.reading_s = call, comment.strip(), reading_s
        reading.called_at = time.time()
        # The call is left out, since an administrator who reads the set can see the audit trail.
        audit.record(session, person.name, "finish_reading", reading_set=view.reading_set.id, reading=reading.id)
    return next_reading_id(session, view.round)


def next_reading_id(session: Session, of_round: Round) -> str:
    return session.scalar(sets.unread().where(Round.id == of_round.id).limit(1)) or ""


def _own_reading(session: Session, person: Person, reading_id: str) -> ReadingView:
    sets.lock_sets(session)
    view = ReadingView.find(session, person, reading_id)
    require(view.round.reader == person.name, "This is another reader's reading.", Refusal.NOT_READY)
    return view
