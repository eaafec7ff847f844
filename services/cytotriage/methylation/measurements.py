"""A labelled matrix of samples by markers, which every reader returns and every model takes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray

Scale = Literal["delta_ct", "delta_delta_ct", "pmr", "beta", "m_value"]
"""`delta_delta_ct` is a sample's ΔCt minus the calibrator's, and `pmr` is percent methylated reference. `beta` is the
methylated fraction, from an array or MassARRAY."""
QMSP_UNITS = {"delta_ct": "ΔCt", "delta_delta_ct": "ΔΔCt", "pmr": "PMR"}
CYCLE_SCALES = "delta_ct", "delta_delta_ct"
"""On these scales a lower value is more methylation, and no amplification is `NOT_AMPLIFIED_DELTA_CT`."""
NOT_AMPLIFIED_DELTA_CT = 30.0
LOWEST_USUAL_CT = 18  # values with a median this high are Ct, not ΔCt
DOUBTFUL_NEGATIVE = "doubtful_negative"
"""A flag with this code means that methylation may have been missed, so the sample is never called negative."""
Range = tuple[float, float]
"""The lowest and the highest possible value."""


@dataclass(frozen=True)
class Flag:
    code: str
    """A stable snake_case identifier, such as `reference_ct_high`."""
    message: str
    """A sentence for the user. It never names a sample."""


def codes(findings: Iterable[Flag]) -> str:
    """Returns the flags' codes as one cell of a table."""
    return " ".join(dict.fromkeys(each.code for each in findings))


Findings = Mapping[str, tuple[Flag, ...]]
"""Flags by sample name. A sample without flags is left out."""


@dataclass(frozen=True, eq=False)
class Measurements:
    samples: Sequence[str]
    markers: Sequence[str]
    values: NDArray[np.floating]
    """A row for each sample. NaN is missing, which is never the same as unmethylated."""
    scale: Scale
    invalid: Findings = field(default_factory=dict)
    """Why a sample gets neither a score nor a call."""
    unverified: Findings = field(default_factory=dict)
    """Why a sample gets a score but no call, such as a plate without controls."""
    flags: Findings = field(default_factory=dict)
    """Warnings that are shown beside a sample's result."""
    immune_fraction: NDArray[np.floating] | None = None
    """Each sample's immune fraction, if it is already known."""
    ranges: Mapping[str, Mapping[str, Range]] = field(default_factory=dict)
    """By sample and marker, the range of values that flagged wells allow. A negative must hold over all of it."""

    def __post_init__(self) -> None:
        if self.values.shape != (len(self.samples), len(self.markers)):
            raise ValueError("`values` must have a row for each sample and a column for each marker")
        if len(set(self.samples)) < len(self.samples):
            raise ValueError("each sample must have a name of its own")

    def of(self, markers: Sequence[str]) -> NDArray[np.float64]:
        """Returns a copy of these markers' columns, ignoring letter case. A marker that was not measured is all NaN."""
        position = dict(zip(map(str.upper, self.markers), range(len(self.markers)), strict=True))
        columns = np.array([position.get(marker.upper(), -1) for marker in markers], dtype=np.intp)
        chosen = np.full((len(self.samples), len(markers)), np.nan)
        chosen[:, columns >= 0] = self.values[:, columns[columns >= 0]]
        return chosen


def m_values(betas: NDArray[np.floating], clip: float) -> NDArray[np.floating]:
    """Returns log2(β / (1 - β)), after clipping β to between `clip` and 1 - `clip`."""
    clipped = np.clip(betas, clip, 1 - clip)
    return np.asarray(np.log2(clipped / (1 - clipped)))
