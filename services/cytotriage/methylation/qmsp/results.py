"""What a plate says: each sample's levels, and how its controls fared."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from cytotriage.methylation.measurements import Finding
from cytotriage.methylation.qmsp.plate import Plate, Role


@dataclass(frozen=True, slots=True)
class Level:
    """One sample's result for one marker. Every figure is None where there is none."""

    sample: str
    marker: str
    reference_ct: float | None
    ct: float | None
    """The mean of the replicates that amplified."""
    delta_ct: float | None
    level: float | None
    """100 × 2^-ΔCt."""
    pmr: float | None
    """Percent methylated reference, on a plate with standards and a calibrator."""
    reasons: tuple[Finding, ...]
    """Why it is invalid."""
    flags: tuple[Finding, ...]

    @property
    def valid(self) -> bool:
        return not self.reasons


@dataclass(frozen=True, slots=True)
class ControlCheck:
    sample: str
    role: Role
    marker: str
    passed: bool
    message: str


@dataclass(frozen=True)
class StandardCurve:
    """Ct = intercept + slope × log10(quantity)."""

    marker: str
    slope: float
    intercept: float
    r_squared: float
    points: int

    @property
    def efficiency(self) -> float:
        """1 is a doubling in each cycle."""
        return float(10 ** (-1 / self.slope) - 1)


@dataclass(frozen=True)
class PlateLevels:
    plate: Plate
    reference_gene: str
    results: Sequence[Level]
    """Of the samples, without controls and standards."""
    controls: Sequence[ControlCheck]
    status: Literal["passed", "failed", "no_controls"]
    """On a failed plate every result is invalid. One that lacks controls gives levels and scores, but no call."""
    findings: tuple[Finding, ...]
    """Why it did not pass."""
    curves: Sequence[StandardCurve]
