"""The `retry` and `assign` commands, which correct a scan's analysis or its case."""

import math
from pathlib import Path
from typing import Any

import click

from cytotriage.cli import options
from cytotriage.cli.console import ProgressLine


@click.command()
@click.argument("scan_ids", metavar="[SCAN]...", nargs=-1)
@click.option("--failed", is_flag=True, help="Retry every scan that has failed.")
@click.option("--mpp", type=click.FloatRange(0.1, 1), help="Pixel size in µm, instead of what the file states.")
@click.option("--stated-mpp", is_flag=True, help="Go back to what the file states.")
@click.option("--exhaustive/--no-exhaustive", default=None, help="Score all tiles but bare glass.")
@click.option("--specimen", type=options.SPECIMEN, help="Sets how many squamous cells are adequate.")
@click.option("--preparation", type=options.PREPARATION, help="Chooses the model.")
@click.option(
    "--no-preparation-check/--preparation-check",
    "skip_preparation_check",
    default=None,
    help="Score a slide that looks like H&E, Pap or fluorescence.",
)
@options.database_options
def retry(
    scan_ids: tuple[str, ...], failed: bool, stated_mpp: bool, data: Path | None, database_url: str, **changes: Any
) -> None:
    """Analyse scans again. It uses the current model and any changed options, and keeps earlier results.

    A SCAN is an id from `cytotriage results`, or its first six or more characters.
    """
    from cytotriage.cases import audit
    from cytotriage.cases.scans import lifecycle

    if not scan_ids and not failed:
        raise click.UsageError("Name a scan, or give --failed.")
    if math.isnan(changes["mpp"] or 0) or (stated_mpp and changes["mpp"]):
        raise click.UsageError("Give either a number for --mpp, or --stated-mpp.")
    changes = {name: value for name, value in changes.items() if value is not None or (name == "mpp" and stated_mpp)}
    with options.open_database(data, database_url) as database:
        with database.reading() as session:
            named = [lifecycle.get_scan(session, scan_id).id for scan_id in scan_ids]
            chosen = dict.fromkeys([*named, *(lifecycle.failed_scan_ids(session) if failed else ())])
        line, actor = ProgressLine(), audit.command_line_actor()
        # A transaction for each, so that workers can renew their leases meanwhile.
        for done, scan_id in enumerate(chosen):
            line.show("queueing", done / len(chosen))
            with database.writing() as session:
                scan = lifecycle.get_scan(session, scan_id, for_changing=True)
                lifecycle.analyse_again(session, actor, scan, changes)
        line.clear()
    click.echo(f"Queued {len(chosen):,} for analysis.")


@click.command()
@click.argument("scan_id", metavar="SCAN")
@click.argument("accession")
@click.option("--reason", default="", help="Required to undo a dismissal, leave a signed case or join an old one.")
@click.option("--new-case", is_flag=True, help="Confirm an accession that is not imported, or looks like a barcode.")
@options.database_options
def assign(scan_id: str, accession: str, reason: str, new_case: bool, data: Path | None, database_url: str) -> None:
    """Put a scan in a case. It is for a scan that is held, has no accession, or has the wrong one."""
    from cytotriage.cases import audit
    from cytotriage.cases.scans import lifecycle
    from cytotriage.cases.status import find_case

    with options.open_database(data, database_url) as database, database.writing() as session:
        scan = lifecycle.get_scan(session, scan_id, for_changing=True)
        before = f" It was in case {find_case(session, scan.case_id).accession}." if scan.case_id else ""
        lifecycle.assign(session, audit.command_line_actor(), scan, accession, reason, is_new_case=new_case)
    click.echo(f"Scan {scan.id[:8]} now belongs to case {lifecycle.require_accession(accession)}.{before}")
