"""The stages and the reconciler of `serve`."""

import math
import os
from contextlib import ExitStack, closing

from prometheus_client import REGISTRY

from cytotriage.admin.installation import Installation
from cytotriage.admin.retention.garbage_collection import delete_abandoned_uploads, sweep
from cytotriage.apps.dispatcher.intake import Intake
from cytotriage.apps.dispatcher.reconciler import Reconciler
from cytotriage.cases.db.case_tables import Queue, Scanner
from cytotriage.cases.db.database import DAY_S, Database
from cytotriage.cases.delivery.outbox import OutboxCollector
from cytotriage.common.errors import TransientError
from cytotriage.launch.all_stages import folder_worker
from cytotriage.launch.serve import Setup
from cytotriage.pipeline.backlog import BacklogCollector
from cytotriage.pipeline.local_copies import LocalCopies
from cytotriage.pipeline.worker import worker_threads
from cytotriage.runtime.service import PeriodicTask, Service
from cytotriage.runtime.storage.manifest import INCOMPLETE

_NICENESS = 10  # a reviewer is waiting for the API


def start(setup: Setup, stack: ExitStack) -> Service:
    data = setup.data
    database = stack.enter_context(closing(Database(data.database)))
    records = Installation.in_folder(database, data.root)
    slides, work = records.slides, records.work
    takers: list[PeriodicTask] = []

    def wake(queue: Queue, count: int) -> None:
        for taker in takers:
            taker.wake.set()

    def hear_uploader() -> None:
        with database.reading() as session:
            if (scanner := session.get(Scanner, setup.watching.scanner)) and scanner.problem not in ("", INCOMPLETE):
                raise TransientError(f"The uploader reports {scanner.problem}.")

    def finish_removals() -> None:
        """Of an erased file that came again, or after a command was cut short."""
        sweep(records)

    def tidy_uploads() -> None:
        delete_abandoned_uploads(records)

    copies = stack.enter_context(LocalCopies(data.cache, setup.running.cache_bytes))
    worker = folder_worker(database, data, copies, setup.running.device, wake)
    stack.callback(worker.stop)
    takers += [PeriodicTask(worker.run_one, 1, max_s=math.inf) for _ in range(worker_threads(setup.running.threads))]
    REGISTRY.register(BacklogCollector(database))
    REGISTRY.register(OutboxCollector(database, setup.web.announcing.channels))
    reconciler = Reconciler(database, slides, work, Intake(database, slides, wake), wake)
    os.nice(_NICENESS)
    upkeep = (
        PeriodicTask(hear_uploader, 2),
        PeriodicTask(finish_removals, 60, max_s=math.inf),
        PeriodicTask(tidy_uploads, DAY_S, max_s=math.inf),
    )
    return Service([*takers, worker.lease_chore(), *reconciler.chores(), *upkeep], [worker.stuck])
