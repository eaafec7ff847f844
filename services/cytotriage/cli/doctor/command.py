"""The `doctor` command, which chooses the checks that suit the set-up and prints their diagnoses."""

import sys
from pathlib import Path
from typing import Any

import click

from cytotriage.cli import options
from cytotriage.cli.console import EXIT_FAILED
from cytotriage.cli.integrations import hl7_options
from cytotriage.cli.web import take
from cytotriage.runtime.lis_settings import Hl7Settings
from cytotriage.runtime.settings import Connections, DataFolder

_COLOURS = {"ok": "green", "warning": "yellow", "fault": "red"}

watch_option = options.setting("--watch", metavar="DIR", type=options.ANY_PATH, help="Where the scanner saves.")


@click.command()
@options.data_option
@watch_option
@options.connection_options
@options.model_option
@hl7_options
def doctor(data: Path | None, watch: Path | None, models: tuple[Path, ...], **given: Any) -> None:
    """Check a set-up, and say what to fix. Exits with 1 if there is a fault.

    With a cluster's settings it checks the cluster; with only a bucket, a scanner's PC; otherwise `serve`.
    """
    from cytotriage.cli.doctor.checks import examine

    hl7 = take(Hl7Settings, given)
    is_folder = data and options.means_data_folder(data, given["database_url"])
    connections = Connections() if is_folder else Connections(**given)
    has_fault = False
    for subject, finding in examine(DataFolder(data or options.DEFAULT_DATA), watch, models, connections, hl7):
        has_fault |= finding.grade == "fault"
        grade = click.style(f"{finding.grade:8}", fg=_COLOURS[finding.grade], bold=True)
        click.echo(f"{grade}{subject}: {finding.text}")
    sys.exit(EXIT_FAILED if has_fault else 0)
