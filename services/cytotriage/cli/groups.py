"""How commands are listed, and how their errors end the program."""

import os
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import click

from cytotriage.cli.console import EXIT_FAILED, EXIT_REFUSED
from cytotriage.common.errors import CytotriageError, RefusedError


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
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly
        except (CytotriageError, OSError) as error:
            click.echo(f"Error: {error}", err=True)
            sys.exit(EXIT_REFUSED if isinstance(error, RefusedError) else EXIT_FAILED)
