"""A slide's result. The call is derived from the evidence, so no negative can be built for a partly read slide."""

from dataclasses import asdict, dataclass, field
from enum import StrEnum
from typing import Any

from cytotriage.common.arrays import Rgb
from cytotriage.common.version import __version__
from cytotriage.detection import staining
from cytotriage.detection.models.card import ModelCard
from cytotriage.detection.survey import Preparation
from cytotriage.slides.limits import MAX_MPP, MIN_MPP
from cytotriage.slides.slide import SlideInfo

FORMAT_VERSION = 1
UNEDITED_MARK = "written by cytotriage"
"""In the files of findings for slide viewers, which drop it as they save a person's changes."""
MAX_OBSCURED_FRACTION = 0.75
MAX_OUT_OF_FOCUS_FRACTION = 0.2
MAX_CLIPPED_FRACTION = 0.01
MAX_BACKGROUND_STAIN = 0.1
MAX_PLACES_TO_VIEW = 100
MAX_PLACE_DIAMETER_UM = 1000
"""About what a screen shows at 10x, the power at which slides are screened."""
_MAX_SCALE_ERROR = 1.25  # about what the networks are trained over


class Call(StrEnum):
    POSITIVE = "positive"
    NEGATIVE = "negative"
    UNSATISFACTORY = "unsatisfactory"


class Reason(StrEnum):
    """Why a slide cannot be negative."""

    NOT_DUAL_STAIN = "not_dual_stain"
    DAMAGED = "damaged"
    PLANES_UNREAD = "planes_unread"
    SUPERSEDED = "superseded"
    DEPOSIT_CLIPPED = "deposit_clipped"
    TOO_FEW_CELLS = "too_few_cells"
    OUT_OF_FOCUS = "out_of_focus"
    OBSCURED = "obscured"
    TOO_MANY_UNREAD_AREAS = "too_many_unread_areas"
    BACKGROUND_STAIN = "background_stain"
    STAIN_UNVERIFIED = staining.STAIN_UNVERIFIED
    CONTROL_FAILED = staining.CONTROL_FAILED
    PIXEL_SIZE_DISPUTED = "pixel_size_disputed"


@dataclass(frozen=True)
class Cell:
    """The centre of a nucleus in full-resolution pixels, and the plane where it is sharpest."""

    x_px: int
    y_px: int
    z_um: float
    score: float


@dataclass(frozen=True)
class ThickGroup:
    """A group of any colour that is too dark to resolve into cells."""

    x_px: int
    y_px: int
    diameter_um: float
    shows_chromogen: bool = False


class Cause(StrEnum):
    """Why a place was not read."""

    BLURRED = "blurred"
    DARK = "dark"
    UNSTAINED = "unstained"
    MISSING = "missing"


@dataclass(frozen=True)
class UnreadArea:
    """A circle around places where the model could have missed a cell."""

    x_px: int
    y_px: int
    diameter_um: float
    cause: Cause
    shows_chromogen: bool = False


@dataclass(frozen=True)
class Quality:
    """The defaults are those of a slide of which nothing was examined."""

    preparation: Preparation
    min_squamous_cells: int
    planes_present: int
    preparation_checked: bool = True
    planes_analysed: int = 0
    squamous_cells: int = 0
    damaged_fraction: float = 0.0
    unread_windows: int = 0
    clipped_fraction: float = 0.0
    out_of_focus_fraction: float = 0.0
    obscured_fraction: float = 0.0
    background_stain: float = 0.0
    brown_cells: int = 0
    red_nuclei: int = 0
    brown_density: float = 0.0
    red_density: float = 0.0
    unstained_fraction: float = 0.0
    places_to_view: int = 0

    @property
    def is_taken_as_dual_stain(self) -> bool:
        return self.preparation is Preparation.DUAL_STAIN or not self.preparation_checked

    @property
    def coverage(self) -> float:
        return (1 - self.damaged_fraction) * (1 - self.clipped_fraction) * self.planes_analysed / self.planes_present

    @property
    def faults(self) -> list[Reason]:
        if not self.is_taken_as_dual_stain:
            return [Reason.NOT_DUAL_STAIN, *([Reason.DAMAGED] if self.damaged_fraction else [])]
        checks = {
            Reason.DAMAGED: self.damaged_fraction == 0 and self.unread_windows == 0,
            Reason.PLANES_UNREAD: self.planes_analysed == self.planes_present,
            Reason.DEPOSIT_CLIPPED: self.clipped_fraction <= MAX_CLIPPED_FRACTION,
            Reason.TOO_FEW_CELLS: self.squamous_cells >= self.min_squamous_cells,
            Reason.OUT_OF_FOCUS: self.out_of_focus_fraction <= MAX_OUT_OF_FOCUS_FRACTION,
            Reason.OBSCURED: self.obscured_fraction <= MAX_OBSCURED_FRACTION,
            Reason.BACKGROUND_STAIN: self.background_stain <= MAX_BACKGROUND_STAIN,
            Reason.STAIN_UNVERIFIED: staining.verifies_stains(vars(self)) and self.unstained_fraction == 0,
        }
        faults = [reason for reason, passed in checks.items() if not passed]
        # Most other faults leave many places unread too, and say better what to do.
        return faults or [Reason.TOO_MANY_UNREAD_AREAS] * (self.places_to_view > MAX_PLACES_TO_VIEW)


