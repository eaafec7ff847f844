"""Measures calls and checks on real images. Any dual stain in them is simulated, so this is not clinical accuracy."""

import argparse
import itertools
import json
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import tifffile

import cytotriage
from benchmarks.detection import Row, cell_rows, print_rows, share
from benchmarks.real_slides import GLASS, in_haematoxylin, load_fields, on_white_glass, side_by_side, write_slide
from cytotriage.detection.result import Cell
from cytotriage.slides.simulator.real_fields import Field
from cytotriage.slides.simulator.stains import HELD_OUT_SCANNERS

SLIDE_UM = 3200
BACKGROUNDS = ({}, {"background_stain": 0.04}, {"red_background_stain": 0.04}, {"stain_strength": 0.6})


@dataclass(frozen=True)
class Bench:
    data: Path
    fields: Sequence[Field]
    is_locked: bool
    folder: Path
    releases: Sequence[str]
    """The `services` folder of each release that is measured. An empty one is the installed release."""

    def analyze(self, path: Path, *options: str) -> list[dict]:
        results = []
        for release in self.releases:
            command = [sys.executable, "-m", "cytotriage", "analyze", path, "--json", *options]
            printed = subprocess.run(command, env=os.environ | {"PYTHONPATH": release}, capture_output=True, check=True)
            results.append(result := json.loads(printed.stdout))
            counts = (result["qc"][name] for name in ("squamous_cells", "brown_cells", "red_nuclei"))
            print(path.stem, result["call"], result["ds_cells"], *counts, *result["reasons"], file=sys.stderr)
        return results

    def analyze_pixels(self, name: str, pixels: np.ndarray, mpp: float, *options: str) -> list[dict]:
        results = self.analyze(
            path := write_slide(self.folder / f"{name.replace('/', '-')}.tiff", pixels, mpp), *options
        )
        path.unlink()
        return results

    def by_slide(self) -> dict[str, list[Field]]:
        """Sets that do not say which photographs share a slide are taken six at a time."""
        slides, seen = defaultdict(list), defaultdict(itertools.count)
        for field in self.fields:
            name = field.source.partition("/")[0]
            slides[f"{name}/{next(seen[name]) // 6}" if name in {"cric", "bttfa"} else field.source].append(field)
        return slides


def other_stains(bench: Bench) -> Iterator[list[Row]]:
    slides = {name: ([field.pixels for field in fields], fields[0].mpp) for name, fields in bench.by_slide().items()}
    if bench.is_locked:  # these sets may not be trained on at all
        for name, mpp in ("cytology/lbc_fields", 0.5), ("stains/kather_cd31", 0.5):
            slides[name] = (
                [cv2.imread(str(path), cv2.IMREAD_COLOR_RGB) for path in sorted((bench.data / name).iterdir())],
                mpp,
            )
        for name, mpp in (
            ("stains/openslide_os2/OS-2-ndpi.ome.tif", 0.227),
            ("stains/openslide_os2/OS-2-vsi.ome.tif", 0.346),
            ("slides/svs/cmu-1-small-region.svs", 0.499),
        ):
            slides[name] = [tifffile.imread(bench.data / name)], mpp
    results = []
    for name, (photographs, mpp) in slides.items():
        across = round(min(SLIDE_UM / mpp, 8000) / min(photographs[0].shape[:2]))
        versions = photographs, [*map(on_white_glass, photographs)]
        results += [bench.analyze_pixels(name, side_by_side(each, across), mpp) for each in versions]
    for own in zip(*results, strict=True):
        called = sum(result["call"] != "unsatisfactory" for result in own)
        passed = sum(not {"not_dual_stain", "stain_unverified"} & {*result["reasons"]} for result in own)
        yield [
            ("Slides of other stains called negative or positive", share(called, len(own)), "none", not called),
            ("Those slides with both stains verified", share(passed, len(own)), "none", not passed),
        ]


