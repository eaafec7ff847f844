"""Makes the shipped bundle from drawn cells and folders of real ones."""

import logging
import math
import multiprocessing
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from cytotriage.detection.bundle import FINDER, require_replaceable, seal_bundle, write_bundle
from cytotriage.detection.card import CELL_NETWORK, ModelCard
from cytotriage.detection.geometry import CROP_PX
from cytotriage.detection.gpu import import_keras
from cytotriage.slides.grid import divide_up
from cytotriage.slides.simulator.cells import Kind, ShapeLibrary
from cytotriage.slides.simulator.real_cells import Photograph, cut_cells, read_photographs
from cytotriage.slides.simulator.shapes import Shape
from cytotriage.training.scenes import Scene, make_scene
from cytotriage.training.subjects import SUBJECT_SHARES

log = logging.getLogger(__name__)

_SCENES_A_JOB = 250
_FINDER_SCENE_PX = 160
_DRAWN_CELLS = 7000
_VALIDATION_SCENES = 8_000
_THRESHOLD = 0.65


class _Round(NamedTuple):
    scenes: int
    steps: int
    learning_rate: float


# Each later round brings fresh scenes, once the earlier ones are nearly learnt.
_FINDER_ROUNDS = (_Round(30_000, 4_500, 8e-3), _Round(15_000, 2_000, 4e-3))
_CELL_ROUNDS = (_Round(300_000, 21_000, 3e-3), _Round(90_000, 5_000, 7e-4), _Round(30_000, 1_300, 2e-4))


def train_shipped_model(
    cell_folders: Sequence[Path], out: Path, *, credit: str | None = None, effort: float = 1.0, seed: int = 0
) -> None:
    def scaled(count: int) -> int:
        return math.ceil(count * effort)

    require_replaceable(out, even_if_locked=True)
    cv2.setNumThreads(1)  # the work is spread over processes instead
    rng = np.random.default_rng(seed)
    photographs = [photograph for folder in cell_folders for photograph in read_photographs(folder)]
    # Split by photograph, so that no validation cell shares a field with a training cell.
    training = _Source.build([p for i, p in enumerate(photographs) if i % 10], scaled(_DRAWN_CELLS), rng)
    validation = _Source.build(photographs[::10], scaled(_DRAWN_CELLS // 10), rng)
    cell_scenes = [training.scenes(scaled(each.scenes), CROP_PX, rng) for each in _CELL_ROUNDS]
    finder_scenes = [training.scenes(scaled(each.scenes), _FINDER_SCENE_PX, rng) for each in _FINDER_ROUNDS]
    validation_scenes = validation.scenes(scaled(_VALIDATION_SCENES), CROP_PX, rng)

    keras = import_keras()  # only now, since TensorFlow does not survive a fork
    from cytotriage.detection import architectures
    from cytotriage.training import export, fit

    fit.use_cores_for_towers()
    keras.utils.set_random_seed(seed)
    finder, cell_network = architectures.finder(), architectures.cell_network()
    for scenes, each in zip(finder_scenes, _FINDER_ROUNDS, strict=True):
        fit.fit_finder(finder, scenes, scaled(each.steps), each.learning_rate, rng)
    weights_by_round = []
    for scenes, each in zip(cell_scenes, _CELL_ROUNDS, strict=True):
        fit.fit_cell_network(cell_network, scenes, scaled(each.steps), each.learning_rate, rng)
        weights_by_round.append(cell_network.get_weights())
    # Each round is overconfident about different oddities, and their mean about few.
    cell_network.set_weights([np.mean(layer, axis=0) for layer in zip(*weights_by_round, strict=True)])
    contents = export.network_files(finder, FINDER) | export.network_files(cell_network, CELL_NETWORK)

    called = fit.score_scenes(cell_network, validation_scenes) >= _THRESHOLD
    for subject in SUBJECT_SHARES:
        calls = [call for call, scene in zip(called, validation_scenes, strict=True) if scene.subject == subject]
        log.info("validation, %s: %d of %d called dual-stained", subject, sum(calls), len(calls))
    right = np.mean(called == [scene.kind is Kind.DUAL for scene in validation_scenes])
    log.info("validation: %.1f%% right", 100 * right)
    real = f", and real Pap-stained cells re-stained by computer ({credit or ', '.join(f.name for f in cell_folders)})"
    card = ModelCard(
        name="restained-cells",
        trained_on=f"Drawn cells{real if photographs else ''}. No real dual-stain slide.",
        validated_on="Simulated images only. Its accuracy on real dual-stain slides is unknown.",
        threshold=_THRESHOLD,
        positive_at_cells=1,
    )
    write_bundle(seal_bundle(card, contents), out, even_if_locked=True)


@dataclass(frozen=True)
class _Source:
    library: ShapeLibrary
    photographs: Sequence[Photograph]

    @classmethod
    def build(cls, photographs: Sequence[Photograph], drawn_cells: int, rng: np.random.Generator) -> "_Source":
        real = [cell for photograph in photographs for cell in cut_cells(photograph, rng)]
        log.info("%d real cells from %d photographs, and %d drawn ones", len(real), len(photographs), drawn_cells)
        drawn = ShapeLibrary.build(rng, drawn=drawn_cells)
        return cls(replace(drawn, epithelial=[_varied(cell, rng) for cell in (*real, *drawn.epithelial)]), photographs)

    def scenes(self, count: int, side_px: int, rng: np.random.Generator) -> list[Scene]:
        jobs = [(int(seed), side_px) for seed in rng.integers(2**62, size=divide_up(count, _SCENES_A_JOB))]
        scenes: list[Scene] = []
        with multiprocessing.get_context("fork").Pool(initializer=_adopt, initargs=(self,)) as pool:
            for made in pool.imap(_make_scenes, jobs):
                scenes += made
                if len(scenes) % 20_000 == 0:
                    log.info("%d of %d scenes", len(scenes), count)
        return scenes


def _varied(cell: Shape, rng: np.random.Generator) -> Shape:
    """Most of these cells are normal and roundish. Abnormal nuclei are larger, and columnar cells are long."""
    size = rng.uniform(0.9, 1.7) if cell.diameter_um < 25 and cell.nucleus_diameter_um < 10 else 1
    stretch = rng.uniform(1, 2.1) if cell.diameter_um < 35 and rng.random() < 0.35 else 1
    if cell.diameter_um < 18 and rng.random() < 0.08:  # seen edge-on
        return cell.stretched(rng.uniform(1.3, 2.4), rng.uniform(0.2, 0.4))
    return cell.stretched(size * stretch, size / stretch)


_worker_source: _Source


def _adopt(source: _Source) -> None:
    global _worker_source
    _worker_source = source


def _make_scenes(job: tuple[int, int]) -> list[Scene]:
    seed, side_px = job
    rng, source = np.random.default_rng(seed), _worker_source
    return [
        make_scene(source.library, source.photographs, rng, side_px=side_px, centred=side_px == CROP_PX)
        for _ in range(_SCENES_A_JOB)
    ]
