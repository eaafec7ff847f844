"""Checks that scans arrive and are analysed, and that their reports are delivered."""

import time
from collections import Counter
from collections.abc import Callable

from cytotriage.cases.db.case_tables import Queue, ScanState, TaskState
from cytotriage.cases.db.database import Database
from cytotriage.cases.delivery import outbox
from cytotriage.cases.delivery.outbox import LATE_S
from cytotriage.cli.doctor import Diagnoses, Diagnosis
from cytotriage.common.phrases import counted
from cytotriage.pipeline import backlog
from cytotriage.runtime.lis_settings import CHANNEL_OPTIONS

_PAGE = "See Laboratory system in the dashboard."


def announcements(database: Database) -> Diagnoses:
    backlogs = outbox.backlogs(database)
    if not backlogs:
        yield Diagnosis("ok", "No announcement of a report is waiting.")
    for channel, (size, oldest_s, last_error, stopped) in sorted(backlogs.items()):
        waiting = f"Undelivered by {channel}: {size:,}, the oldest for {counted(round(oldest_s / 60), 'minute')}."
        cause = f"{last_error} " if last_error else ""
        fix = f"Check the receiver, and that the API runs with the right {CHANNEL_OPTIONS[channel]}. {_PAGE}"
        if stopped:
            yield Diagnosis("fault", f"{waiting} Rejected or held: {stopped:,}. {cause}{_PAGE}")
        elif oldest_s > LATE_S:
            yield Diagnosis("fault", f"{waiting} {cause}{fix}")
        elif last_error:
            yield Diagnosis("warning", f"{waiting} {cause}{fix}")
        else:
            yield Diagnosis("ok", f"On their way by {channel}: {size:,}.")
    disputed, refused = outbox.order_problems(database)
    if disputed:
        yield Diagnosis("fault", f"Accessions that were ordered for two patients: {disputed:,}. {_PAGE}")
    if refused:
        yield Diagnosis("warning", f"Orders that were refused in the last day: {refused:,}. {_PAGE}")


_SLOW_S = 60


def progress(database: Database, fix_queue: Callable[[Queue], str]) -> Diagnoses:
    database.require_current()
    with database.reading() as session:
        scans, tasks = backlog.count_scans(session), backlog.count_tasks(session)
        oldest_s, scanners = backlog.oldest_unfinished_s(session), backlog.scanners_in_use(session)
    counts = f"Scans waiting: {scans[ScanState.WAITING]:,}. Running: {scans[ScanState.RUNNING]:,}."
    yield Diagnosis("ok", f"The schema is current. {counts}")
    if oldest_s > _SLOW_S and _is_stalled(database, tasks):
        # Blame the last stage that has queued tasks, because tilers wait on purpose while inference is stalled.
        queue = next((each for each in reversed(Queue) if tasks[each, TaskState.QUEUED]), Queue.TILER)
        yield Diagnosis("fault", f"A scan has waited {oldest_s:,.0f} s, and no {queue} task runs. {fix_queue(queue)}")
    if failed := scans[ScanState.FAILED]:
        fix = "See why with `cytotriage results --state failed`, then run `cytotriage retry --failed`."
        yield Diagnosis("warning", f"Failed scans: {failed:,}. {fix}")
    if held := scans["held"]:
        fix = "See `cytotriage results --held`."
        yield Diagnosis("warning", f"Scans that need a person to choose their case: {held:,}. {fix}")
    yield from announcements(database)
    yield from (Diagnosis(*backlog.uploader_status(scanner)) for scanner in scanners)


def _is_stalled(database: Database, tasks: Counter[tuple[str, str]]) -> bool:
    if any(tasks[queue, TaskState.RUNNING] for queue in Queue):
        return False
    time.sleep(3)
    with database.reading() as session:
        return backlog.count_tasks(session) == tasks
