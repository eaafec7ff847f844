"""Claiming and committing tasks. The database holds all of the work, so a message only ever says that there is some."""

import logging
import secrets
import time
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from sqlalchemy import ColumnElement, Select, delete, func, select, update
from sqlalchemy.orm import Session

from cytotriage.cases.db.case_tables import (
    QUEUES,
    Analysis,
    Queue,
    RegisteredModel,
    Scan,
    ScanState,
    Stage,
    Task,
    TaskState,
)
from cytotriage.cases.db.database import Database, clock
from cytotriage.cases.db.deadlines import has_passed
from cytotriage.cases.review.findings import carry_forward
from cytotriage.cases.scans.lifecycle import end_analysis
from cytotriage.detection.models.card import ModelCard
from cytotriage.detection.result import StoredResult
from cytotriage.pipeline import metrics
from cytotriage.v1.upload_pb2 import Options
from cytotriage.v1.work_pb2 import Plan

LEASE_S, RENEW_EVERY_S = 20, 4
MAX_FAILURES = 5
MAX_RESTARTS = 40  # twenty minutes of a rollout
MAX_ATTEMPTS, MAX_DELAY_S = 240, 30  # two hours of an outage
CANDIDATES = "candidates/"
_UNDONE = (TaskState.QUEUED, TaskState.RUNNING)


@dataclass(frozen=True)
class Job:
    """One attempt at a task."""

    claim: str
    task_id: int
    queue: Queue
    stage: Stage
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


@dataclass(frozen=True)
class Planned:
    """Replaces all of the analysis's tasks with a tile task for each part."""

    plan: Plan
    parts: Sequence[range]


@dataclass(frozen=True)
class StageOutput:
    output: bytes
    candidates: Sequence[str] = ()
    """Objects that now need scoring."""


@dataclass(frozen=True)
class FinalResult:
    result: StoredResult


@dataclass(frozen=True)
class TaskFailure:
    reason: str
    message: str
    is_refusal: bool = False
    is_outage: bool = False


Outcome: TypeAlias = Planned | StageOutput | FinalResult | TaskFailure
WORKER_LOST = TaskFailure("worker_lost", "Its worker crashed, hung or was killed.")
OTHER_RELEASE = TaskFailure(
    "other_release", "Workers of different releases kept taking it. Upgrade them all, then retry."
)


@dataclass(frozen=True)
class Committed:
    scan: Scan
    new_tasks: Counter[Queue]
    is_repeat: bool
    """The scan had a result before this one."""


def claim_next(session: Session, queue: Queue, max_unscored: int) -> Job | None:
    """A task of the oldest analysis that has one ready."""
    if _is_held_back(session, queue, max_unscored):
        return None
    oldest = select(Task).where(*_ready(session, queue)).order_by(Task.analysis_id, Task.id).limit(1)
    if not (task := session.scalar(oldest.with_for_update(skip_locked=True))):
        return None
    task.state, task.claim, task.due_at = TaskState.RUNNING, secrets.token_hex(16), clock(session) + LEASE_S
    task.attempts += 1
    analysis, scan = session.execute(select(Analysis, Scan).join(Scan).where(Analysis.id == task.analysis_id)).one()
    return Job(
        task.claim,
        task.id,
        queue,
        Stage(task.stage),
        task.attempts,
        task.failures,
        scan.id,
        scan.manifest_sha256 or "",
        analysis.id,
        analysis.model_digest,
        ModelCard(**session.get_one(RegisteredModel, analysis.model_digest).card),
        Options.FromString(analysis.options),
        Plan.FromString(analysis.plan or b""),
        range(task.first_band, task.first_band + task.band_count),
        task.candidates or "",
    )


def count_ready(session: Session, queue: Queue, max_unscored: int, *, up_to: int) -> int:
    return 0 if _is_held_back(session, queue, max_unscored) else _count(session, *_ready(session, queue), up_to=up_to)


def renew(session: Session, claims: Collection[str]) -> None:
    session.execute(update(Task).where(Task.id.in_(_unlocked(claims))).values(due_at=clock(session) + LEASE_S))


