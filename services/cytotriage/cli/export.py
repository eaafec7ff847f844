"""The `export` command, which writes pseudonymised data for research."""

import json
import sys
from pathlib import Path

import click

from cytotriage.cli import options
from cytotriage.cli.console import EXIT_REFUSED, progress_line
from cytotriage.cli.model.bundles import key_option, key_path
from cytotriage.cli.options import ANY_PATH
from cytotriage.common.errors import Refusal, require


@click.command()
@click.argument("out", type=options.FOLDER)
@options.database_options
@options.bucket_option
@click.option("--cases", metavar="TABLE", type=ANY_PATH, help="Export only this table's accessions.  [default: all]")
@click.option("--patients", metavar="TABLE", type=ANY_PATH, help="The patient of each accession.")
@click.option("--slides/--no-slides", "with_slides", default=True, help="Include the slide files.")
@click.option("--tiles/--no-tiles", "with_tiles", default=True, help="Include judged tiles, for `model train`.")
@click.option("--links", metavar="FILE", type=options.CSV_OUTPUT, help="Write a private table of who is who.")
@key_option
@options.json_option
def export(
    out: Path,
    data: Path | None,
    database_url: str,
    bucket: str,
    cases: Path | None,
    patients: Path | None,
    with_slides: bool,
    with_tiles: bool,
    links: Path | None,
    patient_key: Path | None,
    as_json: bool,
) -> None:
    """Export data for research, under pseudonyms. It writes slides, tiles, verdicts and results.

    The same command resumes after an interruption, or brings the folder OUT up to date.
    """
    from cytotriage.admin.export.exporting import Exporter
    from cytotriage.admin.export.output_folder import ExportFolder
    from cytotriage.admin.export.selection import Pseudonyms, Selection, read_accessions
    from cytotriage.admin.verdicts import read_patients
    from cytotriage.training.patients import PatientKey

    key_file = key_path(patient_key)
    _require_apart(out, key_file, links, [cases, patients])
    accessions, listed = read_accessions(cases) if cases else None, read_patients(patients)
    with options.open_database(data, database_url) as database:
        store = options.open_slide_store(data, database_url, bucket) if with_slides or with_tiles else None
        if not key_file.exists():
            click.echo(f"Making a new key, {key_file}. Keep it safe: another key gives other pseudonyms.", err=True)
        names = Pseudonyms(PatientKey.at(key_file), listed)
        with database.reading() as session:
            selection = Selection.of(session, accessions, names)
        with progress_line() as show:
            exporter = Exporter(database, store, names, ExportFolder(out, names.key_id), with_slides, with_tiles, show)
            counts = exporter.run(selection)
    if links:
        selection.write_links(links, names)
    if as_json:
        click.echo(json.dumps({"counts": counts, "left_out": exporter.left_out, "notes": selection.notes}))
    else:
        click.echo(f"Exported to {out}, under the key {key_file}:")
        for kind, count in counts.items():
            click.echo(f"{count:10,}  {kind.replace('_', ' ')}")
        for note in selection.notes:
            click.echo(note)
        for each in exporter.left_out:
            click.echo(f"Left out the {each['part']} of scan {each['scan'][:8]}. {each['message']}", err=True)
    if exporter.left_out:
        sys.exit(EXIT_REFUSED)


def _require_apart(out: Path, key_file: Path, links: Path | None, tables: list[Path | None]) -> None:
    for path in filter(None, (key_file, links, *tables)):
        is_inside = path.resolve().is_relative_to(out.resolve())
        require(not is_inside, f"{path} would be handed on with the export. Keep it outside {out}.")
    if links:
        require(links.resolve().parent.is_dir(), f"There is no folder {links.parent}.", Refusal.NOT_FOUND)
        inputs = [path.resolve() for path in (key_file, *tables) if path]
        require(links.resolve() not in inputs, f"--links would overwrite {links}, which the export reads.")
