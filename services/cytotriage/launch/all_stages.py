"""The three stages in one worker on a data folder, as `serve` and `model mine` run them."""

from cytotriage.apps.aggregator import Aggregator
from cytotriage.apps.inference import Inference
from cytotriage.apps.tiler import Tiler
from cytotriage.cases.db.case_tables import Queue
from cytotriage.cases.db.database import Database
from cytotriage.pipeline.local_copies import LocalCopies
from cytotriage.pipeline.tasks import Notify
from cytotriage.pipeline.worker import Run, Worker
from cytotriage.runtime.settings import DataFolder
from cytotriage.runtime.storage.folder_store import FolderStore

_MAX_UNSCORED = 32


def folder_worker(database: Database, data: DataFolder, copies: LocalCopies, device: str, wake: Notify) -> Worker:
    slides, work = FolderStore(data.slides), FolderStore(data.work)
    inference = Inference(work, device)
    inference.load_current(database)
    # Later stages first, so that one slide is finished before the next is begun.
    queues: dict[Queue, Run] = {
        Queue.AGGREGATOR: Aggregator(database),
        Queue.INFERENCE: inference,
        Queue.TILER: Tiler(slides, work, copies),
    }
    return Worker(database, queues, wake, _MAX_UNSCORED)
