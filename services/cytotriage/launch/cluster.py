"""The services of a cluster, put together. Each imports only what it runs."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from prometheus_client import REGISTRY

from cytotriage.admin.installation import GONE_BACK, Installation
from cytotriage.admin.ownership import claim_work_bucket, require_own_work_bucket
from cytotriage.apps.uploader.settings import SlideSettings
from cytotriage.cases.db.case_tables import Queue
from cytotriage.cases.db.database import Database
from cytotriage.common.errors import TransientError
from cytotriage.pipeline import tasks
from cytotriage.pipeline.backlog import BacklogCollector
from cytotriage.pipeline.broker import Broker, Consumer
from cytotriage.pipeline.local_copies import LocalCopies
from cytotriage.pipeline.models import load_locked, publish_models
from cytotriage.pipeline.worker import Run, Worker, worker_threads
from cytotriage.runtime.service import PeriodicTask, Service, run_service
from cytotriage.runtime.settings import Connections, Running, Web
from cytotriage.runtime.storage.bucket_store import BucketStore

# More than any cluster's workers use up in a second, and few enough to send at once after Redis is wiped.
_MAX_MESSAGES_A_QUEUE = 256


@dataclass(frozen=True)
class Cluster:
    connections: Connections
    running: Running
    cache: Path
    max_unscored: int
    web: Web | None
    reading: SlideSettings

    def run(self, service: str) -> None:
        database = Database(self.connections.database_url)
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
        from cytotriage.apps.uploader.bucket_destination import BucketDestination
        from cytotriage.launch.submitting import submitter

        slides = BucketStore(self.connections.bucket)
        intake = Intake(database, slides, lambda *_: None)  # the dispatcher tells the tilers within a second
        submit = submitter(BucketDestination(self.connections.bucket), intake, self.reading)
        copies = stack.enter_context(LocalCopies(self.cache, self.running.cache_bytes))
        return start_api(stack, self.web or Web(), database, slides, copies, submit)

    def _methylation(self, stack: ExitStack, database: Database) -> Service:
        from cytotriage.apps.methylation.server import start_methylation

        return start_methylation(stack, self.web or Web(), database, self.running.methylation_models)

    def _dispatcher(self, stack: ExitStack, database: Database, broker: Broker) -> Service:
        from cytotriage.apps.dispatcher.events import Events
        from cytotriage.apps.dispatcher.intake import Intake
        from cytotriage.apps.dispatcher.reconciler import Reconciler

        slides, work = BucketStore(self.connections.bucket), BucketStore(self.connections.work_bucket)
        records = Installation(database, slides, work, bucket=slides.bucket.name)
        require_own_work_bucket(records)
        if records.forgotten_removals():
            raise TransientError(f"{GONE_BACK} If not, another cluster has this work bucket: give each its own.")
        claim_work_bucket(records)
        publish_models(load_locked(self.running.models), work, database)
        intake = Intake(database, slides, broker.wake)
        events = Events(self.connections.subscription, slides.bucket.name, intake)
        stack.callback(events.close)
        REGISTRY.register(BacklogCollector(database))

        def top_up_queues() -> None:
            """A message for each task that is ready: after a delay, a lost worker, or the loss of Redis."""
            for queue in Queue:
                with database.reading() as session:
                    ready = tasks.count_ready(session, queue, self.max_unscored, up_to=_MAX_MESSAGES_A_QUEUE)
                broker.send(queue, ready - broker.waiting(queue))

        reconciler = Reconciler(database, slides, work, intake, broker.wake)
        return Service([PeriodicTask(events.keep_listening, 5), PeriodicTask(top_up_queues, 1), *reconciler.chores()])

    def _worker(self, stack: ExitStack, database: Database, broker: Broker, queue: Queue) -> Service:
        stages: dict[Queue, Callable[[], Run]] = {
            Queue.TILER: partial(self._tiler, stack),
            Queue.INFERENCE: partial(self._inference, database),
            Queue.AGGREGATOR: partial(self._aggregator, database),
        }
        worker = Worker(database, {queue: stages[queue]()}, broker.wake, self.max_unscored)
        stack.callback(worker.stop)
        consumer = Consumer(broker, queue, worker.run_one, worker_threads(self.running.threads))
        stack.callback(consumer.close)
        chores = [
            worker.lease_chore(),
            PeriodicTask(consumer.watch_queue, 2),
            PeriodicTask(database.require_current, 5),
        ]
        return Service(chores, [worker.stuck, consumer.stuck])

    def _tiler(self, stack: ExitStack) -> Run:
        from cytotriage.apps.tiler import Tiler

        copies = stack.enter_context(LocalCopies(self.cache, self.running.cache_bytes))
        return Tiler(BucketStore(self.connections.bucket), BucketStore(self.connections.work_bucket), copies)

    def _inference(self, database: Database) -> Run:
        from cytotriage.apps.inference import Inference

        inference = Inference(BucketStore(self.connections.work_bucket), self.running.device)
        inference.load_current(database)
        return inference

    def _aggregator(self, database: Database) -> Run:
        from cytotriage.apps.aggregator import Aggregator

        return Aggregator(database)
