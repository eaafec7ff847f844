from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class SlideResult(_message.Message):
    __slots__ = ("format_version", "file", "error", "call", "borderline", "reasons", "ds_cells", "positive_tiles", "mpp", "model", "qc", "slide", "exhaustive", "screen_missed_cells", "software_version", "cells", "candidates", "thick_groups", "control", "brown_examples", "red_examples", "unread_areas")
    FORMAT_VERSION_FIELD_NUMBER: _ClassVar[int]
    FILE_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    CALL_FIELD_NUMBER: _ClassVar[int]
    BORDERLINE_FIELD_NUMBER: _ClassVar[int]
    REASONS_FIELD_NUMBER: _ClassVar[int]
    DS_CELLS_FIELD_NUMBER: _ClassVar[int]
    POSITIVE_TILES_FIELD_NUMBER: _ClassVar[int]
    MPP_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    QC_FIELD_NUMBER: _ClassVar[int]
    SLIDE_FIELD_NUMBER: _ClassVar[int]
    EXHAUSTIVE_FIELD_NUMBER: _ClassVar[int]
    SCREEN_MISSED_CELLS_FIELD_NUMBER: _ClassVar[int]
    SOFTWARE_VERSION_FIELD_NUMBER: _ClassVar[int]
    CELLS_FIELD_NUMBER: _ClassVar[int]
    CANDIDATES_FIELD_NUMBER: _ClassVar[int]
    THICK_GROUPS_FIELD_NUMBER: _ClassVar[int]
    CONTROL_FIELD_NUMBER: _ClassVar[int]
    BROWN_EXAMPLES_FIELD_NUMBER: _ClassVar[int]
    RED_EXAMPLES_FIELD_NUMBER: _ClassVar[int]
    UNREAD_AREAS_FIELD_NUMBER: _ClassVar[int]
    format_version: int
    file: str
    error: Error
    call: str
    borderline: bool
    reasons: _containers.RepeatedScalarFieldContainer[str]
    ds_cells: int
    positive_tiles: int
    mpp: float
    model: Model
    qc: Quality
    slide: Slide
    exhaustive: bool
    screen_missed_cells: int
    software_version: str
    cells: _containers.RepeatedCompositeFieldContainer[Cell]
    candidates: _containers.RepeatedCompositeFieldContainer[Cell]
    thick_groups: _containers.RepeatedCompositeFieldContainer[ThickGroup]
    control: Control
    brown_examples: _containers.RepeatedCompositeFieldContainer[Cell]
    red_examples: _containers.RepeatedCompositeFieldContainer[Cell]
    unread_areas: _containers.RepeatedCompositeFieldContainer[UnreadArea]
    def __init__(self, format_version: _Optional[int] = ..., file: _Optional[str] = ..., error: _Optional[_Union[Error, _Mapping]] = ..., call: _Optional[str] = ..., borderline: _Optional[bool] = ..., reasons: _Optional[_Iterable[str]] = ..., ds_cells: _Optional[int] = ..., positive_tiles: _Optional[int] = ..., mpp: _Optional[float] = ..., model: _Optional[_Union[Model, _Mapping]] = ..., qc: _Optional[_Union[Quality, _Mapping]] = ..., slide: _Optional[_Union[Slide, _Mapping]] = ..., exhaustive: _Optional[bool] = ..., screen_missed_cells: _Optional[int] = ..., software_version: _Optional[str] = ..., cells: _Optional[_Iterable[_Union[Cell, _Mapping]]] = ..., candidates: _Optional[_Iterable[_Union[Cell, _Mapping]]] = ..., thick_groups: _Optional[_Iterable[_Union[ThickGroup, _Mapping]]] = ..., control: _Optional[_Union[Control, _Mapping]] = ..., brown_examples: _Optional[_Iterable[_Union[Cell, _Mapping]]] = ..., red_examples: _Optional[_Iterable[_Union[Cell, _Mapping]]] = ..., unread_areas: _Optional[_Iterable[_Union[UnreadArea, _Mapping]]] = ...) -> None: ...

class Control(_message.Message):
    __slots__ = ("status", "faults", "ds_cells", "background_stain", "slide_sha256")
    STATUS_FIELD_NUMBER: _ClassVar[int]
    FAULTS_FIELD_NUMBER: _ClassVar[int]
    DS_CELLS_FIELD_NUMBER: _ClassVar[int]
    BACKGROUND_STAIN_FIELD_NUMBER: _ClassVar[int]
    SLIDE_SHA256_FIELD_NUMBER: _ClassVar[int]
    status: str
    faults: _containers.RepeatedScalarFieldContainer[str]
    ds_cells: int
    background_stain: float
    slide_sha256: str
    def __init__(self, status: _Optional[str] = ..., faults: _Optional[_Iterable[str]] = ..., ds_cells: _Optional[int] = ..., background_stain: _Optional[float] = ..., slide_sha256: _Optional[str] = ...) -> None: ...

