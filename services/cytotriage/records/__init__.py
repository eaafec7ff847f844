"""Backup and restore, retention and erasure."""

import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from filelock import FileLock
from sqlalchemy import select

from cytotriage.cases.database import Database
from cytotriage.cases.record_tables import RemovalRow
from cytotriage.cloud.folder_store import FolderStore
from cytotriage.cloud.settings import DataFolder
from cytotriage.cloud.store import Store
from cytotriage.errors import TransientError

LEDGER = "removals/"
"""In the work store, which outlasts a database, and to which no scanner can write."""
GONE_BACK = (
    "The database has forgotten an erasure or an expiry. If it was put back, run `cytotriage restore --in-place`."
)


@dataclass(frozen=True)
class Records:
    """All that a set-up keeps."""

    database: Database
    slides: Store
    work: Store
    data: DataFolder | None = None
    bucket: str = ""
    """The name of a cluster's slide bucket."""

    @classmethod
    def in_folder(cls, database: Database, root: Path) -> Self:
        data = DataFolder(root)
        return cls(database, FolderStore(data.slides), FolderStore(data.work), data)

    def alone(self) -> AbstractContextManager[object]:
        """Waits its turn, so that a data folder's backup never holds half of a removal."""
        return FileLock(self.data.root / "records.lock") if self.data else nullcontext()

    def forgotten_removals(self) -> set[str]:
        """Their names in the ledger. It is listed first, since a removal is committed before it is written there."""
        names = {*self.work.names(LEDGER)}
        with self.database.reading() as session:
            return names - {LEDGER + each for each in session.scalars(select(RemovalRow.id))}


def backup_scratch(data: DataFolder) -> Path:
    """SQLite cannot work on a share, so a backup's databases are made here first."""
    return data.cache / "backup"


@contextmanager
def sqlite_file(path: Path) -> Iterator[sqlite3.Connection]:
    """For what SQLite does only outside a transaction."""
    try:
        with closing(sqlite3.connect(path, timeout=30, isolation_level=None)) as connection:
            yield connection
    except sqlite3.Error as error:
        raise TransientError(f"{path} cannot be used ({error}).") from None
