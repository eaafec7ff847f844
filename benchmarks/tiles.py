"""Labelled tiles of simulated patients, whose slides are real fields with real cells stained in place."""

from collections.abc import Iterable
from itertools import product
from pathlib import Path

import cv2
import numpy as np

from benchmarks.real_slides import load_fields
from cytotriage.detection.geometry import TILE_PX
from cytotriage.slides import open_slide
from cytotriage.slides.simulator import SlideSpec, load_real_cells, simulate
from cytotriage.slides.slide import Box

_SCANNERS = ("textbook", "hamamatsu", "warm", "violet", "muted")
_CELL_REACH_PX = 32


def write_patients(folder: Path, seeds: Iterable[int], shared: Path, *, locked: bool) -> None:
    """Writes `positive/` and `negative/`, as `model train` takes them, and the other negative tiles to `spare/`."""
    real_cells, fields = load_real_cells(shared / "data/cytology/herlev"), load_fields(shared / "data", locked=locked)
    for seed in seeds:
        _write_patient(folder, seed, real_cells, fields)


def _write_patient(folder: Path, seed: int, real_cells, fields) -> None:
    """Every tile with the nucleus of a DS cell, and as many without: half with other stained cells, half with none."""
    rng = np.random.default_rng(seed)
    spec = SlideSpec(
        diameter_mm=3.2,
        ds_cells=56,
        single_stain_fraction=0.1,
        scanner=_SCANNERS[seed % len(_SCANNERS)],
        stain_strength=rng.uniform(0.7, 1.2),
        seed=seed,
    )
    path = folder / "slides" / f"p{seed}.ndpi"
    truth = simulate(path, spec, real_cells=real_cells, real_fields=fields)

    def tiles_of(cells, reach_px=0):
        shifts = {-reach_px, reach_px}
        return {(int(c.x_px + x) // TILE_PX, int(c.y_px + y) // TILE_PX) for c in cells for x in shifts for y in shifts}

    side, radius_px = range(spec.side_px // TILE_PX), spec.deposit_um / spec.mpp / 2
    offsets_px = {tile: (np.add(tile, 0.5) * TILE_PX - spec.side_px / 2) for tile in product(side, side)}
    deposit = {tile for tile, offset_px in offsets_px.items() if np.hypot(*offset_px) < radius_px - TILE_PX}
    positive = tiles_of(truth.ds_cells)
    # A tile with only a part of a DS cell is neither.
    touched = tiles_of(truth.ds_cells, _CELL_REACH_PX) | positive
    stained = tiles_of(truth.stained_cells) - touched
    plain = deposit - touched - stained
    pools = [sorted(pool) for pool in (stained, plain)]
    negative = {pool[index] for pool in pools for index in rng.permutation(len(pool))[: len(positive) // 2]}
    with open_slide(path) as slide:
        for name, tiles in ("positive", positive), ("negative", negative), ("spare", (stained | plain) - negative):
            (folder / name).mkdir(exist_ok=True)
            boxes = [Box(column * TILE_PX, row * TILE_PX, TILE_PX, TILE_PX) for column, row in sorted(tiles)]
            for box, region in zip(boxes, slide.read(boxes), strict=True):
                kind = "plain" if (box.x // TILE_PX, box.y // TILE_PX) in plain else "stained"
                # Decoding a PNG would take a fifth as long as training on it.
                cv2.imwrite(str(folder / name / f"p{seed}_{box.x}_{box.y}_{kind}.bmp"), region.pixels[..., ::-1])
    path.unlink()
