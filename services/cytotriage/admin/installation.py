"""The database and stores of one data folder or cluster."""

import fcntl
import os
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from sqlalchemy import select

from cytotriage.cases.db.database import Database, SqliteFile
from cytotriage.cases.db.record_tables import RemovalRow
from cytotriage.common.errors import TransientError
from cytotriage.runtime.settings import DataFolder
from cytotriage.runtime.storage.folder_store import FolderStore
from cytotriage.runtime.storage.store import Store

LEDGER = "removals/"
"""The work store's list of removals. That store outlasts a database, and no scanner can write to it."""
GONE_BACK = (
    "The database has forgotten an erasure or an expiry. If it was put back, run `cytotriage restore --in-place`."
)


@dataclass(frozen=True)
class Installation:
    """Everything that a data folder or a cluster stores."""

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

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Locks a data folder, so that its backup never holds half of a removal. A cluster is not locked."""
        with ExitStack() as held:
            if self.data:  # the lock is on the folder itself, which needs no writing
                held.callback(os.close, descriptor := os.open(self.data.root, os.O_RDONLY))
                fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield

    def forgotten_removals(self) -> set[str]:
        """Returns the ledger's removals that the database lacks. The ledger is read first, as it is written last."""
        names = {*self.work.names(LEDGER)}
        with self.database.reading() as session:
            return names - {LEDGER + each for each in session.scalars(select(RemovalRow.id))}


@contextmanager
def sqlite_file(path: Path) -> Iterator[sqlite3.Connection]:
    """Opens a plain connection, for what SQLite does only outside a transaction."""
    file = SqliteFile(path)
    try:
        with closing(file.connect_or_read()) as connection:
            yield connection
    except sqlite3.Error as error:
        raise TransientError(f"{path} cannot be used ({error}).") from None
    file.require_unchanged()
