"""Prints the results of the study and methylation commands, and writes their files."""

import json
from collections.abc import Iterable
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING

import click

from cytotriage.common.errors import Refusal, RefusedError
from cytotriage.common.files import atomic_write
from cytotriage.common.phrases import printable

if TYPE_CHECKING:
    from cytotriage.reports.methylation.discovery_report import DiscoveryReport


def echo_json(record: object) -> None:
    click.echo(json.dumps(record, allow_nan=False))


def echo_notes(notes: Iterable[str]) -> None:
    for note in notes:
        click.echo(f"Note: {printable(note)}", err=True)


def protect_inputs(inputs: Iterable[Path | None], outputs: Iterable[Path], option: str = "--out") -> None:
    for path, output in product(filter(None, inputs), filter(Path.exists, outputs)):
        if path.exists() and path.samefile(output):
            raise RefusedError(
                Refusal.BAD_INPUT, f"{path} is one of the inputs, and would be replaced. Change {option}."
            )


def write_text(path: Path, text: str, inputs: Iterable[Path | None] = ()) -> None:
    protect_inputs(inputs, [path])
    try:
        with atomic_write(path) as file:
            file.write(text.encode(errors="backslashreplace"))
    except OSError as error:
        raise RefusedError(Refusal.BAD_INPUT, f"cannot write {path}: {error.strerror}") from error


def prepare_report(out: Path, method: str, inputs: Iterable[Path | None]) -> None:
    """Creates the report's folder, so that a bad --out is refused before the long fit."""
    from cytotriage.reports.writing import replace_files

    protect_inputs(inputs, out.glob(f"{method}-report*"))
    replace_files(out, {})


def publish(report: "DiscoveryReport", out: Path, as_json: bool) -> None:
    from cytotriage.reports.methylation.discovery_report import summary
    from cytotriage.reports.writing import replace_files

    replace_files(out, report.files())
    if as_json:
        echo_json(report.record)
    else:
        click.echo(summary(report.paragraphs, report.page.is_simulated))
    click.echo(f"The report is {printable(out / report.page_file)}", err=as_json)
    for file in filter(report.models.get, report.models):
        click.echo(f"Wrote the model {printable(out / file)}", err=as_json)
