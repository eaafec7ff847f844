"""The `cytotriage` command. Commands import their work only when they run, so that `--help` is instant."""

import click

from cytotriage.cli.access import access, audit
from cytotriage.cli.analyze import analyze
from cytotriage.cli.backup_and_retention import backup, erase, expire, restore
from cytotriage.cli.console import Program
from cytotriage.cli.demo import demo
from cytotriage.cli.doctor.command import doctor
from cytotriage.cli.export import export
from cytotriage.cli.methylation import methylation
from cytotriage.cli.model import model
from cytotriage.cli.quality import tally
from cytotriage.cli.results import results
from cytotriage.cli.run import migrate, run
from cytotriage.cli.scans import assign, retry
from cytotriage.cli.serve import serve
from cytotriage.cli.simulate import simulate
from cytotriage.cli.study import study
from cytotriage.cli.upload import upload
from cytotriage.common.version import __version__

_SECTIONS = {
    "Start here": [demo, analyze, simulate],
    "Run a laboratory": [serve, upload, run, migrate, doctor],
    "Scans and cases": [results, retry, assign, tally],
    "Users and records": [access, audit, backup, restore, expire, erase],
    "Models and research": [model, methylation, study, export],
}


@click.group(
    cls=Program,
    commands=[command for commands in _SECTIONS.values() for command in commands],
    sections={heading: [command.name for command in commands] for heading, commands in _SECTIONS.items()},
)
@click.version_option(__version__, prog_name="cytotriage")
def main() -> None:
    """Find p16/Ki-67 dual-stained cells in scanned cytology slides. For research use."""
