"""Makes, closes and deletes reading sets, and invites their readers.

A set writes only to its own tables and to the audit trail. That is why it changes no case, tally or chart.
"""

import random
import time
from collections.abc import Sequence

from sqlalchemy import ColumnElement, Select, delete, select
from sqlalchemy.orm import Session

from cytotriage.cases import audit
from cytotriage.cases.db.case_tables import Case, Scan, Status
from cytotriage.cases.db.database import lock
from cytotriage.cases.db.reading_tables import KeySource, Reading, ReadingSet, Round, SetSlide
from cytotriage.cases.db.review_tables import User
from cytotriage.cases.reading_sets.slide_lists import ListedScan, find_scans, require_no_problems
from cytotriage.cases.summaries import scan_summaries
from cytotriage.cases.users import READERS, Person, Role
from cytotriage.common.calls import CALLS
from cytotriage.common.errors import Refusal, RefusedError, require
from cytotriage.runtime.storage.manifest import new_id
from cytotriage.v1.scans_pb2 import AnalysisSummary

_MAX_NAME_LENGTH = 100


def lock_sets(session: Session) -> None:
    """Takes the one lock for every change to any set. Lock scans before it, as an erasure does."""
    lock(session, "reading sets")


def is_organiser(person: Person) -> bool:
    return bool(person.roles & {Role.PATHOLOGIST, Role.ADMIN})


def may_see_key(session: Session, person: Person, reading_set: ReadingSet) -> bool:
    """Returns whether a person may see the key and the calls. Readers wait, since they may yet have another round."""
    is_reader = session.scalar(select(Round.id).filter_by(set_id=reading_set.id, reader=person.name)) is not None
    return (is_reader or is_organiser(person)) if reading_set.closed_at else (is_organiser(person) and not is_reader)


def visible_sets(person: Person) -> Select[ReadingSet]:
    sets = select(ReadingSet).order_by(ReadingSet.id.desc())
    invited = select(Round.set_id).filter_by(reader=person.name)
    return sets if is_organiser(person) else sets.where(ReadingSet.id.in_(invited))


def find_set(session: Session, person: Person, set_id: int) -> ReadingSet:
    if found := session.scalar(visible_sets(person).where(ReadingSet.id == set_id)):
        return found
    raise RefusedError(Refusal.NOT_FOUND, "There is no such reading set.")


def require_open(reading_set: ReadingSet) -> None:
    require(not reading_set.closed_at, "The reading set is closed.", Refusal.NOT_READY)


def create_set(session: Session, actor: str, name: str, key: str, listed: Sequence[ListedScan]) -> ReadingSet:
    name = " ".join(name.split())
    is_valid = 0 < len(name) <= _MAX_NAME_LENGTH and name.isprintable()
    require(is_valid, f"A set's name has 1 to {_MAX_NAME_LENGTH} printable characters.")
    require(key in {*KeySource}, "The key is signed, glass or empty.")
    scans = find_scans(session, listed)
    calls = _signed_calls(session, listed, scans) if key == KeySource.SIGNED else [each.glass_call for each in listed]
    require(key != KeySource.GLASS or all(calls), "Readings on glass come in a table, with a call for each slide.")
    lock_sets(session)
    is_taken = session.scalar(select(ReadingSet.id).filter_by(name=name))
    require(not is_taken, "There is already a set of that name. Choose another.", Refusal.CONFLICT)
    made = ReadingSet(name=name, key=key, first_slide_count=len(scans), created_by=actor, created_at=time.time())
    session.add(made)
    session.flush()
    # A list is often sorted by its calls, which the numbers must not give away.
    numbers = random.sample(range(1, len(scans) + 1), len(scans))
    for number, scan, call in zip(numbers, scan_summaries(session, scans, with_analyses=True), calls, strict=True):
        slide = SetSlide(set_id=made.id, number=number, scan_id=scan.id, analysis_id=scan.analysis.id, key_call=call)
        slide.machine_call, slide.summary = scan.analysis.call, _without_identity(scan.analysis)
        session.add(slide)
    audit.record(session, actor, "create_reading_set", reading_set=made.id, slides=len(scans), key=key)
    return made


def _signed_calls(session: Session, listed: Sequence[ListedScan], scans: Sequence[Scan]) -> list[str | None]:
    """Returns each scan's signed call. A case that is open again has none, since its report is in doubt."""
    signed = select(Case.id, Case.signed_call).where(Case.status == Status.SIGNED, Case.signed_call.in_(CALLS))
    by_case = dict(session.execute(signed.where(Case.id.in_([scan.case_id for scan in scans]))).all())
    calls = [by_case.get(scan.case_id or 0) for scan in scans]
    require_no_problems([f"{each.name} is not signed" for each, call in zip(listed, calls, strict=True) if not call])
    return calls


