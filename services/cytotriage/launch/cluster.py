"""Starts one service of a cluster, for `cytotriage run`. Each service imports only what it runs."""

import math
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from prometheus_client import REGISTRY

from cytotriage.admin.installation import (
    GONE_BACK,
    Installation,
    claim_work_bucket,
    open_cluster_store,
    require_own_work_bucket,
)
from cytotriage.apps.uploader.settings import SlideSettings
from cytotriage.cases.db.case_tables import Queue
from cytotriage.cases.db.database import Database
from cytotriage.cases.scans.priorities import priority_updates
from cytotriage.common.errors import TransientError
from cytotriage.launch.workers import WorkerSetup
from cytotriage.pipeline.backlog import BacklogCollector
from cytotriage.pipeline.broker import Broker, Consumer
from cytotriage.pipeline.local_copies import LocalCopies
from cytotriage.pipeline.models import load_locked, publish_models
from cytotriage.pipeline.sending import TaskSender
from cytotriage.pipeline.worker import worker_threads
from cytotriage.runtime.service import PeriodicTask, Service, run_service
from cytotriage.runtime.settings import Connections, ServiceSettings, WebSettings
from cytotriage.runtime.storage.opening import open_store


def max_connections(service: str, threads: int) -> int:
    """Returns the most database connections that one process of a service opens. Its threads wait for a free one."""
    # A worker's thread needs one only to claim and to commit, and one more renews the leases.
    return {"api": 20, "methylation": 5, "dispatcher": 4}.get(service, 1 + math.ceil(threads / 2))


@dataclass(frozen=True)
class Cluster:
    connections: Connections
    running: ServiceSettings
    cache: Path
    max_unscored: int
    web: WebSettings | None
    reading: SlideSettings

    def run(self, service: str) -> None:
        limit = max_connections(service, worker_threads(self.running.threads))
        database = Database(self.connections.database_url, max_connections=limit)
        broker = None if self.web else Broker(self.connections.redis_url)

        def start(stack: ExitStack) -> Service:
            database.require_current()
            if service == "methylation":
                return self._methylation(stack, database)
            if not broker:
                return self._api(stack, database)
            if service == "dispatcher":
                return self._dispatcher(stack, database, broker)
            return self._worker(stack, database, broker, Queue(service))

        run_service(start, self.running.host, self.running.port)

    def _api(self, stack: ExitStack, database: Database) -> Service:
        from cytotriage.apps.api.server import start_api
        from cytotriage.apps.dispatcher.intake import Intake
        from cytotriage.apps.uploader.destination import StoreDestination
        from cytotriage.launch.submitting import submitter

        slides = open_cluster_store(database, self.connections.bucket)
        intake = Intake(database, slides, lambda *_: None)  # the dispatcher sends its task within a second
        submit = submitter(StoreDestination(slides), intake, self.reading)
        copies = stack.enter_context(LocalCopies(self.cache, self.running.cache_bytes))
        return start_api(stack, self.web or WebSettings(), database, slides, copies, submit)

    def _methylation(self, stack: ExitStack, database: Database) -> Service:
        from cytotriage.apps.methylation.server import start_methylation

        return start_methylation(stack, self.web or WebSettings(), database, self.running.methylation_models)

    def _dispatcher(self, stack: ExitStack, database: Database, broker: Broker) -> Service:
        from cytotriage.apps.dispatcher.intake import Intake
        from cytotriage.apps.dispatcher.reconciler import Reconciler

        slides = open_cluster_store(database, self.connections.bucket)
        work = open_cluster_store(database, self.connections.work_bucket)
        installation = Installation(database, slides, work, bucket=slides.address)
        require_own_work_bucket(installation)
        if installation.forgotten_removals():
            raise TransientError(f"{GONE_BACK} If not, another cluster has this work bucket: give each its own.")
        claim_work_bucket(installation)
        publish_models(load_locked(self.running.models), work, database)
        sender = TaskSender(database, broker)
        intake = Intake(database, slides, sender.notify)
        listening = []
        if self.connections.subscription:
            from cytotriage.apps.dispatcher.events import Events

            events = Events(self.connections.subscription, slides.address, intake)
            stack.callback(events.close)
            listening.append(PeriodicTask(events.keep_listening, 5))
        REGISTRY.register(BacklogCollector(database))
        reconciling = Reconciler(database, slides, work, intake, sender.notify).periodic_tasks(
            has_events=bool(listening)
        )
        sending = (PeriodicTask(each, 1) for each in (sender.send_unsent, sender.find_lost_messages))
        return Service([*listening, *reconciling, *sending, priority_updates(database)])

    def _worker(self, stack: ExitStack, database: Database, broker: Broker, queue: Queue) -> Service:
        buckets = self.connections.bucket, self.connections.work_bucket
        slides, work = (partial(open_store, name, is_in_use=True) for name in buckets)
        setup = WorkerSetup(slides, work, self.cache, self.running.cache_bytes, self.running.device)
        worker = setup.start(stack, database, [queue], TaskSender(database, broker).notify)
        consumer = Consumer(broker, queue, worker, worker_threads(self.running.threads), self.max_unscored)
        stack.callback(consumer.close)
        periodic = [
            worker.lease_renewal(),
            PeriodicTask(consumer.watch_queue, 2),
            PeriodicTask(database.require_current, 5),
        ]
        return Service(periodic, [worker.stuck, consumer.stuck])
