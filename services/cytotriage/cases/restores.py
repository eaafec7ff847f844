"""Guards a restored database, which knows nothing of what happened after its backup."""

import time
from collections.abc import Sequence
from datetime import UTC, datetime

from sqlalchemy import delete, func, select, update
from sqlalchemy.orm import Session

from cytotriage.cases import audit
from cytotriage.cases.db.case_tables import ERASED, Case
from cytotriage.cases.db.record_tables import Restore
from cytotriage.cases.db.review_tables import Announcement, Credential, DeliveryState, Signature, User
from cytotriage.cases.delivery.outbox import UNDELIVERED
from cytotriage.cases.status import CaseContents
from cytotriage.common.errors import Refusal, RefusedError

_IDS_COUNT_FROM = datetime(2020, 1, 1, tzinfo=UTC).timestamp()
_ASK = "Ask the receiver what it has, then send or discard this."
_MAY_HAVE_GONE = {"state": DeliveryState.REJECTED, "last_error": f"A restore may have lost a later report. {_ASK}"}
_MAY_REPEAT = {"state": DeliveryState.REJECTED, "last_error": f"A restore may have lost an earlier report. {_ASK}"}


def note_restore(session: Session, *, is_live: bool) -> int:
    """Records a restore, revokes all credentials, and stops undelivered announcements. Returns how many it stopped."""
    session.execute(delete(Credential))  # a credential revoked since the backup would be valid again
    session.execute(update(User).values(password_hash=None))  # and so would a password that was reset
    session.execute(update(Restore).values(is_practice=False))  # only the latest restore counts
    first_case_id = _skip_lost_case_ids(session) + 1
    session.add(Restore(restored_at=time.time(), first_case_id=first_case_id, is_practice=not is_live))
    stopped = update(Announcement).where(UNDELIVERED).values(is_claimed=False, **_MAY_HAVE_GONE)
    return len(session.scalars(stopped.returning(Announcement.id)).all())


def is_practice(session: Session) -> bool:
    return bool(session.scalar(select(Restore.is_practice).filter_by(is_practice=True)))


def require_live(session: Session, consequence: str) -> None:
    """Refuses if this database is a practice copy of a backup."""
    if is_practice(session):
        fix = "If it replaces the original, stop the original and run `cytotriage restore --live`."
        raise RefusedError(Refusal.NOT_READY, f"This is a practice copy of a backup, so {consequence}. {fix}")


def go_live(session: Session, actor: str) -> bool:
    """Makes a practice copy the live database. Returns whether it was a practice copy."""
    ended = update(Restore).filter_by(is_practice=True).values(is_practice=False).returning(Restore.restored_at)
    if was_practice := bool(session.scalars(ended).all()):
        audit.record(session, actor, "go_live")
    return was_practice


def hold_after_restore(
    session: Session, case: Case, contents: CaseContents, signatures: Sequence[Signature]
) -> dict[str, str]:
    """Returns the columns that stop a new announcement, if a restore may have lost an earlier report of its case."""
    if not (restore := session.scalar(select(Restore).order_by(Restore.restored_at.desc()).limit(1))):
        return {}
    existed = any(scan.scanned_at < restore.restored_at for scan in contents.scans)
    existed |= contents.is_methylation_only and case.id < restore.first_case_id
    was_released_since = any(each.report_id and each.signed_at > restore.restored_at for each in signatures)
    return _MAY_REPEAT if existed and not was_released_since else {}


def _skip_lost_case_ids(session: Session) -> int:
    """Skips the case ids that may have been used after the backup, since other systems know them as other patients.

    The next id comes from the clock, because no laboratory adds more than one case a second.
    """
    last_id = max(1 + (session.scalar(select(func.max(Case.id))) or 0), round(time.time() - _IDS_COUNT_FROM))
    session.add(Case(id=last_id, accession=f"{ERASED} {last_id}", is_expected=False))  # SQLite goes on from the highest
    if session.get_bind().dialect.name == "postgresql":
        session.execute(select(func.setval(func.pg_get_serial_sequence("cases", "id"), last_id)))
    return last_id
