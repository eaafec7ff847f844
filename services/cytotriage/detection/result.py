"""A slide's result: `SlideResult` derives the call from the evidence, and `StoredResult` keeps it.

The database layer reads results, so this module must load without NumPy and OpenCV.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from enum import StrEnum
from typing import TYPE_CHECKING, Any, Self

from cytotriage.common.calls import Call, slide_call
from cytotriage.common.version import __version__
from cytotriage.detection import staining
from cytotriage.detection.models.card import ModelCard
from cytotriage.detection.staining import Control, ControlStatus

if TYPE_CHECKING:
    from cytotriage.common.arrays import Rgb
    from cytotriage.slides.slide import SlideInfo

FORMAT_VERSION = 1
UNEDITED_MARK = "written by cytotriage"
"""Marks the annotation files for slide viewers. A viewer drops the mark when it saves a person's changes."""
MAX_OBSCURED_FRACTION = 0.75
MAX_OUT_OF_FOCUS_FRACTION = 0.2
MAX_CLIPPED_FRACTION = 0.01
MAX_BACKGROUND_STAIN = 0.1
MAX_PLACES_TO_VIEW = 100
MAX_PLACE_DIAMETER_UM = 1000
"""About what a screen shows at 10x, the power at which slides are screened."""
_CELL_LISTS = "cells", "candidates", "brown_examples", "red_examples"
_MAX_SCALE_ERROR = 1.25  # about what the networks are trained over


class Preparation(StrEnum):
    DUAL_STAIN = "dual_stain"
    """Its cells carry one counterstain and no other dye. Its stained cells must still show that it is a dual stain."""
    H_AND_E_OR_PAP = "h_and_e_or_pap"
    FLUORESCENCE = "fluorescence"
    BLANK = "blank"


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
    STAIN_UNVERIFIED = "stain_unverified"
    CONTROL_FAILED = "control_failed"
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
    """A slide's quality measurements. The defaults describe a slide of which nothing was examined."""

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
    def verifies_stains(self) -> bool:
        """Whether the slide shows both stains, each strong enough for dual-stained cells to be found."""
        is_strong = self.brown_density >= staining.MIN_BROWN_DENSITY and self.red_density >= staining.MIN_RED_DENSITY
        return is_strong and staining.shows_both_stains(self.brown_cells, self.red_nuclei)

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
            Reason.STAIN_UNVERIFIED: self.verifies_stains and self.unstained_fraction == 0,
        }
        faults = [reason for reason, passed in checks.items() if not passed]
        # Most other faults leave many places unread too, and say better what to do.
        return faults or [Reason.TOO_MANY_UNREAD_AREAS] * (self.places_to_view > MAX_PLACES_TO_VIEW)


@dataclass(frozen=True)
class Overview:
    picture: "Rgb"
    x_px: float
    y_px: float
    downsample: float


@dataclass(frozen=True)
class SlideResult:
    """A fresh result. Its call cannot be set, so no code can build a negative for a partly read slide."""

    slide: "SlideInfo"
    slide_sha256: str
    model: ModelCard
    model_digest: str
    qc: Quality
    cells: tuple[Cell, ...] = ()
    """Every cell at or above the model's threshold, best first. A tile network gives one for each tile."""
    candidates: tuple[Cell, ...] = ()
    """The best cells below the threshold."""
    thick_groups: tuple[ThickGroup, ...] = ()
    positive_tiles: int = 0
    exhaustive: bool = False
    screen_missed_cells: int = 0
    """Cells found in the sample of tiles that the screen dropped. Any such cell causes an exhaustive pass."""
    overview: Overview | None = field(default=None, compare=False, repr=False)
    control: Control | None = None
    """The control of its staining run, if one was given."""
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
        is_positive = self.ds_cells >= self.model.positive_at_cells and self.qc.is_taken_as_dual_stain
        return slide_call(Call.POSITIVE if is_positive else Call.NEGATIVE, self.reasons)

    @property
    def needs_exhaustive_pass(self) -> bool:
        return self.screen_missed_cells > 0 and not self.exhaustive

    @property
    def borderline(self) -> bool:
        return self.call is Call.POSITIVE and self.ds_cells == self.model.positive_at_cells

    @property
    def reasons(self) -> list[Reason]:
        """Why the slide cannot be negative. On a positive slide, these state what was lost."""
        faults = self.qc.faults + [Reason.PIXEL_SIZE_DISPUTED] * self._is_pixel_size_disputed
        return faults + control_reasons(self.control.status if self.control else None)

    @property
    def _is_pixel_size_disputed(self) -> bool:
        """Whether a given pixel size, such as one for a whole scanner, is far enough from the file's to hide cells."""
        from cytotriage.slides.limits import MAX_MPP, MIN_MPP  # that package loads NumPy

        # Exactly 1 µm is what converters write when they know none.
        usable = (side for side in self.slide.stated_mpp or () if MIN_MPP <= side < MAX_MPP)
        errors = [max(side / self.slide.mpp, self.slide.mpp / side) for side in usable]
        return min(errors, default=1) > _MAX_SCALE_ERROR

    def stored(self) -> "StoredResult":
        """Returns the result in the form that is stored and printed, with its call and reasons fixed."""
        slide = self.slide
        stated_mpp, planes_z_um = [*(slide.stated_mpp or ())], [*slide.planes_z_um]
        return StoredResult(
            format_version=FORMAT_VERSION,
            call=self.call,
            borderline=self.borderline,
            reasons=self.reasons,
            ds_cells=self.ds_cells,
            positive_tiles=self.positive_tiles,
            mpp=slide.mpp,
            model=StoredCard(**vars(self.model), digest=self.model_digest),
            qc=self.qc,
            slide=SlideFacts(self.slide_sha256, slide.format, slide.width_px, slide.height_px, stated_mpp, planes_z_um),
            exhaustive=self.exhaustive,
            screen_missed_cells=self.screen_missed_cells,
            software_version=__version__,
            cells=[*self.cells],
            candidates=[*self.candidates],
            thick_groups=[*self.thick_groups],
            unread_areas=[*self.unread_areas],
            brown_examples=[*self.brown_examples],
            red_examples=[*self.red_examples],
            control=self.control,
        )

    def to_json(self) -> dict[str, Any]:
        return self.stored().to_json()


