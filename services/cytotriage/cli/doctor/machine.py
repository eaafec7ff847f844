"""Checks this machine: its models, the watched folder, the data folder and `serve`."""

import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock, Timeout

from cytotriage.cli.doctor import Diagnoses, Diagnosis
from cytotriage.common.phrases import counted, printable
from cytotriage.runtime.settings import DataFolder

# Some days of a laboratory's scans, and less than one large scan with its candidates.
_AMPLE_GIB, _TOO_LITTLE_GIB = 50, 2


def models(folders: Sequence[Path]) -> Diagnoses:
    """Reads, screens and scores a small simulated slide, which shows that the native libraries work."""
    from cytotriage.detection.models.bundle import SHIPPED_BUNDLE
    from cytotriage.launch.analyze import analyze
    from cytotriage.pipeline.models import load_locked
    from cytotriage.slides.simulator import SlideSpec, simulate

    load_locked(folders)
    with tempfile.TemporaryDirectory() as scratch:
        truth = simulate(path := Path(scratch) / "test.ndpi", SlideSpec(diameter_mm=1, cells=150, ds_cells=8))
        for result in (analyze(path, model=folder) for folder in folders or [SHIPPED_BUNDLE]):
            cells = counted(result.ds_cells, "cell")
            found = f"{result.model.name} finds {cells} on a simulated slide with {len(truth.ds_cells)}."
            if result.ds_cells:
                yield Diagnosis("ok", found)
            else:
                yield Diagnosis("warning", f"{found} Is it the right bundle?")


def watched_folder(folder: Path) -> Diagnoses:
    from cytotriage.apps.uploader.finder import SlideFinder

    try:
        slides, unreadable = SlideFinder(folder).find()
    except OSError as error:
        yield Diagnosis("fault", f"{folder} cannot be read ({error.strerror}). Mount it, or grant this account access.")
        return
    if unreadable:
        first = printable(unreadable[0])
        yield Diagnosis("fault", f"Part of {folder} cannot be read, such as {first}. Grant this account access.")
    elif slides:
        yield Diagnosis("ok", f"{folder} can be read, and has {counted(len(slides), 'slide')}.")
    else:
        yield Diagnosis("warning", f"{folder} has no slide. Check that the scanner saves there.")


def data_folder(data: DataFolder) -> Diagnoses:
    root = data.root.absolute()
    nearest = next(folder for folder in (root, *root.parents) if folder.exists())
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        yield Diagnosis("fault", f"{nearest} cannot be written ({error.strerror}). Choose another with --data.")
        return
    free_gib = shutil.disk_usage(nearest).free / 2**30
    space = f"{root} has {free_gib:,.1f} GiB free."
    if free_gib >= _AMPLE_GIB:
        yield Diagnosis("ok", space)
    else:
        fix = "Make room." if data.bucket else "Every slide is copied there: make room, move it, or use --bucket."
        yield Diagnosis("fault" if free_gib < _TOO_LITTLE_GIB else "warning", f"{space} {fix}")
    if root.exists() and root.stat().st_mode & 0o077:
        yield Diagnosis("warning", f"Other accounts can enter it, and it holds patients' data. Run: chmod 700 {root}")


def serve(data: DataFolder) -> Diagnoses:
    from cytotriage.cases.db.database import Database
    from cytotriage.cli.doctor.progress import progress

    start = f"Start it: cytotriage serve --data {data.root}"
    if not data.database.exists():
        yield Diagnosis("warning", f"It has never run here. {start}")
        return
    try:
        with FileLock(data.lock, timeout=0):
            pass
    except Timeout:
        yield Diagnosis("ok", "It is running.")
    else:
        yield Diagnosis("warning", f"It is not running. {start}")
    yield from progress(Database(data.database), lambda _: "Look at the log of `serve`.")