class Error(_message.Message):
    __slots__ = ("reason", "message")
    REASON_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    reason: str
    message: str
    def __init__(self, reason: _Optional[str] = ..., message: _Optional[str] = ...) -> None: ...

class Cell(_message.Message):
    __slots__ = ("x_px", "y_px", "z_um", "score")
    X_PX_FIELD_NUMBER: _ClassVar[int]
    Y_PX_FIELD_NUMBER: _ClassVar[int]
    Z_UM_FIELD_NUMBER: _ClassVar[int]
    SCORE_FIELD_NUMBER: _ClassVar[int]
    x_px: int
    y_px: int
    z_um: float
    score: float
    def __init__(self, x_px: _Optional[int] = ..., y_px: _Optional[int] = ..., z_um: _Optional[float] = ..., score: _Optional[float] = ...) -> None: ...

class ThickGroup(_message.Message):
    __slots__ = ("x_px", "y_px", "diameter_um", "shows_chromogen")
    X_PX_FIELD_NUMBER: _ClassVar[int]
    Y_PX_FIELD_NUMBER: _ClassVar[int]
    DIAMETER_UM_FIELD_NUMBER: _ClassVar[int]
    SHOWS_CHROMOGEN_FIELD_NUMBER: _ClassVar[int]
    x_px: int
    y_px: int
    diameter_um: float
    shows_chromogen: bool
    def __init__(self, x_px: _Optional[int] = ..., y_px: _Optional[int] = ..., diameter_um: _Optional[float] = ..., shows_chromogen: _Optional[bool] = ...) -> None: ...

class UnreadArea(_message.Message):
    __slots__ = ("x_px", "y_px", "diameter_um", "cause", "shows_chromogen")
    X_PX_FIELD_NUMBER: _ClassVar[int]
    Y_PX_FIELD_NUMBER: _ClassVar[int]
    DIAMETER_UM_FIELD_NUMBER: _ClassVar[int]
    CAUSE_FIELD_NUMBER: _ClassVar[int]
    SHOWS_CHROMOGEN_FIELD_NUMBER: _ClassVar[int]
    x_px: int
    y_px: int
    diameter_um: float
    cause: str
    shows_chromogen: bool
    def __init__(self, x_px: _Optional[int] = ..., y_px: _Optional[int] = ..., diameter_um: _Optional[float] = ..., cause: _Optional[str] = ..., shows_chromogen: _Optional[bool] = ...) -> None: ...

class Model(_message.Message):
    __slots__ = ("name", "digest", "trained_on", "validated_on", "threshold", "positive_at_cells", "colour_policy", "networks", "preparations", "calibrated_on", "unlocked")
    NAME_FIELD_NUMBER: _ClassVar[int]
    DIGEST_FIELD_NUMBER: _ClassVar[int]
    TRAINED_ON_FIELD_NUMBER: _ClassVar[int]
    VALIDATED_ON_FIELD_NUMBER: _ClassVar[int]
    THRESHOLD_FIELD_NUMBER: _ClassVar[int]
    POSITIVE_AT_CELLS_FIELD_NUMBER: _ClassVar[int]
    COLOUR_POLICY_FIELD_NUMBER: _ClassVar[int]
    NETWORKS_FIELD_NUMBER: _ClassVar[int]
    PREPARATIONS_FIELD_NUMBER: _ClassVar[int]
    CALIBRATED_ON_FIELD_NUMBER: _ClassVar[int]
    UNLOCKED_FIELD_NUMBER: _ClassVar[int]
    name: str
    digest: str
    trained_on: str
    validated_on: str
    threshold: float
    positive_at_cells: int
    colour_policy: str
    networks: _containers.RepeatedScalarFieldContainer[str]
    preparations: _containers.RepeatedScalarFieldContainer[str]
    calibrated_on: str
    unlocked: bool
    def __init__(self, name: _Optional[str] = ..., digest: _Optional[str] = ..., trained_on: _Optional[str] = ..., validated_on: _Optional[str] = ..., threshold: _Optional[float] = ..., positive_at_cells: _Optional[int] = ..., colour_policy: _Optional[str] = ..., networks: _Optional[_Iterable[str]] = ..., preparations: _Optional[_Iterable[str]] = ..., calibrated_on: _Optional[str] = ..., unlocked: _Optional[bool] = ...) -> None: ...

