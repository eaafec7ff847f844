"""Prepares the bucket of a data folder that keeps its slides in one."""

from cytotriage.admin.installation import Installation
from cytotriage.admin.slide_bucket import adopt_bucket, move_slides, require_own_bucket
from cytotriage.cases.db.database import Database
from cytotriage.cases.restores import is_practice
from cytotriage.common.errors import TransientError
from cytotriage.pipeline.tasks import forget_generations
from cytotriage.runtime.settings import DataFolder
from cytotriage.runtime.storage.folder_store import FolderStore
from cytotriage.runtime.storage.opening import open_store, open_store_of

_FILES_A_LINE = 100


def prepare_bucket(data: DataFolder, database: Database, address: str) -> None:
    """Takes the bucket at `address` into use, if one is given, and finishes moving the slides."""
    if address and (store := open_store(address)).address != data.bucket:
        with database.writing() as session:
            is_live = not is_practice(session)
            forget_generations(session)
        # This waits for a running backup or erasure. Later ones refuse until the slides have moved.
        with Installation(database, FolderStore(data.slides), FolderStore(data.work), data).locked():
            adopt_bucket(data, store, is_live=is_live)
    if not data.bucket:
        return
    move_slides(data, _report)
    try:
        require_own_bucket(data, open_store_of(data))
    except TransientError as error:  # reports can still be read and signed
        print(f"{error} Slides cannot be stored or shown until it is back.", flush=True)


def _report(done: int, total: int) -> None:
    if done % _FILES_A_LINE == 0:
        print(f"Moving the slides to the bucket: {done:,} of {total:,} files. It is safe to stop.", flush=True)
