"""Metrics that are read from the database at each scrape, so that they outlast any process."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Literal

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from cytotriage.cases.db.case_tables import UNFINISHED, Queue, Scan, Scanner, ScanState, Task, TaskState
from cytotriage.cases.db.database import DAY_S, Database
from cytotriage.common.errors import TransientError
from cytotriage.runtime.storage.manifest import INCOMPLETE

_SILENT_S = 600


def oldest_unfinished_s(session: Session) -> float:
    now = time.time()
    return now - min(
        session.scalar(select(func.min(Scan.queued_at)).filter_by(state=each)) or now for each in UNFINISHED
    )


def count_scans(session: Session) -> dict[str, int]:
    """Counts the unfinished, failed and held scans. Counting the analysed ones would take longer every year."""
    kinds = {state.value: Scan.state == state for state in (*UNFINISHED, ScanState.FAILED)} | {"held": Scan.held > ""}
    return {name: session.execute(select(func.count()).where(kind)).scalar_one() for name, kind in kinds.items()}


def count_tasks(session: Session) -> Counter[tuple[str, str]]:
    rows = session.execute(select(Task.queue, Task.state, func.count()).group_by(Task.queue, Task.state))
    return Counter({(queue, state): count for queue, state, count in rows})


def scanners_in_use(session: Session) -> Sequence[Scanner]:
    """Returns the scanners heard from in the last fortnight, which leaves out retired and renamed ones."""
    return session.scalars(select(Scanner).where(Scanner.heard_at > time.time() - 14 * DAY_S)).all()


def uploader_status(scanner: Scanner) -> tuple[Literal["ok", "warning", "fault"], str]:
    """Returns the state of a scanner's uploader, and a sentence on it for `doctor` and `results`."""
    silent_s, uploader = time.time() - scanner.heard_at, f"The uploader of {scanner.name}"
    if silent_s > _SILENT_S:
        return "warning", f"{uploader} has been silent for {silent_s / 60:,.0f} minutes. Check that it runs."
    if scanner.problem == INCOMPLETE:
        fix = "`cytotriage upload FOLDER --dry-run` names it. Scan or copy it again."
        return "warning", f"{uploader} is waiting for a slide that has stopped growing but is not whole. {fix}"
    if scanner.problem:
        return "fault", f"{uploader} reports {scanner.problem!r}. Its log says more."
    return "ok", f"{uploader} was heard {silent_s:.0f} s ago, with {scanner.pending_slides:,} to send."


class BacklogCollector(Collector):
    def __init__(self, database: Database) -> None:
        self._database = database

    def collect(self) -> Iterator[GaugeMetricFamily]:
        try:
            with self._database.reading() as session:
                gauges = [*_scans(session), _tasks(session), *_uploaders(session)]
        except TransientError:
            gauges = []
        yield GaugeMetricFamily("cytotriage_database_up", "Whether the database answered this scrape.", bool(gauges))
        yield from gauges


def _scans(session: Session) -> Iterator[GaugeMetricFamily]:
    age = "Age of the oldest scan that is waiting or running."
    yield GaugeMetricFamily("cytotriage_oldest_unfinished_scan_seconds", age, oldest_unfinished_s(session))
    scans = GaugeMetricFamily("cytotriage_scans", "Scans that are unfinished, failed or held.", labels=["state"])
    for state, count in count_scans(session).items():
        scans.add_metric([state], count)
    yield scans


def _tasks(session: Session) -> GaugeMetricFamily:
    tasks = GaugeMetricFamily(
        "cytotriage_tasks", "The backlog. Scale on its sum for a queue.", labels=["queue", "state"]
    )
    counts = count_tasks(session)
    for labels in product(Queue, (TaskState.QUEUED, TaskState.RUNNING)):
        tasks.add_metric(labels, counts[labels])
    return tasks


def _uploaders(session: Session) -> Iterator[GaugeMetricFamily]:
    scanners, now = scanners_in_use(session), time.time()
    for name, meaning, values in (
        (
            "heartbeat_age_seconds",
            "Time since the uploader's last heartbeat.",
            [now - each.heard_at for each in scanners],
        ),
        ("reported_pending_slides", "Slides seen but not yet uploaded.", [each.pending_slides for each in scanners]),
        (
            "reported_oldest_pending_seconds",
            "Age of the oldest pending slide.",
            [each.oldest_pending_s for each in scanners],
        ),
        ("reported_problem", "Whether something keeps it from working.", [bool(each.problem) for each in scanners]),
    ):
        gauge = GaugeMetricFamily(f"cytotriage_uploader_{name}", meaning, labels=["scanner"])
        for scanner, value in zip(scanners, values, strict=True):
            gauge.add_metric([scanner.name], value)
        yield gauge
