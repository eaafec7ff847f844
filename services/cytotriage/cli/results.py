"""The `results` command, which lists scans as a table, JSON or CSV."""

import json
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import click

from cytotriage.cli import options
from cytotriage.cli.console import CALL_COLOURS, ProgressLine
from cytotriage.common.calls import Call
from cytotriage.common.files import atomic_write
from cytotriage.common.phrases import printable
from cytotriage.reports.notices import RESEARCH_USE, model_status

if TYPE_CHECKING:
    from cytotriage.cases.db.database import Database

_STATES = ("waiting", "running", "analysed", "refused", "failed", "duplicate")
_ROW = "{:8}  {:16}  {:14}  {:>5}  {:14}  {:16}  {}"
_CSV_OR_DASH = options.OutputFile(".csv", allow_dash=True)


@click.command()
@options.database_options
@click.option("--state", "states", multiple=True, type=click.Choice(_STATES), help="[default: all but duplicate]")
@click.option("--accession", help="Only the scans of this case.")
@click.option("--held", "only_held", is_flag=True, help="Only the scans whose case a person must choose.")
@click.option("--since", metavar="DAY", type=click.DateTime(["%Y-%m-%d"]), help="Only those received from this day on.")
@click.option("--json", "as_json", is_flag=True, help="Print a line of JSON for each scan, and nothing else.")
@click.option("--csv", "csv_path", metavar="FILE", type=_CSV_OR_DASH, help="Write the scans to a CSV file.")
def results(
    data: Path | None, database_url: str, accession: str | None, as_json: bool, csv_path: Path | None, **filters: Any
) -> None:
    """List the scans of `serve` or of a cluster, oldest first."""
    from cytotriage.cases.scans.listing import list_scans
    from cytotriage.reports.slide.table import scans_csv
    from cytotriage.runtime.storage.manifest import normal_accession

    if as_json and csv_path:
        raise click.UsageError("Give --json or --csv, not both.")
    with options.open_database(data, database_url) as database:
        scans = list_scans(database, accession=accession and normal_accession(accession), **filters)
        if csv_path:
            with _export_file(csv_path) as file:
                file.writelines(map(str.encode, scans_csv(scans)))
        elif as_json:
            for scan in scans:
                click.echo(json.dumps(scan))
        else:
            _print_table(scans)
            _print_uploaders(database)


@contextmanager
def _export_file(path: Path) -> Iterator[IO[bytes]]:
    """Opens the export so that a failure keeps the earlier one. It avoids /tmp, which may be on the full disk."""
    if str(path) == "-" or (path.exists() and not path.is_file()):
        with click.open_file(str(path), "wb") as file:
            yield file
    else:
        with ProgressLine().ticking("exporting"), atomic_write(path.resolve()) as file:
            if path.exists():
                shutil.copymode(path, file.name)
            yield file


def _print_table(scans: Iterable[dict[str, Any]]) -> None:
    tally: Counter[str] = Counter()
    models = {}
    for scan in scans:
        if not tally:
            click.echo(_ROW.format("Scan", "Received", "Result", "Cells", "Signed", "Accession", "File"))
        outcome = "control" if scan["is_control"] else scan.get("call", scan["state"])
        tally[outcome] += 1
        received = f"{datetime.fromisoformat(scan['received_at']).astimezone():%Y-%m-%d %H:%M}"
        styled = click.style(f"{outcome:14}", fg=CALL_COLOURS.get(outcome), bold="call" in scan)
        accession = "HELD" if "held" in scan else scan.get("accession", "-")
        cells, signed = scan.get("ds_cells", ""), scan.get("signed_call", "-")
        click.echo(_ROW.format(scan["scan"][:8], received, styled, cells, signed, accession, scan["file"]))
        for note in _notes(scan):
            click.echo(f"{'':10}{printable(note)}")
        if "model" in scan:
            models[scan["model"]["digest"]] = scan["model"]
    counts = ", ".join(f"{count:,} {outcome}" for outcome, count in tally.items())
    click.echo(f"\n{tally.total():,} in all: {counts}" if tally else "No scans.")
    if models:
        click.echo(RESEARCH_USE)
    for model in models.values():
        click.echo(model_status(model["name"], model["trained_on"], model["validated_on"]))


def _print_uploaders(database: "Database") -> None:
    """Warns of uploaders that have a problem or unsent slides, since the table does not list those slides."""
    from cytotriage.pipeline import backlog

    with database.reading() as session:
        for scanner in backlog.scanners_in_use(session):
            if scanner.pending_slides or scanner.problem:
                click.echo(backlog.uploader_status(scanner)[1], err=True)


def _notes(scan: dict[str, Any]) -> list[str]:
    short_id, notes = scan["scan"][:8], []
    if scan.get("reasons"):
        notes.append(", ".join(scan["reasons"]))
    if "staining_run" in scan and (scan["is_control"] or scan["control_status"] != "passed"):
        notes.append(f"staining run {scan['staining_run']}: control {scan['control_status']}")
    elif scan["is_control"]:
        notes.append("it belongs to no staining run")
    if error := scan.get("error"):
        notes.append(f"{error['reason']}: {error['message'].removeprefix(scan['file'] + ': ')}")
    if "held" in scan:
        choices = " or ".join(scan["conflicting_accessions"])
        notes.append(f"{scan['held']}: {choices}? Check the glass, then: cytotriage assign {short_id} ACCESSION")
    if scan.get("call") != Call.POSITIVE:
        if Call.POSITIVE in scan["earlier_calls"]:
            notes.append("an earlier analysis of this scan was POSITIVE")
        elif scan.get("case_call") == Call.POSITIVE:
            notes.append("another scan of this case is POSITIVE")
    if scan["is_dismissed"]:
        notes.append("it was dismissed")
    if "superseded_by" in scan:
        notes.append(f"superseded by scan {scan['superseded_by'][:8]}")
    if "duplicate_of" in scan:
        notes.append(f"the same file as scan {scan['duplicate_of'][:8]}")
    return notes
