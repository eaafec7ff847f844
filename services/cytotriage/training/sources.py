"""Reads each input of `model train` with the reader for its kind."""

from collections.abc import Sequence
from pathlib import Path

from cytotriage.common.errors import Refusal, RefusedError
from cytotriage.detection.geometry import downsample_for
from cytotriage.slides.formats.signatures import is_junk
from cytotriage.slides.slide import Progress
from cytotriage.training import annotations, tile_files
from cytotriage.training.examples import ExampleSet
from cytotriage.training.marks import MarkCutter


def read_sources(
    paths: Sequence[Path], observers: Sequence[str], mpp: float | None, cutter: MarkCutter, progress: Progress
) -> ExampleSet:
    """Reads the examples. `mpp` is the picture files' pixel size, and overrides that of annotated slides."""
    found, zoom = ExampleSet(), 1 / downsample_for(mpp) if mpp else 1.0
    sources = [source for path in paths for source in _expanded(path)]
    for done, source in enumerate(sources):
        progress(done / len(sources))
        if source.is_dir():
            tile_files.read_folders(source, zoom, found)
        elif source.suffix.lower() in annotations.SUFFIXES:
            annotations.read_annotations(source, mpp, cutter, found)
        else:
            tile_files.read_observers(source, observers, zoom, found)
    return found


def _expanded(path: Path) -> list[Path]:
    if not path.exists():
        raise RefusedError(Refusal.NOT_FOUND, f"There is no {path}.")
    if not path.is_dir() or tile_files.label_folders(path):
        return [path]
    if files := sorted(each for each in path.rglob("*") if each.suffix.lower() in annotations.SUFFIXES):
        return [file for file in files if not is_junk(file.name)]
    wanted = "the folders positive/ and negative/, or slides with .geojson or .ndpa files"
    raise RefusedError(Refusal.BAD_INPUT, f"{path} should hold {wanted}. For the dashboard's verdicts, give --data.")
