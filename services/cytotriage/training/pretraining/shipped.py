"""Makes the shipped bundle from a seed: first the examples for each network, and then the networks."""

import hashlib
import json
import logging
import math
import multiprocessing
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from threadpoolctl import threadpool_limits

from cytotriage.common.arrays import Floats
from cytotriage.detection.models.bundle import COUNTER, DYES, FINDER, require_replaceable, seal_bundle, write_bundle
from cytotriage.detection.models.card import CELL_NETWORK, ModelCard
from cytotriage.detection.models.gpu import import_keras
from cytotriage.slides.decoding.grid import divide_up
from cytotriage.slides.simulator.real_fields import Field
from cytotriage.slides.simulator.shapes import Shape
from cytotriage.training.pretraining import targets
from cytotriage.training.pretraining.scene_sources import SceneSources

log = logging.getLogger(__name__)

LOG_FILE = "training.log"
_EXAMPLES_A_FILE = 500
_DRAWN_CELLS = 5000
_CODE_FOLDERS = ("training", "detection", "slides/simulator")
_THRESHOLD = 0.5


@dataclass(frozen=True)
class _Plan:
    example: Callable[[SceneSources, np.random.Generator], tuple[Floats, Floats]]
    examples: int
    steps: int
    batch_size: int
    learning_rate: float
    replayed_examples: int = 0
    """If not 0, training continues from the previous plan's weights, and repeats this many of its examples."""


_PLANS = {
    DYES: _Plan(targets.dye_example, 30_000, 5_000, 64, 4e-3),
    COUNTER: _Plan(targets.counter_example, 40_000, 10_000, 32, 6e-3),
    FINDER: _Plan(targets.finder_example, 80_000, 16_000, 32, 8e-3),
    CELL_NETWORK: _Plan(targets.cell_example, 680_000, 22_000, 256, 3e-3),
    "cell-hardships": _Plan(targets.hard_cell_example, 140_000, 5_500, 256, 9e-4, replayed_examples=280_000),
}


@dataclass(frozen=True)
class Pretraining:
    cells: Sequence[Shape]
    fields: Sequence[Field]
    credit: str
    """Whose images the cells and fields are, for the model's card."""
    effort: float = 1.0
    seed: int = 0
    bfloat16: bool = False

    def scaled(self, count: int) -> int:
        return math.ceil(count * self.effort)

    @property
    def description(self) -> str:
        sources = hashlib.sha256(json.dumps([(each.source, len(each.cells)) for each in self.fields]).encode())
        real = f"{len(self.cells)} cut-out cells and {len(self.fields)} fields ({sources.hexdigest()[:12]})"
        return f"seed {self.seed}, effort {self.effort}, {'bfloat16' if self.bfloat16 else 'float32'}, {real}"


