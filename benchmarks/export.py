"""Times the clean copy of slides beside a plain copy, and an export's tables at two sizes."""

import argparse
import resource
import shutil
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

import numpy as np
import openslide
from sqlalchemy import insert

from cytotriage import SlideSpec, analyze, simulate
from cytotriage.cases.database import Database
from cytotriage.cases.review_tables import User, Verdict
from cytotriage.cases.tables import Analysis, Case, Model, Scan
from cytotriage.research.exporting import Exporter
from cytotriage.research.folder import ExportFolder
from cytotriage.research.pseudonyms import Pseudonyms
from cytotriage.research.selection import Selection
from cytotriage.slides.cleaning import write_clean_copy
from cytotriage.slides.source import open_files
from cytotriage.slides.tiff_tags import FieldType, Tag
from cytotriage.slides.writers import ndpi
from cytotriage.slides.writers.directories import NDPI_HEAD, numbers, write_directories
from cytotriage.training.patients import Key

VERDICTS_A_CASE = 24


def cpu_s(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def write_noise_over_4_gib(path: Path) -> Path:
    """One image of 4.1 GiB, from one segment of noise."""
    level = ndpi._Level(16_384, 8, 4096, 100)
    segment = level.encode(np.random.default_rng(0).integers(0, 256, (8, 16_384, 3), np.uint8))[0]
    rows = int(4.1 * 2**30 / len(segment) / 4)
    depth = {Tag.Z_OFFSET_NM: numbers(FieldType.SLONG, [0])}
    with path.open("wb") as file:
        file.write(NDPI_HEAD)
        image = ndpi._Level(16_384, 8 * rows, 4096, 100).write(file, [segment] * (4 * rows))
        write_directories(file, NDPI_HEAD, [image | ndpi._scale_entries(0.46, 20) | depth])
    return path


def time_slide(path: Path, folder: Path) -> None:
    copy = folder / f"copy{path.suffix}"
    plain_s = cpu_s(partial(shutil.copyfile, path, copy))
    with ExitStack() as files:
        clean_s = cpu_s(partial(write_clean_copy, open_files([path], files), copy, None, lambda _: None))
    peak_mib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    with openslide.OpenSlide(path) as before, openslide.OpenSlide(copy) as after:
        for share in 0.5, 0.99:
            at = before.dimensions[0] // 2, int(share * before.dimensions[1])
            if before.read_region(at, 0, (256, 256)) != after.read_region(at, 0, (256, 256)):
                raise SystemExit("The copy has other pixels.")
    sizes = f"{path.suffix} of {path.stat().st_size / 1e6:,.0f} MB"
    print(f"{sizes}: clean {clean_s:.1f} CPU s, plain {plain_s:.2f}; the process's peak so far {peak_mib:.0f} MiB")


def time_tables(cases: int, result: dict[str, object], folder: Path) -> None:
    ids = range(1, cases + 1)
    times = dict.fromkeys(("scanned_at", "received_at", "queued_at"), 0)
    scan, analysis = {"state": "analysed", "scanner": "s", "file": "f"} | times, {"model_digest": "m", "options": b""}
    verdict = {"user": "u", "verdict": "rejected", "x_px": 1, "y_px": 1, "plane": 0, "given_at": 0}
    rows = {
        User: [{"name": "u", "roles": "reviewer"}],
        Model: [{"digest": "m", "card": {}, "registered_at": 0}],
        Case: [{"id": each, "accession": f"C{each}"} for each in ids],
        Scan: [scan | {"id": f"{each:032x}", "case_id": each} for each in ids],
        Analysis: [analysis | {"scan_id": f"{each:032x}", "call": "negative", "result": result} for each in ids],
        Verdict: [
            verdict | {"analysis_id": each, "finding_id": f"c{rank + 1}"}
            for each in ids
            for rank in range(VERDICTS_A_CASE)
        ],
    }
    with closing(Database(folder / f"{cases}.db")) as database:
        database.migrate()
        with database.writing() as session:
            for table, of_table in rows.items():
                session.execute(insert(table), of_table)
        names = Pseudonyms(Key.at(folder / "key"), {})
        out = ExportFolder(folder / str(cases), names.key_id)

        def export() -> None:
            with database.reading() as session:
                selection = Selection.of(session, None, names)
            Exporter(database, None, names, out, False, False, lambda *_: None).run(selection)

        print(f"Tables of {cases:,} cases with {VERDICTS_A_CASE} verdicts each: {cpu_s(export):.1f} CPU s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("slides", nargs="*", type=Path, help="instead of a simulated ThinPrep slide as NDPI and SVS")
    parser.add_argument("--over-4-gib", action="store_true", help="also an NDPI of that size, on 9 GiB of disk")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        if not (slides := options.slides):
            for path in (slides := [folder / "slide.ndpi", folder / "slide.svs"]):
                simulate(path, SlideSpec())
        if options.over_4_gib:
            slides.append(write_noise_over_4_gib(folder / "noise.ndpi"))
        for path in slides:
            time_slide(path, folder)
        simulate(small := folder / "small.ndpi", SlideSpec(diameter_mm=1.5, cells=400, single_stain_fraction=0.1))
        result = analyze(small).to_json()
        for cases in 200, 2000:
            time_tables(cases, result, folder)


if __name__ == "__main__":
    main()
