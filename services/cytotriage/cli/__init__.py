"""The `cytotriage` command. Commands import their work only when they run, so that `--help` is instant."""

import os
import sys
from typing import Any

import click

from cytotriage.cli.access import access, audit
from cytotriage.cli.analyze import analyze
from cytotriage.cli.console import EXIT_FAILED, EXIT_REFUSED
from cytotriage.cli.demo import demo
from cytotriage.cli.doctor import doctor
from cytotriage.cli.export import export
from cytotriage.cli.methylation import methylation
from cytotriage.cli.model import model
from cytotriage.cli.records import backup, erase, expire, restore
from cytotriage.cli.results import results
from cytotriage.cli.run import migrate, run
from cytotriage.cli.scans import assign, retry
from cytotriage.cli.serve import serve
from cytotriage.cli.simulate import simulate
from cytotriage.cli.study import study
from cytotriage.cli.tally import tally
from cytotriage.cli.upload import upload
from cytotriage.errors import CytotriageError, RefusedError
from cytotriage.version import __version__


class _Commands(click.Group):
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


@click.group(
    cls=_Commands,
    commands=[
        analyze,
        access,
        assign,
        audit,
        backup,
        demo,
        doctor,
        erase,
        expire,
        export,
        methylation,
        migrate,
        model,
        restore,
        results,
        retry,
        run,
        serve,
        simulate,
        study,
        tally,
        upload,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True, "max_content_width": 110},
)
@click.version_option(__version__, prog_name="cytotriage")
def main() -> None:
    """Find p16/Ki-67 dual-stained cells in scanned cytology slides. For research use."""
