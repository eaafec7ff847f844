"""Removes erased bytes from an SQLite database's log and free space, without keeping the API waiting.

SQLite zeroes what it deletes. But it can leave stale copies in a page when it moves rows, which only a rewrite removes.
"""

import time
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from cytotriage.admin.installation import sqlite_file
from cytotriage.common.errors import TransientError
from cytotriage.runtime.settings import DataFolder

# A rewrite keeps other writers waiting for about 10 s a gigabyte.
_LARGEST_REWRITE_WHILE_SERVING_BYTES = 200 << 20
_CHECKPOINT_TRIES, _CHECKPOINT_WAIT_MS = 100, 200


def clear(data: DataFolder) -> None:
    """Empties the log and rewrites the file. A large one that is in use is rewritten when `serve` next starts."""
    _marker(data).touch()
    if data.database.stat().st_size <= _LARGEST_REWRITE_WHILE_SERVING_BYTES:
        rewrite(data)
        return
    _empty_log(data)
    with suppress(Timeout), FileLock(data.lock, timeout=0):
        rewrite(data)


def is_rewrite_due(data: DataFolder) -> bool:
    return _marker(data).exists()


def rewrite(data: DataFolder) -> None:
    with sqlite_file(data.database) as connection:
        connection.execute("PRAGMA temp_store = FILE")  # the copy is as large as the database
        connection.execute("VACUUM")
    _empty_log(data)
    _marker(data).unlink(missing_ok=True)


def _empty_log(data: DataFolder) -> None:
    """Truncates the log in short attempts, because a checkpoint that waits for a reader blocks every writer."""
    with sqlite_file(data.database) as connection:
        connection.execute(f"PRAGMA busy_timeout = {_CHECKPOINT_WAIT_MS}")
        for _ in range(_CHECKPOINT_TRIES):
            is_busy, *_ = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
            if not is_busy:
                return
            time.sleep(_CHECKPOINT_WAIT_MS / 1000)
    raise TransientError("A long read keeps the database's log from being emptied.")


def _marker(data: DataFolder) -> Path:
    return data.root / "rewrite-due"