@dataclass(frozen=True)
class Overview:
    picture: Rgb
    x_px: float
    y_px: float
    downsample: float


@dataclass(frozen=True)
class SlideResult:
    slide: SlideInfo
    slide_sha256: str
    model: ModelCard
    model_digest: str
    qc: Quality
    cells: tuple[Cell, ...] = ()
    """Every cell at or above the model's threshold, best first. For a tile network, each such tile's likeliest."""
    candidates: tuple[Cell, ...] = ()
    """The best below it."""
    thick_groups: tuple[ThickGroup, ...] = ()
    positive_tiles: int = 0
    exhaustive: bool = False
    screen_missed_cells: int = 0
    """Found in the sample of what the screen dropped, which is why the slide was run again exhaustively."""
    overview: Overview | None = field(default=None, compare=False, repr=False)
    control: staining.Control | None = None
    """Of its staining run, if one was given."""
    brown_examples: tuple[Cell, ...] = ()
    """The clearest few of the cells that verify the brown stain. Each score is the network's output for brown."""
    red_examples: tuple[Cell, ...] = ()
    """The same for the red stain."""
    unread_areas: tuple[UnreadArea, ...] = ()
    """Those that show chromogen come first, as they do in `thick_groups`."""

    @property
    def ds_cells(self) -> int:
        return len(self.cells)

    @property
    def call(self) -> Call:
        if self.ds_cells >= self.model.positive_at_cells and self.qc.is_taken_as_dual_stain:
            return Call.POSITIVE
        return Call.UNSATISFACTORY if self.reasons else Call.NEGATIVE

    @property
    def needs_exhaustive_pass(self) -> bool:
        return self.screen_missed_cells > 0 and not self.exhaustive

    @property
    def borderline(self) -> bool:
        return self.call is Call.POSITIVE and self.ds_cells == self.model.positive_at_cells

    @property
    def reasons(self) -> list[Reason]:
        """On a positive slide, these state what was lost."""
        status = self.control.status if self.control else None
        faults = self.qc.faults + [Reason.PIXEL_SIZE_DISPUTED] * self._is_pixel_size_disputed
        return [*map(Reason, staining.reasons_under(status, faults))]

    @property
    def _is_pixel_size_disputed(self) -> bool:
        """A size given for a whole folder or scanner also reaches files that state their own, and then hides cells."""
        # Exactly 1 µm is what converters write when they know none.
        usable = (side for side in self.slide.stated_mpp or () if MIN_MPP <= side < MAX_MPP)
        errors = [max(side / self.slide.mpp, self.slide.mpp / side) for side in usable]
        return min(errors, default=1) > _MAX_SCALE_ERROR

    def to_json(self) -> dict[str, Any]:
        """As `cytotriage.v1.SlideResult` in proto/."""
        slide = self.slide
        return {
            "format_version": FORMAT_VERSION,
            "call": self.call,
            "borderline": self.borderline,
            "reasons": self.reasons,
            "ds_cells": self.ds_cells,
            "positive_tiles": self.positive_tiles,
            "mpp": slide.mpp,
            "model": {**asdict(self.model), "digest": self.model_digest},
            "qc": {**asdict(self.qc), "coverage": self.qc.coverage},
            "slide": {
                "sha256": self.slide_sha256,
                "format": slide.format,
                "width_px": slide.width_px,
                "height_px": slide.height_px,
                "stated_mpp": list(slide.stated_mpp or ()),
                "planes_z_um": list(slide.planes_z_um),
            },
            "exhaustive": self.exhaustive,
            "screen_missed_cells": self.screen_missed_cells,
            "software_version": __version__,
            "cells": [asdict(cell) for cell in self.cells],
            "candidates": [asdict(cell) for cell in self.candidates],
            "thick_groups": [asdict(group) for group in self.thick_groups],
            "unread_areas": [asdict(area) for area in self.unread_areas],
            "brown_examples": [asdict(cell) for cell in self.brown_examples],
            "red_examples": [asdict(cell) for cell in self.red_examples],
            **({"control": {"status": self.control.status, **asdict(self.control)}} if self.control else {}),
        }
