"""Claims tasks and commits their outcomes, so that a task may be delivered or run twice and still counts once."""

import logging
import secrets
import time
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from sqlalchemy import ColumnElement, Select, and_, delete, func, select, update
from sqlalchemy.orm import Session

from cytotriage.cases.db.case_tables import (
    QUEUES,
    Analysis,
    Priority,
    Queue,
    RegisteredModel,
    Scan,
    ScanState,
    Stage,
    Task,
    TaskState,
)
from cytotriage.cases.db.database import Database, clock, has_passed
from cytotriage.cases.review.findings import carry_forward
from cytotriage.cases.scans.lifecycle import current_model, end_analysis
from cytotriage.common.errors import TransientError
from cytotriage.detection.models.card import ModelCard
from cytotriage.pipeline import metrics
from cytotriage.pipeline.stages import FinalResult, Outcome, Planned, StageOutput, TaskFailure, next_tasks
from cytotriage.v1.upload_pb2 import Options
from cytotriage.v1.work_pb2 import Plan

log = logging.getLogger(__name__)

Notify: TypeAlias = Callable[[Queue, int], None]
"""Hands a queue's new tasks to its workers, given how many there are. It may fail silently: they are found later."""
LEASE_S, RENEW_EVERY_S = 20, 4
MAX_FAILURES = 5
MAX_RESTARTS = 40  # twenty minutes of a rollout
MAX_ATTEMPTS, MAX_DELAY_S = 240, 30  # two hours of an outage
CANDIDATES = "candidates/"
_UNFINISHED = (TaskState.QUEUED, TaskState.RUNNING)


@dataclass(frozen=True)
class TaskMessage:
    """What a Celery message says: which attempt at which task. Once that attempt has begun, the message is void."""

    stage: Stage
    scan_id: str
    task_id: int
    attempt: int


class HeldBackError(TransientError):
    """Tilers wait while inference lags, which bounds the candidates in storage."""


@dataclass(frozen=True)
class Job:
    """One attempt at a task."""

    claim: str
    task_id: int
    queue: Queue
    stage: Stage
    priority: Priority
    attempt: int
    failures: int
    scan_id: str
    manifest_sha256: str
    analysis_id: int
    model_digest: str
    card: ModelCard
    options: Options
    plan: Plan
    bands: range
    candidates: str

    def candidates_name(self, index: int) -> str:
        return f"{CANDIDATES}{self.claim}-{index}"


WORKER_LOST = TaskFailure("worker_lost", "Its worker crashed, hung or was killed.")
OTHER_RELEASE = TaskFailure(
    "other_release", "Workers of different releases kept taking the scan. Upgrade them all, then retry."
)


def claim_named(session: Session, message: TaskMessage, max_unscored: int) -> Job | None:
    """Claims the attempt that a message names, unless it has begun or its analysis has ended. Raises HeldBackError."""
    named = select(Task).filter_by(id=message.task_id, stage=message.stage, attempts=message.attempt - 1)
    if not (task := session.scalar(named.filter_by(state=TaskState.QUEUED).with_for_update())):
        return None
    if _is_held_back(session, task, max_unscored):
        raise HeldBackError("Inference is behind.")
    return _claim(session, task)


def claim_next(session: Session, queues: Collection[Queue]) -> Job | None:
    """Claims a task where there is no broker: by priority, and then of the oldest analysis."""
    order = Task.priority, Task.analysis_id, Task.id
    # Written as an expression, the queue cannot lead SQLite to the index that lacks this order.
    ready = select(Task).where(is_ready(session), (Task.queue + "").in_(queues))
    task = session.scalar(ready.order_by(*order).limit(1).with_for_update(skip_locked=True))
    return _claim(session, task) if task else None


def _claim(session: Session, task: Task) -> Job:
    task.state, task.claim, task.due_at = TaskState.RUNNING, secrets.token_hex(16), clock(session) + LEASE_S
    task.attempts += 1
    analysis, scan = session.execute(select(Analysis, Scan).join(Scan).where(Analysis.id == task.analysis_id)).one()
    options = Options.FromString(analysis.options)
    if task.stage == Stage.SURVEY:  # nothing is scored yet, so a model that was replaced meanwhile need not be used
        analysis.model_digest = current_model(session, options).digest
    return Job(
        task.claim,
        task.id,
        Queue(task.queue),
        Stage(task.stage),
        Priority(task.priority),
        task.attempts,
        task.failures,
        scan.id,
        scan.manifest_sha256 or "",
        analysis.id,
        analysis.model_digest,
        ModelCard(**session.get_one(RegisteredModel, analysis.model_digest).card),
        options,
        Plan.FromString(analysis.plan or b""),
        range(task.first_band, task.first_band + task.band_count),
        task.candidates or "",
    )


