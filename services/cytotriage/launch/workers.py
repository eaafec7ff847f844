"""Builds a worker, with the code that runs each of its queues. Used by `serve`, `model mine` and a cluster.

A worker imports only the stages that it runs.
"""

from collections.abc import Callable, Collection
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from cytotriage.cases.db.case_tables import Queue
from cytotriage.cases.db.database import Database
from cytotriage.pipeline.local_copies import LocalCopies
from cytotriage.pipeline.tasks import Notify
from cytotriage.pipeline.worker import RunTask, Worker
from cytotriage.runtime.settings import DataFolder
from cytotriage.runtime.storage.folder_store import FolderStore
from cytotriage.runtime.storage.opening import open_store_of
from cytotriage.runtime.storage.store import Store


@dataclass(frozen=True)
class WorkerSetup:
    open_slide_store: Callable[[], Store]
    open_work_store: Callable[[], Store]
    """A store is opened only for a stage that uses it, since a cluster's other services may not reach its bucket."""
    cache: Path
    cache_bytes: int
    device: str

    @classmethod
    def in_folder(cls, data: DataFolder, cache_bytes: int, device: str) -> Self:
        return cls(lambda: open_store_of(data), lambda: FolderStore(data.work), data.cache, cache_bytes, device)

    def start(self, stack: ExitStack, database: Database, queues: Collection[Queue], notify: Notify) -> Worker:
        stages: dict[Queue, RunTask] = {}
        scorer_of = None
        if Queue.INFERENCE in queues:
            from cytotriage.apps.inference import Inference

            stages[Queue.INFERENCE] = inference = Inference(self.open_work_store(), self.device)
            inference.load_current(database)
            scorer_of = inference.scorer
        if Queue.TILER in queues:
            from cytotriage.apps.tiler import Tiler

            copies = stack.enter_context(LocalCopies(self.cache, self.cache_bytes))
            stages[Queue.TILER] = Tiler(self.open_slide_store(), self.open_work_store(), copies, scorer_of)
        if Queue.AGGREGATOR in queues:
            from cytotriage.apps.aggregator import Aggregator

            stages[Queue.AGGREGATOR] = Aggregator(database)
        worker = Worker(database, stages, notify)
        stack.callback(worker.stop)
        return worker
