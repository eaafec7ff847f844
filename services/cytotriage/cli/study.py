"""The `cytotriage study` commands, which measure tests against patients' outcomes."""

import json
import re
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from cytotriage.cli import options
from cytotriage.cli.console import CommandGroup
from cytotriage.cli.options import (
    ANY_PATH,
    CSV_OUTPUT,
    FOLDER,
    decimal_option,
    json_option,
    require_extra,
    sheet_option,
)
from cytotriage.cli.quality import quality

if TYPE_CHECKING:
    from cytotriage.study.recoding import UnknownValuesError


@click.group(cls=CommandGroup, commands=[quality])
def study() -> None:
    """Measure how tests perform on a laboratory's own patients."""


@study.command()
@click.argument("table", type=ANY_PATH)
@click.option(
    "--outcome", metavar="COL", required=True, help="The outcome: 0/1, yes/no, pos/neg, or CIN or AIN grades."
)
@click.option("--test", "tests", metavar="COL", multiple=True, help="A test: binary, Bethesda, a count or a score.")
@click.option(
    "--strategy",
    "strategies",
    metavar="[NAME=]RULE",
    multiple=True,
    help="Tests joined by `and` or `or`, such as 'HPV16/18 or ds_cells>=2'.",
)
@click.option("--label", "labels", metavar="COL=TEXT", multiple=True, help="What the report calls a test.")
@click.option("--recode", metavar="FILE", type=ANY_PATH, help="A table that replaces values, as a refusal writes it.")
@click.option("--endpoint", metavar="GRADE", help="The lowest grade that counts as a case.  [default: CIN3+, or AIN2+]")
@click.option(
    "--cutoff",
    "cutoffs",
    metavar="[COL=]VALUE",
    multiple=True,
    help="The value at which a test is positive; may be repeated.  [default: 1 for a count, ASC-US for a smear]",
)
@click.option(
    "--lower-is-positive",
    metavar="COL",
    multiple=True,
    help="A test whose low values are positive, such as a delta Ct.",
)
@click.option("--patient", metavar="COL", help="The column of patient IDs.  [default: found by its name]")
@click.option(
    "--duplicates",
    type=click.Choice(["keep", "first", "worst"]),
    default="worst",
    show_default=True,
    help="Which of a patient's rows count: all, the first, or the one with the worst outcome.",
)
@click.option(
    "--prevalence", type=float, metavar="FRACTION", help="The population's prevalence, if cases are oversampled."
)
@click.option("--weight", metavar="COL", help="The column of sampling weights, if cases are oversampled.")
@click.option(
    "--subgroup", "subgroups", metavar="COL", multiple=True, help="Repeat the analysis for each value of this column."
)
@click.option(
    "--hpv16-18",
    metavar="COL",
    multiple=True,
    help="HPV genotypes or yes/no. Adds the test HPV16/18, and the subgroup without them.",
)
@click.option(
    "--counts-by", metavar="COL", multiple=True, help="Also compare counts between the values of this column."
)
@click.option("--programme-size", type=int, metavar="N", help="Project the workload to this many patients triaged.")
@click.option(
    "--results",
    metavar="FILE",
    type=ANY_PATH,
    multiple=True,
    help="CSV or JSON of `results` or `analyze`, for the tests call, signed_call, ds_cells and positive_tiles; or of "
    "`methylation score`, for methylation_call and methylation_score.",
)
@click.option("--stored-results", is_flag=True, help="As --results, but from the database of `serve` or of a cluster.")
@options.database_options
@click.option(
    "--accession", metavar="COL", help="The column that links rows to --results.  [default: found by its name]"
)
@click.option(
    "--accession-pattern", metavar="RE", help="Finds the accession in a slide's file name, if its result has none."
)
@sheet_option
@decimal_option
@click.option("--out", metavar="DIR", type=FOLDER, help="Write the report here, as HTML, CSV and SVG.")
@click.option("--merged", metavar="FILE", type=CSV_OUTPUT, help="Write the joined table, with identifiers, as CSV.")
@click.option("--title", help="The report's heading.")
@json_option
def accuracy(
    table: Path,
    cutoffs: tuple[str, ...],
    strategies: tuple[str, ...],
    labels: tuple[str, ...],
    stored_results: bool,
    data: Path | None,
    database_url: str,
    out: Path | None,
    merged: Path | None,
    title: str | None,
    as_json: bool,
    **plan: Any,
) -> None:
    """Compare tests with an outcome. TABLE is CSV, TSV or Excel, with a row for each patient.

    The first test is the reference. Exits with 2 if the input is refused.
    """
    require_extra("study", "scipy")
    if out:
        require_extra("study", "matplotlib")
    from cytotriage.cli.output import protect_inputs, write_text
    from cytotriage.common.errors import RefusedError, refusal
    from cytotriage.common.phrases import printable, quoted
    from cytotriage.reports.study.study_text import summary
    from cytotriage.study.analysis import study_accuracy
    from cytotriage.study.plan import StoredScans
    from cytotriage.study.recoding import UnknownValuesError

    protect_inputs([table, plan["recode"], *plan["results"]], [merged] if merged else [], "--merged")
    plan |= {"strategies": _by_name(strategies, "--strategy"), "labels": _by_name(labels, "--label")}
    by_test: dict[str, list[str]] = {}
    for cutoff in cutoffs:
        test, _, value = cutoff.rpartition("=")
        by_test.setdefault(test, []).append(value)
    with ExitStack() as stack:
        if stored_results:
            from cytotriage.cases.scans.listing import list_scans

            database = stack.enter_context(options.open_database(data, database_url))
            plan["results"] += (StoredScans(list_scans(database)),)
        try:
            result = study_accuracy(table, cutoffs=by_test, **plan)
        except UnknownValuesError as error:
            raise RefusedError(error.reason, f"{error}\n{_recode_advice(error, out)}".strip()) from error
    if plan["results"] and (
        empty := [name for name in result.plan.reported if not result.overall.tests[name].patients]
    ):
        cause = f"no patient has both an outcome and a result for {quoted(empty[0])}."
        raise refusal(result.source, " ".join([cause, *(note.message for note in result.notes)]))
    if as_json:
        for note in result.notes:
            click.echo(f"Note: {note.message}", err=True)
    click.echo(json.dumps(result.to_json(), allow_nan=False) if as_json else summary(result))
    if merged:
        from cytotriage.reports.study.study_tables import merged_csv

        write_text(merged, merged_csv(result))
    if out:
        from cytotriage.reports.study.study_files import write_study_report

        click.echo(f"The report is {printable(write_study_report(result, out, title=title))}", err=as_json)


def _by_name(texts: tuple[str, ...], option: str) -> dict[str, str]:
    """Splits each NAME=VALUE at the first `=` that is no part of `>=` or `<=`. A rule without a name is its own."""
    pairs = [re.split(r"(?<![<>])=", text, maxsplit=1) for text in texts]
    found = {pair[0].strip(): pair[-1].strip() for pair in pairs}
    if len(found) < len(texts) or (option == "--label" and any(len(pair) == 1 for pair in pairs)):
        raise click.UsageError(f"Give each {option} a name of its own, before `=`.")
    return found


def _recode_advice(error: "UnknownValuesError", out: Path | None) -> str:
    from cytotriage.common.phrases import printable
    from cytotriage.reports.study.study_tables import write_recode_table

    if all(each.is_new_value for each in error.values):
        return ""
    if not out:
        return "Give --out DIR to get a recode table, which replaces them without changing your file."
    path = printable(write_recode_table(error, out))
    return f"Fill in `new_value` in {path}, and add --recode {path}. Write `missing` where there is no result."
