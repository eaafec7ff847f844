"""Tells a client which cases have changed since its last call.

A number drawn by the writer would not do: transactions commit in another order, so a client could pass a number that
appears later. Instead every write to a case only sets `is_changed`. Readers number the committed changes, one reader
at a time, so the numbers appear in order and no writer waits for another.
"""

import time
from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import Select, func, select, update
from sqlalchemy.orm import Session

from cytotriage.cases.db.case_tables import Case
from cytotriage.cases.db.database import Database, has_passed, lock
from cytotriage.cases.db.record_tables import Restore
from cytotriage.cases.summaries import CLAIM_S
from cytotriage.common.errors import Refusal, require

_CHANGED = select(Case.id).filter_by(is_changed=True)
_START_AGAIN = "since this token was given. Forget every case, and start with no token."


class ChangePosition(NamedTuple):
    restore_id: int
    """Identifies the latest restore, after which the same numbers are given to other changes."""
    is_blinded: int
    """1 in blinded mode. Switching it changes what the reader may see of every case."""
    number: int


def changed_cases(
    database: Database, after: ChangePosition | None, size: int, *, is_blinded: bool
) -> tuple[Sequence[Case], ChangePosition]:
    """Returns up to `size` cases that changed after a position, and the next position. None is before every case."""
    with database.querying() as session:
        restore_id = session.scalar(select(func.max(Restore.first_case_id))) or 0
        after = after or ChangePosition(restore_id, int(is_blinded), 0)
        is_known = after.restore_id == restore_id and after.number <= _last_number(session)
        require(is_known, f"The database was restored {_START_AGAIN}", Refusal.NOT_READY)
        require(after.is_blinded == is_blinded, f"Blinded mode was switched {_START_AGAIN}", Refusal.NOT_READY)
        has_unnumbered = session.scalar(select(_CHANGED.exists() | _lapsed_claims().exists()))
    if has_unnumbered:
        with database.writing() as session:
            _number_changes(session, size)
    with database.querying() as session:
        later = select(Case).where(Case.change_number > after.number).order_by(Case.change_number)
        cases = session.scalars(later.limit(size)).all()
    return cases, after._replace(number=cases[-1].change_number) if cases else after


def _number_changes(session: Session, count: int) -> None:
    """Ends the claims that have lapsed, which no write has marked, and numbers up to `count` changed cases."""
    lock(session, "changes")
    if lapsed_ids := _try_to_lock(session, _lapsed_claims()):
        session.execute(update(Case).where(Case.id.in_(lapsed_ids)).values(claimed_by=None, claimed_until=0))
    case_ids = _try_to_lock(session, _CHANGED.limit(count))
    numbered = enumerate(case_ids, _last_number(session) + 1)
    if rows := [{"id": case_id, "change_number": number, "is_changed": False} for number, case_id in numbered]:
        session.execute(update(Case), rows)


def _lapsed_claims() -> Select[int]:
    return select(Case.id).where(Case.claimed_by > "", has_passed(Case.claimed_until, time.time(), CLAIM_S))


def _try_to_lock(session: Session, case_ids: Select[int]) -> Sequence[int]:
    """Locks these cases. One that is locked already is left for a later call, since waiting for it could deadlock."""
    return session.scalars(case_ids.with_for_update(key_share=True, skip_locked=True)).all()


def _last_number(session: Session) -> int:
    return session.scalar(select(func.max(Case.change_number))) or 0
