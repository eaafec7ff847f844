"""The `model show`, `combine` and `lock` commands, and how every `model` command opens bundles and keys."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from cytotriage.cli import options
from cytotriage.cli.options import ANY_PATH, FILE, FOLDER, setting

if TYPE_CHECKING:
    from cytotriage.detection.models.bundle import Bundle
    from cytotriage.training.patients import PatientKey

SHIPPED = Path("shipped")

key_option = setting(
    "--patient-key",
    metavar="FILE",
    type=FILE,
    help="Hashes patients' ids, for models and exports.  [default: in the user's settings]",
)
in_place_option = click.option("--out", metavar="BUNDLE", type=FOLDER, help="Write here, and leave BUNDLE unchanged.")


def key_path(path: Path | None) -> Path:
    return path or Path(click.get_app_dir("cytotriage"), "patient.key")


def open_key(path: Path | None) -> "PatientKey":
    from cytotriage.training.patients import PatientKey

    return PatientKey.at(key_path(path))


def open_bundle(folder: Path) -> "Bundle":
    from cytotriage.detection.models.bundle import SHIPPED_BUNDLE, load_bundle

    return load_bundle(SHIPPED_BUNDLE if folder == SHIPPED and not folder.exists() else folder)


def destination(bundle: Path, out: Path | None) -> Path:
    """Returns the folder to write the new bundle to. Call it first, so that a bad folder is refused before the work."""
    from cytotriage.detection.models.bundle import require_replaceable

    if not (out or bundle.exists()):
        raise click.UsageError("Name a folder for the new bundle with --out.")
    require_replaceable(out or bundle)
    return out or bundle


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
    from cytotriage.training.bundles import combined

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
    from cytotriage.training import bundles

    if evaluation and preparations:
        raise click.UsageError("With --evaluation, the model keeps the preparations that it was evaluated for.")
    loaded = open_bundle(bundle)
    locked = bundles.with_evaluation(loaded, evaluation) if evaluation else bundles.locked(loaded, preparations)
    write_bundle(locked, out := destination(bundle, out))
    click.echo(f"Locked {out} for {' and '.join(locked.card.preparations)} slides.\nDigest: {locked.digest}")
    click.echo(f"Its card is {out / bundles.CARD_PAGE}." + " Next: cytotriage model evaluate" * (not evaluation))
