"""Whole slides on a local disk, for the formats that only OpenSlide reads."""

import shutil
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Self

from filelock import FileLock, Timeout

from cytotriage.common.errors import TransientError
from cytotriage.runtime.storage.store import StoredCopyError
from cytotriage.slides import ByteSource
from cytotriage.slides.source import CHUNK_BYTES

COPIES_BYTES = 20 << 30
"""For commands that have no --cache-gib."""
_ASK_FOR_ROOM_EVERY_S = 0.1


class LocalCopies:
    """Holds at most `max_bytes`, dropping the slide that was used longest ago."""

    def __init__(self, root: Path, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._folder, self._file_lock = _lock_folder(root)
        self._changed = threading.Condition()
        self._bytes_by_scan: dict[str, int] = {}
        self._users: Counter[str] = Counter()
        self._copying: set[str] = set()
        self._when_full: list[Callable[[], None]] = []

    @property
    def folder(self) -> Path:
        """This process's own folder. Anything in it is deleted by the next start."""
        return self._folder

    def when_full(self, close_idle: Callable[[], None]) -> None:
        """Registers a function that closes idle copies. It is called repeatedly while a slide waits for room."""
        self._when_full.append(close_idle)

    @contextmanager
    def copy_of(self, scan_id: str, files: Mapping[str, ByteSource]) -> Iterator[Path]:
        """Copies the files, and yields the first one's path. They are kept until the context ends."""
        size_bytes = sum(source.size for source in files.values())
        if size_bytes > self._max_bytes:
            message = f"The slide needs {size_bytes / 2**30:.1f} GiB of a tiler's disk. Raise --cache-gib, then retry."
            raise StoredCopyError("cache_too_small", message)
        must_copy = self._reserve(scan_id, size_bytes)
        try:
            if must_copy:
                self._copy(scan_id, files)
            yield self._folder / scan_id / next(iter(files))
        finally:
            with self._changed:
                self._users -= Counter([scan_id])
                self._changed.notify_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)
        self._file_lock.release()

    def _reserve(self, scan_id: str, size_bytes: int) -> bool:
        """Reserves room for a slide, and returns whether the caller must copy it."""
        while True:
            with self._changed:
                self._changed.wait_for(lambda: scan_id not in self._copying)
                if self._make_room(scan_id, size_bytes):
                    if must_copy := not self._bytes_by_scan.pop(scan_id, 0):
                        self._copying.add(scan_id)
                    self._bytes_by_scan[scan_id] = size_bytes
                    self._users[scan_id] += 1
                    return must_copy
                self._changed.wait(_ASK_FOR_ROOM_EVERY_S)
            for close_idle in self._when_full:
                close_idle()

    def _make_room(self, scan_id: str, size_bytes: int) -> bool:
        while scan_id not in self._bytes_by_scan and sum(self._bytes_by_scan.values()) + size_bytes > self._max_bytes:
            if not (unused := next((each for each in self._bytes_by_scan if not self._users[each]), None)):
                return False
            self._drop(unused)
        return True

    def _copy(self, scan_id: str, files: Mapping[str, ByteSource]) -> None:
        is_whole = False
        try:
            for name, source in files.items():
                path = self._folder / scan_id / name
                path.parent.mkdir(parents=True, exist_ok=True)
                with path.open("wb") as file:
                    for offset in range(0, source.size, 4 * CHUNK_BYTES):
                        file.write(source.read_at(offset, min(4 * CHUNK_BYTES, source.size - offset)))
            is_whole = True
        except OSError as error:
            raise TransientError(f"The tiler's cache cannot be written ({error.strerror}).") from None
        finally:
            with self._changed:
                if not is_whole:
                    self._drop(scan_id)
                self._copying.remove(scan_id)
                self._changed.notify_all()

    def _drop(self, scan_id: str) -> None:
        del self._bytes_by_scan[scan_id]
        shutil.rmtree(self._folder / scan_id, ignore_errors=True)


def _lock_folder(root: Path) -> tuple[Path, FileLock]:
    """Locks a folder that no running tiler uses, and empties it of what a killed tiler left."""
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    for number in count():
        lock = FileLock(root / f"{number}.lock", timeout=0, thread_local=False)
        with suppress(Timeout):
            lock.acquire()
            break
    folder = root / f"slides-{number}"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(mode=0o700)
    return folder, lock
