"""The specification of a simulated slide."""

import math
from dataclasses import dataclass, field, replace

from cytotriage.common.errors import require
from cytotriage.slides.simulator.flaws import Flaw
from cytotriage.slides.simulator.stains import SCANNERS, Palette

DEPOSIT_DIAMETERS_MM = {"thinprep": 20.0, "surepath": 13.0}
_FULL_DEPOSIT_CELLS = 60_000
_CHOICES: dict[str, list[str | None]] = {
    "preparation": [*DEPOSIT_DIAMETERS_MM],
    "scanner": [*SCANNERS],
    "failed_stain": [None, "brown", "red"],
}
_LIMITS = {
    "diameter_mm": (0.2, 30),
    "cells": (0, 1_000_000),
    "ds_cells": (0, 20_000),
    "clustered_ds_fraction": (0, 1),
    "single_stain_fraction": (0, 1),
    "mimic_pairs": (0, 5_000),
    "neutrophils_per_cell": (0, 20),
    "thick_groups": (0, 200),
    "mucus": (0, 200),
    "pen_marks": (0, 200),
    "bubbles": (0, 200),
    "precipitate": (0, 1),
    "mpp": (0.1, 1),
    "planes": (1, 15),
    "stain_strength": (0, 3),
    "background_stain": (0, 1),
    "red_background_stain": (0, 1),
    "counterstain_strength": (0.1, 3),
    "brightness": (0.5, 1.5),
    "blur_um": (0, 20),
    "blurred_fraction": (0, 1),
    "clipped_fraction": (0, 0.9),
    "seed": (0, 2**63),
}


@dataclass(frozen=True)
class SlideSpec:
    """What a simulated slide holds. A count left as None takes its usual value for a slide with that many cells."""

    preparation: str = "thinprep"
    diameter_mm: float | None = None
    cells: int | None = None
    """Epithelial cells, stained ones included."""
    ds_cells: int = 0
    clustered_ds_fraction: float = 0.3
    single_stain_fraction: float = 0.01
    """Half of these cells are brown only, and half red only."""
    mimic_pairs: int | None = None
    """A red nucleus beside or overlapping another cell's brown cytoplasm."""
    neutrophils_per_cell: float = 0.2
    thick_groups: int | None = None
    mucus: int | None = None
    pen_marks: int | None = None
    bubbles: int | None = None
    mpp: float = 0.46
    planes: int = 1
    scanner: str = "textbook"
    stain_strength: float = 1.0
    background_stain: float = 0.0
    failed_stain: str | None = None
    blur_um: float = 0.3
    blurred_fraction: float = 0.0
    """The share of the deposit's width that is far out of focus."""
    clipped_fraction: float = 0.0
    """The share of the deposit's width that lies beyond the scan's edge."""
    seed: int = 0
    barcode: str = field(default="", repr=False)
    label: str = field(default="", repr=False)
    """The label's text, which a NanoZoomer stores as the slide's reference."""
    precipitate: float = 0.0
    """The share of the brown-only cells on which Fast Red has left a clump of crystals, about a nucleus's size."""
    red_background_stain: float = 0.0
    counterstain_strength: float = 1.0
    brightness: float = 1.0
    """Multiplies the scanner's glass, which stops at white."""
    flaws: tuple[Flaw, ...] = ()
    """Local faults. The dual-stained cells are placed inside the first flaw."""

    def __post_init__(self) -> None:
        for name, (low, high) in _LIMITS.items():
            value = getattr(self, name)
            require(value is None or low <= value <= high, f"{name} must be from {low:,} to {high:,}, not {value}")
        for name, options in _CHOICES.items():
            require(getattr(self, name) in options, f"{name} must be one of {', '.join(filter(None, options))}")

    @property
    def deposit_um(self) -> float:
        return 1000 * (self.diameter_mm or DEPOSIT_DIAMETERS_MM[self.preparation])

    @property
    def cell_count(self) -> int:
        share = (self.deposit_um / 1000 / DEPOSIT_DIAMETERS_MM[self.preparation]) ** 2
        return round(_FULL_DEPOSIT_CELLS * share) if self.cells is None else self.cells

    def count(self, given: int | None, on_a_full_slide: int) -> int:
        return round(on_a_full_slide * self.cell_count / _FULL_DEPOSIT_CELLS) if given is None else given

    @property
    def side_px(self) -> int:
        """The scan's width and height. Scanners cover the deposit with whole lanes."""
        needed_px = (self.deposit_um + 150) / self.mpp
        lane_px = 4096 if needed_px > 16_384 else 256
        return math.ceil(needed_px / lane_px) * lane_px

    @property
    def planes_z_um(self) -> tuple[float, ...]:
        return tuple(3.0 * (index - self.planes // 2) for index in range(self.planes))

    @property
    def palette(self) -> Palette:
        red, green, blue = (min(255, level * self.brightness) for level in SCANNERS[self.scanner].glass)
        return replace(
            SCANNERS[self.scanner],
            glass=(red, green, blue),
            strength=self.stain_strength,
            background=self.background_stain,
            failed=self.failed_stain,
            red_background=self.red_background_stain,
            counterstain=self.counterstain_strength,
        )
