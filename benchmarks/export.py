"""Times the clean copy of slides beside a plain copy."""

import argparse
import resource
import shutil
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
import openslide

from cytotriage import SlideSpec, simulate
from cytotriage.slides.deidentification import write_deidentified_copy
from cytotriage.slides.formats.tiff_tags import FieldType, Tag
from cytotriage.slides.source import open_files
from cytotriage.slides.writers import ndpi
from cytotriage.slides.writers.directories import NDPI_HEAD, numbers, write_directories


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
        clean_s = cpu_s(partial(write_deidentified_copy, open_files([path], files), copy, None, lambda _: None))
    peak_mib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    with openslide.OpenSlide(path) as before, openslide.OpenSlide(copy) as after:
        for share in 0.5, 0.99:
            at = before.dimensions[0] // 2, int(share * before.dimensions[1])
            if before.read_region(at, 0, (256, 256)) != after.read_region(at, 0, (256, 256)):
                raise SystemExit("The copy has other pixels.")
    sizes = f"{path.suffix} of {path.stat().st_size / 1e6:,.0f} MB"
    print(f"{sizes}: clean {clean_s:.1f} CPU s, plain {plain_s:.2f}; the process's peak so far {peak_mib:.0f} MiB")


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


if __name__ == "__main__":
    main()
