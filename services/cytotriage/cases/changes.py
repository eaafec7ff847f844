"""Tells a client which cases have changed since its last call.

A number drawn by the writer would not do: transactions commit in another order, so a client could pass a number that
appears later. Instead every write to a case only sets `is_changed`. Readers number the committed changes, one reader
at a time, so the numbers appear in order and no writer waits for another.
"""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import func, select, update
from sqlalchemy.orm import Session

from cytotriage.cases.db.case_tables import Case
from cytotriage.cases.db.database import Database, lock
from cytotriage.cases.db.record_tables import Restore
from cytotriage.common.errors import Refusal, require

_CHANGED = select(Case.id).filter_by(is_changed=True)


class ChangePosition(NamedTuple):
    restore_id: int
    """Identifies the latest restore, after which the same numbers are given to other changes."""
    number: int


def changed_cases(database: Database, after: ChangePosition | None, size: int) -> tuple[Sequence[Case], ChangePosition]:
    """Returns up to `size` cases that changed after a position, and the next position. None is before every case."""
    with database.querying() as session:
        restore_id = session.scalar(select(func.max(Restore.first_case_id))) or 0
        after = after or ChangePosition(restore_id, 0)
        is_known = after.restore_id == restore_id and after.number <= _last_number(session)
        problem = "The database was restored since this token was given. Forget every case, and start with no token."
        require(is_known, problem, Refusal.NOT_READY)
        has_unnumbered = session.scalar(_CHANGED.limit(1)) is not None
    if has_unnumbered:
        with database.writing() as session:
            _number_changes(session, size)
    with database.querying() as session:
        later = select(Case).where(Case.change_number > after.number).order_by(Case.change_number)
        cases = session.scalars(later.limit(size)).all()
    return cases, ChangePosition(restore_id, cases[-1].change_number) if cases else after


def _number_changes(session: Session, count: int) -> None:
    """A case that is locked is left for a later call, since waiting for it could deadlock."""
    lock(session, "changes")
    case_ids = session.scalars(_CHANGED.limit(count).with_for_update(key_share=True, skip_locked=True)).all()
    numbered = enumerate(case_ids, _last_number(session) + 1)
    if rows := [{"id": case_id, "change_number": number, "is_changed": False} for number, case_id in numbered]:
        session.execute(update(Case), rows)


def _last_number(session: Session) -> int:
    return session.scalar(select(func.max(Case.change_number))) or 0
