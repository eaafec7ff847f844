"""What a restored database must not do: it has forgotten all that happened after its backup."""

import time
from collections.abc import Sequence
from datetime import UTC, datetime

from sqlalchemy import delete, func, select, update
from sqlalchemy.orm import Session

from cytotriage.cases import audit
from cytotriage.cases.db.case_tables import ERASED, Case
from cytotriage.cases.db.record_tables import Restore
from cytotriage.cases.db.review_tables import Announcement, Credential, Delivery, Signature
from cytotriage.cases.delivery.deliveries import UNDELIVERED
from cytotriage.cases.status import Evidence
from cytotriage.common.errors import Refusal, RefusedError

_IDS_COUNT_FROM = datetime(2020, 1, 1, tzinfo=UTC).timestamp()
_ASK = "Ask the receiver what it has, then send or discard this."
_MAY_HAVE_GONE = {"state": Delivery.REJECTED, "last_error": f"A restore may have lost a later report. {_ASK}"}
_MAY_REPEAT = {"state": Delivery.REJECTED, "last_error": f"A restore may have lost an earlier report. {_ASK}"}


def note_restore(session: Session, *, is_live: bool) -> int:
    """Gives how many announcements now wait for a person."""
    session.execute(delete(Credential))  # one that was revoked since would be valid again
    session.execute(update(Restore).values(is_practice=False))  # only this one counts
    first_case_id = _skip_lost_case_ids(session) + 1
    session.add(Restore(restored_at=time.time(), first_case_id=first_case_id, is_practice=not is_live))
    stopped = update(Announcement).where(UNDELIVERED).values(is_claimed=False, **_MAY_HAVE_GONE)
    return len(session.scalars(stopped.returning(Announcement.id)).all())


def require_live(session: Session, what_is_barred: str) -> None:
    """Refuses for a copy that was restored to practise."""
    if session.scalar(select(Restore.is_practice).filter_by(is_practice=True)):
        fix = "If it replaces the original, stop the original and run `cytotriage restore --live`."
        raise RefusedError(Refusal.NOT_READY, f"This is a practice copy of a backup, so {what_is_barred}. {fix}")


def go_live(session: Session, actor: str) -> bool:
    """Ends the practice. Returns whether this was a practice copy."""
    ended = update(Restore).filter_by(is_practice=True).values(is_practice=False).returning(Restore.restored_at)
    if was_practice := bool(session.scalars(ended).all()):
        audit.record(session, actor, "go_live")
    return was_practice


def first_state(session: Session, case: Case, evidence: Evidence, signatures: Sequence[Signature]) -> dict[str, str]:
    """Of a new report's announcements. They wait if the case could have been signed in the time that was lost."""
    if not (restore := session.scalar(select(Restore).order_by(Restore.restored_at.desc()).limit(1))):
        return {}
    was_there = any(scan.scanned_at < restore.restored_at for scan in evidence.scans)
    was_there |= evidence.is_methylation_only and case.id < restore.first_case_id
    was_asked = any(each.report_id and each.signed_at > restore.restored_at for each in signatures)
    return _MAY_REPEAT if was_there and not was_asked else {}


def _skip_lost_case_ids(session: Session) -> int:
    """Other systems know those as other patients'. The clock outruns any laboratory, whichever backup this is."""
    last_id = max(1 + (session.scalar(select(func.max(Case.id))) or 0), round(time.time() - _IDS_COUNT_FROM))
    session.add(Case(id=last_id, accession=f"{ERASED} {last_id}", is_expected=False))  # SQLite goes on from the highest
    if session.get_bind().dialect.name == "postgresql":
        session.execute(select(func.setval(func.pg_get_serial_sequence("cases", "id"), last_id)))
    return last_id