def release(session: Session, claims: Collection[str]) -> None:
    """For a worker that is told to stop, which is no fault of the slide."""
    session.execute(
        update(Task).where(Task.id.in_(_unlocked(claims))).values(state=TaskState.QUEUED, claim=None, due_at=0)
    )


def lapsed_claims(session: Session) -> list[str]:
    running = Task.queue.in_(Queue), Task.state == TaskState.RUNNING
    return [claim for claim in session.scalars(select(Task.claim).where(*running, _is_due(session))) if claim]


def _store_outcome(session: Session, claim: str, outcome: Outcome, *, if_lapsed: bool = False) -> Committed | None:
    """None if the claim no longer holds, or was committed already. So any step may run twice."""
    scan_id = session.scalar(select(Analysis.scan_id).join(Task).where(Task.claim == claim))
    scan = session.get(Scan, scan_id, with_for_update=True) if scan_id else None
    claimed = select(Task).where(Task.claim == claim).with_for_update()
    task = session.scalar(claimed.where(_is_due(session)) if if_lapsed else claimed)
    if not scan or not task:
        return None
    of_analysis, this_analysis = Task.analysis_id == task.analysis_id, Analysis.id == task.analysis_id
    task.claim = None
    added: list[Task] = []
    is_repeat = False
    match outcome:
        case Planned(plan, parts):
            session.execute(delete(Task).where(of_analysis))
            session.execute(update(Analysis).where(this_analysis).values(plan=plan.SerializeToString()))
            scan.state = ScanState.RUNNING
            added = [Task(stage=Stage.TILE, first_band=part.start, band_count=len(part)) for part in parts]
        case StageOutput(output, candidates):
            task.state, task.output = TaskState.DONE, output
            added = [Task(stage=Stage.SCORE, first_band=task.first_band, candidates=name) for name in candidates]
            if not added and not _count(session, of_analysis, Task.state != TaskState.DONE, up_to=1):
                added = [Task(stage=Stage.AGGREGATE)]
        case FinalResult(result):
            finished = {
                "call": result.call,
                "ds_cells": result.ds_cells,
                "brown_density": result.qc.brown_density,
                "red_density": result.qc.red_density,
                "result": result.to_json(),
                "finished_at": time.time(),
            }
            is_repeat = session.scalar(select(func.count(Analysis.call)).filter_by(scan_id=scan.id)) != 0
            session.execute(update(Analysis).where(this_analysis).values(finished))
            if is_repeat:
                carry_forward(session, scan.id)
            end_analysis(session, scan, ScanState.ANALYSED)
        case TaskFailure() if outcome is OTHER_RELEASE:
            added = _start_again(session, scan, session.get_one(Analysis, task.analysis_id))
        case TaskFailure():
            _set_back(session, scan, task, outcome)
    for each in added:
        each.analysis_id, each.queue = task.analysis_id, QUEUES[Stage(each.stage)]
    session.add_all(added)
    return Committed(scan, Counter(Queue(each.queue) for each in added), is_repeat)


def outputs(session: Session, analysis_id: int, stage: Stage) -> list[bytes]:
    """From the top of the slide down."""
    done = select(Task.output).where(Task.analysis_id == analysis_id, Task.stage == stage, Task.state == TaskState.DONE)
    return [output or b"" for output in session.scalars(done.order_by(Task.first_band, Task.id))]


def spent_candidates(session: Session, names: Sequence[str]) -> list[str]:
    """Those that no tiler is about to hand on, and no score task awaits. List the objects before asking."""
    being_tiled = (Task.queue == Queue.TILER) & (Task.state == TaskState.RUNNING)
    unscored = (Task.queue == Queue.INFERENCE) & Task.state.in_(_UNDONE)
    # One statement sees one moment, so an object cannot slip between the two.
    needed = {*session.scalars(select(func.coalesce(Task.candidates, Task.claim)).where(being_tiled | unscored))}
    return [name for name in names if not needed & {name, name.removeprefix(CANDIDATES).partition("-")[0]}]


