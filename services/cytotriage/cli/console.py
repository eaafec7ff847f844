"""What the commands share: exit statuses, the progress line, and the groups that list commands and report errors."""

import io
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import click

from cytotriage.common.calls import Call
from cytotriage.common.errors import CytotriageError, RefusedError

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


class LazyCommands(Mapping[str, click.Command]):
    """Imports a command's module when it is first asked for, so that no command waits for the options of the others."""

    def __init__(self, modules: Mapping[str, str]) -> None:
        self._modules = modules

    def __getitem__(self, name: str) -> click.Command:
        command: click.Command = getattr(import_module(f"cytotriage.cli.{self._modules[name]}"), name)
        return command

    def __iter__(self) -> Iterator[str]:
        return iter(self._modules)

    def __len__(self) -> int:
        return len(self._modules)


class CommandGroup(click.Group):
    """Lists each command's whole first sentence. `sections` gives their headings and order; the rest come last."""

    group_class = type

    def __init__(self, *arguments: Any, sections: Mapping[str, Sequence[str]] | None = None, **details: Any) -> None:
        super().__init__(*arguments, **details)
        self._sections = sections or {}

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        others = [name for name in self.commands if not any(name in names for names in self._sections.values())]
        width = max(map(len, self.commands))
        for heading, names in {**self._sections, "Others" if self._sections else "Commands": others}.items():
            if rows := [(name.ljust(width), self.commands[name].get_short_help_str(sys.maxsize)) for name in names]:
                with formatter.section(heading):
                    formatter.write_dl(rows)


class Program(CommandGroup):
    def __init__(self, *arguments: Any, **details: Any) -> None:
        settings = {"help_option_names": ["-h", "--help"], "show_default": True, "max_content_width": 110}
        super().__init__(*arguments, context_settings=settings, **details)

    def invoke(self, ctx: click.Context) -> Any:
        # Our own threads use the cores. These libraries' pools would only take time to start and compete with them.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        os.environ.setdefault("OPENCV_FOR_THREADS_NUM", "1")
        if isinstance(sys.stdout, io.TextIOWrapper):
            # On Windows a pipe or a file has the system's code page, which may lack a letter of a slide's name.
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly
        except (CytotriageError, OSError) as error:
            click.echo(f"Error: {error}", err=True)
            sys.exit(EXIT_REFUSED if isinstance(error, RefusedError) else EXIT_FAILED)
