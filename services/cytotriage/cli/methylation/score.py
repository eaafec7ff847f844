"""`cytotriage methylation score` and `show`."""

import json
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from cytotriage.cli.console import progress_line
from cytotriage.cli.methylation.groups import methylation
from cytotriage.cli.methylation.options import output_options, read_options, reading_options, scale_option
from cytotriage.cli.methylation.output import write_text
from cytotriage.cli.options import FILE, json_option, require_extra

if TYPE_CHECKING:
    from cytotriage.methylation.arrays.beta_tables.scales import TableScale


@methylation.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=FILE)
@click.option("--model", "model_path", metavar="MODEL", required=True, type=FILE, help="A model's JSON file.")
@click.option(
    "--contributions", type=click.IntRange(0), metavar="N", default=100, help="Terms to list in JSON; 0 lists all."
)
@scale_option
@reading_options
@output_options
def score(
    files: tuple[Path, ...],
    model_path: Path,
    contributions: int,
    scale: "TableScale",
    out: Path | None,
    as_json: bool,
    **reading: Any,
) -> None:
    """Score qPCR plates, a table of array betas or a MassARRAY table, whichever the model takes."""
    from cytotriage.methylation.file_scoring import plates_for, score_file, score_plates
    from cytotriage.methylation.model_files import load_model
    from cytotriage.reports.methylation import score_text
    from cytotriage.tables.files import read_bytes

    model, options = load_model(model_path), read_options(files, **reading)
    if model.assay != "array" and scale != "beta":
        raise click.UsageError("--scale is for a model of arrays.")
    if model.assay != "qmsp" and any(value for name, value in reading.items() if name not in ("sheet", "decimal_mark")):
        raise click.UsageError("The options for plates do not go with this model's assay.")
    if model.assay == "array":
        require_extra("methylation", "pyarrow")
    if len(files) == 1:
        with progress_line() as show:
            scored = score_file(model, files[0], None, options, array_scale=scale, progress=partial(show, "Reading"))
    elif model.assay == "qmsp":
        plates = [plate for path in files for plate in plates_for(model, read_bytes(path), str(path), options)]
        scored = score_plates(model, plates)
    else:
        raise click.UsageError("Only qPCR plates are scored several at a time.")
    if out:
        write_text(out, score_text.scores_csv(scored), (*files, model_path, reading["plate_map"]))
    click.echo(
        json.dumps(scored.as_json(contributions or None), allow_nan=False)
        if as_json
        else score_text.scores_text(scored)
    )


@methylation.command()
@click.argument("model_path", metavar="MODEL", type=FILE)
@json_option
def show(model_path: Path, as_json: bool) -> None:
    """Check a model's file, and show its provenance, digest and equations."""
    from cytotriage.methylation.model_files import load_model
    from cytotriage.reports.methylation.score_text import model_text

    model = load_model(model_path)
    click.echo(json.dumps(model.summary()) if as_json else model_text(model))
