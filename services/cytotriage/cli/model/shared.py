"""What the `model` commands have in common."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from cytotriage.cli.options import FILE, FOLDER, setting

if TYPE_CHECKING:
    from cytotriage.detection.models.bundle import Bundle
    from cytotriage.training.patients import Key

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


def open_key(path: Path | None) -> "Key":
    from cytotriage.training.patients import Key

    return Key.at(key_path(path))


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