def _start_again(session: Session, scan: Scan, analysis: Analysis) -> list[Task]:
    analysis.restarts += 1
    if analysis.restarts >= MAX_RESTARTS:
        end_analysis(session, scan, ScanState.FAILED, OTHER_RELEASE.reason, OTHER_RELEASE.message)
        return []
    session.execute(delete(Task).filter_by(analysis_id=analysis.id))
    return [Task(stage=Stage.SURVEY, due_at=clock(session) + MAX_DELAY_S)]


def _set_back(session: Session, scan: Scan, task: Task, setback: TaskFailure) -> None:
    task.failures += not setback.is_outage
    if setback.is_refusal:
        end_analysis(session, scan, ScanState.REFUSED, setback.reason, setback.message)
    elif task.failures >= MAX_FAILURES or task.attempts >= MAX_ATTEMPTS:
        message = f"The {task.stage} step was tried {task.attempts} times. {setback.message}"
        end_analysis(session, scan, ScanState.FAILED, setback.reason, message)
    else:
        delay_s = 0 if setback is WORKER_LOST else min(2 ** (task.attempts - 1), MAX_DELAY_S)
        task.state, task.due_at = TaskState.QUEUED, clock(session) + delay_s


def _ready(session: Session, queue: Queue) -> tuple[ColumnElement[bool], ...]:
    return Task.queue == queue, Task.state == TaskState.QUEUED, _is_due(session)


def _is_due(session: Session) -> Any:
    return has_passed(Task.due_at, clock(session), max(LEASE_S, MAX_DELAY_S))


def _is_held_back(session: Session, queue: Queue, max_unscored: int) -> bool:
    """Tilers wait while inference lags, which bounds the candidates in storage."""
    unscored = Task.queue == Queue.INFERENCE, Task.state == TaskState.QUEUED
    return queue == Queue.TILER and _count(session, *unscored, up_to=max_unscored) >= max_unscored


def _count(session: Session, *conditions: ColumnElement[bool], up_to: int) -> int:
    some = select(Task.id).where(*conditions).limit(up_to).subquery()
    return session.execute(select(func.count()).select_from(some)).scalar_one()


def _unlocked(claims: Collection[str]) -> Select[int]:
    """A locked task is being committed or dropped. Waiting for it could deadlock with that."""
    return select(Task.id).where(Task.claim.in_(claims)).with_for_update(skip_locked=True)


log = logging.getLogger(__name__)

Notify: TypeAlias = Callable[[Queue, int], None]
"""Tells a queue's workers that so many tasks are ready. It may fail in silence: the reconciler tells them again."""


def commit(database: Database, wake: Notify, claim: str, outcome: Outcome, *, if_lapsed: bool = False) -> None:
    with database.writing() as session:
        committed = _store_outcome(session, claim, outcome, if_lapsed=if_lapsed)
    if not committed:
        log.info("a task's outcome was no longer wanted")
        return
    for queue, count in committed.new_tasks.items():
        wake(queue, count)
    scan = committed.scan
    if isinstance(outcome, FinalResult):
        metrics.CALLS.labels(scan.scanner, outcome.result.call).inc(not (committed.is_repeat or scan.is_control))
        metrics.TURNAROUND_SECONDS.observe(time.time() - scan.queued_at)
        log.info("scan analysed", extra={"scan": scan.id})
    elif isinstance(outcome, TaskFailure):
        if scan.state in (ScanState.REFUSED, ScanState.FAILED):
            report_failure(scan)
        else:
            metrics.SETBACKS.labels(outcome.reason).inc()
            details = {"scan": scan.id, "reason": outcome.reason, "detail": outcome.message}
            log.warning("task will be tried again", extra=details)


def report_failure(scan: Scan) -> None:
    metrics.FAILURES.labels(scan.state, scan.error_reason).inc()
    log.error("scan %s", scan.state, extra={"scan": scan.id, "reason": scan.error_reason, "detail": scan.error_message})
