"""Labelled tiles of simulated patients, as `model train` takes them."""

from pathlib import Path

import cv2
import numpy as np

from cytotriage.detection.geometry import TILE_PX
from cytotriage.slides import open_slide
from cytotriage.slides.simulator import SlideSpec, load_real_cells, simulate
from cytotriage.slides.slide import Box

_SCANNERS = ("textbook", "hamamatsu", "warm", "violet", "muted")
_CELL_REACH_PX = 32


def write_patients(folder: Path, seeds: range, shared: Path) -> None:
    real_cells = load_real_cells(shared / "data/cytology/herlev")
    for seed in seeds:
        _write_patient(folder, seed, real_cells)


def _write_patient(folder: Path, seed: int, real_cells) -> None:
    """Every tile with the nucleus of a DS cell, and as many without: half with other stained cells, half with none."""
    rng = np.random.default_rng(seed)
    spec = SlideSpec(
        diameter_mm=4,
        ds_cells=64,
        single_stain_fraction=0.03,
        scanner=_SCANNERS[seed % len(_SCANNERS)],
        stain_strength=rng.uniform(0.7, 1.2),
        seed=seed,
    )
    path = folder / "slides" / f"p{seed}.ndpi"
    truth = simulate(path, spec, real_cells=real_cells)

    def tiles_of(cells, reach_px=0):
        shifts = {-reach_px, reach_px}
        return {(int(c.x_px + x) // TILE_PX, int(c.y_px + y) // TILE_PX) for c in cells for x in shifts for y in shifts}

    positive = tiles_of(truth.ds_cells)
    # A tile with only a part of a DS cell is neither.
    touched, side = tiles_of(truth.ds_cells, _CELL_REACH_PX), range(spec.side_px // TILE_PX)
    stained = tiles_of(truth.stained_cells) - touched - positive
    plain = {(column, row) for column in side for row in side} - touched - positive - stained
    negative = [tile for pool in (stained, plain) for tile in rng.permutation(sorted(pool))[: len(positive) // 2]]
    with open_slide(path) as slide:
        for name, tiles in ("positive", sorted(positive)), ("negative", negative):
            (folder / name).mkdir(exist_ok=True)
            boxes = [Box(int(column) * TILE_PX, int(row) * TILE_PX, TILE_PX, TILE_PX) for column, row in tiles]
            for box, region in zip(boxes, slide.read(boxes), strict=True):
                kind = "plain" if (box.x // TILE_PX, box.y // TILE_PX) in plain else "stained"
                cv2.imwrite(str(folder / name / f"p{seed}_{box.x}_{box.y}_{kind}.png"), region.pixels[..., ::-1])
    path.unlink()
