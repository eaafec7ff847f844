"""Lists cases and scans, and lets a reader claim a case so that two people do not read it at once."""

import math
import time
from collections.abc import Collection, Sequence
from typing import TypeAlias

from sqlalchemy import ColumnElement, CompoundSelect, bindparam, func, literal, or_, select, tuple_, union_all
from sqlalchemy.orm import Session

from cytotriage.cases import audit
from cytotriage.cases.db.case_tables import UNFINISHED, UNLISTED, Case, Scan, Scanner, ScanState, Status
from cytotriage.cases.db.database import DAY_S, has_passed
from cytotriage.cases.db.review_tables import Signature
from cytotriage.cases.delivery import outbox
from cytotriage.cases.orders.patients import matching_case_ids
from cytotriage.cases.status import RANK_GROUP_S, find_case
from cytotriage.cases.summaries import CLAIM_S, claimant
from cytotriage.cases.users import Person, Role
from cytotriage.common.calls import CALLS
from cytotriage.common.errors import Refusal, require
from cytotriage.common.identifiers import barcode_accessions
from cytotriage.common.phrases import counted
from cytotriage.runtime.storage.manifest import MAX_ACCESSION_LENGTH, normal_accession
from cytotriage.v1.cases_pb2 import ListCasesRequest

Place: TypeAlias = tuple[float, int]
"""A case's rank and id."""

_LISTED = [status for status in Status if status != Status.EMPTY]
_COUNTED = [status for status in _LISTED if status != Status.SIGNED]
_OF_OPEN_CASE = ~select(Case.id).where(Case.id == Scan.case_id, Case.status == Status.SIGNED).exists()
# Each queue is one or more sets that do not overlap, so that each can be counted through an index.
SCAN_QUEUES: dict[str, list[ColumnElement[bool]]] = {
    "in_progress": [Scan.state.in_(UNFINISHED)],
    "problems": [Scan.state.in_([ScanState.FAILED, ScanState.REFUSED]) & ~Scan.is_dismissed & _OF_OPEN_CASE],
    "unmatched": [
        Scan.case_id.is_(None)
        & (Scan.state != ScanState.DUPLICATE)
        & ~Scan.is_dismissed
        & Scan.manifest_sha256.is_not(None),
        Scan.case_id.in_(select(Case.id).filter_by(status=Status.NOT_ORDERED)),
    ],
}
DISMISSED = "dismissed"
_IS_DISMISSED = Scan.case_id.is_(None) & Scan.is_dismissed & ~Scan.is_control & Scan.state.not_in(UNLISTED)
_AWAITED = Case.status.in_([Status.AWAITING_SCAN, Status.AWAITING_PLATE])
# One statement, built once, since every open worklist asks every few seconds.
_COUNTS: CompoundSelect[int, str] = union_all(
    select(func.count(), Case.status).where(Case.status.in_(_COUNTED)).group_by(Case.status),
    *(
        select(func.count(), literal(queue)).select_from(Scan).where(part)
        for queue, parts in SCAN_QUEUES.items()
        for part in parts
    ),
    *(each.add_columns(literal("undelivered")) for each in (outbox.COUNT_STUCK, outbox.COUNT_DISPUTES)),
    select(func.count(), literal("urgent_awaited")).where(_AWAITED, Case.rank < RANK_GROUP_S),
    # Silent scanners are not counted, since a scanner's PC may be off for the night.
    select(func.count(), literal("stuck_scanners")).where(
        Scanner.problem != "", Scanner.heard_at > bindparam("late_before")
    ),
)


def list_cases(
    session: Session, person: Person, request: ListCasesRequest, size: int, after: Place | None
) -> tuple[list[Case], Place | None]:
    """Returns a page of cases, and where the next page begins. Exact matches of a search come first."""
    is_known = {*request.statuses} <= {*_LISTED} and request.machine_call in ("", *CALLS)
    require(is_known, f"The statuses are {', '.join(_LISTED)}; the calls {', '.join(CALLS)}.")
    wanted = [Case.status.in_(request.statuses) if request.statuses else Case.status != Status.EMPTY]
    if request.machine_call:
        wanted.append(Case.machine_call == request.machine_call)
    if request.for_me:
        wanted.append(_is_waiting_for(person))
    exact: list[Case] = []
    if request.search.strip():
        text = normal_accession(request.search.strip()[:MAX_ACCESSION_LENGTH])
        named = select(Case).where(*wanted, Case.accession.in_(barcode_accessions(text)))
        if not after and len(exact := [*session.scalars(named.order_by(Case.accession.desc()))]) >= size:
            return exact, (-math.inf, 0)  # so a barcode opens its case without a pass over every accession
        of_patient = Case.id.in_(matching_case_ids(request.search))
        wanted = [Case.accession.contains(text or "\n", autoescape=True) | of_patient, Case.accession != text, *wanted]
    if after:
        wanted.append(tuple_(Case.rank, Case.id) > after)
    page = session.scalars(select(Case).where(*wanted).order_by(Case.rank, Case.id).limit(size + 1)).all()
    return [*exact, *page[:size]], (page[size - 1].rank, page[size - 1].id) if len(page) > size else None


