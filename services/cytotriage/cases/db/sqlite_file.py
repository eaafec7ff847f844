"""Opens an SQLite file, even on a disk that is full or read-only."""

import sqlite3
from pathlib import Path

from cytotriage.common.errors import TransientError

BUSY_TIMEOUT_S = 30
_IN_MEMORY = "PRAGMA temp_store = MEMORY"  # temporary files may be on the full disk too
_DISK_ERRORS = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN)


class SqliteFile:
    def __init__(self, path: Path, *setup: str) -> None:
        """Every writable connection runs the `setup` statements first."""
        self._path, self._setup = path, setup
        self._unlocked_at_ns: int | None = None

    def connect(self) -> sqlite3.Connection:
        return self._open("mode=rwc", *self._setup)

    def connect_or_read(self) -> sqlite3.Connection:
        """Connects, or on a full disk reads without locks. Call `require_unchanged` before trusting what was read.

        Even a reader makes files beside a database in WAL mode. If that fails, no service has the database open.
        """
        try:
            return self._open("mode=rw", _IN_MEMORY, *self._setup)
        except sqlite3.Error as error:
            if not is_disk_error(error):
                raise
        self._unlocked_at_ns = self._unlocked_at_ns or self._path.stat().st_mtime_ns
        log = self._path.with_name(f"{self._path.name}-wal")
        if log.exists() and log.stat().st_size:  # it holds the latest commits, which `immutable` would ignore
            return self._open("mode=ro&vfs=unix-none", "PRAGMA locking_mode = EXCLUSIVE", _IN_MEMORY)
        return self.connect_frozen()

    def connect_frozen(self) -> sqlite3.Connection:
        """Opens a file that nothing changes. This takes no lock, and makes no other file."""
        return self._open("immutable=1", _IN_MEMORY)

    def require_unchanged(self) -> None:
        if self._unlocked_at_ns not in (None, self._path.stat().st_mtime_ns):
            raise TransientError(f"{self._path} changed while it was read from a full or read-only disk. Try again.")

    def _open(self, query: str, *statements: str) -> sqlite3.Connection:
        address = f"{self._path.absolute().as_uri()}?{query}"
        connection = sqlite3.connect(address, BUSY_TIMEOUT_S, isolation_level=None, check_same_thread=False, uri=True)
        try:
            connection.executescript("; ".join([*statements, "SELECT count(*) FROM sqlite_schema"]))
        except sqlite3.Error:
            connection.close()
            raise
        return connection


def is_disk_error(error: BaseException | None) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF in _DISK_ERRORS
