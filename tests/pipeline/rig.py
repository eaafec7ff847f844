"""The services' parts in the test's own thread, so that a test decides what happens between any two steps."""

import json
from collections import Counter
from functools import cache

from sqlalchemy import select, update

import cytotriage
from cytotriage.apps.aggregator import Aggregator
from cytotriage.apps.dispatcher.intake import Intake
from cytotriage.apps.dispatcher.reconciler import Reconciler
from cytotriage.apps.inference import Inference
from cytotriage.apps.tiler import Tiler
from cytotriage.cases.db.case_tables import Queue, Task, TaskState
from cytotriage.cases.scans import lifecycle
from cytotriage.cases.scans.listing import list_scans
from cytotriage.detection.models.bundle import shipped_bundle
from cytotriage.detection.result import StoredResult
from cytotriage.pipeline import tasks
from cytotriage.pipeline.models import publish_models
from cytotriage.pipeline.stages import FinalResult
from cytotriage.pipeline.tasks import commit
from cytotriage.pipeline.worker import Worker
from cytotriage.runtime.storage.manifest import MANIFESTS
from tests.stack.uploads import put_slide


class Rig:
    def __init__(self, database, slides, work, copies):
        self.database, self.slides, self.work, self.copies = database, slides, work, copies
        publish_models([shipped_bundle()], work, database)
        self.woken = Counter()
        self.intake = Intake(database, slides, self.wake)
        self.reconciler = Reconciler(database, slides, work, self.intake, self.wake)
        self.stages = {
            Queue.TILER: Tiler(slides, work, copies),
            Queue.INFERENCE: Inference(work),
            Queue.AGGREGATOR: Aggregator(database),
        }

    def wake(self, queue, count):
        self.woken[queue] += count

    def worker(self, *queues):
        return Worker(self.database, {each: self.stages[each] for each in queues or Queue}, self.wake)

    def upload(self, *paths, **fields):
        scan_id = put_slide(self.slides, *paths, **fields)
        self.intake.record([MANIFESTS + scan_id], "event")
        return scan_id

    def drain(self, *queues):
        """Runs tasks until none is left, without waiting out any back-off. Gives how many."""
        worker, count = self.worker(*queues), 0
        while self.make_due(TaskState.QUEUED) or worker.run_one():
            count += 1
        return count

    def make_due(self, state):
        with self.database.writing() as session:
            session.execute(update(Task).where(Task.state == state).values(due_at=0))

    def claim(self, queue):
        with self.database.writing() as session:
            return tasks.claim_next(session, [queue])

    def commit(self, job, outcome):
        commit(self.database, self.wake, job.claim, outcome)

    def retry(self, scan_id, **changes):
        with self.database.writing() as session:
            lifecycle.analyse_again(session, "test", lifecycle.get_scan(session, scan_id, for_changing=True), changes)

    def tasks(self):
        with self.database.reading() as session:
            return session.scalars(select(Task).order_by(Task.id)).all()

    def scans(self, **filters):
        return {scan["scan"]: scan for scan in list_scans(self.database, **filters)}

    def scan(self, scan_id):
        return self.scans()[scan_id]


@cache
def analysed(path, **options):
    """The result as JSON, once for each file. A test that patches the analysis needs a slide of its own."""
    return json.loads(json.dumps(cytotriage.analyze(path, **options).to_json()))


def assert_same_as_analyze(scan, path, **options):
    expected = analysed(path, **options)
    assert {name: scan.get(name) for name in expected} == expected, scan.get("error")


def final_result(as_json):
    return FinalResult(StoredResult.from_json(as_json))