def dual_stains(bench: Bench) -> Iterator[list[Row]]:
    trials, path = [], bench.folder / "dual.ndpi"
    for index, (scanner, counterstain, background) in enumerate(
        itertools.product(HELD_OUT_SCANNERS, (0.5, 1, 1.5), BACKGROUNDS)
    ):
        spec = cytotriage.SlideSpec(
            diameter_mm=8.5,
            ds_cells=100 * ((index + index // len(BACKGROUNDS)) % 2),
            scanner=scanner,
            counterstain_strength=counterstain,
            seed=index + 1000 * bench.is_locked,
            **background,
        )
        truth = cytotriage.simulate(path, spec, real_fields=bench.fields)
        print(scanner, counterstain, background, len(truth.ds_cells), truth.squamous_cells, file=sys.stderr)
        trials.append((truth, bench.analyze(path)))
    for release in range(len(bench.releases)):
        own = [(truth, results[release]) for truth, results in trials]
        adequate = [result for truth, result in own if truth.squamous_cells >= 5000]
        faulted = sum(bool(result["reasons"]) for result in adequate)
        places = [len(result["thick_groups"]) + len(result.get("unread_areas", ())) for result in adequate]
        negatives = [result["call"] for truth, result in own if not truth.ds_cells]
        yield [
            (
                "Adequate dual stains with a quality fault",
                share(faulted, len(adequate)),
                "at most 2%",
                faulted <= len(adequate) / 50,
            ),
            (
                "Their places to view: median, and most",
                f"{np.median(places):g}, {max(places)}",
                "median at most 5",
                np.median(places) <= 5,
            ),
            ("Those without DS cells called positive", share(negatives.count("positive"), len(negatives)), "", True),
            *cell_rows(
                [(truth, [Cell(**cell) for cell in result["cells"]]) for truth, result in own if truth.ds_cells]
            ),
        ]


def counts(bench: Bench) -> Iterator[list[Row]]:
    """Each field is shown once, and every tile is counted."""
    labelled, found, fields_seen = [], [], 0
    for name, fields in bench.by_slide().items():
        if fields[0].is_counted and any(field.cells for field in fields):
            across = int(np.ceil(len(fields) ** 0.5))
            photographs = [in_haematoxylin(field.pixels) for field in fields]
            photographs += [np.full_like(photographs[0], GLASS)] * (across**2 - len(fields))
            labelled.append(sum(cell.is_squamous for field in fields for cell in field.cells))
            print("labelled:", labelled[-1], file=sys.stderr)
            found.append(bench.analyze_pixels(name, side_by_side(photographs, across), fields[0].mpp, "--exhaustive"))
            fields_seen += len(fields)
    for own in zip(*found, strict=True):
        counted = np.array([result["qc"]["squamous_cells"] for result in own])
        error, errors = counted.sum() / sum(labelled) - 1, counted / np.maximum(labelled, 1) - 1
        close = int((abs(errors) <= 0.2).sum())
        yield [
            (
                f"Squamous count's error, over {fields_seen} fields with {sum(labelled):,} cells",
                f"{error:+.0%}",
                "within 20%",
                abs(error) <= 0.2,
            ),
            ("Source slides whose count is within 20%", share(close, len(errors)), "", True),
            ("Largest overcount of a source slide, cells", f"{(counted - labelled).max():+d}", "", True),
        ]


def lookalikes(bench: Bench) -> Iterator[list[Row]]:
    """With the preparation check off. The scans are taken whole, although their upper two thirds are trained on."""
    unchecked, scans = "--no-preparation-check", sorted((bench.data / "cytology/cytospin_scans").glob("*.tiff"))
    carcinoma, red_cells = (bench.analyze(path, unchecked) for path in scans)
    restained = [
        bench.analyze_pixels(path.stem, in_haematoxylin(tifffile.imread(path)), 0.5056, unchecked) for path in scans
    ]
    crops = [field for field in bench.fields if field.stain == "reversed"]
    reversed_stains = [bench.analyze_pixels(each.source, each.pixels, each.mpp, unchecked) for each in crops]
    for release in range(len(bench.releases)):
        qcs = [results[release]["qc"] for results in (carcinoma, red_cells, *restained)]
        squamous = [qc["squamous_cells"] for qc in qcs]
        in_blood, in_crops = (
            red_cells[release]["ds_cells"],
            [results[release]["ds_cells"] for results in reversed_stains],
        )
        yield [
            (
                "Squamous cells in the two cytospin scans, then in haematoxylin",
                ", ".join(f"{count:,}" for count in squamous),
                "under 500",
                max(squamous) < 500,
            ),
            ("Their places to view", ", ".join(str(qc.get("places_to_view", "")) for qc in qcs), "", True),
            ("DS cells in the red-cell scan", str(in_blood), "at most 2", in_blood <= 2),
            ("DS cells in the carcinoma scan", str(carcinoma[release]["ds_cells"]), "", True),
            ("DS cells in each reversed-stain crop", ", ".join(map(str, in_crops)), "at most 1", max(in_crops) <= 1),
        ]


def main() -> None:
    parts = {part.__name__: part for part in (other_stains, dual_stains, counts, lookalikes)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shared", type=Path, required=True, help="the folder that holds data/")
    parser.add_argument("--tuning", action="store_true", help="tune on these images: the locked ones are for reporting")
    parser.add_argument("--beside", type=Path, help="a checkout of another release, to measure too")
    parser.add_argument("--part", action="append", choices=parts, help="by default, all")
    arguments = parser.parse_args()
    data, releases = (
        arguments.shared / "data",
        ["", *([str(arguments.beside / "services")] if arguments.beside else [])],
    )
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(
            data, load_fields(data, locked=not arguments.tuning), not arguments.tuning, Path(folder), releases
        )
        by_part = [[*parts[name](bench)] for name in arguments.part or parts]
    print_rows(*([row for rows in own for row in rows] for own in zip(*by_part, strict=True)))


if __name__ == "__main__":
    main()
