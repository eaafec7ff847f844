"""`cytotriage model`."""

import json
import logging
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path

import click


@click.group()
def model() -> None:
    """Inspect or rebuild model bundles."""


@model.command()
@click.argument("bundle", type=click.Path(path_type=Path), required=False)
def show(bundle: Path | None) -> None:
    """Check BUNDLE, or the shipped model, and print its card."""
    from cytotriage.detection.bundle import SHIPPED_BUNDLE, load_bundle

    loaded = load_bundle(bundle or SHIPPED_BUNDLE)
    click.echo(json.dumps({**asdict(loaded.card), "digest": loaded.digest}, indent=2))


@model.command()
@click.argument("cell_folders", nargs=-1, type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--out", metavar="BUNDLE", type=click.Path(file_okay=False, path_type=Path), required=True)
@click.option("--credit", help="Whose cells these are, for the model's card; by default the folders' names.")
@click.option("--effort", type=click.FloatRange(0.001, 10), default=1.0, help="Scales the scenes and the steps.")
def pretrain(cell_folders: tuple[Path, ...], out: Path, credit: str | None, effort: float) -> None:
    """Train the shipped networks from scratch, on drawn cells and the real ones in CELL_FOLDERS."""
    if not find_spec("tensorflow"):
        raise click.ClickException("training needs the `train` extra: pip install '.[train]'")
    from cytotriage.training.shipped import train_shipped_model

    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%H:%M:%S"))
    log = logging.getLogger("cytotriage.training")
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    train_shipped_model(cell_folders, out, credit=credit, effort=effort)
    click.echo(f"Wrote {out}")