def list_scans(session: Session, queue: str, size: int, after: tuple[float, str] | None) -> Sequence[Scan]:
    queues = SCAN_QUEUES | {DISMISSED: [_IS_DISMISSED]}
    require(queue in ("", *queues), f"The queues are {', '.join(queues)}.")
    query = select(Scan).where(or_(*queues[queue]) if queue else Scan.state.not_in(UNLISTED)).limit(size)
    place = tuple_(Scan.received_at, Scan.id)
    if queue == DISMISSED:  # it only grows, so the newest come first
        query = query.order_by(Scan.received_at.desc(), Scan.id.desc())
        return session.scalars(query.where(place < after) if after else query).all()
    query = query.order_by(Scan.received_at, Scan.id)
    return session.scalars(query.where(place > after) if after else query).all()


def counts(session: Session) -> dict[str, int]:
    totals = dict.fromkeys(map(str, _COUNTED), 0)
    for count, name in session.execute(_COUNTS, {"late_before": time.time() - outbox.LATE_S}):
        totals[name] = totals.get(name, 0) + count
    return totals


def claim(session: Session, person: Person, case_id: int) -> None:
    case = find_case(session, case_id, for_changing=True)
    require_unclaimed(case, person.name)
    if not claimant(case):
        audit.record(session, person.name, "claim", case.id)
    case.claimed_by, case.claimed_until = person.name, time.time() + CLAIM_S


def claim_next(session: Session, person: Person) -> int | None:
    first = select(Case.id).where(_is_waiting_for(person)).order_by(Case.rank, Case.id).limit(1)
    case_id = session.scalar(first.with_for_update(key_share=True, skip_locked=True))
    release(session, person, Case.id != (case_id or 0))
    if case_id:
        claim(session, person, case_id)
    return case_id


def release(session: Session, person: Person, which: ColumnElement[bool], holder: str = "") -> None:
    """Ends the person's claims, or `holder`'s. A locked case's claim is left to lapse, as waiting could deadlock."""
    holder = holder or person.name
    require(holder == person.name or Role.ADMIN in person.roles, "Only an administrator can end another's claim.")
    held = select(Case).where(Case.claimed_by == holder, which).with_for_update(key_share=True, skip_locked=True)
    for case in session.scalars(held).all():
        case.claimed_by, case.claimed_until = None, 0
        audit.record(session, person.name, "release", case.id, claimed_by=holder)


def require_unclaimed(case: Case, name: str) -> None:
    require(claimant(case) in (None, name), f"{case.claimed_by} is reading this case.", Refusal.CONFLICT)


def require_within_limit(session: Session, person: Person, max_slides: int, scan_ids: Collection[str]) -> None:
    """Refuses if these scans would exceed the reader's limit for 24 hours. Every step counts, and 0 is no limit."""
    if max_slides:
        recent = select(Signature.evidence).where(Signature.signed_at > time.time() - DAY_S)
        read = {scan_id for ids in session.scalars(recent.filter_by(signer=person.name)) for scan_id in ids}
        limit = f"You have signed {counted(len(read), 'slide')} in 24 hours, and the laboratory allows {max_slides:,}."
        require(len(read.union(scan_ids)) <= max(max_slides, len(read)), limit, Refusal.NOT_READY)


def _is_waiting_for(person: Person) -> ColumnElement[bool]:
    second = [Status.TO_REREAD, *[Status.TO_COUNTERSIGN] * (Role.PATHOLOGIST in person.roles)]
    is_due = (Case.status == Status.TO_READ) | Case.status.in_(second) & (Case.last_signer != person.name)
    if Role.BLINDED in person.roles:  # a second reading may need what blinded mode hides
        is_due &= Case.status == Status.TO_READ
    if person.is_blinded:
        is_due &= ~Case.is_methylation_only
    is_free = or_(has_passed(Case.claimed_until, time.time(), CLAIM_S), Case.claimed_by == person.name)
    return is_due & is_free & (Case.rank < RANK_GROUP_S)  # the rank ends the search before the signed cases
