"""Makes the files that the commands read."""

import shutil
from dataclasses import replace
from itertools import repeat
from pathlib import Path

import numpy as np
import simplejpeg
import tifffile

from cytotriage.detection.models.bundle import load_bundle, seal_bundle, write_bundle
from cytotriage.methylation.arrays.beta_tables.betas import write_betas
from cytotriage.methylation.measurements import Measurements
from cytotriage.methylation.model import CellReference, Imputation, Leaf
from cytotriage.methylation.model_files import save_model
from cytotriage.methylation.qmsp.simulated_plate import capacity, made_up_delta_cts, plate_export
from cytotriage.slides import Box, open_slide
from tests.apps.api.plates import INDEX, PANEL
from tests.slides.builders import PX_PER_CM

SEED = 20_271
PLATE_SAMPLES = capacity(len(PANEL.markers))
EPIC_V2_PROBES, INDEX_CPGS, REFERENCE_CPGS = 937_000, 30_000, 716
THREE_TESTS = "--outcome histology --test cytology --test manual --test cells --cutoff 2 --cutoff 1"
EVERYTHING = f"{THREE_TESTS} --test score --cutoff score=0.5 --weight weight --hpv16-18 hpv --subgroup site"


def write_cohort(path: Path, rows: int, seed: int = 0) -> None:
    """One hidden severity drives every column. A few results are missing, and a few patients come twice."""
    random = np.random.default_rng(seed)
    severity = random.normal(size=rows)

    def seen(noise: float) -> np.ndarray:
        return severity + random.normal(0, noise, rows)

    def graded(noise: float, edges: list[float], labels: str) -> np.ndarray:
        return np.array(labels.split(","))[np.digitize(seen(noise), edges)]

    cells = random.poisson(np.exp(np.minimum(2.2 * seen(0.7) - 0.1, 7.5))).astype(str)
    columns = {
        "patient": [f"P{number - (number % 1000 == 999):07}" for number in range(rows)],
        "histology": graded(0.5, [0.3, 1.1, 1.65, 2.7, 2.9], "Normal,CIN1,CIN2,CIN3,AIS,Cancer"),
        "cytology": graded(1.1, [-0.35, 0.7, 1.9, 2.3], "NILM,ASC-US,LSIL,ASC-H,HSIL"),
        "manual": graded(0.9, [0], "neg,pos"),
        "cells": np.where(random.random(rows) < 0.01, "", cells),
        "score": seen(1.0).round(6),
        "hpv": graded(2.0, [1, 1.6, 2], "other,31,18,16"),
        "site": random.choice(["North", "South"], rows),
        "weight": np.where(severity > 1, 1, 2.5),
    }
    lines = map(",".join, zip(*(map(str, np.asarray(column).tolist()) for column in columns.values()), strict=True))
    path.write_text("\n".join([",".join(columns), *lines, ""]))


def full_plate(samples: list[str], seed: int) -> str:
    return plate_export(made_up_delta_cts(samples, PANEL.markers, seed), seed=seed)


def write_plates(path: Path, count: int) -> None:
    """As one table, with a column that tells them apart."""
    exports = [full_plate([f"P{n}-{each}" for each in range(PLATE_SAMPLES)], SEED + n) for n in range(count)]
    tables = [export.partition("[Results]\n")[2].splitlines() for export in exports]
    rows = [f"{number}\t{line}" for number, table in enumerate(tables) for line in table[1:]]
    path.write_text("\n".join([f"Plate\t{tables[0][0]}", *rows]))


def write_array_samples(folder: Path, samples: int) -> None:
    """Every probe of an EPICv2, a reference of cell types, and an index with immune terms."""
    random = np.random.default_rng(SEED)
    cpgs, profiles = [f"cg{number:08}" for number in range(EPIC_V2_PROBES)], random.beta(0.5, 0.5, (3, EPIC_V2_PROBES))
    mixed = random.dirichlet([2, 1, 2], samples) @ profiles
    betas = (mixed + random.normal(0, 0.02, mixed.shape)).clip(0, 1).round(6)
    names, probes = [f"S{number}" for number in range(samples)], [f"{cpg}_TC21" for cpg in cpgs]
    folder.mkdir()
    write_betas(Measurements(names, probes, betas, "beta"), folder / "betas.csv")
    of_index, of_reference = np.split(random.choice(len(cpgs), INDEX_CPGS + REFERENCE_CPGS, False), [INDEX_CPGS])
    reference = Measurements(["Epi", "Fib", "IC"], [cpgs[at] for at in of_reference], profiles[:, of_reference], "beta")
    write_betas(reference, folder / "reference.csv")
    weights = {cpgs[at]: random.normal(0, 0.01) for at in of_index}
    by_cpg = dict(zip(reference.markers, reference.values.T.tolist(), strict=True))
    fields = {
        "tree": Leaf(intercept=0, coefficients=weights, immune_interactions=weights),
        "imputation": Imputation(means=dict.fromkeys(weights, 0.5)),
        "cell_reference": CellReference(cell_types=[*reference.samples], immune=["IC"], betas=by_cpg),
    }
    save_model(type(INDEX).model_validate(INDEX.content | fields), folder / "index.json")


def write_copies(folder: Path, slide: Path, count: int) -> None:
    """Bytes after its end make each another scan."""
    folder.mkdir()
    for number in range(count):
        with Path(shutil.copy(slide, folder / f"{folder.stem}-{number}.ndpi")).open("ab") as copy:
            copy.write(number.to_bytes(4))


def write_without_pyramid(path: Path, slide: Path) -> None:
    """A tiled TIFF of that slide's size, which repeats one row of tiles from its middle."""
    with open_slide(slide) as opened:
        count = opened.info.width_px // 256
        regions = opened.read([Box(256 * column, 128 * count, 256, 256) for column in range(count)])
    row = [simplejpeg.encode_jpeg(np.ascontiguousarray(each.pixels), 80, colorsubsampling="420") for each in regions]
    tiles = (tile for same in repeat(row, count) for tile in same)
    layout = {"shape": (256 * count, 256 * count, 3), "dtype": "uint8", "tile": (256, 256), "metadata": None}
    tifffile.imwrite(path, tiles, compression="jpeg", photometric="ycbcr", subsampling=(2, 2), **layout, **PX_PER_CM)


def write_bundles(folder: Path, count: int) -> None:
    """The shipped networks, as if each had been trained and calibrated apart."""
    shipped = load_bundle()
    for number in range(count):
        card = replace(shipped.card, name=f"model-{number}", unlocked=True, calibrated_on="Nothing.")
        write_bundle(seal_bundle(card, shipped.contents, shipped.rescore_from), folder / str(number))
