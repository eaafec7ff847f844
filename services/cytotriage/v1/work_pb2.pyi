from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Plan(_message.Message):
    __slots__ = ("software_version", "generations", "geometry", "colours", "preparation", "exhaustive", "screen_missed_cells")
    SOFTWARE_VERSION_FIELD_NUMBER: _ClassVar[int]
    GENERATIONS_FIELD_NUMBER: _ClassVar[int]
    GEOMETRY_FIELD_NUMBER: _ClassVar[int]
    COLOURS_FIELD_NUMBER: _ClassVar[int]
    PREPARATION_FIELD_NUMBER: _ClassVar[int]
    EXHAUSTIVE_FIELD_NUMBER: _ClassVar[int]
    SCREEN_MISSED_CELLS_FIELD_NUMBER: _ClassVar[int]
    software_version: str
    generations: _containers.RepeatedScalarFieldContainer[int]
    geometry: Geometry
    colours: Colours
    preparation: str
    exhaustive: bool
    screen_missed_cells: int
    def __init__(self, software_version: _Optional[str] = ..., generations: _Optional[_Iterable[int]] = ..., geometry: _Optional[_Union[Geometry, _Mapping]] = ..., colours: _Optional[_Union[Colours, _Mapping]] = ..., preparation: _Optional[str] = ..., exhaustive: _Optional[bool] = ..., screen_missed_cells: _Optional[int] = ...) -> None: ...

class Geometry(_message.Message):
    __slots__ = ("format", "width_px", "height_px", "mpp", "planes_z_um", "planes_present", "bounds", "stated_mpp")
    FORMAT_FIELD_NUMBER: _ClassVar[int]
    WIDTH_PX_FIELD_NUMBER: _ClassVar[int]
    HEIGHT_PX_FIELD_NUMBER: _ClassVar[int]
    MPP_FIELD_NUMBER: _ClassVar[int]
    PLANES_Z_UM_FIELD_NUMBER: _ClassVar[int]
    PLANES_PRESENT_FIELD_NUMBER: _ClassVar[int]
    BOUNDS_FIELD_NUMBER: _ClassVar[int]
    STATED_MPP_FIELD_NUMBER: _ClassVar[int]
    format: str
    width_px: int
    height_px: int
    mpp: float
    planes_z_um: _containers.RepeatedScalarFieldContainer[float]
    planes_present: int
    bounds: Rectangle
    stated_mpp: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, format: _Optional[str] = ..., width_px: _Optional[int] = ..., height_px: _Optional[int] = ..., mpp: _Optional[float] = ..., planes_z_um: _Optional[_Iterable[float]] = ..., planes_present: _Optional[int] = ..., bounds: _Optional[_Union[Rectangle, _Mapping]] = ..., stated_mpp: _Optional[_Iterable[float]] = ...) -> None: ...

class Colours(_message.Message):
    __slots__ = ("glass", "counterstain", "background_stain")
    GLASS_FIELD_NUMBER: _ClassVar[int]
    COUNTERSTAIN_FIELD_NUMBER: _ClassVar[int]
    BACKGROUND_STAIN_FIELD_NUMBER: _ClassVar[int]
    glass: _containers.RepeatedScalarFieldContainer[float]
    counterstain: _containers.RepeatedScalarFieldContainer[float]
    background_stain: float
    def __init__(self, glass: _Optional[_Iterable[float]] = ..., counterstain: _Optional[_Iterable[float]] = ..., background_stain: _Optional[float] = ...) -> None: ...

class Rectangle(_message.Message):
    __slots__ = ("x", "y", "width", "height")
    X_FIELD_NUMBER: _ClassVar[int]
    Y_FIELD_NUMBER: _ClassVar[int]
    WIDTH_FIELD_NUMBER: _ClassVar[int]
    HEIGHT_FIELD_NUMBER: _ClassVar[int]
    x: int
    y: int
    width: int
    height: int
    def __init__(self, x: _Optional[int] = ..., y: _Optional[int] = ..., width: _Optional[int] = ..., height: _Optional[int] = ...) -> None: ...

