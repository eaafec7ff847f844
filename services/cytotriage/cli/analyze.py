"""The `analyze` command, which reads slides without a database."""

import gc
import json
import sys
from collections import Counter
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from cytotriage.cli.console import CALL_COLOURS, EXIT_FAILED, EXIT_REFUSED, ProgressLine
from cytotriage.cli.options import ANY_PATH, SPECIMEN, device_option, model_option, preparation_option, sheet_option
from cytotriage.common.phrases import counted, printable
from cytotriage.reports.notices import RESEARCH_USE, model_status

if TYPE_CHECKING:
    from cytotriage.reports.slide.outcome import Outcome


@click.command()
@click.argument("slides", nargs=-1, type=ANY_PATH)
@click.option("--table", metavar="FILE", type=ANY_PATH, help="A table with a column of slides, and one of accessions.")
@sheet_option
@click.option("--accession-pattern", metavar="RE", help="Finds the accession in a file's name.")
@click.option("--barcode-pattern", metavar="RE", help="Finds the accession in a barcode.")
@click.option("--label-pattern", metavar="RE", help="Finds the accession in the label's text.")
@click.option("--control", metavar="SLIDE", type=ANY_PATH, help="The control slide of their staining run.")
@model_option
@preparation_option
@device_option
@click.option("--exhaustive", is_flag=True, envvar="CYTOTRIAGE_EXHAUSTIVE", help="Score all tiles but bare glass.")
@click.option("--mpp", type=float, envvar="CYTOTRIAGE_MPP", help="Pixel size in µm, instead of what the files state.")
@click.option(
    "--specimen",
    type=SPECIMEN,
    default="cervical",
    envvar="CYTOTRIAGE_SPECIMEN",
    help="Sets how many squamous cells are adequate.",
)
@click.option(
    "--preparation-check/--no-preparation-check",
    "check_preparation",
    default=True,
    help="Leave unscored a slide that looks like H&E, Pap or fluorescence.",
)
@click.option("--out", metavar="DIR", type=ANY_PATH, envvar="CYTOTRIAGE_OUT", help="Write reports to this folder.")
@click.option("--force", is_flag=True, help="Analyse again the slides whose results in --out still hold.")
@click.option("--json", "as_json", is_flag=True, help="Print a line of JSON for each slide, and nothing else.")
def analyze(
    slides: tuple[Path, ...], models: tuple[Path, ...], out: Path | None, as_json: bool, **options: Any
) -> None:
    """Count the dual-stained cells in slides. SLIDES are files or folders.

    Exits with 0 if every slide gave a result, 2 if one was refused, and 1 on a failure.
    """
    if not slides and not options["table"]:
        raise click.UsageError("Name slides or their folders, or give --table.")
    _load_libraries()
    from cytotriage.launch.analyze import analyze_batch

    line, cards, all_written, resumed = ProgressLine(), {}, True, 0
    tally: Counter[str] = Counter()

    def progress(index: int, total: int, share: float) -> None:
        line.show(f"slide {index + 1} of {total}", share)

    for outcome in analyze_batch(slides, out=out, model=models, progress=progress, **options):
        line.clear()
        click.echo(json.dumps(outcome.to_json()) if as_json else _summary(outcome))
        if outcome.report_error:
            all_written = False
            path = printable(outcome.path)
            click.echo(f"Error: the reports of {path} are not written: {outcome.report_error}", err=True)
        resumed += outcome.is_resumed
        if outcome.result:
            cards[outcome.result.model_digest] = outcome.result.model
        tally[outcome.result.call if outcome.result else "refused" if outcome.is_refused else "failed"] += 1
    if not as_json:
        if tally.total() > 1:
            click.echo(f"\n{tally.total()} slides: {', '.join(f'{count} {name}' for name, count in tally.items())}")
        if resumed:
            click.echo(f"Kept from an earlier run: {counted(resumed, 'result')}. Give --force to analyse all again.")
        if cards:
            statuses = (model_status(card.name, card.trained_on, card.validated_on) for card in cards.values())
            click.echo("\n".join(["", RESEARCH_USE, *statuses]))
        if out and all_written:
            click.echo(f"Reports are in {out}")
    sys.exit(EXIT_FAILED if tally["failed"] or not all_written else EXIT_REFUSED if tally["refused"] else 0)


@cache
def _load_libraries() -> None:
    """Imports the analysis, and hides it from the garbage collector, which would walk it many times and at exit."""
    gc.disable()
    try:
        import_module("cytotriage.launch.analyze")
    finally:
        gc.freeze()
        gc.enable()


def _summary(outcome: "Outcome") -> str:
    from cytotriage.reports.slide import wording

    name, result = printable(outcome.path), outcome.result
    if accessions := outcome.accessions:
        name += f" ({'CONFLICT between ' * (len(accessions) > 1)}{', '.join(accessions)})"
    if not result:
        error = outcome.to_json()["error"]
        state = click.style("REFUSED" if outcome.is_refused else "FAILED", fg="magenta", bold=True)
        return f"{name}: {state}\n    {error['reason']}: {printable(str(outcome.error))}"
    call = click.style(wording.headline(result), fg=CALL_COLOURS[result.call], bold=True)
    return "\n    ".join([f"{name}: {call}", wording.findings(result), *wording.notes(result)])
