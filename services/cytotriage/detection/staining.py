"""Judges whether both stains have worked, by a slide's own cells and by the control slide of its staining run.

It reads a result as JSON, so that a stored one is judged by the same rules as a fresh one.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Self

CONTROL_FAILED, STAIN_UNVERIFIED = "control_failed", "stain_unverified"
MIN_CONTROL_CELLS = 3
"""The shipped model can find one or two false cells on a poor slide."""
MIN_BROWN_DENSITY, MIN_RED_DENSITY = 0.2, 0.22
"""Below these median optical densities, the cell network begins to miss cells."""
# A stray reading among many cells of the other stain must not verify a failed one. Very dense red can read as brown.
_STRAY_SHARE, _STRAYS_AT_MOST = 0.02, 7
_FAILED_BESIDE_CELLS, _MIN_DUAL_SHARE = 10, 0.25


class ControlStatus(StrEnum):
    AWAITED = "awaited"
    """The run has no control, or none that gave a result."""
    ANALYSING = "analysing"
    PASSED = "passed"
    FAILED = "failed"


@dataclass(frozen=True)
class Control:
    """What a control slide showed. It may be scant or partly scanned: it is no patient's sample."""

    slide_sha256: str
    ds_cells: int
    background_stain: float
    faults: tuple[str, ...]
    """In words. It has passed if there are none."""

    @classmethod
    def of(cls, result: Mapping[str, Any]) -> Self:
        reasons, cells = result["reasons"], result["ds_cells"]
        needed = max(MIN_CONTROL_CELLS, result["model"]["positive_at_cells"])
        # Crystals on a few of many brown cells can pass for dual-stained ones.
        is_lopsided = has_failed_stain(result) and cells < _MIN_DUAL_SHARE * result["qc"]["brown_cells"]
        # A control's stained cells may lie in a spot of their own.
        is_only_uneven = result["qc"].get("unstained_fraction") and verifies_stains(result["qc"])
        is_verified = STAIN_UNVERIFIED not in reasons or is_only_uneven
        checks = {
            f"it needs {needed} dual-stained cells, and shows {cells}": cells >= needed,
            "it does not show both stains": is_verified and not is_lopsided,
            "its ordinary cells carry chromogen": "background_stain" not in reasons,
        }
        if "not_dual_stain" in reasons:
            checks = {"it is not a dual-stain preparation": False}
        faults = tuple(fault for fault, passed in checks.items() if not passed)
        return cls(result["slide"]["sha256"], cells, result["qc"]["background_stain"], faults)

    @property
    def status(self) -> ControlStatus:
        return ControlStatus.FAILED if self.faults else ControlStatus.PASSED


def shows_both_stains(brown_cells: int, red_nuclei: int) -> bool:
    rarer, commoner = sorted((brown_cells, red_nuclei))
    strays = min(_STRAY_SHARE * commoner, _STRAYS_AT_MOST)
    return rarer > (max(strays, 1) if commoner >= _FAILED_BESIDE_CELLS else strays)


def lacks_one_stain(brown_cells: int, red_nuclei: int) -> bool:
    """Whether many cells show one stain and not one shows the other, as on a slide that was stained with DAB alone."""
    return min(brown_cells, red_nuclei) == 0 and max(brown_cells, red_nuclei) >= _FAILED_BESIDE_CELLS


def verifies_stains(qc: Mapping[str, Any]) -> bool:
    """Whether the slide shows both stains, each strong enough for dual-stained cells to be found."""
    is_strong = qc["brown_density"] >= MIN_BROWN_DENSITY and qc["red_density"] >= MIN_RED_DENSITY
    return is_strong and shows_both_stains(qc["brown_cells"], qc["red_nuclei"])


def has_failed_stain(result: Mapping[str, Any]) -> bool:
    """So many cells show one stain alone that the other's absence is no chance.

    The dual-stained cells are left out, since whoever calls the slide negative has rejected them.
    """
    counts = [result["qc"][name] - result["ds_cells"] for name in ("brown_cells", "red_nuclei")]
    return max(counts) >= _FAILED_BESIDE_CELLS and not shows_both_stains(*counts)


def reasons_under(status: str | None, reasons: Sequence[str]) -> list[str]:
    """Returns a slide's reasons, with one more if its run's control has failed.

    A passed control removes none. A slide with no stain may be the wrong glass, or have missed both reagents.
    """
    return [*reasons, CONTROL_FAILED] if status == ControlStatus.FAILED else [*reasons]


def result_under(status: str | None, result: Mapping[str, Any]) -> dict[str, Any]:
    """A stored result, with the call and reasons that it has given its run's control."""
    reasons = reasons_under(status, result["reasons"])
    call = "positive" if result["call"] == "positive" else "unsatisfactory" if reasons else "negative"
    return {**result, "call": call, "reasons": reasons}
