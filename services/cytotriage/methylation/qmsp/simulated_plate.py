"""Simulates a plate in the format of a QuantStudio export, for demonstrations and tests."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from cytotriage.common.errors import Refusal, RefusedError
from cytotriage.methylation.measurements import NOT_AMPLIFIED_DELTA_CT, Measurements
from cytotriage.methylation.qmsp.spellings import position_at

PAPER_PANEL = ("ANKRD18CP", "LHX8", "EPB41L3")
_ROWS, _COLUMNS = 16, 24
_REFERENCE_CT, _LAST_CYCLE = 26.0, 50
_CONTROLS = {"SssI 100%": 24.0, "SssI 10%": 27.3, "SssI 1%": 30.6, "WGA": 26.0, "H2O": None}
_HEADER = "Well", "Well Position", "Omit", "Sample Name", "Target Name", "Task", "Reporter", "CT"


def capacity(markers: int, replicates: int = 2) -> int:
    """Returns how many samples fit on 384 wells beside the controls."""
    return _ROWS * _COLUMNS // ((markers + 1) * replicates) - len(_CONTROLS)


def made_up_delta_cts(samples: Sequence[str], markers: Sequence[str] = PAPER_PANEL, seed: int = 0) -> Measurements:
    """Draws ΔCt values, with about three samples in ten methylated."""
    random, shape = np.random.default_rng(seed), (len(samples), len(markers))
    is_methylated = random.random((len(samples), 1)) < 0.3
    values = np.where(is_methylated, random.normal(5, 2, shape), random.normal(13, 2.5, shape))
    values[random.random(shape) < np.where(is_methylated, 0.08, 0.55)] = NOT_AMPLIFIED_DELTA_CT
    return Measurements(samples, markers, values, "delta_ct")


def plate_export(
    delta_cts: Measurements,
    *,
    replicates: int = 2,
    scant: Sequence[str] = (),
    contaminated: bool = False,
    seed: int = 0,
) -> str:
    """Returns an export that gives these ΔCt values, with pipetting noise. The `scant` samples get too little DNA."""
    if len(delta_cts.samples) > (room := capacity(len(delta_cts.markers), replicates)):
        raise RefusedError(Refusal.BAD_INPUT, f"A plate of 384 wells has room for {max(room, 0)} such samples.")
    random = np.random.default_rng(seed)
    cts: dict[str, list[float]] = {}
    for sample, row in zip(delta_cts.samples, delta_cts.values, strict=True):
        reference = random.normal(_REFERENCE_CT, 1) + (9 if sample in scant else 0)
        cts[sample] = [reference, *np.where(row < NOT_AMPLIFIED_DELTA_CT, reference + row, np.inf)]
    for control, ct in _CONTROLS.items():
        marker_ct = ct + 0.5 if ct and control != "WGA" else 34.0 if contaminated and not ct else np.inf
        cts[control] = [ct or np.inf] + [marker_ct] * len(delta_cts.markers)

    lines = ["* Experiment Comment = SIMULATED: no person's sample", "", "[Results]", "\t".join(_HEADER)]
    wells = product(cts, enumerate(["ACTB", *delta_cts.markers]), range(replicates))
    for number, (sample, (index, marker), _) in enumerate(wells):
        measured = cts[sample][index] + random.normal(0, 0.12)
        shown = f"{measured:.3f}" if measured < _LAST_CYCLE else "Undetermined"
        task = "NTC" if sample == "H2O" else "UNKNOWN"
        position = position_at(*divmod(number, _COLUMNS))
        lines.append("\t".join([str(number + 1), position, "false", sample, marker, task, "FAM", shown]))
    return "\n".join(lines) + "\n"
