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
    max_unscored: int = 32

    @classmethod
    def in_folder(cls, data: DataFolder, cache_bytes: int, device: str) -> Self:
        return cls(lambda: open_store_of(data), lambda: FolderStore(data.work), data.cache, cache_bytes, device)

    def start(self, stack: ExitStack, database: Database, queues: Collection[Queue], notify: Notify) -> Worker:
        # Later stages come first, so that one slide is finished before the next is begun.
        stages = {queue: self._stage(stack, database, queue) for queue in reversed(Queue) if queue in queues}
        worker = Worker(database, stages, notify, self.max_unscored)
        stack.callback(worker.stop)
        return worker

    def _stage(self, stack: ExitStack, database: Database, queue: Queue) -> RunTask:
        match queue:
            case Queue.TILER:
                from cytotriage.apps.tiler import Tiler

                copies = stack.enter_context(LocalCopies(self.cache, self.cache_bytes))
                return Tiler(self.open_slide_store(), self.open_work_store(), copies)
            case Queue.INFERENCE:
                from cytotriage.apps.inference import Inference

                inference = Inference(self.open_work_store(), self.device)
                inference.load_current(database)
                return inference
            case Queue.AGGREGATOR:
                from cytotriage.apps.aggregator import Aggregator

                return Aggregator(database)
