"""`cytotriage methylation score` and `show`."""

import hashlib
import json
import shlex
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from cytotriage.cli.console import progress_line
from cytotriage.cli.methylation.groups import methylation
from cytotriage.cli.methylation.options import read_options, reading_options, scale_option
from cytotriage.cli.options import FILE, OutputFile, json_option, require_extra
from cytotriage.cli.output import protect_inputs, write_text
from cytotriage.common.phrases import first_few

if TYPE_CHECKING:
    from cytotriage.methylation.arrays.beta_tables.scales import TableScale
    from cytotriage.methylation.file_scoring import ScoredFile

_MAX_FILES_IN_TITLE = 3


@methylation.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=FILE)
@click.option("--model", "model_path", metavar="MODEL", required=True, type=FILE, help="A model's JSON file.")
@click.option(
    "--contributions", type=click.IntRange(0), metavar="N", default=100, help="Terms to list in JSON; 0 lists all."
)
@scale_option
@reading_options
@click.option(
    "--out",
    "outputs",
    metavar="FILE",
    type=OutputFile(".csv", ".html"),
    multiple=True,
    help="Write a page with the controls, plate map and calls (.html), or a table (.csv). May be repeated.",
)
@json_option
def score(
    files: tuple[Path, ...],
    model_path: Path,
    contributions: int,
    scale: "TableScale",
    outputs: tuple[Path, ...],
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
    protect_inputs((*files, model_path, reading["plate_map"]), outputs)
    for out in outputs:
        is_page = out.suffix.lower() == ".html"
        write_text(out, _page(scored, files, reading) if is_page else score_text.scores_csv(scored))
    click.echo(
        json.dumps(scored.as_json(contributions or None), allow_nan=False)
        if as_json
        else score_text.scores_text(scored)
    )


def _page(scored: "ScoredFile", files: Sequence[Path], reading: Mapping[str, Any]) -> str:
    """Returns the page, with what it takes to get the same calls again: the files' checksums and the options."""
    from cytotriage.reports.methylation.plate_page import plate_page

    provenance = {"Scored": f"{datetime.now().astimezone():%Y-%m-%d %H:%M %z}"}
    for number, path in enumerate(filter(None, [*files, reading["plate_map"]]), 1):
        provenance[f"File {number}"] = str(path)
        if path.is_file():  # a pipe cannot be read again
            with path.open("rb") as file:
                provenance[f"File {number}"] += f", SHA-256 {hashlib.file_digest(file, 'sha256').hexdigest()}"
    given = [
        f"{option.opts[0]} {shlex.quote(str(value))}"
        for option in score.params
        if (values := reading.get(option.name or ""))
        for value in (values if option.multiple else [values])
    ]
    provenance["Options"] = " ".join(given) or "none"
    return plate_page(scored, first_few([path.name for path in files], _MAX_FILES_IN_TITLE), provenance)


@methylation.command()
@click.argument("model_path", metavar="MODEL", type=FILE)
@json_option
def show(model_path: Path, as_json: bool) -> None:
    """Check a model's file, and show its provenance, digest and equations."""
    from cytotriage.methylation.model_files import load_model
    from cytotriage.reports.methylation.score_text import model_text

    model = load_model(model_path)
    click.echo(json.dumps(model.summary()) if as_json else model_text(model))
