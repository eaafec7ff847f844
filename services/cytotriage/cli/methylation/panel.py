"""`cytotriage methylation tree`, `discover panel` and `simulate panel`."""

import json
import math
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from cytotriage.cli.console import progress_line
from cytotriage.cli.methylation.groups import discover, methylation, simulate
from cytotriage.cli.methylation.options import listed, name_option, seed_option, specificity_option
from cytotriage.cli.options import (
    CSV_OUTPUT,
    FILE,
    FOLDER,
    OutputFile,
    decimal_option,
    json_option,
    require_extra,
    sheet_option,
    together,
)
from cytotriage.cli.output import echo_notes, prepare_report, publish, write_text
from cytotriage.common.errors import Refusal, RefusedError
from cytotriage.common.phrases import printable

if TYPE_CHECKING:
    from cytotriage.methylation.panel.cohort import PanelCohort

_MAX_PREDICTORS = 20


def _names(_: click.Context, __: click.Parameter, text: str | None) -> list[str]:
    return listed(text)


def _number(flag: str, default: float, most: float, meaning: str) -> Callable[[Any], Any]:
    def refuse_nan(_: click.Context, __: click.Parameter, value: float) -> float:
        if math.isnan(value):
            raise click.BadParameter("it must be a number.")
        return value

    return click.option(flag, type=click.FloatRange(0, most), default=default, callback=refuse_nan, help=meaning)


_cohort_options = together(
    click.argument("table", type=FILE),
    click.option("--outcome", metavar="COL", required=True, help="CIN grades, or 0/1, yes/no, pos/neg."),
    click.option("--endpoint", metavar="GRADE", help="What makes a case, such as CIN2+.  [default: CIN3+]"),
    click.option(
        "--levels",
        metavar="FILE",
        type=FILE,
        multiple=True,
        help="CSV or JSON of `methylation levels`, if TABLE has only the histology. May be repeated.",
    ),
    click.option("--sample", metavar="COL", help="Names the samples.  [default: found by its name]"),
    click.option(
        "--reference", "reference_gene", metavar="GENE", help="Reference gene.  [default: from --levels, or ACTB]"
    ),
    sheet_option,
    decimal_option,
)
_tree_options = together(
    _number("--alpha", 0.05, 0.25, "Split a node if its adjusted P is below this."),
    click.option("--min-leaf", type=click.IntRange(1, 10_000), default=20, help="The fewest samples in a leaf."),
    specificity_option("the highest Youden's index"),
)


@methylation.command()
@_cohort_options
@click.option("--predictors", metavar="A,B", required=True, callback=_names, help="Markers to regress on.")
@click.option("--splitters", metavar="A,B,C", callback=_names, help="Markers to split on.  [default: the predictors]")
@_tree_options
@click.option("--out", metavar="MODEL", type=OutputFile(".json"), help="Write a ΔCt model.")
@name_option("QMSP tree")
@json_option
def tree(
    table: Path,
    predictors: list[str],
    splitters: list[str],
    alpha: float,
    min_leaf: int,
    specificity: float | None,
    out: Path | None,
    name: str,
    as_json: bool,
    **reading: Any,
) -> None:
    """Fit a tree with a logistic regression in each leaf. TABLE is CSV or Excel, with a row for each sample."""
    require_extra("methylation", "sklearn")
    from cytotriage.methylation.model_files import model_json
    from cytotriage.methylation.panel.classifier import fit_classifier, tree_json
    from cytotriage.methylation.tree.node import TreeSettings
    from cytotriage.reports.methylation.discovery_report import summary
    from cytotriage.reports.methylation.panel_tree import cutoff_rule, tree_paragraphs

    if not 0 < len(predictors) <= _MAX_PREDICTORS:
        raise click.BadParameter(f"Name 1 to {_MAX_PREDICTORS} columns.", param_hint="--predictors")
    cohort = _read(table, [*predictors, *splitters], is_delta_ct=bool(out), may_repeat=True, **reading)
    fitted = fit_classifier(cohort, predictors, splitters or predictors, TreeSettings(alpha, min_leaf), specificity)
    if out:
        details = {"alpha": alpha, "min_leaf": min_leaf} | ({"specificity": specificity} if specificity else {})
        model = fitted.as_model(cohort, name, "tree", "Nothing.", details)
        write_text(out, model_json(model), (table, *reading["levels"]))
    about = {"endpoint": cohort.endpoint, "simulated": cohort.is_simulated, "notes": cohort.notes}
    found = {"tree": tree_json(fitted.tree, cohort.markers), "cutoff": fitted.cutoff, **about}
    cutoff = f"The cut-off is a probability of {fitted.cutoff:.3f}, where {cutoff_rule(specificity)} in these samples."
    text = summary([*tree_paragraphs(cohort, fitted.tree), cutoff], cohort.is_simulated)
    click.echo(json.dumps(found, allow_nan=False) if as_json else text)
    if out:
        click.echo(f"The model is {printable(out)}", err=as_json)


