"""Finding cases and scans, and claiming a case so that two people do not read it."""

import time
from collections.abc import Sequence

from sqlalchemy import ColumnElement, func, or_, select, tuple_
from sqlalchemy.orm import Session

from cytotriage.cases import audit, deliveries
from cytotriage.cases.people import Person, Role
from cytotriage.cases.status import CALLS, ERA_S, find_case
from cytotriage.cases.summaries import claimant
from cytotriage.cases.tables import UNFINISHED, UNLISTED, Case, Scan, State, Status
from cytotriage.cloud.manifest import MAX_ACCESSION_LENGTH, normal_accession
from cytotriage.errors import Refusal, RefusedError
from cytotriage.v1.cases_pb2 import ListCasesRequest

CLAIM_S = 300
_LISTED = [status for status in Status if status != Status.EMPTY]
_COUNTED = [status for status in _LISTED if status != Status.SIGNED]
_OF_OPEN_CASE = ~select(Case.id).where(Case.id == Scan.case_id, Case.status == Status.SIGNED).exists()
# Each queue is one or more sets that do not overlap, so that each can be counted through an index.
SCAN_QUEUES: dict[str, list[ColumnElement[bool]]] = {
    "in_progress": [Scan.state.in_(UNFINISHED)],
    "problems": [Scan.state.in_([State.FAILED, State.REFUSED]) & ~Scan.is_dismissed & _OF_OPEN_CASE],
    "unmatched": [
        Scan.case_id.is_(None) & (Scan.state != State.DUPLICATE) & ~Scan.is_dismissed,
        Scan.case_id.in_(select(Case.id).filter_by(status=Status.NOT_ORDERED)),
    ],
}


def list_cases(
    session: Session, person: Person, request: ListCasesRequest, size: int, after: tuple[float, int] | None
) -> tuple[list[Case], Sequence[Case]]:
    """The whole matches of a search, which head the first page, and then a page of the others."""
    if not {*request.statuses} <= {*_LISTED} or request.machine_call not in ("", *CALLS):
        raise RefusedError(Refusal.BAD_INPUT, f"The statuses are {', '.join(_LISTED)}; the calls {', '.join(CALLS)}.")
    query = select(Case).where(Case.status.in_(request.statuses) if request.statuses else Case.status != Status.EMPTY)
    if request.machine_call:
        query = query.filter_by(machine_call=request.machine_call)
    if request.for_me:
        query = query.where(_awaits(person))
    whole: list[Case] = []
    if request.search.strip():
        text = normal_accession(request.search.strip()[:MAX_ACCESSION_LENGTH])
        # A barcode may add a slide's number. `C12` is no match for `C123`, which is another patient's.
        starts = [text, *(text[:end] for end in range(1, len(text)) if not text[end].isalnum())]
        whole = (
            []
            if after
            else list(session.scalars(query.where(Case.accession.in_(starts)).order_by(Case.accession.desc())))
        )
        query = query.where(Case.accession.contains(text or "\n", autoescape=True), Case.accession != text)
    if after:
        query = query.where(tuple_(Case.rank, Case.id) > after)
    return whole, session.scalars(query.order_by(Case.rank, Case.id).limit(size)).all()


def list_scans(session: Session, queue: str, size: int, after: tuple[float, str] | None) -> Sequence[Scan]:
    if queue not in ("", *SCAN_QUEUES):
        raise RefusedError(Refusal.BAD_INPUT, f"The queues are {', '.join(SCAN_QUEUES)}.")
    query = select(Scan).where(or_(*SCAN_QUEUES[queue]) if queue else Scan.state.not_in(UNLISTED))
    if after:
        query = query.where(tuple_(Scan.received_at, Scan.id) > after)
    return session.scalars(query.order_by(Scan.received_at, Scan.id).limit(size)).all()


def counts(session: Session) -> dict[str, int]:
    by_status = select(Case.status, func.count()).where(Case.status.in_(_COUNTED)).group_by(Case.status)
    by_queue = {
        queue: sum(session.execute(select(func.count()).select_from(Scan).where(part)).scalar_one() for part in parts)
        for queue, parts in SCAN_QUEUES.items()
    }
    by_queue["undelivered"] = deliveries.count_problems(session)
    return {status.value: 0 for status in _COUNTED} | dict(session.execute(by_status).all()) | by_queue


def claim(session: Session, person: Person, case_id: int) -> None:
    case = find_case(session, case_id, for_changing=True)
    require_unclaimed(case, person.name)
    if not claimant(case):
        audit.record(session, person.name, "claim", case.id)
    case.claimed_by, case.claimed_until = person.name, time.time() + CLAIM_S


def claim_next(session: Session, person: Person) -> int | None:
    first = select(Case.id).where(_awaits(person)).order_by(Case.rank, Case.id).limit(1)
    case_id = session.scalar(first.with_for_update(key_share=True, skip_locked=True))
    release(session, person, Case.id != (case_id or 0))
    if case_id:
        claim(session, person, case_id)
    return case_id


def release(session: Session, person: Person, which: ColumnElement[bool]) -> None:
    """One that is locked is left to lapse, since waiting for it could deadlock."""
    held = select(Case).where(Case.claimed_by == person.name, which).with_for_update(key_share=True, skip_locked=True)
    for case in session.scalars(held).all():
        case.claimed_by, case.claimed_until = None, 0
        audit.record(session, person.name, "release", case.id)


def require_unclaimed(case: Case, name: str) -> None:
    if claimant(case) not in (None, name):
        raise RefusedError(Refusal.CONFLICT, f"{case.claimed_by} is reading this case.")


def _awaits(person: Person) -> ColumnElement[bool]:
    second = [Status.TO_REREAD, *[Status.TO_COUNTERSIGN] * (Role.PATHOLOGIST in person.roles)]
    is_due = (Case.status == Status.TO_READ) | Case.status.in_(second) & (Case.last_signer != person.name)
    if person.is_blinded:
        is_due &= ~Case.is_methylation_only
    is_free = (Case.claimed_until < time.time()) | (Case.claimed_by == person.name)
    return is_due & is_free & (Case.rank < ERA_S)  # the last ends the search before the signed cases
