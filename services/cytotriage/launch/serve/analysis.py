"""The process of `serve` that runs the stages and the reconciler."""

import math
import os
from contextlib import ExitStack, closing

from prometheus_client import REGISTRY

from cytotriage.admin.installation import Installation
from cytotriage.admin.retention.garbage_collection import collect_garbage, delete_abandoned_uploads
from cytotriage.apps.dispatcher.intake import Intake
from cytotriage.apps.dispatcher.reconciler import Reconciler
from cytotriage.cases.db.case_tables import Queue, Scanner
from cytotriage.cases.db.database import DAY_S, Database
from cytotriage.cases.delivery.outbox import OutboxCollector
from cytotriage.cases.scans.priorities import priority_updates
from cytotriage.common.errors import TransientError
from cytotriage.launch.serve import Setup
from cytotriage.launch.workers import WorkerSetup
from cytotriage.pipeline.backlog import BacklogCollector
from cytotriage.pipeline.worker import worker_threads
from cytotriage.runtime.service import PeriodicTask, Service
from cytotriage.runtime.storage.manifest import INCOMPLETE

_NICENESS = 10  # a reviewer is waiting for the API


def start(setup: Setup, stack: ExitStack) -> Service:
    data = setup.data
    database = stack.enter_context(closing(Database(data.database)))
    installation = Installation.in_folder(database, data.root)
    slides, work = installation.slides, installation.work
    runners: list[PeriodicTask] = []

    def notify(queue: Queue, count: int) -> None:
        for runner in runners:
            runner.wake.set()

    def hear_uploader() -> None:
        with database.reading() as session:
            if (scanner := session.get(Scanner, setup.watching.scanner)) and scanner.problem not in ("", INCOMPLETE):
                raise TransientError(f"The uploader reports {scanner.problem}.")

    def finish_removals() -> None:
        """Deletes an erased file that was uploaded again, and what an interrupted removal left behind."""
        collect_garbage(installation)

    def tidy_uploads() -> None:
        delete_abandoned_uploads(installation)

    stages = WorkerSetup.in_folder(data, setup.running.cache_bytes, setup.running.device)
    worker = stages.start(stack, database, [*Queue], notify)
    runners += [PeriodicTask(worker.run_one, 1, max_s=math.inf) for _ in range(worker_threads(setup.running.threads))]
    REGISTRY.register(BacklogCollector(database))
    REGISTRY.register(OutboxCollector(database, setup.web.announcing.channels))
    reconciler = Reconciler(database, slides, work, Intake(database, slides, notify), notify)
    os.nice(_NICENESS)
    upkeep = (
        priority_updates(database),
        PeriodicTask(hear_uploader, 2),
        PeriodicTask(finish_removals, 60, max_s=math.inf),
        PeriodicTask(tidy_uploads, DAY_S, max_s=math.inf),
    )
    return Service([*runners, worker.lease_renewal(), *reconciler.periodic_tasks(), *upkeep], [worker.stuck])
