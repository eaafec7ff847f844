"""Keeps stored slides open between the tiler's tasks, and between the API's requests for pictures."""

import math
import threading
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

from cytotriage.common.errors import Refusal, RefusedError
from cytotriage.pipeline.local_copies import LocalCopies
from cytotriage.pipeline.stored_slides import StoredSlides
from cytotriage.runtime.storage.store import Store, StoredCopyError
from cytotriage.slides import Slide
from cytotriage.slides.limits import MIN_MPP

# Ten reviewers, each with a case and the next.
MAX_OPEN_SLIDES = 20


@dataclass
class _Entry:
    slide: Future[Slide] = field(default_factory=Future)
    held: ExitStack = field(default_factory=ExitStack)
    users: int = 0


class SlidePool:
    """Opens each slide once, however many threads ask. It exceeds `max_open` only while more slides are in use."""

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
        """Closes the idle slides. One that is in use is closed by its last user."""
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


class OpenSlides:
    """The API's open slides. Safe to use from several threads."""

    def __init__(self, store: Store, copies: LocalCopies) -> None:
        self._stored, self._pool = StoredSlides(store, copies), SlidePool(copies, MAX_OPEN_SLIDES)

    def get(self, scan_id: str, manifest_sha256: str, mpp: float | None) -> AbstractContextManager[Slide]:
        """If neither `mpp` nor the file gives a usable pixel size, `info.mpp` is NaN: a label or a tile needs none."""
        key = scan_id, manifest_sha256, mpp
        return self._pool.get(key, partial(self._open, *key))

    def close(self) -> None:
        self._pool.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @contextmanager
    def _open(self, scan_id: str, manifest_sha256: str, mpp: float | None) -> Iterator[Slide]:
        stored = self._stored.find(scan_id, manifest_sha256)
        with ExitStack() as held:
            try:
                slide = held.enter_context(stored.open(mpp))
            except RefusedError as error:
                if mpp is not None or error.reason not in (Refusal.MISSING_MPP, Refusal.IMPLAUSIBLE_MPP):
                    raise
                slide = held.enter_context(stored.open(MIN_MPP))
                slide.info = replace(slide.info, mpp=math.nan)
            yield slide
