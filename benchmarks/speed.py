"""Times `cytotriage analyze` beside the baseline, as whole processes, on full-size simulated slides."""

import argparse
import json
import os
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import cv2

from benchmarks.matching import match
from benchmarks.processes import Run, timed
from benchmarks.speed_slides import (
    Writer,
    stored_slide,
    write_dicom,
    write_jpeg_2000_copy,
    write_mrxs_copy,
    write_philips_copy,
    write_real_scan,
    write_slide,
    write_ventana_copy,
)
from cytotriage.detection.geometry import COARSE_PX, TILE_PX, Frame, coarse
from cytotriage.detection.result import Cell
from cytotriage.slides import open_slide
from cytotriage.slides.simulator import SlideSpec, Truth

MAX_MEMORY_MIB = 1024
USUAL = SlideSpec(ds_cells=40, scanner="hamamatsu", seed=41)
USUAL_NDPI = "thinprep.ndpi"


class Case(NamedTuple):
    """A slide and its target. One with neither target is only timed."""

    spec: SlideSpec = USUAL
    write: Writer = write_slide
    min_times_baseline: int | None = None
    """How many times faster than the baseline it must be."""
    max_times_ndpi: float | None = None
    """How many times as long as the usual NDPI it may take."""


CASES = {
    USUAL_NDPI: Case(min_times_baseline=60),
    "thinprep.svs": Case(max_times_ndpi=1.5),
    "thinprep.dicom": Case(write=write_dicom, max_times_ndpi=1.5),
    "thinprep.bif": Case(write=write_ventana_copy, max_times_ndpi=1.5),
    "thinprep.tiff": Case(write=write_philips_copy, max_times_ndpi=1.5),
    "thinprep.mrxs": Case(write=write_mrxs_copy, max_times_ndpi=3),
    "thinprep.j2k.svs": Case(write=write_jpeg_2000_copy, max_times_ndpi=3),
    "third-stained.ndpi": Case(replace(USUAL, single_stain_fraction=0.075), min_times_baseline=20),
    "real-fields.ndpi": Case(write=write_real_scan),
    "surepath.ndpi": Case(replace(USUAL, preparation="surepath")),
    "three-planes.ndpi": Case(replace(USUAL, planes=3)),
    "fine-0.23.ndpi": Case(replace(USUAL, mpp=0.23)),
}


def decode_coarse_level_s(path: Path) -> float:
    """The floor: only decoding the level that is screened, on every plane, spread perfectly over the cores."""
    started = time.process_time()
    with open_slide(path) as slide:
        frame = Frame.of(slide.info)
        for plane in range(len(slide.info.planes_z_um)):
            for band in frame.bands:
                slide.read([coarse(band)], downsample=frame.downsample * COARSE_PX, plane=plane)
    return (time.process_time() - started) / cv2.getNumberOfCPUs()


def stained_tile_share(truth: Truth) -> float:
    """Of the deposit's tiles, those that hold the nucleus of a stained cell."""
    tile_px = TILE_PX * 0.46 / truth.spec.mpp
    tiles = {(cell.x_px // tile_px, cell.y_px // tile_px) for cell in truth.stained_cells}
    return len(tiles) / (3.1416 * (truth.spec.deposit_um / truth.spec.mpp / tile_px / 2) ** 2)


def size_mb(path: Path) -> float:
    with open_slide(path) as slide:
        return sum(file.stat().st_size for file in slide.paths) / 1e6


def time_analyze(path: Path) -> Run:
    analyze = ("-m", "cytotriage", "analyze", path, "--json")
    timed(*analyze, repeats=1)  # brings the file and the byte code into their caches, for the baseline too
    return timed(*analyze)


def measure(name: str, folder: Path, shared: Path, *, with_baseline: bool) -> tuple[str, bool]:
    """Returns a slide's row of the table, and whether it met its targets."""
    path, case = folder / name, CASES[name]
    truth = stored_slide(path, case.spec, shared, case.write)
    wall_s, cpu_s, memory_mib, printed = time_analyze(path)
    with tempfile.TemporaryDirectory() as reports:
        with_reports_s = timed("-m", "cytotriage", "analyze", path, "--json", "--out", reports, repeats=1).wall_s
    comparison, is_met = "| |", True
    if case.min_times_baseline and with_baseline:
        baseline_s = timed(shared / "baseline/paper_pipeline.py", path, repeats=1).wall_s
        is_met = baseline_s / wall_s >= case.min_times_baseline
        comparison = f"{baseline_s:.0f} | **{baseline_s / wall_s:.0f}×** | {case.min_times_baseline}×"
    elif case.max_times_ndpi:
        stored_slide(folder / USUAL_NDPI, USUAL, shared, write_slide)
        # The NDPI is timed again beside each format, since a shared machine's speed drifts.
        times_ndpi = wall_s / time_analyze(folder / USUAL_NDPI).wall_s
        is_met = times_ndpi <= case.max_times_ndpi
        comparison = f"| **{times_ndpi:.1f}** times the NDPI | at most {case.max_times_ndpi:g}"
    result = json.loads(printed)
    cells = [Cell(**cell) for cell in result["cells"]]
    found = len(match(truth.ds_cells, cells, truth.spec.mpp))
    row = (
        f"| {name} | {size_mb(path):.0f} | {stained_tile_share(truth):.0%} | {wall_s:.2f} | {cpu_s:.2f} "
        f"| {comparison}{'' if is_met else ': **missed**'} | {with_reports_s:.2f} "
        f"| {decode_coarse_level_s(path):.2f} | {memory_mib:.0f} | {found} of {len(truth.ds_cells)} "
        f"| {len(cells) - found} |"
    )
    return row, is_met and memory_mib <= MAX_MEMORY_MIB and not result["reasons"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shared", type=Path, required=True, help="the folder that holds baseline/ and data/")
    parser.add_argument("--case", action="append", choices=CASES, help="by default, all")
    parser.add_argument("--slides", type=Path, help="keep the slides in this folder, and reuse those that it holds")
    parser.add_argument("--no-baseline", action="store_true", help="leave out the baseline, which takes minutes")
    arguments = parser.parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package is compiled
    with tempfile.TemporaryDirectory() as temporary:
        folder, missed = arguments.slides or Path(temporary), []
        folder.mkdir(parents=True, exist_ok=True)
        print("| Slide | MB | Tiles with stain | analyze, s | Core-s | Baseline, s | Ratio | Target ", end="")
        print("| With reports, s | Coarse decode alone, s | Peak MiB | DS cells found | False cells |")
        print("|---" * 13 + "|", flush=True)
        for name in arguments.case or CASES:
            row, is_met = measure(name, folder, arguments.shared, with_baseline=not arguments.no_baseline)
            print(row, flush=True)
            missed += [] if is_met else [name]
    sys.exit(f"Missed a target: {', '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