class Raster(_message.Message):
    __slots__ = ("height", "width", "planes", "packed")
    HEIGHT_FIELD_NUMBER: _ClassVar[int]
    WIDTH_FIELD_NUMBER: _ClassVar[int]
    PLANES_FIELD_NUMBER: _ClassVar[int]
    PACKED_FIELD_NUMBER: _ClassVar[int]
    height: int
    width: int
    planes: int
    packed: bytes
    def __init__(self, height: _Optional[int] = ..., width: _Optional[int] = ..., planes: _Optional[int] = ..., packed: _Optional[bytes] = ...) -> None: ...

class Target(_message.Message):
    __slots__ = ("core", "plane", "is_candidate", "tiles_represented", "content", "is_plain")
    CORE_FIELD_NUMBER: _ClassVar[int]
    PLANE_FIELD_NUMBER: _ClassVar[int]
    IS_CANDIDATE_FIELD_NUMBER: _ClassVar[int]
    TILES_REPRESENTED_FIELD_NUMBER: _ClassVar[int]
    CONTENT_FIELD_NUMBER: _ClassVar[int]
    IS_PLAIN_FIELD_NUMBER: _ClassVar[int]
    core: Rectangle
    plane: int
    is_candidate: bool
    tiles_represented: float
    content: float
    is_plain: bool
    def __init__(self, core: _Optional[_Union[Rectangle, _Mapping]] = ..., plane: _Optional[int] = ..., is_candidate: _Optional[bool] = ..., tiles_represented: _Optional[float] = ..., content: _Optional[float] = ..., is_plain: _Optional[bool] = ...) -> None: ...

class Window(_message.Message):
    __slots__ = ("target", "pixels", "is_whole")
    TARGET_FIELD_NUMBER: _ClassVar[int]
    PIXELS_FIELD_NUMBER: _ClassVar[int]
    IS_WHOLE_FIELD_NUMBER: _ClassVar[int]
    target: Target
    pixels: Raster
    is_whole: bool
    def __init__(self, target: _Optional[_Union[Target, _Mapping]] = ..., pixels: _Optional[_Union[Raster, _Mapping]] = ..., is_whole: _Optional[bool] = ...) -> None: ...

class Batch(_message.Message):
    __slots__ = ("windows",)
    WINDOWS_FIELD_NUMBER: _ClassVar[int]
    windows: _containers.RepeatedCompositeFieldContainer[Window]
    def __init__(self, windows: _Optional[_Iterable[_Union[Window, _Mapping]]] = ...) -> None: ...

class Candidates(_message.Message):
    __slots__ = ("batches",)
    BATCHES_FIELD_NUMBER: _ClassVar[int]
    batches: _containers.RepeatedCompositeFieldContainer[Batch]
    def __init__(self, batches: _Optional[_Iterable[_Union[Batch, _Mapping]]] = ...) -> None: ...

class Tiled(_message.Message):
    __slots__ = ("bands",)
    BANDS_FIELD_NUMBER: _ClassVar[int]
    bands: _containers.RepeatedCompositeFieldContainer[Band]
    def __init__(self, bands: _Optional[_Iterable[_Union[Band, _Mapping]]] = ...) -> None: ...

class Band(_message.Message):
    __slots__ = ("index", "maps", "damaged", "absent", "windows")
    INDEX_FIELD_NUMBER: _ClassVar[int]
    MAPS_FIELD_NUMBER: _ClassVar[int]
    DAMAGED_FIELD_NUMBER: _ClassVar[int]
    ABSENT_FIELD_NUMBER: _ClassVar[int]
    WINDOWS_FIELD_NUMBER: _ClassVar[int]
    index: int
    maps: Raster
    damaged: _containers.RepeatedCompositeFieldContainer[Rectangle]
    absent: _containers.RepeatedCompositeFieldContainer[Rectangle]
    windows: int
    def __init__(self, index: _Optional[int] = ..., maps: _Optional[_Union[Raster, _Mapping]] = ..., damaged: _Optional[_Iterable[_Union[Rectangle, _Mapping]]] = ..., absent: _Optional[_Iterable[_Union[Rectangle, _Mapping]]] = ..., windows: _Optional[int] = ...) -> None: ...

