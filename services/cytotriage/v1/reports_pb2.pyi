from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class ReportDocument(_message.Message):
    __slots__ = ("letterhead", "title", "subtitle", "identifiers", "sections")
    LETTERHEAD_FIELD_NUMBER: _ClassVar[int]
    TITLE_FIELD_NUMBER: _ClassVar[int]
    SUBTITLE_FIELD_NUMBER: _ClassVar[int]
    IDENTIFIERS_FIELD_NUMBER: _ClassVar[int]
    SECTIONS_FIELD_NUMBER: _ClassVar[int]
    letterhead: Letterhead
    title: str
    subtitle: str
    identifiers: _containers.RepeatedScalarFieldContainer[str]
    sections: _containers.RepeatedCompositeFieldContainer[ReportSection]
    def __init__(self, letterhead: _Optional[_Union[Letterhead, _Mapping]] = ..., title: _Optional[str] = ..., subtitle: _Optional[str] = ..., identifiers: _Optional[_Iterable[str]] = ..., sections: _Optional[_Iterable[_Union[ReportSection, _Mapping]]] = ...) -> None: ...

class Letterhead(_message.Message):
    __slots__ = ("name", "address", "logo")
    NAME_FIELD_NUMBER: _ClassVar[int]
    ADDRESS_FIELD_NUMBER: _ClassVar[int]
    LOGO_FIELD_NUMBER: _ClassVar[int]
    name: str
    address: str
    logo: bytes
    def __init__(self, name: _Optional[str] = ..., address: _Optional[str] = ..., logo: _Optional[bytes] = ...) -> None: ...

class ReportSection(_message.Message):
    __slots__ = ("kind", "title", "facts", "paragraphs", "pictures")
    KIND_FIELD_NUMBER: _ClassVar[int]
    TITLE_FIELD_NUMBER: _ClassVar[int]
    FACTS_FIELD_NUMBER: _ClassVar[int]
    PARAGRAPHS_FIELD_NUMBER: _ClassVar[int]
    PICTURES_FIELD_NUMBER: _ClassVar[int]
    kind: str
    title: str
    facts: _containers.RepeatedCompositeFieldContainer[ReportFact]
    paragraphs: _containers.RepeatedScalarFieldContainer[str]
    pictures: _containers.RepeatedCompositeFieldContainer[ReportPicture]
    def __init__(self, kind: _Optional[str] = ..., title: _Optional[str] = ..., facts: _Optional[_Iterable[_Union[ReportFact, _Mapping]]] = ..., paragraphs: _Optional[_Iterable[str]] = ..., pictures: _Optional[_Iterable[_Union[ReportPicture, _Mapping]]] = ...) -> None: ...

class ReportFact(_message.Message):
    __slots__ = ("name", "value")
    NAME_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    name: str
    value: str
    def __init__(self, name: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...

class ReportPicture(_message.Message):
    __slots__ = ("analysis_id", "x_px", "y_px", "plane", "side_um", "caption")
    ANALYSIS_ID_FIELD_NUMBER: _ClassVar[int]
    X_PX_FIELD_NUMBER: _ClassVar[int]
    Y_PX_FIELD_NUMBER: _ClassVar[int]
    PLANE_FIELD_NUMBER: _ClassVar[int]
    SIDE_UM_FIELD_NUMBER: _ClassVar[int]
    CAPTION_FIELD_NUMBER: _ClassVar[int]
    analysis_id: int
    x_px: int
    y_px: int
    plane: int
    side_um: float
    caption: str
    def __init__(self, analysis_id: _Optional[int] = ..., x_px: _Optional[int] = ..., y_px: _Optional[int] = ..., plane: _Optional[int] = ..., side_um: _Optional[float] = ..., caption: _Optional[str] = ...) -> None: ...