@dataclass(frozen=True, kw_only=True)
class StoredCard(ModelCard):
    digest: str


@dataclass(frozen=True)
class SlideFacts:
    sha256: str
    format: str
    width_px: int
    height_px: int
    stated_mpp: list[float]
    planes_z_um: list[float]


@dataclass(frozen=True)
class StoredResult:
    """The schema of a result's JSON, which `cytotriage.v1.SlideResult` describes field by field.

    The call and reasons are those that the result was stored with. They are never derived again, because today's
    rules could turn an unsatisfactory slide negative, or change a report that has been signed.
    """

    format_version: int
    call: Call
    borderline: bool
    reasons: list[Reason]
    ds_cells: int
    positive_tiles: int
    mpp: float
    model: StoredCard
    qc: Quality
    slide: SlideFacts
    exhaustive: bool
    screen_missed_cells: int
    software_version: str
    cells: list[Cell]
    candidates: list[Cell]
    thick_groups: list[ThickGroup]
    unread_areas: list[UnreadArea]
    brown_examples: list[Cell]
    red_examples: list[Cell]
    control: Control | None
    _source: Mapping[str, Any] | None = field(default=None, compare=False, repr=False)

    @classmethod
    def from_json(cls, source: Mapping[str, Any]) -> Self:
        """Reads the JSON of any release. Fields that an earlier release did not store get their defaults."""
        qc, control = source["qc"], source.get("control")
        parts = {
            "call": Call(source["call"]),
            "reasons": [*map(Reason, source["reasons"])],
            "model": StoredCard(**_known(StoredCard, source["model"])),
            "qc": Quality(**_known(Quality, qc, preparation=Preparation(qc["preparation"]))),
            "slide": SlideFacts(**_known(SlideFacts, source["slide"])),
            **{name: [Cell(**each) for each in source.get(name, ())] for name in _CELL_LISTS},
            # Earlier releases listed only the groups that showed chromogen.
            "thick_groups": [ThickGroup(**{"shows_chromogen": True} | each) for each in source["thick_groups"]],
            "unread_areas": [UnreadArea(**a | {"cause": Cause(a["cause"])}) for a in source.get("unread_areas", ())],
            "control": control and Control(**_known(Control, control, faults=tuple(control["faults"]))),
        }
        return cls(**_known(cls, source, **parts, _source=source))

    def to_json(self) -> dict[str, Any]:
        """Returns the JSON. One that was read gains no field: an empty list would say that nothing was found."""
        if self._source:
            return {**self._source, "call": self.call, "reasons": self.reasons}
        written = asdict(self)
        del written["_source"]
        written["qc"]["coverage"], control = self.qc.coverage, written.pop("control")
        return written | ({"control": {"status": self.control.status, **control}} if self.control else {})

    def with_reasons(self, added: Sequence[Reason]) -> Self:
        """Returns the result with reasons that have arisen since it was stored, such as a failed control."""
        reasons = [*self.reasons, *added]
        return replace(self, call=slide_call(self.call, reasons), reasons=reasons)

    @property
    def has_failed_stain(self) -> bool:
        # The dual-stained cells are left out, since whoever calls the slide negative has rejected them.
        return staining.is_one_sided(self.qc.brown_cells - self.ds_cells, self.qc.red_nuclei - self.ds_cells)

    def as_control(self) -> Control:
        """Judges the slide as the control of a staining run."""
        qc, cells = self.qc, self.ds_cells
        needed = max(staining.MIN_CONTROL_CELLS, self.model.positive_at_cells)
        # Crystals on a few of many brown cells can pass for dual-stained ones.
        is_lopsided = self.has_failed_stain and cells < staining.MIN_DUAL_SHARE * qc.brown_cells
        # A control's stained cells may lie in a spot of their own.
        is_verified = Reason.STAIN_UNVERIFIED not in self.reasons or (qc.unstained_fraction and qc.verifies_stains)
        checks = {
            f"it needs {needed} dual-stained cells, and shows {cells}": cells >= needed,
            "it does not show both stains": is_verified and not is_lopsided,
            "its ordinary cells carry chromogen": Reason.BACKGROUND_STAIN not in self.reasons,
        }
        if Reason.NOT_DUAL_STAIN in self.reasons:
            checks = {"it is not a dual-stain preparation": False}
        faults = tuple(fault for fault, passed in checks.items() if not passed)
        return Control(self.slide.sha256, cells, qc.background_stain, faults)


def control_reasons(status: str | None) -> list[Reason]:
    """Returns the reason that a slide gains if its run's control has failed.

    A passed control removes no reason. A slide with no stain may be the wrong glass, or have missed both reagents.
    """
    return [Reason.CONTROL_FAILED] if status == ControlStatus.FAILED else []


def _known(kind: type, values: Mapping[str, Any], **converted: object) -> dict[str, Any]:
    """Keeps the values that are fields of the class. The others are derived, or come from a later release."""
    return {each.name: values[each.name] for each in fields(kind) if each.name in values} | converted
