"""The `model train` and `pretrain` commands."""

import logging
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from cytotriage.cli import options
from cytotriage.cli.console import ProgressLine
from cytotriage.cli.model.bundles import SHIPPED, destination, key_option, open_bundle, open_key
from cytotriage.cli.options import ANY_PATH
from cytotriage.detection.models.card import CELL_NETWORK, TILE_NETWORKS

if TYPE_CHECKING:
    from cytotriage.training.epochs import Epoch

_COUNT = click.IntRange(1, 10_000)


@click.command()
@click.argument("tiles", nargs=-1, type=ANY_PATH)
@click.option("--network", type=click.Choice([CELL_NETWORK, *TILE_NETWORKS], case_sensitive=False), required=True)
@click.option("--out", metavar="BUNDLE", type=options.FOLDER, required=True)
@click.option("--from", "start", metavar="BUNDLE", type=ANY_PATH, default=SHIPPED, help="The model to start from.")
@click.option("--data", metavar="DIR", type=options.FOLDER, multiple=True, help="Take this dashboard's verdicts.")
@click.option("--cluster", is_flag=True, help="Take the verdicts of the cluster at --database-url and --bucket.")
@options.database_url_option
@options.bucket_option
@click.option("--patients", metavar="TABLE", type=ANY_PATH, help="For verdicts: the patient of each accession.")
@click.option("--observer", "observers", metavar="COL", multiple=True, help="A table's columns of labels.")
@click.option("--mpp", type=click.FloatRange(0.1, 1), help="Pixel size of the tiles or slides, in µm.  [default: 0.46]")
@click.option("--epochs", type=_COUNT, help="The most epochs to run.  [default: 100; 30 for cell]")
@click.option("--patience", type=_COUNT, help="Stop after this many epochs with no gain.  [default: 10; 8 for cell]")
@click.option("--published", is_flag=True, help="For cnn4: the authors' layers and optimiser, which learn slowly.")
@click.option("--optimiser", type=click.Choice(["sgd", "adam"], False), help="[default: the network's]")
@click.option("--learning-rate", type=click.FloatRange(1e-7, 1), help="[default: the network's]")
@click.option("--batch-size", type=click.IntRange(2, 4096), help="[default: the network's]")
@click.option("--seed", type=click.IntRange(0, 2**31), default=0)
@click.option("--quantise/--no-quantise", default=True, help="Add an eight-bit tile network, if it agrees.")
@click.option("--name", help="The model's name in reports.  [default: the folder's name]")
@click.option("--description", default="", show_default=False, help="Whose slides these are, for the model's card.")
@key_option
def train(
    tiles: tuple[Path, ...],
    out: Path,
    start: Path,
    data: tuple[Path, ...],
    cluster: bool,
    database_url: str,
    bucket: str,
    patients: Path | None,
    observers: tuple[str, ...],
    mpp: float | None,
    published: bool,
    name: str | None,
    description: str,
    patient_key: Path | None,
    **settings: Any,
) -> None:
    """Train a tile network, or fine-tune the cell network. The same command resumes an interrupted run.

    TILES is a folder with positive/ and negative/ pictures named <patient>_<anything>; a table of tiles and their
    observers' labels; or QuPath's .geojson or NDP.view's .ndpa files, or a folder of them, beside their slides.
    """
    if not (tiles or data or cluster):
        raise click.UsageError("Give TILES, --data or --cluster.")
    options.require_extra("train", "tensorflow")
    from cytotriage.admin import verdicts
    from cytotriage.detection.models.bundle import write_bundle
    from cytotriage.reports.training_curves import write_curves
    from cytotriage.training.marks import MarkCutter
    from cytotriage.training.recipe import WorkFolder, choose_recipe
    from cytotriage.training.sources import read_sources
    from cytotriage.training.train import Callbacks, ModelDetails, train_bundle

    line = ProgressLine()

    def say(text: str) -> None:
        line.clear()
        click.echo(text)

    given = {key: value for key, value in settings.items() if value is not None}
    details, starting = ModelDetails(name or out.resolve().name, description, open_key(patient_key)), open_bundle(start)
    recipe = replace(choose_recipe(settings["network"], starting, published=published), **given)
    with WorkFolder.beside(destination(out, out)) as work:
        cutter = MarkCutter(work.root / "pictures", for_tiles=recipe.network != CELL_NETWORK)
        labelled = read_sources(tiles, observers, mpp, cutter, partial(line.show, "reading"))
        reader = verdicts.VerdictReader(
            cutter, verdicts.read_patients(patients), labelled, partial(line.show, "verdicts")
        )
        for folder in data:
            with options.open_database(folder, "") as database:
                reader.read(database, options.open_slide_store(folder, "", ""))
        if cluster:
            if not (database_url and bucket):
                raise click.UsageError("--cluster needs --database-url and --bucket.")
            with options.open_database(None, database_url) as database:
                reader.read(database, options.open_slide_store(None, database_url, bucket))
        callbacks = Callbacks(line.show, lambda epoch: say(_epoch_line(epoch)), say)
        bundle, history = train_bundle(labelled, recipe, starting, details, work, callbacks)
        write_bundle(bundle, out)
    curves = write_curves(out.resolve().with_name(f"{out.resolve().name}.curves.png"), history)
    say(f"Wrote {out}, and its curves to {curves.name}. Next: cytotriage model calibrate")


def _epoch_line(epoch: "Epoch") -> str:
    trained = "At the start:" if epoch.loss is None else f"Epoch {epoch.number}: loss {epoch.loss:.4f},"
    return f"{trained} held-out loss {epoch.held_out_loss:.4f}, held-out AUC {epoch.held_out_auc:.4f}"


@click.command()
@click.argument("cell_folders", nargs=-1, type=click.Path(exists=True, file_okay=False, path_type=Path))
@options.real_fields_option
@click.option("--out", metavar="BUNDLE", type=options.FOLDER, required=True)
@click.option("--work", metavar="DIR", type=options.FOLDER, help="Keeps examples and checkpoints, to resume from.")
@click.option("--credit", help="Whose images these are, for the model's card; by default the folders' names.")
@click.option("--effort", type=click.FloatRange(0.001, 10), default=1.0, help="Scales the examples and the steps.")
@click.option("--seed", type=click.IntRange(0), default=0)
@click.option("--bfloat16", is_flag=True, help="Faster on a processor that has it, and far slower on any other.")
def pretrain(
    cell_folders: tuple[Path, ...],
    real_fields: tuple[Path, Path] | None,
    out: Path,
    work: Path | None,
    credit: str | None,
    **settings: Any,
) -> None:
    """Train the shipped networks from scratch, on drawn cells, real fields and the real cells in CELL_FOLDERS."""
    options.require_extra("train", "tensorflow")
    from cytotriage.slides.simulator import load_real_cells, load_real_fields
    from cytotriage.training.pretraining.shipped import Pretraining, train_shipped_model

    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%H:%M:%S"))
    log = logging.getLogger("cytotriage.training")
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    cells = [cell for folder in cell_folders for cell in load_real_cells(folder)]
    fields = load_real_fields(*real_fields) if real_fields else []
    credit = credit or ", ".join(folder.name for folder in (*cell_folders, *(real_fields or ())[1:]))
    with tempfile.TemporaryDirectory() as scratch:
        train_shipped_model(Pretraining(cells, fields, credit, **settings), out, work or Path(scratch))
    click.echo(f"Wrote {out}")