def _without_identity(summary: AnalysisSummary) -> bytes:
    summary.ClearField("id")
    summary.ClearField("earlier_calls")
    summary.slide.ClearField("sha256")
    for example in (*summary.brown_examples, *summary.red_examples):
        example.ClearField("analysis_id")
    return summary.SerializeToString()


def possible_readers(session: Session) -> dict[str, Person]:
    people = map(Person.of, session.scalars(select(User).order_by(User.name)))
    return {person.name: person for person in people if person and person.roles & READERS}


def unread() -> Select[str]:
    """Selects the ids of the readings that can still be read, in the order in which they come."""
    readable = select(Reading.id).join(Round).join(SetSlide, SetSlide.id == Reading.slide_id).join(Scan)
    return readable.where(Reading.call.is_(None), Scan.images_removed_at.is_(None)).order_by(Reading.id)


def invite(session: Session, person: Person, set_id: int, reader_name: str, *, is_assisted: bool) -> Round:
    lock_sets(session)
    require_open(reading_set := find_set(session, person, set_id))
    if not (reader := possible_readers(session).get(reader_name.strip().lower())):
        raise RefusedError(Refusal.BAD_INPUT, "A reader must be a user with the role reviewer or pathologist.")
    is_barred = is_assisted and Role.BLINDED in reader.roles
    require(not is_barred, f"{reader.name} is kept in blinded mode, and can read only without the machine's help.")
    own = Round.set_id == set_id, Round.reader == reader.name
    is_invited = session.scalar(select(Round.id).where(*own, Round.is_assisted == is_assisted))
    require(not is_invited, f"{reader.name} is already invited to read it in that way.", Refusal.CONFLICT)
    is_reading = session.scalar(unread().where(*own).limit(1))
    require(not is_reading, f"{reader.name} must first finish their other round.", Refusal.NOT_READY)
    session.add(started := Round(set_id=reading_set.id, reader=reader.name, is_assisted=is_assisted))
    session.flush()
    slide_ids = session.scalars(select(SetSlide.id).filter_by(set_id=set_id)).all()
    session.add_all(Reading(id=new_id(), round_id=started.id, slide_id=slide_id) for slide_id in slide_ids)
    audit.record(session, person.name, "invite_reader", reading_set=set_id, reader=reader.name, assisted=is_assisted)
    return started


def withdraw(session: Session, person: Person, round_id: int) -> None:
    lock_sets(session)
    if not (found := session.get(Round, round_id)):
        raise RefusedError(Refusal.NOT_FOUND, "There is no such round.")
    has_calls = _has_calls(session, Round.id == round_id)
    require(not has_calls, f"{found.reader} has given calls, which stay in the set.", Refusal.NOT_READY)
    audit.record(session, person.name, "withdraw_reader", reading_set=found.set_id, reader=found.reader)
    session.execute(delete(Reading).filter_by(round_id=round_id))
    session.delete(found)


def close_set(session: Session, person: Person, set_id: int) -> None:
    lock_sets(session)
    if not (found := find_set(session, person, set_id)).closed_at:
        found.closed_at = time.time()
        audit.record(session, person.name, "close_reading_set", reading_set=set_id)


def delete_set(session: Session, person: Person, set_id: int, reason: str) -> None:
    audit.require_reason(reason)
    lock_sets(session)
    found = find_set(session, person, set_id)
    is_in_use = not found.closed_at and _has_calls(session, Round.set_id == set_id)
    require(not is_in_use, "The set is being read. Close it first.", Refusal.NOT_READY)
    remove_slides(session, SetSlide.set_id == set_id)
    session.execute(delete(Round).filter_by(set_id=set_id))
    session.delete(found)
    audit.record(session, person.name, "delete_reading_set", reading_set=set_id, reason=reason.strip())


def _has_calls(session: Session, rounds: ColumnElement[bool]) -> bool:
    return session.scalar(select(Reading.id).join(Round).where(rounds, Reading.call.is_not(None)).limit(1)) is not None


def remove_slides(session: Session, chosen: ColumnElement[bool]) -> None:
    """Takes slides out of their sets, with their keys and every reading of them."""
    lock_sets(session)
    session.execute(delete(Reading).where(Reading.slide_id.in_(select(SetSlide.id).where(chosen))))
    session.execute(delete(SetSlide).where(chosen))


def scans_in_open_sets() -> Select[str]:
    """Selects the ids of the scans that expiry must wait for."""
    return select(SetSlide.scan_id).join(ReadingSet).where(ReadingSet.closed_at.is_(None))
