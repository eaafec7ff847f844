"""A plate's results: each sample's levels, and the checks of its controls."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Literal

from cytotriage.methylation.measurements import Flag, Range, Scale
from cytotriage.methylation.model import Qmsp
from cytotriage.methylation.qmsp.plate import Plate, Role

Status = Literal["passed", "failed", "no_controls"]
RULE_FIELDS = "reference_gene", "reference_ct_limit", "marker_ct_limit"


@dataclass(frozen=True, slots=True)
class MarkerLevel:
    """One sample's result for one marker. A figure is None where the sample's own wells give none."""

    sample: str
    marker: str
    reference_ct: float | None
    ct: float | None
    """The mean Ct of the replicates that amplified."""
    delta_ct: float | None
    level: float | None
    """100 × 2^-ΔCt."""
    pmr: float | None
    """Percent methylated reference, on a plate with standards and a calibrator."""
    reasons: tuple[Flag, ...]
    """Why the result is invalid. Empty if it is valid."""
    flags: tuple[Flag, ...]
    delta_ct_range: Range | None = None
    """The range of ΔCt that the wells allow. Its ends are equal unless there are flags."""
    pmr_range: Range | None = None
    delta_delta_ct: float | None = None
    """ΔCt minus the calibrator's, on a plate that has one. Like ΔCt, it is 30 if the marker did not amplify."""
    delta_delta_ct_range: Range | None = None

    def on_scale(self, scale: Scale) -> tuple[float | None, Range | None]:
        """Returns the value on one of the QMSP scales, and the range that the wells allow."""
        return getattr(self, scale), getattr(self, f"{scale}_range")

    @property
    def valid(self) -> bool:
        return not self.reasons

    def as_json(self) -> dict[str, object]:
        return asdict(self) | {"valid": self.valid}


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
        """The amplification efficiency, where 1 is a doubling in each cycle."""
        return float(10 ** (-1 / self.slope) - 1) if self.slope < -0.1 else 0.0


@dataclass(frozen=True)
class PlateLevels:
    plate: Plate
    reference_gene: str
    results: Sequence[MarkerLevel]
    """The samples' results, without controls and standards."""
    controls: Sequence[ControlCheck]
    status: Status
    """On a failed plate every result is invalid. One that lacks controls gives levels and scores, but no call."""
    findings: tuple[Flag, ...]
    """Why the plate did not pass."""
    curves: Sequence[StandardCurve]
    no_pmr: Flag | None
    """Why the plate gives no percent methylated reference."""
    notes: tuple[Flag, ...]
    assay: Qmsp

    def result_rows(self) -> list[dict[str, object]]:
        """Returns the results with the rules that gave them, so that a model fitted to them can use the same rules."""
        shared = {"plate": self.plate.name} | self.assay.model_dump(include={*RULE_FIELDS})
        return [level.as_json() | shared for level in self.results]

    def as_json(self) -> dict[str, object]:
        """Returns the plate for JSON, without the samples' results."""
        return {
            "name": self.plate.name,
            "reference_gene": self.reference_gene,
            "status": self.status,
            "findings": [asdict(each) for each in self.findings],
            "notes": [asdict(each) for each in self.notes],
            "controls": [asdict(each) for each in self.controls],
            "curves": [asdict(each) | {"efficiency": each.efficiency} for each in self.curves],
        }
