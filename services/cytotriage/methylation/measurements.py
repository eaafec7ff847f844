"""What every reader gives and every model takes: a labelled matrix of samples by markers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray

Scale = Literal["delta_ct", "pmr", "beta", "m_value"]
"""`beta` is a methylated share from 0 to 1, from an array or MassARRAY; `pmr` is percent methylated reference."""
NOT_AMPLIFIED_DELTA_CT = 30.0
DOUBTFUL_NEGATIVE = "doubtful_negative"
"""As a flag, it means that methylation may have gone unseen, so the sample is never called negative."""
Range = tuple[float, float]
"""The lowest and the highest."""


@dataclass(frozen=True)
class Flag:
    code: str
    """Stable and snake_case, such as `reference_ct_high`."""
    message: str
    """A sentence for a person. It never names a sample."""


Findings = Mapping[str, tuple[Flag, ...]]
"""By sample. A sample with nothing to say is left out."""


@dataclass(frozen=True, eq=False)
class Measurements:
    samples: Sequence[str]
    markers: Sequence[str]
    values: NDArray[np.floating]
    """A row for each sample. NaN is missing, which is never the same as unmethylated."""
    scale: Scale
    invalid: Findings = field(default_factory=dict)
    """These samples get neither a score nor a call."""
    unverified: Findings = field(default_factory=dict)
    """These get a score but no call, as on a plate without controls."""
    flags: Findings = field(default_factory=dict)
    """Shown beside a result."""
    immune_fraction: NDArray[np.floating] | None = None
    """Of each sample, where it is already known."""
    ranges: Mapping[str, Mapping[str, Range]] = field(default_factory=dict)
    """By sample and marker, the values that flagged wells allow. A negative call must hold for all of them."""

    def __post_init__(self) -> None:
        if self.values.shape != (len(self.samples), len(self.markers)):
            raise ValueError("`values` must have a row for each sample and a column for each marker")
        if len(set(self.samples)) < len(self.samples):
            raise ValueError("each sample must have a name of its own")

    def of(self, markers: Sequence[str]) -> NDArray[np.float64]:
        """A copy of these markers' columns, whatever their letter case. One that was not measured is all NaN."""
        position = dict(zip(map(str.upper, self.markers), range(len(self.markers)), strict=True))
        columns = np.array([position.get(marker.upper(), -1) for marker in markers], dtype=np.intp)
        chosen = np.full((len(self.samples), len(markers)), np.nan)
        chosen[:, columns >= 0] = self.values[:, columns[columns >= 0]]
        return chosen


def m_values(betas: NDArray[np.floating], clip: float) -> NDArray[np.floating]:
    """log2(β / (1 - β)), with β first held between `clip` and 1 - `clip`."""
    held = np.clip(betas, clip, 1 - clip)
    return np.asarray(np.log2(held / (1 - held)))
