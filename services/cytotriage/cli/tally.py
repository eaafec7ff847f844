"""`cytotriage tally`."""

import json
from pathlib import Path

import click

from cytotriage.cli import options
from cytotriage.cli.integrations import time_zone_option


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
