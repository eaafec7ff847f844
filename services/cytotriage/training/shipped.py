"""Makes the shipped bundle from drawn cells and folders of real ones."""

import logging
import math
import multiprocessing
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from cytotriage.detection.bundle import CARD_FILE, CELL_NETWORK_FILE, FINDER_FILE, ModelCard, seal_bundle
from cytotriage.detection.geometry import CROP_PX
from cytotriage.errors import Refusal, RefusedError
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

    out.mkdir(parents=True, exist_ok=True)
    if any(out.iterdir()) and not (out / CARD_FILE).exists():
        raise RefusedError(Refusal.BAD_INPUT, f"{out} holds other files; name a new folder, or a bundle to replace")
    cv2.setNumThreads(1)  # the work is spread over processes instead
    rng = np.random.default_rng(seed)
    photographs = [photograph for folder in cell_folders for photograph in read_photographs(folder)]
    # Split by photograph, so that no validation cell shares a field with a training cell.
    training = _Source.build([p for i, p in enumerate(photographs) if i % 10], scaled(_DRAWN_CELLS), rng)
    validation = _Source.build(photographs[::10], scaled(_DRAWN_CELLS // 10), rng)
    cell_scenes = [training.scenes(scaled(each.scenes), CROP_PX, rng) for each in _CELL_ROUNDS]
    finder_scenes = [training.scenes(scaled(each.scenes), _FINDER_SCENE_PX, rng) for each in _FINDER_ROUNDS]
    validation_scenes = validation.scenes(scaled(_VALIDATION_SCENES), CROP_PX, rng)

    # TensorFlow does not survive a fork, so it loads after the scenes are made. It leaves oneDNN off on AMD
    # processors, where these networks train about twice as fast with it.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    import keras

    from cytotriage.training import fit, networks

    fit.use_cores_for_towers()
    keras.utils.set_random_seed(seed)
    finder, cell_network = networks.finder(), networks.cell_network()
    for scenes, each in zip(finder_scenes, _FINDER_ROUNDS, strict=True):
        fit.fit_finder(finder, scenes, scaled(each.steps), each.learning_rate, rng)
    weights_by_round = []
    for scenes, each in zip(cell_scenes, _CELL_ROUNDS, strict=True):
        fit.fit_cell_network(cell_network, scenes, scaled(each.steps), each.learning_rate, rng)
        weights_by_round.append(cell_network.get_weights())
    # Each round is overconfident about different oddities, and their mean about few.
    cell_network.set_weights([np.mean(layer, axis=0) for layer in zip(*weights_by_round, strict=True)])
    for model, name in ((finder, FINDER_FILE), (cell_network, CELL_NETWORK_FILE)):
        model(np.zeros((1, CROP_PX, CROP_PX, 3), np.float32))
        model.export(
            out / name, format="onnx", verbose=False, input_signature=[keras.InputSpec("float32", model.input_shape)]
        )
        model.save_weights((out / name).with_suffix(".weights.h5"))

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
    seal_bundle(out, card)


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