class Scored(_message.Message):
    __slots__ = ("model_digest", "windows", "unread_windows", "detections", "counted_tiles", "scored_tiles")
    MODEL_DIGEST_FIELD_NUMBER: _ClassVar[int]
    WINDOWS_FIELD_NUMBER: _ClassVar[int]
    UNREAD_WINDOWS_FIELD_NUMBER: _ClassVar[int]
    DETECTIONS_FIELD_NUMBER: _ClassVar[int]
    COUNTED_TILES_FIELD_NUMBER: _ClassVar[int]
    SCORED_TILES_FIELD_NUMBER: _ClassVar[int]
    model_digest: str
    windows: int
    unread_windows: int
    detections: _containers.RepeatedCompositeFieldContainer[Detection]
    counted_tiles: _containers.RepeatedCompositeFieldContainer[CountedTile]
    scored_tiles: _containers.RepeatedCompositeFieldContainer[Detection]
    def __init__(self, model_digest: _Optional[str] = ..., windows: _Optional[int] = ..., unread_windows: _Optional[int] = ..., detections: _Optional[_Iterable[_Union[Detection, _Mapping]]] = ..., counted_tiles: _Optional[_Iterable[_Union[CountedTile, _Mapping]]] = ..., scored_tiles: _Optional[_Iterable[_Union[Detection, _Mapping]]] = ...) -> None: ...

class Detection(_message.Message):
    __slots__ = ("x", "y", "plane", "dual", "red", "brown", "sharpness", "is_candidate", "brown_density", "red_density", "brown_hue", "red_hue", "brown_around", "nucleus_radius_px", "other_dye", "counterstain_density", "shade")
    X_FIELD_NUMBER: _ClassVar[int]
    Y_FIELD_NUMBER: _ClassVar[int]
    PLANE_FIELD_NUMBER: _ClassVar[int]
    DUAL_FIELD_NUMBER: _ClassVar[int]
    RED_FIELD_NUMBER: _ClassVar[int]
    BROWN_FIELD_NUMBER: _ClassVar[int]
    SHARPNESS_FIELD_NUMBER: _ClassVar[int]
    IS_CANDIDATE_FIELD_NUMBER: _ClassVar[int]
    BROWN_DENSITY_FIELD_NUMBER: _ClassVar[int]
    RED_DENSITY_FIELD_NUMBER: _ClassVar[int]
    BROWN_HUE_FIELD_NUMBER: _ClassVar[int]
    RED_HUE_FIELD_NUMBER: _ClassVar[int]
    BROWN_AROUND_FIELD_NUMBER: _ClassVar[int]
    NUCLEUS_RADIUS_PX_FIELD_NUMBER: _ClassVar[int]
    OTHER_DYE_FIELD_NUMBER: _ClassVar[int]
    COUNTERSTAIN_DENSITY_FIELD_NUMBER: _ClassVar[int]
    SHADE_FIELD_NUMBER: _ClassVar[int]
    x: float
    y: float
    plane: int
    dual: float
    red: float
    brown: float
    sharpness: float
    is_candidate: bool
    brown_density: float
    red_density: float
    brown_hue: float
    red_hue: float
    brown_around: float
    nucleus_radius_px: float
    other_dye: float
    counterstain_density: float
    shade: float
    def __init__(self, x: _Optional[float] = ..., y: _Optional[float] = ..., plane: _Optional[int] = ..., dual: _Optional[float] = ..., red: _Optional[float] = ..., brown: _Optional[float] = ..., sharpness: _Optional[float] = ..., is_candidate: _Optional[bool] = ..., brown_density: _Optional[float] = ..., red_density: _Optional[float] = ..., brown_hue: _Optional[float] = ..., red_hue: _Optional[float] = ..., brown_around: _Optional[float] = ..., nucleus_radius_px: _Optional[float] = ..., other_dye: _Optional[float] = ..., counterstain_density: _Optional[float] = ..., shade: _Optional[float] = ...) -> None: ...

class CountedTile(_message.Message):
    __slots__ = ("target", "squamous_cells")
    TARGET_FIELD_NUMBER: _ClassVar[int]
    SQUAMOUS_CELLS_FIELD_NUMBER: _ClassVar[int]
    target: Target
    squamous_cells: int
    def __init__(self, target: _Optional[_Union[Target, _Mapping]] = ..., squamous_cells: _Optional[int] = ...) -> None: ...
