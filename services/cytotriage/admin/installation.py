"""The database and stores of one data folder or cluster."""

import fcntl
import os
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ValidationError
from sqlalchemy import delete, select

from cytotriage.admin.slide_bucket import require_own_bucket
from cytotriage.cases.db.case_tables import Scan
from cytotriage.cases.db.database import Database, SqliteFile, lock
from cytotriage.cases.db.record_tables import DatabaseId, RemovalRow
from cytotriage.common.errors import Refusal, RefusedError, TransientError, require
from cytotriage.runtime.settings import DataFolder
from cytotriage.runtime.storage.folder_store import FolderStore
from cytotriage.runtime.storage.manifest import new_id
from cytotriage.runtime.storage.opening import open_store, open_store_of
from cytotriage.runtime.storage.store import Store, StoredCopyError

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
    """The address of the slide bucket. It is empty for a data folder that holds its slides itself."""

    @classmethod
    def in_folder(cls, database: Database, root: Path) -> Self:
        data = DataFolder(root)
        return cls(database, open_store_of(data), FolderStore(data.work), data, data.bucket)

    def require_own_slide_store(self) -> None:
        """Checks the bucket of a data folder, if it has one, before slides are deleted or taken for lost."""
        if self.data and self.bucket != self.data.bucket:
            raise TransientError(f"The slides have moved to {self.data.bucket} meanwhile.")
        if self.data and self.bucket:
            require_own_bucket(self.data, self.slides)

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


def open_cluster_store(database: Database, address: str) -> Store:
    """Opens a cluster's bucket. Once there are scans, a folder without its id is a share that is not mounted."""
    with database.reading() as session:
        return open_store(address, is_in_use=session.scalar(select(Scan.id).limit(1)) is not None)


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


OWNER = "owner.json"
_TAKEN = "Another cluster uses this work bucket. Give each cluster a work bucket of its own."


class _Owner(BaseModel):
    database_id: str
    slide_bucket: str


def claim_work_bucket(installation: Installation) -> None:
    """Marks the work bucket as this cluster's. It is refused if another cluster has marked it first."""
    with installation.database.writing() as session:
        lock(session, "database id")
        if not (database_id := session.scalar(select(DatabaseId.id))):
            session.add(DatabaseId(id=(database_id := new_id())))
    owner = _Owner(database_id=database_id, slide_bucket=installation.bucket)
    installation.work.create(OWNER, owner.model_dump_json().encode())
    require_own_work_bucket(installation)


def require_own_work_bucket(installation: Installation) -> None:
    if owner := _read_owner(installation):
        with installation.database.reading() as session:
            is_own = owner.database_id == session.scalar(select(DatabaseId.id))
        fix = "If this database replaces the one that used both buckets, run `cytotriage restore --in-place`."
        require(is_own, f"{_TAKEN} {fix}" if owner.slide_bucket == installation.bucket else _TAKEN, Refusal.CONFLICT)


def require_may_restore(installation: Installation, *, is_live: bool) -> None:
    """Refuses a restore into buckets that are in use, unless it replaces that cluster's own database."""
    if owner := _read_owner(installation):
        require(owner.slide_bucket == installation.bucket, _TAKEN, Refusal.CONFLICT)
        fix = "To practise, give new buckets. To replace that cluster's database, give --live."
        require(is_live, f"A cluster uses this work bucket. {fix}", Refusal.CONFLICT)


def take_owners_id(installation: Installation) -> None:
    """Sets a restored database's id to the owner id that is stored in the work bucket.

    A new bucket has no owner. The database is then left without an id, so it cannot use the original's buckets.
    """
    owner = _read_owner(installation)
    with installation.database.writing() as session:
        session.execute(delete(DatabaseId))
        if owner:
            session.add(DatabaseId(id=owner.database_id))


def _read_owner(installation: Installation) -> _Owner | None:
    try:
        return _Owner.model_validate_json(installation.work.read(OWNER))
    except StoredCopyError:
        return None
    except ValidationError:
        raise RefusedError(Refusal.CORRUPT, f"{OWNER} in the work bucket is damaged. Delete it.") from None
