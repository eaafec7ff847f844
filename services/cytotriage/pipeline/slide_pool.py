"""Keeps slides open between requests and between tasks."""

import threading
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field

from cytotriage.pipeline.local_copies import LocalCopies
from cytotriage.runtime.storage.store import StoredCopyError
from cytotriage.slides import Slide


@dataclass
class _Entry:
    slide: Future[Slide] = field(default_factory=Future)
    held: ExitStack = field(default_factory=ExitStack)
    users: int = 0


class SlidePool:
    """Opens a slide once, however many ask at once. It passes `max_open` only while more than that are in use."""

    def __init__(self, copies: LocalCopies, max_open: int) -> None:
        self._max_open, self._lock = max_open, threading.Lock()
        # In the order of their last use.
        self._entries: dict[Hashable, _Entry] = {}
        copies.when_full(self._close_idle_copies)

    @contextmanager
    def get(self, key: Hashable, open_slide: Callable[[], AbstractContextManager[Slide]]) -> Iterator[Slide]:
        with self._lock:
            is_first = key not in self._entries
            entry = self._entries[key] = _Entry() if is_first else self._entries.pop(key)
            entry.users += 1
        try:
            if is_first:
                try:
                    entry.slide.set_result(entry.held.enter_context(open_slide()))
                except BaseException as error:
                    self._forget(key, entry)
                    entry.slide.set_exception(error)
            yield entry.slide.result()
        except StoredCopyError:
            self._forget(key, entry)  # a restored object has another generation
            raise
        finally:
            self._release(key, entry)

    def close(self) -> None:
        """A slide that is in use is closed by its last user."""
        with self._lock:
            idle, self._entries = [self._entries[key] for key in self._idle_keys()], {}
        _close(idle)

    def _forget(self, key: Hashable, entry: _Entry) -> None:
        with self._lock:
            if self._entries.get(key) is entry:
                del self._entries[key]

    def _release(self, key: Hashable, entry: _Entry) -> None:
        with self._lock:
            entry.users -= 1
            unwanted = [entry] if not entry.users and self._entries.get(key) is not entry else []
            excess = max(0, len(self._entries) - self._max_open)
            unwanted += [self._entries.pop(idle) for idle in self._idle_keys()[:excess]]
        _close(unwanted)

    def _close_idle_copies(self) -> None:
        with self._lock:
            on_disk = [self._entries.pop(key) for key in self._idle_keys() if self._entries[key].slide.result().paths]
        _close(on_disk)

    def _idle_keys(self) -> list[Hashable]:
        return [key for key, entry in self._entries.items() if not entry.users]


def _close(entries: list[_Entry]) -> None:
    for entry in entries:
        entry.held.close()