@discover.command("panel")
@_cohort_options
@click.option("--markers", metavar="A,B,C", callback=_names, help="Markers to search.  [default: every column of ΔCt]")
@click.option("--max-markers", type=click.IntRange(1, 10), default=6, help="The most markers in a panel.")
@_number("--cluster-height", 0.5, 100, "Where to cut the dendrogram. A panel has one marker per cluster.")
@_number("--min-sensitivity", 0.8, 1, "A panel's sensitivity in the test set must exceed this.")
@_number("--min-specificity", 0.65, 1, "A panel's specificity in the test set must exceed this.")
@_number("--min-mcc", 0.5, 1, "A panel's Matthews correlation in the test set must exceed this.")
@click.option("--resamples", type=click.IntRange(10, 10_000), default=1000, help="Refits to test robustness.")
@seed_option("the test set and the resamples")
@_tree_options
@name_option()
@click.option("--out", metavar="DIR", type=FOLDER, default="panel-discovery", help="Where to write the results.")
@json_option
def discover_panel(
    table: Path, markers: list[str], alpha: float, min_leaf: int, out: Path, as_json: bool, **options: Any
) -> None:
    """Search QMSP markers for a triage panel. TABLE has a row for each sample, with its histology and ΔCt values.

    If no panel qualifies, the command writes a report but no model.
    """
    require_extra("methylation", "sklearn")
    from cytotriage.methylation.panel import discovery
    from cytotriage.methylation.panel.search import PanelPlan
    from cytotriage.methylation.tree.node import TreeSettings
    from cytotriage.reports.methylation.panel_report import panel_report

    settings = {name: options.pop(name) for name in vars(PanelPlan()) if name in options}
    cohort = _read(table, markers, **options)
    prepare_report(out, "panel", [table, *options["levels"]])
    with progress_line() as show:
        found = discovery.discover_panel(cohort, PanelPlan(tree=TreeSettings(alpha, min_leaf), **settings), show)
    publish(panel_report(found), out, as_json)


@simulate.command("panel")
@click.argument("out", type=CSV_OUTPUT)
@click.option("--samples", type=click.IntRange(100, 20_000), default=304, help="A third of them have CIN3+.")
@seed_option("the cohort")
def simulate_panel(out: Path, samples: int, seed: int) -> None:
    """Write a made-up cohort as CSV: histology, and ΔCt of 15 markers, three of which decide who has CIN3+."""
    require_extra("methylation", "sklearn")
    from cytotriage.methylation.panel.simulation import PLANTED_PANEL, cohort_rows
    from cytotriage.reports.spreadsheet import csv_text

    if out.exists():
        raise RefusedError(Refusal.CONFLICT, f"{printable(out)} exists. Remove it, or choose another name.")
    rows = cohort_rows(samples, seed)
    write_text(out, csv_text(rows))
    click.echo(f"{printable(out)}: {samples:,} simulated samples. The planted panel is {', '.join(PLANTED_PANEL)}.")


def _read(table: Path, markers: list[str], **reading: Any) -> "PanelCohort":
    from cytotriage.methylation.panel.cohort import read_cohort

    cohort = read_cohort(table, markers=markers, **reading)
    echo_notes(cohort.notes)
    return cohort
