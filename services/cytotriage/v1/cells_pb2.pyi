from cytotriage.v1 import access_pb2 as _access_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Finding(_message.Message):
    __slots__ = ("analysis_id", "id", "kind", "x_px", "y_px", "plane", "score", "above_threshold", "diameter_um", "verdict", "other_verdicts", "scan_id", "tile", "found_earlier", "cause", "shows_chromogen", "verdict_version", "reading_id")
    class OtherVerdictsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    ANALYSIS_ID_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    X_PX_FIELD_NUMBER: _ClassVar[int]
    Y_PX_FIELD_NUMBER: _ClassVar[int]
    PLANE_FIELD_NUMBER: _ClassVar[int]
    SCORE_FIELD_NUMBER: _ClassVar[int]
    ABOVE_THRESHOLD_FIELD_NUMBER: _ClassVar[int]
    DIAMETER_UM_FIELD_NUMBER: _ClassVar[int]
    VERDICT_FIELD_NUMBER: _ClassVar[int]
    OTHER_VERDICTS_FIELD_NUMBER: _ClassVar[int]
    SCAN_ID_FIELD_NUMBER: _ClassVar[int]
    TILE_FIELD_NUMBER: _ClassVar[int]
    FOUND_EARLIER_FIELD_NUMBER: _ClassVar[int]
    CAUSE_FIELD_NUMBER: _ClassVar[int]
    SHOWS_CHROMOGEN_FIELD_NUMBER: _ClassVar[int]
    VERDICT_VERSION_FIELD_NUMBER: _ClassVar[int]
    READING_ID_FIELD_NUMBER: _ClassVar[int]
    analysis_id: int
    id: str
    kind: str
    x_px: int
    y_px: int
    plane: int
    score: float
    above_threshold: bool
    diameter_um: float
    verdict: str
    other_verdicts: _containers.ScalarMap[str, str]
    scan_id: str
    tile: TileSquare
    found_earlier: bool
    cause: str
    shows_chromogen: bool
    verdict_version: str
    reading_id: str
    def __init__(self, analysis_id: _Optional[int] = ..., id: _Optional[str] = ..., kind: _Optional[str] = ..., x_px: _Optional[int] = ..., y_px: _Optional[int] = ..., plane: _Optional[int] = ..., score: _Optional[float] = ..., above_threshold: _Optional[bool] = ..., diameter_um: _Optional[float] = ..., verdict: _Optional[str] = ..., other_verdicts: _Optional[_Mapping[str, str]] = ..., scan_id: _Optional[str] = ..., tile: _Optional[_Union[TileSquare, _Mapping]] = ..., found_earlier: _Optional[bool] = ..., cause: _Optional[str] = ..., shows_chromogen: _Optional[bool] = ..., verdict_version: _Optional[str] = ..., reading_id: _Optional[str] = ...) -> None: ...

class TileSquare(_message.Message):
    __slots__ = ("x_px", "y_px", "side_um")
    X_PX_FIELD_NUMBER: _ClassVar[int]
    Y_PX_FIELD_NUMBER: _ClassVar[int]
    SIDE_UM_FIELD_NUMBER: _ClassVar[int]
    x_px: int
    y_px: int
    side_um: float
    def __init__(self, x_px: _Optional[int] = ..., y_px: _Optional[int] = ..., side_um: _Optional[float] = ...) -> None: ...

class ListCellsRequest(_message.Message):
    __slots__ = ("analysis_id", "page_size", "page_token")
    ANALYSIS_ID_FIELD_NUMBER: _ClassVar[int]
    PAGE_SIZE_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    analysis_id: int
    page_size: int
    page_token: str
    def __init__(self, analysis_id: _Optional[int] = ..., page_size: _Optional[int] = ..., page_token: _Optional[str] = ...) -> None: ...

class ListCellsResponse(_message.Message):
    __slots__ = ("findings", "next_page_token")
    FINDINGS_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    findings: _containers.RepeatedCompositeFieldContainer[Finding]
    next_page_token: str
    def __init__(self, findings: _Optional[_Iterable[_Union[Finding, _Mapping]]] = ..., next_page_token: _Optional[str] = ...) -> None: ...

class Verdict(_message.Message):
    __slots__ = ("finding_id", "verdict", "x_px", "y_px", "plane", "replaces", "version")
    FINDING_ID_FIELD_NUMBER: _ClassVar[int]
    VERDICT_FIELD_NUMBER: _ClassVar[int]
    X_PX_FIELD_NUMBER: _ClassVar[int]
    Y_PX_FIELD_NUMBER: _ClassVar[int]
    PLANE_FIELD_NUMBER: _ClassVar[int]
    REPLACES_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    finding_id: str
    verdict: str
    x_px: int
    y_px: int
    plane: int
    replaces: str
    version: str
    def __init__(self, finding_id: _Optional[str] = ..., verdict: _Optional[str] = ..., x_px: _Optional[int] = ..., y_px: _Optional[int] = ..., plane: _Optional[int] = ..., replaces: _Optional[str] = ..., version: _Optional[str] = ...) -> None: ...

class SetVerdictsRequest(_message.Message):
    __slots__ = ("analysis_id", "verdicts", "scan_id")
    ANALYSIS_ID_FIELD_NUMBER: _ClassVar[int]
    VERDICTS_FIELD_NUMBER: _ClassVar[int]
    SCAN_ID_FIELD_NUMBER: _ClassVar[int]
    analysis_id: int
    verdicts: _containers.RepeatedCompositeFieldContainer[Verdict]
    scan_id: str
    def __init__(self, analysis_id: _Optional[int] = ..., verdicts: _Optional[_Iterable[_Union[Verdict, _Mapping]]] = ..., scan_id: _Optional[str] = ...) -> None: ...

class SetVerdictsResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...
