"""The `cytotriage` command. Commands import their work only when they run, so that `--help` is instant."""

import click

from cytotriage.cli.console import LazyCommands, Program
from cytotriage.common.version import __version__

# Each command, with the module of this package that defines it under the same name.
_SECTIONS = {
    "Start here": {"demo": "demo", "analyze": "analyze", "simulate": "simulate"},
    "Run a laboratory": {
        "serve": "serve",
        "upload": "upload",
        "run": "run",
        "migrate": "run",
        "doctor": "doctor.command",
    },
    "Scans and cases": {
        "results": "results",
        "cases": "cases",
        "retry": "scans",
        "assign": "scans",
        "tally": "quality",
    },
    "Users and records": {
        "access": "access",
        "audit": "access",
        **dict.fromkeys(["backup", "restore", "expire", "erase"], "backup_and_retention"),
    },
    "Models and research": {"model": "model", "methylation": "methylation", "study": "study", "export": "export"},
}


@click.group(
    cls=Program,
    commands=LazyCommands({name: module for modules in _SECTIONS.values() for name, module in modules.items()}),
    sections={heading: [*modules] for heading, modules in _SECTIONS.items()},
)
@click.version_option(__version__, prog_name="cytotriage")
def main() -> None:
    """Find p16/Ki-67 dual-stained cells in scanned cytology slides. For research use."""
