"""What the commands share: exit statuses, the progress line, and the groups that list commands and report errors."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click

from cytotriage.common.calls import Call

EXIT_FAILED, EXIT_REFUSED = 1, 2
CALL_COLOURS: dict[str, str] = {Call.POSITIVE: "red", Call.NEGATIVE: "green", Call.UNSATISFACTORY: "yellow"}
_BAR_WIDTH = 24
_LOG_EVERY_S = 5
_TICK_S = 1.0


class ProgressLine:
    """A bar on standard error. Into a file or pipe it writes a plain line every few seconds instead."""

    def __init__(self) -> None:
        self._is_terminal = sys.stderr.isatty()
        self._logged_at = self._shown_at = time.monotonic()

    def show(self, label: str, share: float) -> None:
        self._shown_at, bar = time.monotonic(), "#" * round(share * _BAR_WIDTH)
        self._write(f"{label} [{bar:<{_BAR_WIDTH}}] {share:.0%}" if self._is_terminal else f"{label}: {share:.0%}")

    @contextmanager
    def ticking(self, label: str) -> Iterator[None]:
        """Shows the elapsed seconds while `show` is not being called, as during a slow query. It clears at the end."""

        def tick() -> None:
            while not has_ended.wait(_TICK_S):
                if (now := time.monotonic()) - self._shown_at > 2 * _TICK_S:
                    self._write(f"{label}: {now - started_at:.0f} s")

        started_at, has_ended = time.monotonic(), threading.Event()
        (thread := threading.Thread(target=tick)).start()
        try:
            yield
        finally:
            has_ended.set()
            thread.join()
            self.clear()

    def clear(self) -> None:
        if self._is_terminal:
            self._write("")

    def _write(self, text: str) -> None:
        if self._is_terminal:
            click.echo(f"\r\033[K{text}", err=True, nl=False)
        elif time.monotonic() - self._logged_at > _LOG_EVERY_S:
            self._logged_at = time.monotonic()
            click.echo(text, err=True)


@contextmanager
def progress_line() -> Iterator[Callable[[str, float], None]]:
    line = ProgressLine()
    try:
        yield line.show
    finally:
        line.clear()
