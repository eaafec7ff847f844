"""The `model show`, `combine` and `lock` commands, and how every `model` command opens bundles and keys."""

import json
from dataclasses import asdict
from pathlib import Path

import click

from cytotriage.cli import options
from cytotriage.cli.model.shared import SHIPPED, destination, in_place_option, open_bundle
from cytotriage.cli.options import ANY_PATH


@click.command()
@click.argument("bundle", type=ANY_PATH, default=SHIPPED)
def show(bundle: Path) -> None:
    """Check BUNDLE, or the shipped model, and print its card."""
    loaded = open_bundle(bundle)
    click.echo(json.dumps({**asdict(loaded.card), "digest": loaded.digest}, indent=2))


@click.command()
@click.argument("bundles", nargs=-1, type=ANY_PATH, required=True)
@click.option("--out", metavar="BUNDLE", type=options.FOLDER, required=True)
@click.option("--name", help="The model's name in reports.  [default: the folder's name]")
def combine(bundles: tuple[Path, ...], out: Path, name: str | None) -> None:
    """Make one model that averages the scores of BUNDLES: all tile networks, or all cell networks."""
    from cytotriage.detection.models.bundle import write_bundle
    from cytotriage.training.combining import combined

    write_bundle(combined([*map(open_bundle, bundles)], name or out.resolve().name), out)
    click.echo(f"Wrote {out}. Next: cytotriage model calibrate")


@click.command()
@click.argument("bundle", type=ANY_PATH)
@click.option(
    "--preparation",
    "preparations",
    type=options.PREPARATION,
    multiple=True,
    help="The preparation that it was calibrated on, and so may read.",
)
@click.option("--evaluation", metavar="DIR", type=ANY_PATH, help="Put this result of `evaluate` on the model's card.")
@in_place_option
def lock(bundle: Path, preparations: tuple[str, ...], evaluation: Path | None, out: Path | None) -> None:
    """Freeze a calibrated BUNDLE, with its digest and a model card. Only locked bundles read cases."""
    from cytotriage.detection.models.bundle import write_bundle
    from cytotriage.training import locking

    if evaluation and preparations:
        raise click.UsageError("With --evaluation, the model keeps the preparations that it was evaluated for.")
    loaded = open_bundle(bundle)
    locked = locking.with_evaluation(loaded, evaluation) if evaluation else locking.locked(loaded, preparations)
    write_bundle(locked, out := destination(bundle, out))
    click.echo(f"Locked {out} for {' and '.join(locked.card.preparations)} slides.\nDigest: {locked.digest}")
    click.echo(f"Its card is {out / locking.CARD_PAGE}." + " Next: cytotriage model evaluate" * (not evaluation))
