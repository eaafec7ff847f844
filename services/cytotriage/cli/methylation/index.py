"""`cytotriage methylation discover index` and `simulate index`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from cytotriage.cli.console import progress_line
from cytotriage.cli.methylation.groups import discover, simulate
from cytotriage.cli.methylation.options import name_option, scale_option, seed_option, specificity_option
from cytotriage.cli.options import ANY_PATH, FOLDER, decimal_option, json_option, require_extra
from cytotriage.cli.output import echo_notes, protect_inputs, publish
from cytotriage.common.errors import Refusal, RefusedError
from cytotriage.common.phrases import printable
from cytotriage.methylation.index.plan import ALPHAS, POOLS, IndexPlan

_MAX_SIMULATED_VALUES = 500_000_000


def _each(kind: click.ParamType[Any]) -> Callable[[click.Context, click.Parameter, str], list[Any]]:
    return lambda context, option, text: [kind.convert(part.strip(), option, context) for part in text.split(",")]


def _tissues(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> dict[str, Path]:
    tissues = {name: Path(path) for name, _, path in (text.partition("=") for text in texts) if name and path}
    if len(tissues) < len(texts) or {"training", "validation"} & set(tissues):
        raise click.BadParameter("Give each tissue a name of its own and a file, such as buccal=buccal.csv.")
    return tissues


@discover.command("index")
@click.argument("betas", type=ANY_PATH)
@click.argument("samples", type=ANY_PATH)
@click.option("--outcome", metavar="COL", help="The outcome: CIN grades, L or O, 0/1, or yes/no.")
@click.option("--endpoint", metavar="GRADE", help="The grade that makes a case, such as CIN2+.  [default: CIN3+]")
@specificity_option("no cut-off, so no calls")
@click.option("--abundances", metavar="FILE", type=ANY_PATH, help="Bacterial species by sample, to tell L from O.")
@click.option("--reference", metavar="FILE", type=ANY_PATH, help="Cell types, to estimate the immune fractions.")
@click.option("--immune", metavar="COL", help="The immune fractions, if they are known.")
@click.option("--method", type=click.Choice(["linear", "nonlinear"]), default="linear", show_default=True)
@click.option("--cpgs", metavar="FILE", type=ANY_PATH, help="Fit weights to this published list of CpGs.")
@click.option("--weights", metavar="FILE", type=ANY_PATH, help="Validate these published weights, and fit nothing.")
@click.option("--index-sign", metavar="1|-1", default=1, help="With --weights: -1 if a low sum stands for the outcome.")
@click.option("--index-offset", type=float, default=0, help="With --weights: subtracted from the weighted sum.")
@click.option("--index-scale", type=float, default=1, help="With --weights: what the sum is then divided by.")
@click.option("--split", metavar="COL", help="Marks each sample's set.  [default: a stratified draw]")
@click.option("--validation-share", type=float, default=1 / 3, help="Share to hold out.  [default: a third]")
@click.option(
    "--pools",
    metavar="N,N",
    default=",".join(map(str, POOLS)),
    callback=_each(click.INT),
    show_default=True,
    help="How many of the top CpGs to try.",
)
@click.option(
    "--alphas",
    metavar="A,A",
    default=",".join(map(str, ALPHAS)),
    callback=_each(click.FLOAT),
    help="From 0 (ridge) to 1 (lasso).  [default: in steps of 0.1]",
)
@click.option("--folds", default=10, show_default=True, help="Number of cross-validation folds.")
@click.option("--rank-once", is_flag=True, help="Rank outside the folds, as the paper did. Inflates the tuning AUC.")
@seed_option("the validation set and the folds")
@click.option("--covariate", "covariates", metavar="COL", multiple=True, help="Adjust for this, and test it too.")
@click.option("--tissue", "tissues", metavar="NAME=BETAS", multiple=True, callback=_tissues, help="Also validate here.")
@click.option("--manifest", metavar="FILE", type=ANY_PATH, help="Illumina's manifest, for tests of enrichment.")
@click.option("--sets", metavar="FILE", type=ANY_PATH, multiple=True, help="Gene or CpG sets, as GMT or a table.")
@click.option("--sample", metavar="COL", help="Names the samples.  [default: found by its name]")
@click.option("--age", metavar="COL", help="The age in years.  [default: found by its name]")
@scale_option
@decimal_option
@name_option()
@click.option("--out", metavar="DIR", type=FOLDER, default="index-discovery", help="Where to write the results.")
@json_option
def discover_index(out: Path, as_json: bool, **options: Any) -> None:
    """Fit and validate an index of CpGs by the WID-LO method. SAMPLES has a row for each sample, with its age.

    If it is interrupted, run the same command again to resume it.
    """
    plan = IndexPlan(**options)
    require_extra("methylation", "firthmodels")
    from cytotriage.methylation.index import discovery
    from cytotriage.reports.methylation.index_report import index_report

    protect_inputs([plan.samples, plan.cpgs, plan.weights, *plan.sets], out.glob("index-report*"))
    with progress_line() as show:
        found = discovery.discover_index(plan, out / "index-checkpoints", show)
    echo_notes(found.notes)
    publish(index_report(found), out, as_json)
    if found.search:
        found.search.job.discard()
        if steps := found.search.job.resumed_steps:
            click.echo(f"Resumed: {steps:,} of the steps were done already.", err=True)


@simulate.command("index")
@click.argument("out", type=FOLDER)
@click.option("--samples", type=click.IntRange(40, 10_000), default=180, show_default=True)
@click.option("--cpgs", type=click.IntRange(200, 1_000_000), default=3000, show_default=True)
@click.option("--planted", type=click.IntRange(0), default=40, show_default=True, help="0 gives pure noise.")
@seed_option("the cohort")
def simulate_index(out: Path, samples: int, cpgs: int, planted: int, seed: int) -> None:
    """Write a made-up cohort into a new folder, with every file that `discover index` can read."""
    require_extra("methylation", "firthmodels")
    from cytotriage.methylation.arrays.beta_tables.betas import write_betas
    from cytotriage.methylation.index.simulation import Simulation
    from cytotriage.reports.spreadsheet import csv_text
    from cytotriage.reports.writing import replace_files

    if planted > cpgs // 2 or samples * cpgs > _MAX_SIMULATED_VALUES:
        raise click.UsageError(f"Plant at most half the CpGs, and ask for at most {_MAX_SIMULATED_VALUES:,} values.")
    if out.is_dir() and any(out.iterdir()):
        raise RefusedError(Refusal.CONFLICT, f"{printable(out)} is not empty. Choose another folder.")
    cohort = Simulation.of(samples, cpgs, planted, seed)
    tables = cohort.sample_tables() | cohort.annotation()
    replace_files(out, {f"{name}.csv": csv_text(rows) for name, rows in tables.items() if rows})
    write_betas(cohort.reference(), out / "reference.csv")
    write_betas(cohort.betas(), out / "betas.parquet")
    write_betas(cohort.betas(tissue=1, strength=0.2), out / "buccal.parquet")
    click.echo(f"{printable(out)}: {samples:,} simulated samples by {cpgs:,} CpGs, of which {planted:,} differ.")
