"""Commits what an attempt came to, and tells of it."""

import logging
import time
from collections.abc import Callable
from typing import TypeAlias

from cytotriage.cases.db.case_tables import Queue, Scan, ScanState
from cytotriage.cases.db.database import Database
from cytotriage.pipeline import metrics, tasks
from cytotriage.pipeline.tasks import FinalResult, Outcome, TaskFailure

log = logging.getLogger(__name__)

Notify: TypeAlias = Callable[[Queue, int], None]
"""Tells a queue's workers that so many tasks are ready. It may fail in silence: the reconciler tells them again."""


def commit(database: Database, wake: Notify, claim: str, outcome: Outcome, *, if_lapsed: bool = False) -> None:
    with database.writing() as session:
        committed = tasks.commit(session, claim, outcome, if_lapsed=if_lapsed)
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
