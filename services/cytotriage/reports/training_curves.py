"""Plots a training run's loss and AUC by epoch."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from cytotriage.training.epochs import Epoch, best_epoch


def write_curves(path: Path, epochs: Sequence[Epoch]) -> Path:
    columns = {name: np.array([getattr(epoch, name) for epoch in epochs], float) for name in vars(epochs[0])}
    figure = Figure((9, 3.6), layout="constrained")
    losses, areas = figure.subplots(1, 2)
    losses.plot(columns["number"], columns["loss"], ".-", color="grey", label="Training, augmented")
    losses.plot(columns["number"], columns["held_out_loss"], ".-", label="Held-out patients")
    areas.plot(columns["number"], columns["held_out_auc"], ".-")
    kept = best_epoch(epochs).number
    for axes, measure in (losses, "Loss"), (areas, "AUC on held-out patients"):
        axes.axvline(kept, color="black", linestyle=":", label="Kept")
        axes.set(xlabel="Epoch", ylabel=measure)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    losses.legend()
    figure.savefig(path, dpi=110)
    return path
