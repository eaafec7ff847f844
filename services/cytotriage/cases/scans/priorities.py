"""Decides which analyses go first: those of urgent cases, then those of new scans, then repeats."""

from sqlalchemy import ScalarSelect, case, select, update
from sqlalchemy.orm import InstrumentedAttribute

from cytotriage.cases.db.case_tables import Analysis, Case, Priority, Scan, Task, TaskState
from cytotriage.cases.db.database import Database, batches
from cytotriage.runtime.service import PeriodicTask


def priority_of(analysis_id: int | InstrumentedAttribute[int]) -> ScalarSelect[int]:
    # A case stays marked as urgent for good, but nobody waits for a repeat once its report is out.
    is_urgent = Case.is_urgent & (~Analysis.is_repeat | Case.signed_call.is_(None))
    priority = case((is_urgent, Priority.URGENT), (Analysis.is_repeat, Priority.REPEAT), else_=Priority.NEW)
    joined = select(priority).select_from(Analysis).join(Scan).outerjoin(Case)
    return joined.where(Analysis.id == analysis_id).correlate(Task).scalar_subquery()


def priority_updates(database: Database) -> PeriodicTask:
    def follow_urgency() -> None:
        update_priorities(database)

    return PeriodicTask(follow_urgency, 1)


def update_priorities(database: Database) -> None:
    """Moves the queued tasks of a case that has become urgent, or is no longer. They are then sent again."""
    wanted = priority_of(Task.analysis_id)
    outdated = select(Task.id).where(Task.state == TaskState.QUEUED, Task.priority != wanted)
    # Only open, urgent cases rank below zero. Starting from them keeps the cost apart from the size of the backlog.
    urgent = select(Analysis.id).join(Scan).join(Case).where(Case.rank < 0)
    with database.querying() as session:
        kinds = Task.priority == Priority.URGENT, Task.analysis_id.in_(urgent)
        task_ids = [each for kind in kinds for each in session.scalars(outdated.where(kind))]
    for some in batches(task_ids):
        with database.writing() as session:
            unlocked = outdated.where(Task.id.in_(some)).with_for_update(skip_locked=True, of=Task)
            moved = update(Task).where(Task.id.in_(session.scalars(unlocked).all()))
            session.execute(moved.values(priority=wanted, sent_at=None))
