"""Fits the two networks to scenes."""

import logging
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import cv2
import keras
import numpy as np
import tensorflow as tf
from keras import ops

from cytotriage.detection.ensembles import sigmoid
from cytotriage.detection.geometry import FINDER_SHRINK, FINDER_STRIDE_PX, symmetry
from cytotriage.images import Floats
from cytotriage.slides.simulator.cells import Kind
from cytotriage.training.epochs import prefetched
from cytotriage.training.scenes import Scene

log = logging.getLogger(__name__)

_ROUND_STEPS = 500
_NUCLEUS_SPREAD_PX = 4.2
_TOWERS = 2


class Batch(NamedTuple):
    stains: Floats
    targets: Floats
    chosen: Floats
    """The scenes' indices."""


def use_cores_for_towers() -> None:
    """These layers are too small to share between threads, so each batch is split instead. Call before any work."""
    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.config.threading.set_inter_op_parallelism_threads(_TOWERS)


def fit_finder(
    model: keras.Model, scenes: Sequence[Scene], steps: int, learning_rate: float, rng: np.random.Generator
) -> None:
    def example(scene: Scene) -> tuple[Floats, Floats]:
        way = int(rng.integers(8))
        stains = scene.stains(way)
        centres = np.arange(0, len(stains), FINDER_STRIDE_PX) + (FINDER_STRIDE_PX - 1) / 2
        x, y, stained = scene.nuclei.T
        squared_px = (centres[None, :, None] - x) ** 2 + (centres[:, None, None] - y) ** 2
        heat = np.exp(-squared_px / (2 * _NUCLEUS_SPREAD_PX**2))
        target = np.stack([(heat * stained).max(axis=2, initial=0), heat.max(axis=2, initial=0)], axis=2)
        stains = cv2.resize(stains, None, fx=1 / FINDER_SHRINK, fy=1 / FINDER_SHRINK, interpolation=cv2.INTER_AREA)
        return stains, symmetry(target.astype(np.float32), way)

    def loss(target: Any, logits: Any) -> Any:
        # A stained nucleus that is not proposed is lost for good, so those count most.
        weights = ops.stack([3 + 5 * target[..., 0], ops.ones_like(target[..., 1])], axis=-1)
        return 10 * weights * ops.binary_crossentropy(target, logits, from_logits=True)

    def batches(count: int) -> Iterator[Batch]:
        for chosen in rng.integers(len(scenes), size=(count, 32)):
            stains, targets = zip(*(example(scenes[index]) for index in chosen), strict=True)
            yield Batch(np.stack(stains), np.stack(targets), chosen)

    _fit(model, loss, batches, steps, learning_rate=learning_rate)


def fit_cell_network(
    model: keras.Model, scenes: Sequence[Scene], steps: int, learning_rate: float, rng: np.random.Generator
) -> None:
    labels = np.array([cell_labels(scene) for scene in scenes], np.float32)
    # Solved scenes are drawn less often and weigh more: the same loss, with the work spent on the hard ones.
    chances = np.ones(len(scenes))

    def batches(count: int) -> Iterator[Batch]:
        shares = chances / chances.sum()
        for chosen in rng.choice(len(scenes), (count, 128), p=shares):
            targets = labels[chosen]
            targets[:, 3:] /= len(scenes) * shares[chosen, None]
            stains = np.empty((len(chosen), *model.input_shape[1:]), np.float32)
            for slot, index in zip(stains, chosen, strict=True):
                strengths = np.diag(np.exp(rng.normal(0, 0.1, 2))[[0, 1, 1]])  # counterstain, and both chromogens
                cv2.transform(scenes[index].stains(int(rng.integers(8))), strengths, slot)
            yield Batch(stains, targets, chosen)

    def note_errors(batch: Batch, logits: Floats) -> None:
        errors = np.abs(sigmoid(logits[:, 0]) - batch.targets[:, 0])
        chances[batch.chosen] = np.clip(np.maximum(8 * errors, 0.4 * chances[batch.chosen]), 0.15, 1)

    _fit(model, cell_loss, batches, steps, learning_rate=learning_rate, after_step=note_errors)


def score_scenes(model: keras.Model, scenes: Sequence[Scene]) -> Floats:
    batches = (np.stack([scene.stains() for scene in scenes[at : at + 64]]) for at in range(0, len(scenes), 64))
    logits = np.concatenate([model.predict_on_batch(batch)[:, 0] for batch in batches])
    return np.asarray(ops.sigmoid(logits))


def cell_loss(target: Any, logits: Any) -> Any:
    return target[:, 3:] * ops.binary_crossentropy(target[:, :3], logits, from_logits=True)


def cell_labels(scene: Scene) -> tuple[float, ...]:
    """Dual, red and brown, then the weight of each. Pap dyes are neither red nor brown, nor their absence."""
    if scene.kind is None:
        return 0, 0, 0, 1, 0, 0
    return scene.kind is Kind.DUAL, scene.kind.has_red, scene.kind.has_brown, 1, 0.4, 0.4


class ConvolutionalMuon(keras.optimizers.Muon):  # type: ignore[misc]
    """Keras applies Muon to dense layers alone. On kernels too, it learns in far fewer steps than Adam."""

    def _should_use_adamw(self, variable: Any) -> bool:
        return len(variable.shape) < 2 or "logits" in variable.path

    def zeropower_via_newtonschulz5(self, update: Any, steps: int) -> Any:
        matrix = ops.reshape(update, (-1, update.shape[-1]))
        return ops.reshape(super().zeropower_via_newtonschulz5(matrix, steps), update.shape)

    def lr_adjust(self, update: Any) -> Any:
        return ops.reshape(super().lr_adjust(ops.reshape(update, (-1, update.shape[-1]))), update.shape)


def _fit(
    model: keras.Model,
    loss: Callable[[Any, Any], Any],
    batches: Callable[[int], Iterator[Batch]],
    steps: int,
    *,
    learning_rate: float,
    after_step: Callable[[Batch, Floats], None] | None = None,
) -> None:
    warm_up = steps // 30 + 1
    schedule = keras.optimizers.schedules.CosineDecay(
        0.0, steps - warm_up, alpha=0.005, warmup_target=learning_rate, warmup_steps=warm_up
    )
    optimizer = ConvolutionalMuon(schedule, weight_decay=0.05, adam_beta_2=0.99, global_clipnorm=2.0)

    @tf.function  # type: ignore[untyped-decorator]
    def step(stains: Any, targets: Any) -> Any:
        with tf.GradientTape() as tape:
            logits = tf.concat([model(part, training=True) for part in tf.split(stains, _TOWERS)], axis=0)
            value = ops.mean(loss(targets, logits))
        optimizer.apply(tape.gradient(value, model.trainable_weights), model.trainable_weights)
        return value, logits

    for done in range(0, steps, _ROUND_STEPS):
        count = min(_ROUND_STEPS, steps - done)
        losses = []
        for batch in prefetched(batches(count)):
            value, logits = step(batch.stains, batch.targets)
            losses.append(float(value))
            if after_step:
                after_step(batch, logits.numpy())
        log.info("%s network: step %d of %d, loss %.4f", model.name, done + count, steps, np.mean(losses))
