"""Reads orders from files, oldest first, and moves each to `done` or `refused`.

Moved files are deleted after 30 days, since they name patients and erasing a case does not touch them.
"""

import re
import secrets
import time
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path

from cytotriage.apps.api.ordering.handler import OrderHandler
from cytotriage.lis.order_messages import looks_whole, split_file

POLL_S = 1
_QUIET_S: float = 5
_QUIET_IF_CUT_OFF_S: float = 60
_MAX_FILE_BYTES = 64 << 20
_KEPT_FOR = timedelta(days=30)
_DELETE_EVERY_S = 3600
_STAMP, _STAMPED_NAME = "%Y%m%dT%H%M%S", re.compile(r"\d{8}T\d{6}-[0-9a-f]{6}-")


class OrderFolder:
    def __init__(self, folder: Path, suffix: str, handler: OrderHandler) -> None:
        self._folder, self._suffix, self._handler = folder, suffix.lower(), handler
        self._seen_at: dict[tuple[int, Path, int], float] = {}
        """When each (modification time, path, size) was first seen, by our clock: a share's clock may differ."""
        self._delete_at = time.monotonic()

    def take_orders(self) -> None:
        self._process_settled_files()
        if time.monotonic() >= self._delete_at:
            self._delete_at = time.monotonic() + _DELETE_EVERY_S
            self._delete_old_files()

    def _delete_old_files(self) -> None:
        """Deletes by the timestamp in the name, so that files that someone else put there are kept."""
        oldest_kept = (datetime.now().astimezone() - _KEPT_FOR).strftime(_STAMP)
        for path in *self._folder.glob("done/*"), *self._folder.glob("refused/*"):
            if _STAMPED_NAME.match(path.name) and path.name < oldest_kept:
                path.unlink(missing_ok=True)

    def _process_settled_files(self) -> None:
        now, seen_before, self._seen_at = time.monotonic(), self._seen_at, {}
        for path in self._folder.iterdir():
            if path.suffix.lower() == self._suffix and not path.name.startswith(".") and path.is_file():
                with suppress(FileNotFoundError):  # another replica has taken it
                    stat = path.stat()
                    key = stat.st_mtime_ns, path, stat.st_size
                    self._seen_at[key] = seen_before.get(key, now)
        for (_, path, size), seen_at in sorted(self._seen_at.items()):
            with suppress(FileNotFoundError):
                if now - seen_at < _QUIET_S or not self._process_file(path, size, now - seen_at):
                    return  # later files must wait, since they may change or cancel its orders

    def _process_file(self, path: Path, size: int, quiet_s: float) -> bool:
        with path.open("rb") as file:
            content = file.read(_MAX_FILE_BYTES + 1)
        is_whole = len(content) == size and looks_whole(content)
        if not is_whole and quiet_s < _QUIET_IF_CUT_OFF_S:
            return False
        messages = [content] if size > _MAX_FILE_BYTES else split_file(content) or [content]
        errors = [self._handler.take(message) for message in messages]
        (target := self._folder / ("refused" if any(errors) else "done")).mkdir(exist_ok=True)
        moved = path.rename(target / f"{time.strftime(_STAMP)}-{secrets.token_hex(3)}-{path.name[-100:]}")
        if size <= _MAX_FILE_BYTES and moved.read_bytes() != content:  # the sender rewrote it while it was processed
            moved.rename(self._folder / moved.name)
        return True