def is_ready(session: Session) -> ColumnElement[bool]:
    return and_(Task.state == TaskState.QUEUED, _is_due(session))


def renew(session: Session, claims: Collection[str]) -> None:
    session.execute(update(Task).where(Task.id.in_(_unlocked(claims))).values(due_at=clock(session) + LEASE_S))


def release(session: Session, claims: Collection[str]) -> None:
    """Requeues the tasks of a worker that is told to stop. This does not count as a failure of the slide."""
    running = update(Task).where(Task.id.in_(_unlocked(claims)))
    session.execute(running.values(state=TaskState.QUEUED, claim=None, due_at=0, sent_at=None))


def lapsed_claims(session: Session) -> list[str]:
    running = Task.queue.in_(Queue), Task.state == TaskState.RUNNING
    return [claim for claim in session.scalars(select(Task.claim).where(*running, _is_due(session))) if claim]


def commit(database: Database, notify: Notify, claim: str, outcome: Outcome, *, if_lapsed: bool = False) -> bool:
    """Stores a task's outcome, queues the tasks that follow, and updates the metrics.

    Returns whether the task must be tried again.
    It does nothing if the claim has been lost or was committed already, so any step may run twice.
    """
    with database.writing() as session:
        scan_id = session.scalar(select(Analysis.scan_id).join(Task).where(Task.claim == claim))
        scan = session.get(Scan, scan_id, with_for_update=True) if scan_id else None
        claimed = select(Task).where(Task.claim == claim).with_for_update()
        task = session.scalar(claimed.where(_is_due(session)) if if_lapsed else claimed)
        if not scan or not task:
            log.info("a task's outcome was no longer wanted")
            return False
        earlier_results = select(func.count(Analysis.call)).filter_by(scan_id=scan.id)
        is_repeat = isinstance(outcome, FinalResult) and session.scalar(earlier_results) != 0
        added = _store_outcome(session, scan, task, outcome, is_repeat=is_repeat)
        for each in added:
            each.analysis_id, each.priority, each.queue = task.analysis_id, task.priority, QUEUES[Stage(each.stage)]
        session.add_all(added)
    for queue, count in Counter(Queue(each.queue) for each in added if each.state != TaskState.DONE).items():
        notify(queue, count)
    _report_outcome(scan, outcome, is_repeat=is_repeat)
    return task.state == TaskState.QUEUED


def retry_delay_s(attempt: int) -> int:
    return min(1 << (attempt - 1), MAX_DELAY_S)


def report_failure(scan: Scan) -> None:
    metrics.FAILURES.labels(scan.state, scan.error_reason).inc()
    log.error("scan %s", scan.state, extra={"scan": scan.id, "reason": scan.error_reason, "detail": scan.error_message})


def forget_generations(session: Session) -> None:
    """Lets unfinished analyses go on in another store, where their slides have other generations."""
    planned = select(Analysis).where(Analysis.id.in_(select(Task.analysis_id)), Analysis.plan.is_not(None))
    for analysis in session.scalars(planned).all():
        plan = Plan.FromString(analysis.plan or b"")
        plan.ClearField("generations")
        analysis.plan = plan.SerializeToString()


def outputs(session: Session, analysis_id: int, stage: Stage) -> list[bytes]:
    """Returns the outputs of a stage's finished tasks, from the top of the slide down."""
    done = select(Task.output).where(Task.analysis_id == analysis_id, Task.stage == stage, Task.state == TaskState.DONE)
    return [output or b"" for output in session.scalars(done.order_by(Task.first_band, Task.id))]


def spent_candidates(session: Session, names: Sequence[str]) -> list[str]:
    """Returns the objects that no running tile task or unfinished score task needs. List `names` before this call."""
    being_tiled = (Task.queue == Queue.TILER) & (Task.state == TaskState.RUNNING)
    unscored = (Task.queue == Queue.INFERENCE) & Task.state.in_(_UNFINISHED)
    # One statement sees one moment, so an object cannot slip between the two.
    needed = {*session.scalars(select(func.coalesce(Task.candidates, Task.claim)).where(being_tiled | unscored))}
    return [name for name in names if not needed & {name, name.removeprefix(CANDIDATES).partition("-")[0]}]


