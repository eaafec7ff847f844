"""Trains by epochs with early stopping, keeps the best weights, and resumes after an interruption."""

import json
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Protocol, TypeVar

import numpy as np

from cytotriage.common.arrays import Flags, Floats
from cytotriage.common.errors import CytotriageError
from cytotriage.study.roc import roc

Item = TypeVar("Item")


class Dataset(Protocol):
    """A network's training batches and held-out examples."""

    steps: int
    held_out_labels: Flags

    def batches(self, rng: np.random.Generator) -> Iterator[tuple[Any, Any]]:
        """Yields an epoch's inputs and targets."""

    def held_out_inputs(self) -> Iterator[Any]: ...


@dataclass(frozen=True)
class Epoch:
    number: int
    loss: float | None
    """None for epoch 0, which is the model that training starts from."""
    held_out_loss: float
    held_out_auc: float


@dataclass(frozen=True)
class Schedule:
    epochs: int
    patience: int
    seed: int
    counts_start: bool
    """Whether the starting weights are trained ones, which an epoch must beat."""


def fit_epochs(
    model: Any,
    dataset: Dataset,
    schedule: Schedule,
    checkpoints: Path,
    on_step: Callable[[int, float], None],
    on_epoch: Callable[[Epoch], None],
) -> list[Epoch]:
    """Trains the compiled model, leaves it with the weights of `best_epoch`, and returns the history."""
    record = checkpoints / "history.json"
    history = [Epoch(**epoch) for epoch in json.loads(record.read_bytes())] if record.exists() else []

    def weights_of(epoch: Epoch) -> Path:
        return checkpoints / f"epoch-{epoch.number}.weights.h5"

    def finish_epoch(number: int, loss: float | None) -> None:
        logits, labels = held_out_logits(model, dataset), dataset.held_out_labels
        if not np.isfinite(logits).all():
            raise CytotriageError(f"Training diverged in epoch {number}. Give a lower --learning-rate.")
        held_out_loss = float(np.logaddexp(0, np.where(labels, -logits, logits)).mean())
        history.append(Epoch(number, loss, held_out_loss, roc(labels, logits).auc.estimate or 0.0))
        model.save_weights(weights_of(history[-1]))  # with the optimiser's state
        (partial := record.with_suffix(".partial")).write_text(json.dumps([asdict(epoch) for epoch in history]))
        partial.replace(record)
        for stale in {*checkpoints.glob("epoch-*")} - {weights_of(history[-1]), weights_of(best_epoch(history))}:
            stale.unlink()
        on_epoch(history[-1])

    model.optimizer.build(model.trainable_variables)
    if history:
        model.load_weights(weights_of(history[-1]))
    elif schedule.counts_start:
        finish_epoch(0, None)
    for number in range(history[-1].number + 1 if history else 1, schedule.epochs + 1):
        if history and number - best_epoch(history).number > schedule.patience:
            break
        losses = []
        for inputs, targets in prefetched(dataset.batches(np.random.default_rng([schedule.seed, number]))):
            model.reset_metrics()
            losses.append(float(model.train_on_batch(inputs, targets)))
            on_step(number, len(losses) / dataset.steps)
        finish_epoch(number, float(np.mean(losses)))
    model.load_weights(weights_of(best_epoch(history)))
    return history


def best_epoch(history: Sequence[Epoch]) -> Epoch:
    return min(history, key=lambda epoch: epoch.held_out_loss)


def held_out_logits(model: Any, dataset: Dataset) -> Floats:
    batches = prefetched(dataset.held_out_inputs())
    return np.concatenate([model.predict_on_batch(inputs)[:, 0] for inputs in batches]).astype(float)


def prefetched(items: Iterator[Item]) -> Iterator[Item]:
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield item
