"""Turns reading sets into the API's messages, with only what the caller may see."""

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from cytotriage.cases.db.case_tables import Case, Scan
from cytotriage.cases.db.database import grouped
from cytotriage.cases.db.reading_tables import Reading, ReadingSet, Round, SetSlide
from cytotriage.cases.reading_sets.reading import next_reading_id
from cytotriage.cases.reading_sets.sets import is_organiser, may_see_key
from cytotriage.cases.summaries import timestamp
from cytotriage.cases.users import Person
from cytotriage.v1.reading_sets_pb2 import ReadingSetSummary, ReadingSummary, RoundSummary, SetSlideSummary


def set_summary(session: Session, person: Person, reading_set: ReadingSet) -> ReadingSetSummary:
    rounds = session.scalars(select(Round).filter_by(set_id=reading_set.id).order_by(Round.id)).all()
    shown = (each for each in rounds if is_organiser(person) or each.reader == person.name)
    return ReadingSetSummary(
        id=reading_set.id,
        name=reading_set.name,
        key=reading_set.key,
        slides=slide_count(session, reading_set),
        created_by=reading_set.created_by,
        created_at=timestamp(reading_set.created_at),
        closed_at=timestamp(reading_set.closed_at),
        rounds=[round_summary(session, person, reading_set, each) for each in shown],
    )


def slide_count(session: Session, reading_set: ReadingSet) -> int:
    return session.scalar(select(func.count()).where(SetSlide.set_id == reading_set.id)) or 0


def round_summary(session: Session, person: Person, reading_set: ReadingSet, of_round: Round) -> RoundSummary:
    may_read = of_round.reader == person.name and not reading_set.closed_at
    return RoundSummary(
        id=of_round.id,
        reader=of_round.reader,
        assisted=of_round.is_assisted,
        called=session.scalar(select(func.count(Reading.call)).where(Reading.round_id == of_round.id)),
        next_reading_id=next_reading_id(session, of_round) if may_read else "",
    )


def slide_summaries(session: Session, person: Person, reading_set: ReadingSet) -> list[SetSlideSummary]:
    if not may_see_key(session, person, reading_set):
        return []
    called = select(Reading).join(Round).where(Round.set_id == reading_set.id, Reading.call.is_not(None))
    called = called if is_organiser(person) else called.where(Round.reader == person.name)
    readings = grouped(session.scalars(called.order_by(Round.id)), "slide_id")
    slides = select(SetSlide, Case.id, Case.accession).select_from(SetSlide).join(Scan).outerjoin(Case)
    slides = slides.where(SetSlide.set_id == reading_set.id).order_by(SetSlide.number)
    summaries = []
    for slide, case_id, accession in session.execute(slides):
        summary = SetSlideSummary(
            number=slide.number,
            key_call=slide.key_call,
            machine_call=None if person.is_blinded else slide.machine_call,
            readings=map(_reading_summary, readings[slide.id]),
        )
        if is_organiser(person):
            summary.MergeFrom(SetSlideSummary(case_id=case_id, accession=accession, scan_id=slide.scan_id))
        summaries.append(summary)
    return summaries


def _reading_summary(reading: Reading) -> ReadingSummary:
    return ReadingSummary(**{name: getattr(reading, name) for name in ReadingSummary.DESCRIPTOR.fields_by_name})
