"""`cytotriage methylation discover response` and `simulate response`."""

from pathlib import Path
from typing import Any

import click

from cytotriage.cli.console import progress_line
from cytotriage.cli.methylation.groups import discover, simulate
from cytotriage.cli.methylation.options import name_option, scale_option, seed_option
from cytotriage.cli.options import ANY_PATH, FOLDER, json_option, require_extra
from cytotriage.cli.output import echo_notes, prepare_report, publish
from cytotriage.common.errors import Refusal, RefusedError
from cytotriage.common.phrases import printable

_NEEDS = {"betas": "manifest", "manifest": "betas", "units": "massarray", "arm": "treated", "treated": "arm"}


@discover.command("response", context_settings={"show_default": True})
@click.argument("patients", type=ANY_PATH)
@click.option("--outcome", metavar="COL", required=True, help="CR/RD, responder/non-responder, or yes/no.")
@click.option("--responder", "responders", metavar="VALUE", multiple=True, help="Another word for a response.")
@click.option("--non-responder", "non_responders", metavar="VALUE", multiple=True, help="A word for no response.")
@click.option("--arm", metavar="COL", help="The trial arm. Without it, everyone counts as treated.")
@click.option("--treated", metavar="VALUE", help="The arm whose response is predicted. The other is the control.")
@click.option("--covariate", "covariates", metavar="COL", multiple=True, help="Adjust for this; may be repeated.")
@click.option("--survival", metavar="TIME EVENT", nargs=2, multiple=True, help="Two columns; may be repeated.")
@click.option(
    "--counts", type=ANY_PATH, metavar="FILE", required=True, help="Reads in bins: chrom, start, end, samples."
)
@click.option("--betas", type=ANY_PATH, metavar="FILE", help="The screened patients' arrays.")
@scale_option
@click.option("--manifest", type=ANY_PATH, metavar="FILE", help="Illumina's manifest, in the counts' genome build.")
@click.option("--massarray", type=ANY_PATH, metavar="FILE", help="EpiTYPER's ratios for the validation cohort.")
@click.option("--units", type=ANY_PATH, metavar="FILE", help="Each CpG unit's probes, or its chrom, start and end.")
@click.option("--min-reads", type=click.IntRange(1), default=1_000_000, help="A sample with fewer is left out.")
@click.option("--fdr", type=click.FloatRange(0, 1, min_open=True), default=0.05, help="False discovery rate.")
@click.option("--fold-change", type=click.FloatRange(1, 1000), default=2.5, help="Least fold change for the top list.")
@click.option("--exclude", metavar="A,B", default="3,11,X,Y", help="Chromosomes to keep out of the top list, or ''.")
@click.option("--top", type=click.IntRange(1, 2000), default=50, help="The most regions in the top list.")
@click.option("--min-correlation", type=click.FloatRange(0, 1), help="Least r of probe and region.  [default: median]")
@click.option("--bootstraps", type=click.IntRange(10, 10_000), default=200, help="Resamples for the .632+ figures.")
@seed_option("the folds and the bootstraps")
@name_option("Treatment response")
@click.option("--out", metavar="DIR", type=FOLDER, default="response-discovery", help="Where to write the results.")
@json_option
def discover_response(exclude: str, name: str, out: Path, as_json: bool, **options: Any) -> None:
    """Find methylation that predicts response to a treatment. PATIENTS has a row for each sample.

    It runs as many stages as its files allow: regions from the counts, an array classifier from the betas, then its
    transfer to MassARRAY and a refit. If it is interrupted, run the same command again to resume it.
    """
    for given, needed in _NEEDS.items():
        if options[given] and not options[needed]:
            raise click.UsageError(f"--{given} needs --{needed}.")
    require_extra("methylation", "pyarrow")
    from cytotriage.methylation.fitting.checkpoints import ResumableJob
    from cytotriage.methylation.response import discovery
    from cytotriage.methylation.response.models import build_models
    from cytotriage.methylation.response.patients import PatientColumns
    from cytotriage.methylation.response.regions import Filters
    from cytotriage.methylation.response.study import ResponseFiles, ResponseSettings, read_study
    from cytotriage.reports.methylation.response_report import response_report

    def taken(kind: Any, **others: Any) -> Any:
        return kind(**{key: options[key] for key in kind.__dataclass_fields__ if key in options}, **others)

    chromosomes = tuple(exclude.replace(",", " ").split())
    settings = taken(ResponseSettings, filters=taken(Filters, excluded_chromosomes=chromosomes))
    with progress_line() as show:
        study = read_study(taken(ResponseFiles), taken(PatientColumns), show)
        prepare_report(out, "response", [each for each in options.values() if isinstance(each, Path)])
        job = ResumableJob(out / "response-checkpoints", [settings, *study.contents()], show)
        found = discovery.discover_response(study, settings, job)
    echo_notes(found.notes)
    publish(response_report(found, build_models(found, name)), out, as_json)
    job.discard()


@simulate.command("response")
@click.argument("out", type=FOLDER)
@click.option("--noise", is_flag=True, help="Plant nothing, to see what chance alone gives.")
@seed_option("the trial")
def simulate_response(out: Path, noise: bool, seed: int) -> None:
    """Write a made-up two-arm trial of 155 patients into a folder: counts, arrays, MassARRAY and what was planted."""
    require_extra("methylation", "pyarrow")
    from cytotriage.methylation.response.simulation import FILES, TrialSpec, simulate_trial

    if taken := [name for name in FILES if (out / name).exists()]:
        raise RefusedError(Refusal.CONFLICT, f"{printable(out / taken[0])} exists. Choose another folder.")
    try:
        out.mkdir(parents=True, exist_ok=True)
        simulate_trial(out, TrialSpec(effect=0 if noise else 1, seed=seed))
    except OSError as error:
        raise RefusedError(Refusal.BAD_INPUT, f"cannot write to {printable(out)}: {error.strerror}") from error
    click.echo(f"{printable(out)}: a simulated trial, in {', '.join(FILES)}.")