def _store_outcome(session: Session, scan: Scan, task: Task, outcome: Outcome, *, is_repeat: bool) -> list[Task]:
    """Writes the outcome, and returns the tasks to add. `is_repeat` means that the scan had a result before."""
    of_analysis, this_analysis = Task.analysis_id == task.analysis_id, Analysis.id == task.analysis_id
    task.claim, is_last = None, False
    match outcome:
        case Planned(plan):
            session.execute(delete(Task).where(of_analysis))
            session.execute(update(Analysis).where(this_analysis).values(plan=plan.SerializeToString()))
            scan.state = ScanState.RUNNING
        case StageOutput(output):
            task.state, task.output = TaskState.DONE, output
            is_last = not _count(session, of_analysis, Task.state != TaskState.DONE, up_to=1)
        case FinalResult(result):
            finished = update(Analysis).where(this_analysis).values(result=result.to_json(), finished_at=time.time())
            densities = {"brown_density": result.qc.brown_density, "red_density": result.qc.red_density}
            session.execute(finished.values(call=result.call, ds_cells=result.ds_cells, **densities))
            if is_repeat:
                carry_forward(session, scan.id)
            end_analysis(session, scan, ScanState.ANALYSED)
        case TaskFailure() if outcome is OTHER_RELEASE:
            return _start_again(session, scan, session.get_one(Analysis, task.analysis_id))
        case TaskFailure():
            _retry_or_end(session, scan, task, outcome)
    return next_tasks(task, outcome, is_last=is_last)


def _report_outcome(scan: Scan, outcome: Outcome, *, is_repeat: bool) -> None:
    if isinstance(outcome, FinalResult):
        metrics.CALLS.labels(scan.scanner, outcome.result.call).inc(not (is_repeat or scan.is_control))
        metrics.TURNAROUND_SECONDS.observe(time.time() - scan.queued_at)
        log.info("scan analysed", extra={"scan": scan.id})
    elif isinstance(outcome, TaskFailure):
        if scan.state in (ScanState.REFUSED, ScanState.FAILED):
            report_failure(scan)
        else:
            metrics.RETRIES.labels(outcome.reason).inc()
            details = {"scan": scan.id, "reason": outcome.reason, "detail": outcome.message}
            log.warning("task will be tried again", extra=details)


def _start_again(session: Session, scan: Scan, analysis: Analysis) -> list[Task]:
    analysis.restarts += 1
    if analysis.restarts >= MAX_RESTARTS:
        end_analysis(session, scan, ScanState.FAILED, OTHER_RELEASE.reason, OTHER_RELEASE.message)
        return []
    session.execute(delete(Task).filter_by(analysis_id=analysis.id))
    return [Task(stage=Stage.SURVEY, due_at=clock(session) + MAX_DELAY_S)]


def _retry_or_end(session: Session, scan: Scan, task: Task, failure: TaskFailure) -> None:
    task.failures += not failure.is_outage
    if failure.is_refusal:
        end_analysis(session, scan, ScanState.REFUSED, failure.reason, failure.message)
    elif task.failures >= MAX_FAILURES or task.attempts >= MAX_ATTEMPTS:
        message = f"The {task.stage} step was tried {task.attempts} times. {failure.message}"
        end_analysis(session, scan, ScanState.FAILED, failure.reason, message)
    elif failure is WORKER_LOST:
        task.state, task.due_at, task.sent_at = TaskState.QUEUED, 0, None
    else:  # in a cluster, its worker has Celery retry it
        task.state, task.due_at = TaskState.QUEUED, clock(session) + retry_delay_s(task.attempts)


def _is_due(session: Session) -> Any:
    return has_passed(Task.due_at, clock(session), max(LEASE_S, MAX_DELAY_S))


def _is_held_back(session: Session, task: Task, max_unscored: int) -> bool:
    """Objects of a lower priority do not count, since inference will take this task's objects before them."""
    unscored = Task.queue == Queue.INFERENCE, Task.state == TaskState.QUEUED, Task.priority <= task.priority
    return task.queue == Queue.TILER and _count(session, *unscored, up_to=max_unscored) >= max_unscored


def _count(session: Session, *conditions: ColumnElement[bool], up_to: int) -> int:
    some = select(Task.id).where(*conditions).limit(up_to).subquery()
    return session.execute(select(func.count()).select_from(some)).scalar_one()


def _unlocked(claims: Collection[str]) -> Select[int]:
    """Selects the claimed tasks, except those that are being committed or dropped. Waiting for those could deadlock."""
    return select(Task.id).where(Task.claim.in_(claims)).with_for_update(skip_locked=True)
