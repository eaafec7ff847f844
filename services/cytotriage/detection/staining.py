"""The counts and densities that show that both stains have worked, and the finding of a control slide."""

from dataclasses import dataclass
from enum import StrEnum

MIN_CONTROL_CELLS = 3
"""The shipped model can find one or two false cells on a poor slide."""
MIN_DUAL_SHARE = 0.25
"""Of the brown cells of a control whose other cells show only one stain."""
MIN_BROWN_DENSITY, MIN_RED_DENSITY = 0.2, 0.22
"""Below these median optical densities, the cell network begins to miss cells."""
# A stray reading among many cells of the other stain must not verify a failed one. Very dense red can read as brown.
_STRAY_SHARE, _STRAYS_AT_MOST = 0.02, 7
_FAILED_BESIDE_CELLS = 10


class ControlStatus(StrEnum):
    AWAITED = "awaited"
    """The run has no control, or none that gave a result."""
    ANALYSING = "analysing"
    PASSED = "passed"
    FAILED = "failed"


@dataclass(frozen=True)
class Control:
    """The finding on a control slide. A control may be scant or partly scanned, since it is no patient's sample."""

    slide_sha256: str
    ds_cells: int
    background_stain: float
    faults: tuple[str, ...]
    """Why it failed, in words. Empty if it passed."""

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


def is_one_sided(brown_cells: int, red_nuclei: int) -> bool:
    """Whether so many cells show one stain that the near absence of the other cannot be chance."""
    return max(brown_cells, red_nuclei) >= _FAILED_BESIDE_CELLS and not shows_both_stains(brown_cells, red_nuclei)
