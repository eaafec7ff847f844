"""Fits one of the shipped networks to its examples, and resumes after an interruption."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from cytotriage.common.arrays import Floats
from cytotriage.detection.models import rays
from cytotriage.detection.models.ensembles import sigmoid
from cytotriage.training.epochs import prefetched

log = logging.getLogger(__name__)

_ROUND_STEPS = 500
_BATCH_PARTS = 2
_HELD_OUT_SHARE = 0.02


@dataclass(frozen=True)
class Objective:
    loss: Callable[[Any, Any], Any]
    """Returns each example's loss, from targets and outputs."""
    turned: Callable[[Floats, Floats, int], tuple[Floats, Floats]]
    """Returns a batch's inputs and targets in one of eight orientations."""
    skips_solved: bool = False
    """Whether solved examples are drawn less often, with more weight. The loss is the same, but costs less work."""


def cell_loss(targets: Any, outputs: Any) -> Any:
    """Returns the loss for targets from `stain_target`. An earlier bundle's network has no outline outputs."""
    labels, weights = targets[:, 0, : outputs.shape[1]], targets[:, 1, : outputs.shape[1]]
    stains = np.s_[:, : rays.STAIN_OUTPUTS]
    outline = np.s_[:, rays.STAIN_OUTPUTS :]
    errors = [
        ops.binary_crossentropy(labels[stains], outputs[stains], from_logits=True),
        ops.abs(labels[outline] - outputs[outline]),
    ]
    return ops.sum(weights * ops.concatenate(errors, axis=1), axis=1)


def _heat_loss(peak_weight: float) -> Callable[[Any, Any], Any]:
    def loss(heat: Any, logits: Any) -> Any:
        errors = (1 + peak_weight * heat) * ops.binary_crossentropy(heat, logits, from_logits=True)
        return 20 * ops.mean(errors, axis=(1, 2, 3))

    return loss


def _dye_loss(targets: Any, logits: Any) -> Any:
    return targets[:, 1] * ops.binary_crossentropy(targets[:, 0], logits[:, 0], from_logits=True)


def _turned_squares(squares: Floats, way: int) -> Floats:
    return np.rot90(squares[:, ::-1] if way & 4 else squares, way, axes=(1, 2))


