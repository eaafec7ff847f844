"""Sends a Celery message for each queued task, and sends it again if Redis has lost it.

A task's row is committed first and its message follows, so a message never names a task that was rolled back.
"""

from contextlib import suppress

from sqlalchemy import ColumnElement, Row, case, func, select, update
from sqlalchemy.orm import Session

from cytotriage.cases.db.case_tables import Analysis, Queue, Stage, Task
from cytotriage.cases.db.database import Database, batches, clock
from cytotriage.common.errors import TransientError
from cytotriage.pipeline.broker import FRESH_SURVEY, FRESH_TASK, RETRY, STEPS_A_PRIORITY, Broker
from cytotriage.pipeline.tasks import TaskMessage, is_ready

_MESSAGES_AT_A_TIME = 100
_STEP = case((Task.attempts > 0, RETRY), (Task.stage == Stage.SURVEY, FRESH_SURVEY), else_=FRESH_TASK)
_CELERY_PRIORITY = (STEPS_A_PRIORITY * Task.priority + _STEP).label("celery_priority")


class TaskSender:
    """Any number of processes may send at once. A message that is sent twice is run once."""

    def __init__(self, database: Database, broker: Broker) -> None:
        self._database, self._broker = database, broker
        self._missed_before: set[Row[int, float | None]] = set()

    def notify(self, queue: Queue, count: int) -> None:
        """Sends the tasks that were just committed. If it cannot, the dispatcher does."""
        with suppress(TransientError):
            self._send(queue, count)

    def send_unsent(self) -> bool:
        """Sends what was queued by the API, by a command, or during an outage. Returns whether more may be waiting."""
        return _MESSAGES_AT_A_TIME in [self._send(queue, _MESSAGES_AT_A_TIME) for queue in Queue]

    def find_lost_messages(self) -> None:
        """Marks as unsent each queued task whose message is no longer in Redis.

        Redis has a first-in, first-out list for each queue and priority. So if a list holds N messages, they are those
        of the N tasks that were sent last. An older one was lost with Redis, or with the worker that had just taken it.
        """
        lengths = {queue: self._broker.lengths(queue) for queue in Queue}
        with self._database.querying() as session:
            missed = {row for queue in Queue for row in _not_in_redis(session, queue, lengths[queue])}
        # A task that is missed only once may be on its way from the list to a worker's claim.
        lost, self._missed_before = missed & self._missed_before, missed
        for some in batches([row.id for row in lost]):
            with self._database.writing() as session:
                rows = select(Task.id, Task.sent_at).where(Task.id.in_(some)).with_for_update(skip_locked=True)
                unchanged = [row.id for row in session.execute(rows) if row in lost]  # or another dispatcher was first
                session.execute(update(Task).where(Task.id.in_(unchanged)).values(sent_at=None))

    def _send(self, queue: Queue, limit: int) -> int:
        with self._database.writing() as session:
            unsent = select(Task.id, Task.stage, Task.attempts, Analysis.scan_id, _CELERY_PRIORITY).join(Analysis)
            unsent = unsent.where(Task.queue == queue, is_ready(session), Task.sent_at.is_(None))
            first = unsent.order_by(Task.priority, Task.analysis_id, Task.id).limit(limit)
            if rows := session.execute(first.with_for_update(skip_locked=True, of=Task)).all():
                for task_id, stage, attempts, scan_id, priority in rows:
                    self._broker.send(TaskMessage(Stage(stage), scan_id, task_id, attempts + 1), priority)
                sent = update(Task).where(Task.id.in_([row.id for row in rows]))
                session.execute(sent.values(sent_at=clock(session)))
        return len(rows)


def _not_in_redis(session: Session, queue: Queue, lengths: list[int]) -> list[Row[int, float | None]]:
    sent: list[ColumnElement[bool]] = [Task.queue == queue, is_ready(session), Task.sent_at.is_not(None)]
    counts = session.execute(select(_CELERY_PRIORITY, func.count()).where(*sent).group_by("celery_priority")).all()
    last_first = Task.sent_at.desc(), Task.analysis_id.desc(), Task.id.desc()
    tasks = select(Task.id, Task.sent_at).where(*sent).order_by(*last_first)
    return [
        row
        for priority, count in counts
        if count > lengths[priority]
        for row in session.execute(tasks.where(_CELERY_PRIORITY.in_([priority])).offset(lengths[priority]))
    ]
