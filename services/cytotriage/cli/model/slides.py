"""The `model mine`, `calibrate` and `evaluate` commands, which run a model over slides with known outcomes."""

import json
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from cytotriage.cli import options
from cytotriage.cli.console import EXIT_REFUSED, ProgressLine
from cytotriage.cli.model.bundles import destination, in_place_option, key_option, open_bundle, open_key
from cytotriage.cli.options import ANY_PATH
from cytotriage.common.phrases import printable

if TYPE_CHECKING:
    from cytotriage.training.outcomes import CohortRunner, SlideCohort

cohort_options = options.together(
    click.argument("bundle", type=ANY_PATH),
    click.argument("table", type=ANY_PATH),
    click.option("--outcome", metavar="COL", default="outcome", help="0/1, yes/no, pos/neg, or CIN or AIN grades."),
    click.option("--endpoint", metavar="GRADE", help="The lowest grade of a case.  [default: CIN3+, or AIN2+]"),
    click.option("--mpp", type=float, help="Pixel size in µm, instead of what the files state."),
    click.option("--specimen", type=options.SPECIMEN, default="cervical", help="Sets how many cells are adequate."),
    options.device_option,
)


@contextmanager
def _reading(
    table: Path, outcome: str, endpoint: str | None, mpp: float | None, specimen: str, device: str
) -> Iterator[tuple["SlideCohort", "CohortRunner"]]:
    """Yields the table's slides and their analyser. Afterwards it exits with 2 if a slide was refused."""
    from cytotriage.detection.analysis import Options
    from cytotriage.detection.models.gpu import require_gpu
    from cytotriage.training.outcomes import CohortRunner, read_cohort

    cohort, line = read_cohort(table, outcome, endpoint), ProgressLine()
    if device == "gpu":
        require_gpu()
    if unknown := len(cohort.table) - len(cohort.slides):
        click.echo(f"Note: slides left out because they have no outcome: {unknown:,}.", err=True)
    runner = CohortRunner(Options(specimen=specimen), mpp, device, line.show, line.clear)
    try:
        yield cohort, runner
    finally:
        for refusal in runner.refusals.values():
            click.echo(f"Refused: {printable(refusal)}", err=True)
    if runner.refusals:
        sys.exit(EXIT_REFUSED)


@click.command()
@cohort_options
@click.option("--data", metavar="DIR", type=options.FOLDER, required=True, help="A data folder for this review alone.")
@click.option("--all", "takes_all", is_flag=True, help="Also queue the slides that the model read correctly.")
def mine(bundle: Path, data: Path, takes_all: bool, **given: Any) -> None:
    """Queue the training slides that BUNDLE misreads for review. BUNDLE may be `shipped`.

    TABLE has the columns slide (a file), outcome and patient.
    """
    from cytotriage.launch.mining import mine_slides

    with _reading(**given) as (cohort, runner):
        found = mine_slides(open_bundle(bundle), cohort, runner, data, takes_all=takes_all)
        click.echo(f"Of {cohort.description}: {found.errors.words()}.")
        click.echo(f"Slides for review: {found.queued:,}.")
        if found.queued:
            click.echo(f"Review them:  cytotriage serve --data {shlex.quote(str(data))}")
            click.echo(f"Then train:   cytotriage model train --data {shlex.quote(str(data))} --network ... --out ...")


@click.command()
@cohort_options
@click.option("--sensitivity", type=click.FloatRange(0.5, 1), default=0.95, help="The minimum on these slides.")
@click.option("--cut-off", type=click.IntRange(1, 20), help="Fix the cut-off, in cells or tiles.  [default: 1 to 5]")
@in_place_option
@key_option
def calibrate(
    bundle: Path, sensitivity: float, cut_off: int | None, out: Path | None, patient_key: Path | None, **given: Any
) -> None:
    """Choose BUNDLE's threshold and slide cut-off for a target sensitivity.

    A stricter rule is chosen only if its specificity is clearly higher.

    TABLE has the columns slide (a file), outcome and patient.
    """
    from cytotriage.detection.models.bundle import write_bundle
    from cytotriage.training.calibration import calibrated

    loaded, out = open_bundle(bundle), destination(bundle, out)
    with _reading(**given) as (cohort, runner):
        made, summary = calibrated(loaded, cohort, runner, sensitivity, cut_off, open_key(patient_key))
        write_bundle(made, out)
        click.echo(f"{summary}\nWrote {out}. Next: cytotriage model lock")


@click.command()
@cohort_options
@click.option("--out", metavar="DIR", type=options.FOLDER, required=True, help="For the calls and the report.")
@click.option("--compare", metavar="BUNDLE", type=ANY_PATH, help="Also run this model, such as `shipped`.")
@click.option("--test", "tests", metavar="COL", multiple=True, help="Also compare with this column, such as a reading.")
@click.option("--screen-slides", type=click.IntRange(0), default=20, help="How many slides to run exhaustively too.")
@click.option("--other-laboratory", is_flag=True, help="The model has seen patients under another laboratory's key.")
@key_option
@options.json_option
def evaluate(
    bundle: Path,
    out: Path,
    compare: Path | None,
    tests: tuple[str, ...],
    screen_slides: int,
    other_laboratory: bool,
    patient_key: Path | None,
    as_json: bool,
    **given: Any,
) -> None:
    """Measure a locked BUNDLE on blinded slides. Patients that it was trained or calibrated on are refused.

    TABLE has the columns slide (a file), outcome and patient.
    """
    options.require_extra("study", "matplotlib")
    from cytotriage.reports.model_evaluation import check_columns_and_folder, evaluation_summary, write_evaluation
    from cytotriage.reports.study.study_files import write_study_report
    from cytotriage.reports.study.study_text import summary
    from cytotriage.training.evaluation import evaluate_bundles

    bundles, key = [open_bundle(folder) for folder in (bundle, compare) if folder], open_key(patient_key)
    with _reading(**given) as (cohort, runner):
        if out.resolve() == given["table"].resolve().parent:
            raise click.UsageError("The report's tables could replace yours. Give a folder of its own as --out.")
        check_columns_and_folder(cohort, [given["outcome"], *tests], out)
        out.mkdir(parents=True, exist_ok=True)
        found = evaluate_bundles(bundles, cohort, runner, key, screen_slides, other_laboratory=other_laboratory)
        study, record = write_evaluation(found, given["outcome"], given["endpoint"], tests, out)
        report = write_study_report(study, out, title=f"Model {bundles[0].card.name} on {cohort.description}")
        click.echo(json.dumps(record) if as_json else f"{summary(study)}\n\n{evaluation_summary(found)}")
        click.echo(f"The report is {printable(report)}", err=as_json)
