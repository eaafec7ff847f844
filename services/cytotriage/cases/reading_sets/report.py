"""Loads a reading set's calls for its report, and notes what limits them."""

from collections import Counter
from collections.abc import Iterator, Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session

from cytotriage.cases.db.case_tables import Case, Scan
from cytotriage.cases.db.database import DAY_S, grouped
from cytotriage.cases.db.reading_tables import KeySource, Reading, ReadingSet, Round, SetSlide
from cytotriage.cases.db.review_tables import AuditEvent, Signature
from cytotriage.cases.reading_sets.sets import find_set, may_see_key
from cytotriage.cases.review import blinding
from cytotriage.cases.users import Person
from cytotriage.common.calls import Call
from cytotriage.common.errors import Refusal, require
from cytotriage.common.phrases import counted, first_few
from cytotriage.reports.notices import model_status
from cytotriage.study.concordance import CallSeries, SetCalls
from cytotriage.v1.scans_pb2 import AnalysisSummary

WASHOUT_DAYS = 14
VIEW_CALLS, VIEW_REPORT = "view_reading_set_calls", "view_reading_set_report"
"""The audit trail's names for the looks that show a set's key."""
_NUMBERS_SHOWN = 20
_KEYS = {KeySource.SIGNED: "the signed calls", KeySource.GLASS: "readings on glass"}


def load_calls(session: Session, person: Person, set_id: int) -> SetCalls:
    found = find_set(session, person, set_id)
    if person.is_blinded:
        raise blinding.refusal("the machine's calls")
    waiting = "You are a reader of this set, so you can see its report once it is closed."
    require(may_see_key(session, person, found), waiting, Refusal.NOT_READY)
    slides = session.scalars(select(SetSlide).filter_by(set_id=set_id).order_by(SetSlide.number)).all()
    numbers = {slide.id: slide.number for slide in slides}
    rounds = session.scalars(select(Round).filter_by(set_id=set_id).order_by(Round.reader, Round.id)).all()
    called = select(Reading).where(Reading.slide_id.in_(numbers), Reading.call.is_not(None))
    readings = grouped(session.scalars(called), "round_id")
    series = [
        CallSeries(
            f"{each.reader}, {'assisted' if each.is_assisted else 'unassisted'}",
            calls={numbers[reading.slide_id]: reading.call or "" for reading in readings[each.id]},
            times_s={numbers[reading.slide_id]: reading.reading_s or 0 for reading in readings[each.id]},
            reader=each.reader,
            is_assisted=each.is_assisted,
        )
        for each in rounds
    ]
    summaries = map(AnalysisSummary.FromString, session.scalars(select(SetSlide.summary).filter_by(set_id=set_id)))
    models = {summary.model.digest: summary.model for summary in summaries}.values()
    return SetCalls(
        name=found.name,
        key_source=_KEYS.get(KeySource(found.key), ""),
        key=CallSeries("Key", {slide.number: slide.key_call for slide in slides if slide.key_call}),
        machine=CallSeries("Machine", {slide.number: slide.machine_call for slide in slides}),
        rounds=[each for each in series if each.calls],
        models=[
            model_status(f"{each.name} ({each.digest[:12]})", each.trained_on, each.validated_on) for each in models
        ],
        notes=[
            *_released_negatives(session, found),
            *_gaps(found, len(slides), series),
            *_key_notes(session, found),
            *_memory_notes(session, found),
        ],
    )


def _released_negatives(session: Session, found: ReadingSet) -> Iterator[str]:
    """Points out possible false negatives. A set reopens no case, so a person must look at them."""
    called_positive = SetSlide.id.in_(select(Reading.slide_id).filter_by(call=Call.POSITIVE))
    slides = select(SetSlide.number).join(Scan).join(Case).where(SetSlide.set_id == found.id, called_positive)
    if numbers := session.scalars(slides.where(Case.signed_call == Call.NEGATIVE).order_by(SetSlide.number)).all():
        listed = ", ".join(map(str, numbers))
        yield f"Check the cases of these slides, which were released as negative and read here as positive: {listed}."


def _gaps(found: ReadingSet, slide_count: int, rounds: Sequence[CallSeries]) -> Iterator[str]:
    if not found.closed_at:
        yield "The set is still open, so these figures may change."
    if erased := found.first_slide_count - slide_count:
        yield f"Erased since the set was made, and left out: {counted(erased, 'slide')}."
    for each in rounds:
        if len(each.calls) < slide_count:
            yield f"The round “{each.name}” has called {len(each.calls):,} of {counted(slide_count, 'slide')}."


def _key_notes(session: Session, found: ReadingSet) -> Iterator[str]:
    if found.key != KeySource.SIGNED:
        return
    yield "The signers saw the machine's cells, so this key favours the machine and assisted reading."
    slides = select(SetSlide.number).join(Scan).outerjoin(Case).where(SetSlide.set_id == found.id)
    differing = slides.where(Case.signed_call.is_distinct_from(SetSlide.key_call)).order_by(SetSlide.number)
    if changed := session.scalars(differing).all():
        yield f"The key is as it was, but the signed call has since changed on: {first_few(changed, _NUMBERS_SHOWN)}."


def _memory_notes(session: Session, found: ReadingSet) -> Iterator[str]:
    """Yields a note for each reader who may have remembered an answer."""
    columns = Round.reader, SetSlide.scan_id, Reading.called_at
    called = select(*columns).select_from(Reading).join(Round).join(SetSlide, SetSlide.id == Reading.slide_id)
    called = called.where(Reading.called_at.is_not(None))
    own = session.execute(called.where(Round.set_id == found.id)).all()
    if found.created_by in {reader for reader, _, _ in own}:
        yield f"{found.created_by} chose the slides, and also read them."
    last_calls = {reader: at or 0 for reader, _, at in sorted(own, key=lambda row: row.called_at)}
    is_look = (
        AuditEvent.action.in_([VIEW_CALLS, VIEW_REPORT]),
        AuditEvent.detail["reading_set"].as_integer() == found.id,
    )
    for reader in sorted(last_calls.keys() - {found.created_by}):
        before = select(AuditEvent.id).filter_by(actor=reader).where(AuditEvent.at < last_calls[reader], *is_look)
        if session.scalar(before.limit(1)):
            yield f"{reader} saw the set's answers before reading it."
    scan_ids = select(SetSlide.scan_id).filter_by(set_id=found.id)
    signed = select(Signature.signer, Scan.id, Signature.signed_at).join(Scan, Scan.case_id == Signature.case_id)
    looks: dict[tuple[str, str], list[float]] = {}
    for query in called.where(SetSlide.scan_id.in_(scan_ids)), signed.where(Scan.id.in_(scan_ids)):
        for reader, scan_id, at in session.execute(query):
            looks.setdefault((reader, scan_id), []).append(at or 0)
    recent = Counter(
        reader
        for reader, scan_id, at in own
        if any(0 < (at or 0) - earlier < WASHOUT_DAYS * DAY_S for earlier in looks.get((reader, scan_id), ()))
    )
    for reader, count in sorted(recent.items()):
        yield f"{reader} gave {counted(count, 'call')} within {WASHOUT_DAYS} days of reading or signing the same slide."
