"""The `cases` commands, which import cases and find them by their patient."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from cytotriage.cli import options
from cytotriage.cli.console import CommandGroup

if TYPE_CHECKING:
    from cytotriage.v1.cases_pb2 import ImportCasesResponse


@click.group(cls=CommandGroup)
def cases() -> None:
    """Import cases, and find them by their patient."""


@cases.command("import")
@click.argument("file", type=options.FILE)
@click.option("--dry-run", is_flag=True, help="Only show what would change.")
@click.option("--reason", default="", help="Required to change signed cases.")
@click.option("--yes", is_flag=True, help="Do not ask. A case is then never given to another patient.")
@options.database_options
def import_cases(file: Path, dry_run: bool, reason: str, yes: bool, **location: Any) -> None:
    """Add or update cases from a spreadsheet. It shows what would change, and asks before it changes a case."""
    from cytotriage.cases import audit
    from cytotriage.cases.orders import importing
    from cytotriage.tables.files import read_bytes
    from cytotriage.v1.cases_pb2 import ImportCasesRequest

    request = ImportCasesRequest(file_name=file.name, content=read_bytes(file), reason=reason, dry_run=True)
    actor = audit.command_line_actor()
    with options.open_database(**location) as database:
        preview = importing.import_sheet(database, actor, request)
        if shown := importing.cases_with_details_shown(database, preview.changes):
            with database.writing() as session:
                audit.record(session, actor, "view_patients", shown=shown)
        _print_preview(preview)
        if dry_run:
            return
        if yes:
            importing.require_same_patients(preview.changes)
        elif preview.changes:
            click.confirm("Import it?", abort=True, err=True)
        request.dry_run, request.version = False, preview.version
        done = importing.import_sheet(database, actor, request)
    click.echo(f"Imported: {done.added:,} added, {done.updated:,} updated.")


@cases.command()
@click.argument("words", metavar="TEXT...", nargs=-1, required=True)
@click.option("--limit", default=50, type=click.IntRange(1, 1000), help="The most cases to list.")
@click.option("--json", "as_json", is_flag=True, help="Print a line of JSON for each case, with its whole order.")
@options.database_options
def find(words: tuple[str, ...], limit: int, as_json: bool, **location: Any) -> None:
    """List the cases that match a patient's name, a record number or an accession. The look is audited."""
    from cytotriage.cases import audit
    from cytotriage.cases.orders.details import details_by_case
    from cytotriage.cases.review.worklist import list_cases
    from cytotriage.cases.summaries import case_summary
    from cytotriage.cases.users import Person
    from cytotriage.common.phrases import printable
    from cytotriage.lis.patients import identifiers_in_words
    from cytotriage.reports.proto_json import json_fields
    from cytotriage.reports.text_table import aligned, text_table
    from cytotriage.v1.cases_pb2 import ListCasesRequest

    if not (search := printable(" ".join(words).strip())):
        raise click.UsageError("Give a name, a record number or an accession.")
    person = Person(audit.command_line_actor(), frozenset(), is_blinded=False, seen_at=None)
    with options.open_database(**location) as database:
        with database.reading() as session:
            found, has_more = list_cases(session, person, ListCasesRequest(search=search), limit, None)
            details = details_by_case(session, found)
            listed = [(case_summary(case), details[case.id]) for case in found]
        if listed:
            with database.writing() as session:
                audit.record(session, person.name, "view_patients", shown=[case.id for case, _ in listed])
    if as_json:
        for case, order in listed:
            click.echo(json.dumps(json_fields(case) | {"order": json_fields(order)}))
    else:
        rows = (
            (case.accession, order.doubt or identifiers_in_words(order.patient), case.status, case.signed_call)
            for case, order in listed
        )
        table = text_table(("Accession", "Patient", "Status", "Signed"), (map(printable, row) for row in rows))
        click.echo(aligned(table) or "No case matches.")
    if has_more:
        click.echo("More cases may match. Narrow the search, or raise --limit.", err=True)


def _print_preview(preview: "ImportCasesResponse") -> None:
    from cytotriage.common.phrases import printable

    for note in preview.notes:
        click.echo(printable(note))
    for each in preview.changes:
        case = each.accession + " (signed)" * each.signed
        click.echo(printable(f"{case}: {each.field.replace('_', ' ')} {each.old_value!r} becomes {each.new_value!r}"))
    click.echo(f"{preview.added:,} new, {preview.updated:,} to update, {preview.unchanged:,} unchanged.")
    if preview.kept:
        click.echo(f"Signed cases that differ, and stay as they are without --reason: {preview.kept:,}.")