def _turned_rays(samples: Floats, targets: Floats, way: int) -> tuple[Floats, Floats]:
    step, targets = -1 if way & 4 else 1, targets.copy()
    outlines = targets[:, 0, rays.STAIN_OUTPUTS :].reshape(-1, 2, rays.OUTLINE_RAYS)
    targets[:, 0, rays.STAIN_OUTPUTS :] = np.roll(outlines[..., ::step], way, axis=2).reshape(len(targets), -1)
    return np.roll(samples[:, ::step], way * rays.SAMPLED_RAYS // rays.OUTLINE_RAYS, axis=1), targets


def _turned_maps(pictures: Floats, heat: Floats, way: int) -> tuple[Floats, Floats]:
    return _turned_squares(pictures, way), _turned_squares(heat, way)


# A stained nucleus that is not proposed is lost for good, so those count most.
FINDING = Objective(_heat_loss(peak_weight=4), _turned_maps)
COUNTING = Objective(_heat_loss(peak_weight=0), _turned_maps)
TELLING_DYES = Objective(_dye_loss, lambda patches, targets, way: (_turned_squares(patches, way), targets))
JUDGING_CELLS = Objective(cell_loss, _turned_rays, skips_solved=True)


def give_each_part_a_core() -> None:
    """Splits each batch between threads, as these layers are too small to share. Call it before TensorFlow runs."""
    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.config.threading.set_inter_op_parallelism_threads(_BATCH_PARTS)


class ConvolutionalMuon(keras.optimizers.Muon):  # type: ignore[misc]
    """Keras applies Muon to dense layers alone. On kernels too, it learns in far fewer steps than Adam."""

    def _should_use_adamw(self, variable: Any) -> bool:
        return len(variable.shape) < 2 or "logits" in variable.path

    def zeropower_via_newtonschulz5(self, update: Any, steps: int) -> Any:
        matrix = ops.reshape(update, (-1, update.shape[-1]))
        return ops.reshape(super().zeropower_via_newtonschulz5(matrix, steps), update.shape)

    def lr_adjust(self, update: Any) -> Any:
        return ops.reshape(super().lr_adjust(ops.reshape(update, (-1, update.shape[-1]))), update.shape)


def fit(
    model: keras.Model,
    objective: Objective,
    examples: tuple[Floats, Floats],
    checkpoint: Path,
    *,
    steps: int,
    batch_size: int,
    learning_rate: float,
    seed: int,
) -> list[str]:
    """Returns the log of the whole fit. Each round has its own random numbers, so a resumed fit is the same fit."""
    inputs, targets = examples
    count = int(len(inputs) * (1 - _HELD_OUT_SHARE))
    warm_up = steps // 30 + 1
    schedule = keras.optimizers.schedules.CosineDecay(
        0.0, steps - warm_up, alpha=0.005, warmup_target=learning_rate, warmup_steps=warm_up
    )
    optimizer = ConvolutionalMuon(schedule, weight_decay=0.05, adam_beta_2=0.99, global_clipnorm=2.0)
    optimizer.build(model.trainable_weights)
    variables, shares, lines = [*model.weights, *optimizer.variables], np.ones(count), []
    if checkpoint.exists():
        with np.load(checkpoint) as saved:
            for index, variable in enumerate(variables):
                variable.assign(saved[f"arr_{index}"])
            shares, lines = saved["shares"], saved["lines"].tolist()

    def outputs_for(batch: Any) -> Any:
        return ops.cast(ops.concatenate([model(part) for part in tf.split(batch, _BATCH_PARTS)]), "float32")

    @tf.function  # type: ignore[untyped-decorator]
    def step(batch: Any, mixing: Any, wanted: Any, weights: Any) -> Any:
        pixels = ops.reshape(ops.cast(batch, "float32"), (batch_size, -1, batch.shape[-1]))
        with tf.GradientTape() as tape:
            outputs = outputs_for(ops.reshape(pixels @ mixing, batch.shape))
            loss = ops.mean(weights * objective.loss(wanted, outputs))
        optimizer.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)
        return loss, outputs

    def batches(rng: np.random.Generator, size: int) -> Iterator[tuple[Floats, tuple[Floats, ...]]]:
        probabilities = shares / shares.sum()
        for chosen in rng.choice(count, (size, batch_size), p=probabilities):
            batch, wanted = objective.turned(inputs[chosen], targets[chosen], int(rng.integers(8)))
            weights = (1 / (count * probabilities[chosen])).astype(np.float32)
            yield chosen, (batch, _stain_mixing(batch, rng), wanted.astype(np.float32), weights)

    for done in range(int(optimizer.iterations), steps, _ROUND_STEPS):
        size, losses = min(_ROUND_STEPS, steps - done), []
        for chosen, arguments in prefetched(batches(np.random.default_rng([seed, done]), size)):
            loss, outputs = step(*arguments)
            losses.append(float(loss))
            if objective.skips_solved:
                errors = np.abs(sigmoid(outputs.numpy()[:, 0]) - targets[chosen, 0, 0])
                shares[chosen] = np.clip(np.maximum(8 * errors, 0.4 * shares[chosen]), 0.15, 1)
        lines.append(f"{checkpoint.parent.name}: step {done + size} of {steps}, loss {np.mean(losses):.4f}")
        if done + size == steps or done // _ROUND_STEPS % 4 == 3:
            outputs = model.predict(inputs[count:], batch_size, verbose=0).astype(np.float32)
            lines[-1] += f", held out {ops.mean(objective.loss(targets[count:].astype(np.float32), outputs)):.4f}"
        log.info(lines[-1])
        partial = checkpoint.with_name("partial.npz")
        np.savez(partial, *(variable.numpy() for variable in variables), shares=shares, lines=lines)
        partial.replace(checkpoint)
    return lines


def _stain_mixing(batch: Floats, rng: np.random.Generator) -> Floats:
    """Returns a matrix for each example that slightly varies the counterstain, both chromogens, and their hues."""
    channels = batch.shape[-1]
    strengths = np.exp(rng.normal(0, 0.1, (len(batch), 1, 2)))[..., [0, 1, 1][:channels]]
    return np.asarray(strengths * np.eye(channels) + rng.normal(0, 0.015, (len(batch), channels, channels)), np.float32)
