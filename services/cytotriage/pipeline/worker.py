"""The worker: claims a task, runs its stage and commits the outcome. Any number of threads may share one."""

import logging
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

from sqlalchemy.orm import Session

from cytotriage.cases.db.case_tables import Queue, Stage
from cytotriage.cases.db.database import Database
from cytotriage.common.errors import RefusedError, TransientError
from cytotriage.common.version import __version__
from cytotriage.detection.analysis import default_threads
from cytotriage.pipeline import metrics, tasks
from cytotriage.pipeline.stages import Outcome, TaskFailure
from cytotriage.pipeline.tasks import OTHER_RELEASE, Job, Notify, TaskMessage, commit
from cytotriage.runtime.logs import describe
from cytotriage.runtime.service import PeriodicTask
from cytotriage.runtime.storage.store import StoredCopyError

log = logging.getLogger(__name__)

RunTask: TypeAlias = Callable[[Job], Outcome]
# Tasks take seconds, but the first on a tiler may have to download a whole slide.
TIME_LIMIT_S = 900
_CLAIM_AGAIN_S = 0.5
_COMMIT_TIMEOUT_S = 60
_FINISHING_S = 8
_MAX_USUAL_THREADS = 4  # each holds a task's rows, so this keeps a worker under 1 GiB


def worker_threads(asked: int | None) -> int:
    return asked or min(default_threads(), _MAX_USUAL_THREADS)


@dataclass(frozen=True)
class EndedAttempt:
    job: Job
    outcome: Outcome
    needs_retry: bool


class Worker:
    def __init__(self, database: Database, queues: Mapping[Queue, RunTask], notify: Notify) -> None:
        self._database, self._queues, self._notify = database, queues, notify
        self._claiming, self._changed = threading.Lock(), threading.Condition()
        self._started_by_claim: dict[str, float] = {}
        self._is_stopping = False

    def run_named(self, message: TaskMessage, max_unscored: int) -> EndedAttempt | None:
        """Runs the attempt that a message names, unless the message is void.

        It waits while the task is held back or the database is away. Dropping the message would empty the whole queue.
        """
        while True:
            try:
                return self._run(partial(tasks.claim_named, message=message, max_unscored=max_unscored))
            except TransientError:
                time.sleep(_CLAIM_AGAIN_S)

    def run_one(self) -> bool:
        """Runs the next task where there is no broker, and returns whether there was one."""
        return bool(self._run(partial(tasks.claim_next, queues=[*self._queues])))

    def lease_renewal(self) -> PeriodicTask:
        return PeriodicTask(self.renew_leases, tasks.RENEW_EVERY_S)

    def renew_leases(self) -> None:
        if claims := list(self._started_by_claim):
            with self._database.writing() as session:
                tasks.renew(session, claims)

    def stuck(self) -> str | None:
        is_hung = any(time.monotonic() - started > TIME_LIMIT_S for started in list(self._started_by_claim.values()))
        return f"A task has run for over {TIME_LIMIT_S} s." if is_hung else None

    def stop(self) -> None:
        """Waits briefly for the running tasks, and requeues those that do not finish."""
        self._is_stopping = True
        with self._changed:
            self._changed.wait_for(lambda: not self._started_by_claim, _FINISHING_S)
        if claims := list(self._started_by_claim):
            with self._database.writing() as session:
                tasks.release(session, claims)
            log.info("tasks handed back", extra={"tasks": len(claims)})

    def _run(self, claim: Callable[[Session], Job | None]) -> EndedAttempt | None:
        with ExitStack() as alone:
            alone.enter_context(self._claiming)
            if not (job := self._claim(claim)):
                return None
            if job.failures:
                # This task may have crashed a worker. It runs alone, so that a crash spares other slides' tasks.
                with self._changed:
                    self._changed.wait_for(lambda: len(self._started_by_claim) == 1)
            else:
                alone.close()
            try:
                outcome = self._attempt(job)
                return EndedAttempt(job, outcome, self._commit(job, outcome))
            finally:
                with self._changed:
                    del self._started_by_claim[job.claim]
                    self._changed.notify_all()

    def _claim(self, claim: Callable[[Session], Job | None]) -> Job | None:
        # Holding this lock makes `stop` wait for a claim that is being made.
        with self._changed:
            if self._is_stopping:
                return None
            with self._database.writing() as session:
                job = claim(session)
            if job:
                self._started_by_claim[job.claim] = time.monotonic()
            return job

    def _attempt(self, job: Job) -> Outcome:
        context = {"scan": job.scan_id, "stage": job.stage, "task": job.task_id, "attempt": job.attempt}
        log.info("task started", extra=context)
        started = time.monotonic()
        try:
            if job.stage != Stage.SURVEY and job.plan.software_version != __version__:
                return OTHER_RELEASE
            return self._queues[job.queue](job)
        except RefusedError as error:
            return TaskFailure(error.reason, error.message, is_refusal=True)
        except StoredCopyError as error:
            return TaskFailure(error.reason, str(error))
        except TransientError as error:
            return TaskFailure("unavailable", str(error), is_outage=True)
        except Exception as error:
            log.exception("task raised an error", extra=context)
            return TaskFailure("internal_error", f"It raised {describe(error)}; the worker's log says where.")
        finally:
            metrics.STAGE_SECONDS.labels(job.stage).observe(seconds := time.monotonic() - started)
            log.info("task ended", extra=context | {"seconds": round(seconds, 3)})

    def _commit(self, job: Job, outcome: Outcome) -> bool:
        """Commits the outcome, waiting through a restart of the database so that the task need not run again."""
        deadline = time.monotonic() + _COMMIT_TIMEOUT_S
        while True:
            try:
                return commit(self._database, self._notify, job.claim, outcome)
            except TransientError as error:
                if time.monotonic() > deadline:
                    raise
                log.warning("commit will be tried again", extra={"scan": job.scan_id, "detail": str(error)})
                time.sleep(1)
