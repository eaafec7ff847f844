"""A watchdog that stops the uploader's threads and notices stalls, and a limit on the upload rate."""

import threading
import time
from collections.abc import Container

from cytotriage.common.errors import CytotriageError

_PIECE_S = 0.05
_MAX_PIECE_BYTES = 1 << 20
_TICK_EVERY_S = 1.0


class StoppedError(CytotriageError):
    """The uploader was told to stop."""


class Watchdog:
    def __init__(self) -> None:
        self.stopping = threading.Event()
        self._ticked_at_s: dict[int, float] = {}

    def tick(self) -> None:
        """Records that the calling thread has made progress. Raises StoppedError if the uploader is stopping."""
        if self.stopping.is_set():
            raise StoppedError
        self._ticked_at_s[threading.get_ident()] = time.monotonic()

    def wait(self, seconds: float) -> None:
        until_s = time.monotonic() + seconds
        self.tick()
        while (left_s := until_s - time.monotonic()) > 0:
            self.stopping.wait(min(left_s, _TICK_EVERY_S))
            self.tick()

    def unregister(self) -> None:
        """Stops watching the calling thread."""
        self._ticked_at_s.pop(threading.get_ident(), None)

    def longest_silence_s(self) -> float:
        now_s = time.monotonic()
        return now_s - min(self._ticked_at_s.copy().values(), default=now_s)


class Throttle:
    """One rate limit for all threads. Idle time earns no credit, so there is no burst after a pause."""

    def __init__(self, mbit_per_s: float | None, watchdog: Watchdog, hours: Container[int] = range(24)) -> None:
        self.bytes_per_s = mbit_per_s * 1e6 / 8 if mbit_per_s else float("inf")
        self.piece_bytes = int(min(self.bytes_per_s * _PIECE_S, _MAX_PIECE_BYTES))
        self._watchdog, self._hours, self._lock = watchdog, hours, threading.Lock()
        self._free_at_s = 0.0

    def admit(self, size_bytes: int) -> None:
        if time.localtime().tm_hour not in self._hours:
            self._watchdog.tick()
            return
        with self._lock:
            now_s = time.monotonic()
            turn_s = max(now_s, self._free_at_s)
            self._free_at_s = turn_s + size_bytes / self.bytes_per_s
        self._watchdog.wait(turn_s - now_s)