def train_shipped_model(pretraining: Pretraining, out: Path, work: Path) -> None:
    """Trains the networks, and writes the bundle. `work` keeps examples and checkpoints, so the call can resume."""
    require_replaceable(out, even_if_locked=True)
    work /= _fingerprint(pretraining)
    files = _write_examples(pretraining, work)

    keras = import_keras()  # only now, since TensorFlow does not survive a fork
    from cytotriage.detection.models import architectures
    from cytotriage.training import export
    from cytotriage.training.pretraining import fit

    fit.give_each_part_a_core()
    networks = {
        DYES: (architectures.dye_network, fit.TELLING_DYES),
        COUNTER: (architectures.counter, fit.COUNTING),
        FINDER: (architectures.finder, fit.FINDING),
        CELL_NETWORK: (architectures.cell_network, fit.JUDGING_CELLS),
    }
    contents: dict[str, bytes] = {}
    lines = [pretraining.description]
    for folder, plan in _PLANS.items():
        if not plan.replayed_examples:
            name, (build, objective) = folder, networks[folder]
            keras.utils.set_random_seed(pretraining.seed)
            keras.config.set_dtype_policy("mixed_bfloat16" if pretraining.bfloat16 else "float32")
            trained = build()
            keras.config.set_dtype_policy("float32")
        replayed = files[name][: pretraining.scaled(plan.replayed_examples) // _EXAMPLES_A_FILE]
        lines += fit.fit(
            trained.get_layer(architectures.RAY_NETWORK) if name == CELL_NETWORK else trained,
            objective,
            _read_examples(replayed + files[folder]),
            work / folder / "checkpoint.npz",
            steps=pretraining.scaled(plan.steps),
            batch_size=plan.batch_size,
            learning_rate=plan.learning_rate,
            seed=pretraining.seed,
        )
        (model := build()).set_weights(trained.get_weights())
        contents |= export.network_files(model, name)
    contents[LOG_FILE] = "".join(f"{line}\n" for line in lines).encode()
    real = f", and real cells and fields re-stained by computer ({pretraining.credit})"
    card = ModelCard(
        name="restained-cells",
        trained_on=f"Drawn cells{real * bool(pretraining.cells or pretraining.fields)}. No real dual-stain slide.",
        validated_on="Simulated dual stains only. Its accuracy on real dual-stain slides is unknown.",
        threshold=_THRESHOLD,
        positive_at_cells=1,
    )
    write_bundle(seal_bundle(card, contents), out, even_if_locked=True)


def _fingerprint(pretraining: Pretraining) -> str:
    """Returns a digest of the settings, labels and code. It names the work folder, so nothing stale is reused."""
    digest = hashlib.sha256(pretraining.description.encode())
    for cell in (cell for field in pretraining.fields for cell in field.cells):
        digest.update(f"{cell.position_um} {cell.is_squamous}".encode() + cell.outline_um.tobytes())
    package = Path(__file__).parents[2]
    for path in sorted(path for folder in _CODE_FOLDERS for path in (package / folder).rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:12]


def _write_examples(pretraining: Pretraining, work: Path) -> dict[str, list[Path]]:
    """Writes the missing example files. Each has its own seed, so the order and the process do not matter."""
    files, jobs = {}, []
    for number, (name, plan) in enumerate(_PLANS.items()):
        (work / name).mkdir(parents=True, exist_ok=True)
        count = divide_up(pretraining.scaled(plan.examples), _EXAMPLES_A_FILE)
        files[name] = [work / name / f"examples-{index}.npz" for index in range(count)]
        seeds = ([pretraining.seed, number, index] for index in range(count))
        jobs += [(name, path, seed) for path, seed in zip(files[name], seeds, strict=True) if not path.exists()]
    if jobs:
        cv2.setNumThreads(1)  # the work is spread over processes instead
        rng, drawn_cells = np.random.default_rng(pretraining.seed), pretraining.scaled(_DRAWN_CELLS)
        sources = SceneSources.build(drawn_cells, rng, pretraining.cells, pretraining.fields)
        with threadpool_limits(1), multiprocessing.get_context("fork").Pool(None, _init_worker, (sources,)) as pool:
            for done, _ in enumerate(pool.imap_unordered(_write_file, jobs), start=1):
                if done % 40 == 0:
                    log.info("%d of %d examples", done * _EXAMPLES_A_FILE, len(jobs) * _EXAMPLES_A_FILE)
    return files


def _read_examples(paths: Sequence[Path]) -> tuple[Floats, Floats]:
    """Reads the files straight into one array, since the cell network's examples fill much of the memory."""
    arrays: dict[str, Floats] = {}
    for index, path in enumerate(paths):
        with np.load(path) as file:
            for name, values in file.items():
                if name not in arrays:
                    arrays[name] = np.empty((len(paths) * len(values), *values.shape[1:]), values.dtype)
                arrays[name][index * len(values) : (index + 1) * len(values)] = values
    return arrays["inputs"], arrays["targets"]


_worker_sources: SceneSources


def _init_worker(sources: SceneSources) -> None:
    global _worker_sources
    _worker_sources = sources


def _write_file(job: tuple[str, Path, list[int]]) -> None:
    name, path, seed = job
    rng = np.random.default_rng(seed)
    inputs, wanted = zip(*(_PLANS[name].example(_worker_sources, rng) for _ in range(_EXAMPLES_A_FILE)), strict=True)
    partial = path.with_suffix(".partial.npz")
    np.savez(partial, inputs=np.array(inputs, np.float16), targets=np.array(wanted, np.float16))
    partial.replace(path)
