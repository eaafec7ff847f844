"""The `study quality` and `tally` commands, which report on readers, turnaround, scanners and a day's cases."""

import json
from pathlib import Path
from typing import Any

import click

from cytotriage.cli import options
from cytotriage.cli.api_options import time_zone_option
from cytotriage.cli.console import ProgressLine
from cytotriage.study.programme.period import DEFAULT_WEEKS, choose_period


@click.command()
@options.database_options
@click.option(
    "--weeks", type=int, metavar="N", help=f"How many ISO weeks, counting the current one.  [default: {DEFAULT_WEEKS}]"
)
@click.option("--since", metavar="DAY", default="", help="The first day, as 2026-01-31, instead of --weeks.")
@click.option("--until", metavar="DAY", default="", help="The last day.  [default: today]")
@options.setting("--time-zone", metavar="NAME", default="UTC", help="The time zone of the days, such as Europe/Vienna.")
@click.option("--out", metavar="DIR", type=options.FOLDER, help="Write the report here, as HTML, CSV and SVG.")
@options.json_option
def quality(data: Path | None, database_url: str, out: Path | None, as_json: bool, **days: Any) -> None:
    """Check a reading programme: agreement, discordant cases, turnaround and control charts.

    Reads the database of `serve` or of a cluster, and changes nothing.
    """
    from cytotriage.cases.quality.report import quality_message, quality_report
    from cytotriage.common.phrases import printable
    from cytotriage.reports.proto_json import json_fields
    from cytotriage.reports.quality.quality_text import summary

    if out:
        options.require_extra("study", "matplotlib")
    period = choose_period(**days)
    with options.open_database(data, database_url) as database, ProgressLine().ticking("reading"):
        report = quality_report(database, period)
    click.echo(json.dumps(json_fields(quality_message(report))) if as_json else summary(report))
    if out:
        from cytotriage.reports.quality.quality_files import write_quality_report

        click.echo(f"The report is {printable(write_quality_report(report, out))}", err=as_json)


@click.command()
@options.database_options
@click.option("--day", metavar="DAY", default="", help="As 2026-01-31.  [default: today]")
@time_zone_option
@options.json_option
def tally(data: Path | None, database_url: str, day: str, time_zone: str, as_json: bool) -> None:
    """Count a day's cases from order to delivery. It lists each that is missing from a step, and the workloads."""
    from cytotriage.cases.quality.tally import daily_tally
    from cytotriage.reports.proto_json import json_fields
    from cytotriage.reports.quality.tally import summary
    from cytotriage.runtime.sign_out_policy import laboratory_zone

    with options.open_database(data, database_url) as database, database.reading() as session:
        counted = daily_tally(session, day, time_zone)
    click.echo(json.dumps(json_fields(counted)) if as_json else summary(counted, laboratory_zone(time_zone)))