class Quality(_message.Message):
    __slots__ = ("preparation", "squamous_cells", "min_squamous_cells", "coverage", "planes_present", "planes_analysed", "damaged_fraction", "unread_windows", "clipped_fraction", "out_of_focus_fraction", "obscured_fraction", "background_stain", "brown_cells", "red_nuclei", "preparation_checked", "brown_density", "red_density", "unstained_fraction", "places_to_view")
    PREPARATION_FIELD_NUMBER: _ClassVar[int]
    SQUAMOUS_CELLS_FIELD_NUMBER: _ClassVar[int]
    MIN_SQUAMOUS_CELLS_FIELD_NUMBER: _ClassVar[int]
    COVERAGE_FIELD_NUMBER: _ClassVar[int]
    PLANES_PRESENT_FIELD_NUMBER: _ClassVar[int]
    PLANES_ANALYSED_FIELD_NUMBER: _ClassVar[int]
    DAMAGED_FRACTION_FIELD_NUMBER: _ClassVar[int]
    UNREAD_WINDOWS_FIELD_NUMBER: _ClassVar[int]
    CLIPPED_FRACTION_FIELD_NUMBER: _ClassVar[int]
    OUT_OF_FOCUS_FRACTION_FIELD_NUMBER: _ClassVar[int]
    OBSCURED_FRACTION_FIELD_NUMBER: _ClassVar[int]
    BACKGROUND_STAIN_FIELD_NUMBER: _ClassVar[int]
    BROWN_CELLS_FIELD_NUMBER: _ClassVar[int]
    RED_NUCLEI_FIELD_NUMBER: _ClassVar[int]
    PREPARATION_CHECKED_FIELD_NUMBER: _ClassVar[int]
    BROWN_DENSITY_FIELD_NUMBER: _ClassVar[int]
    RED_DENSITY_FIELD_NUMBER: _ClassVar[int]
    UNSTAINED_FRACTION_FIELD_NUMBER: _ClassVar[int]
    PLACES_TO_VIEW_FIELD_NUMBER: _ClassVar[int]
    preparation: str
    squamous_cells: int
    min_squamous_cells: int
    coverage: float
    planes_present: int
    planes_analysed: int
    damaged_fraction: float
    unread_windows: int
    clipped_fraction: float
    out_of_focus_fraction: float
    obscured_fraction: float
    background_stain: float
    brown_cells: int
    red_nuclei: int
    preparation_checked: bool
    brown_density: float
    red_density: float
    unstained_fraction: float
    places_to_view: int
    def __init__(self, preparation: _Optional[str] = ..., squamous_cells: _Optional[int] = ..., min_squamous_cells: _Optional[int] = ..., coverage: _Optional[float] = ..., planes_present: _Optional[int] = ..., planes_analysed: _Optional[int] = ..., damaged_fraction: _Optional[float] = ..., unread_windows: _Optional[int] = ..., clipped_fraction: _Optional[float] = ..., out_of_focus_fraction: _Optional[float] = ..., obscured_fraction: _Optional[float] = ..., background_stain: _Optional[float] = ..., brown_cells: _Optional[int] = ..., red_nuclei: _Optional[int] = ..., preparation_checked: _Optional[bool] = ..., brown_density: _Optional[float] = ..., red_density: _Optional[float] = ..., unstained_fraction: _Optional[float] = ..., places_to_view: _Optional[int] = ...) -> None: ...

class Slide(_message.Message):
    __slots__ = ("sha256", "format", "width_px", "height_px", "planes_z_um", "stated_mpp")
    SHA256_FIELD_NUMBER: _ClassVar[int]
    FORMAT_FIELD_NUMBER: _ClassVar[int]
    WIDTH_PX_FIELD_NUMBER: _ClassVar[int]
    HEIGHT_PX_FIELD_NUMBER: _ClassVar[int]
    PLANES_Z_UM_FIELD_NUMBER: _ClassVar[int]
    STATED_MPP_FIELD_NUMBER: _ClassVar[int]
    sha256: str
    format: str
    width_px: int
    height_px: int
    planes_z_um: _containers.RepeatedScalarFieldContainer[float]
    stated_mpp: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, sha256: _Optional[str] = ..., format: _Optional[str] = ..., width_px: _Optional[int] = ..., height_px: _Optional[int] = ..., planes_z_um: _Optional[_Iterable[float]] = ..., stated_mpp: _Optional[_Iterable[float]] = ...) -> None: ...
