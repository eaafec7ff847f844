from cytotriage.v1 import access_pb2 as _access_pb2
from cytotriage.v1 import cases_pb2 as _cases_pb2
from cytotriage.v1 import scans_pb2 as _scans_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class ListRunsRequest(_message.Message):
    __slots__ = ("page_size", "page_token")
    PAGE_SIZE_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    page_size: int
    page_token: str
    def __init__(self, page_size: _Optional[int] = ..., page_token: _Optional[str] = ...) -> None: ...

class ListRunsResponse(_message.Message):
    __slots__ = ("runs", "next_page_token", "unplaced_controls")
    RUNS_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    UNPLACED_CONTROLS_FIELD_NUMBER: _ClassVar[int]
    runs: _containers.RepeatedCompositeFieldContainer[_scans_pb2.RunSummary]
    next_page_token: str
    unplaced_controls: _containers.RepeatedCompositeFieldContainer[_scans_pb2.ScanSummary]
    def __init__(self, runs: _Optional[_Iterable[_Union[_scans_pb2.RunSummary, _Mapping]]] = ..., next_page_token: _Optional[str] = ..., unplaced_controls: _Optional[_Iterable[_Union[_scans_pb2.ScanSummary, _Mapping]]] = ...) -> None: ...

class GetRunRequest(_message.Message):
    __slots__ = ("run_id",)
    RUN_ID_FIELD_NUMBER: _ClassVar[int]
    run_id: int
    def __init__(self, run_id: _Optional[int] = ...) -> None: ...

class GetRunResponse(_message.Message):
    __slots__ = ("run", "control_scans", "cases", "awaited", "listed", "unplaced_scans")
    RUN_FIELD_NUMBER: _ClassVar[int]
    CONTROL_SCANS_FIELD_NUMBER: _ClassVar[int]
    CASES_FIELD_NUMBER: _ClassVar[int]
    AWAITED_FIELD_NUMBER: _ClassVar[int]
    LISTED_FIELD_NUMBER: _ClassVar[int]
    UNPLACED_SCANS_FIELD_NUMBER: _ClassVar[int]
    run: _scans_pb2.RunSummary
    control_scans: _containers.RepeatedCompositeFieldContainer[_scans_pb2.ScanSummary]
    cases: _containers.RepeatedCompositeFieldContainer[_cases_pb2.CaseSummary]
    awaited: _containers.RepeatedScalarFieldContainer[str]
    listed: _containers.RepeatedScalarFieldContainer[str]
    unplaced_scans: _containers.RepeatedCompositeFieldContainer[_scans_pb2.ScanSummary]
    def __init__(self, run: _Optional[_Union[_scans_pb2.RunSummary, _Mapping]] = ..., control_scans: _Optional[_Iterable[_Union[_scans_pb2.ScanSummary, _Mapping]]] = ..., cases: _Optional[_Iterable[_Union[_cases_pb2.CaseSummary, _Mapping]]] = ..., awaited: _Optional[_Iterable[str]] = ..., listed: _Optional[_Iterable[str]] = ..., unplaced_scans: _Optional[_Iterable[_Union[_scans_pb2.ScanSummary, _Mapping]]] = ...) -> None: ...

class SaveRunRequest(_message.Message):
    __slots__ = ("name", "reagent_lot", "accessions", "controls", "version")
    NAME_FIELD_NUMBER: _ClassVar[int]
    REAGENT_LOT_FIELD_NUMBER: _ClassVar[int]
    ACCESSIONS_FIELD_NUMBER: _ClassVar[int]
    CONTROLS_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    name: str
    reagent_lot: str
    accessions: _containers.RepeatedScalarFieldContainer[str]
    controls: _containers.RepeatedScalarFieldContainer[str]
    version: int
    def __init__(self, name: _Optional[str] = ..., reagent_lot: _Optional[str] = ..., accessions: _Optional[_Iterable[str]] = ..., controls: _Optional[_Iterable[str]] = ..., version: _Optional[int] = ...) -> None: ...

class SaveRunResponse(_message.Message):
    __slots__ = ("run_id", "notes", "version")
    RUN_ID_FIELD_NUMBER: _ClassVar[int]
    NOTES_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    run_id: int
    notes: _containers.RepeatedScalarFieldContainer[str]
    version: int
    def __init__(self, run_id: _Optional[int] = ..., notes: _Optional[_Iterable[str]] = ..., version: _Optional[int] = ...) -> None: ...

class CorrectRunRequest(_message.Message):
    __slots__ = ("run_id", "version", "name", "unlist", "reason")
    RUN_ID_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    UNLIST_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    run_id: int
    version: int
    name: str
    unlist: _containers.RepeatedScalarFieldContainer[str]
    reason: str
    def __init__(self, run_id: _Optional[int] = ..., version: _Optional[int] = ..., name: _Optional[str] = ..., unlist: _Optional[_Iterable[str]] = ..., reason: _Optional[str] = ...) -> None: ...

class CorrectRunResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ImportRunsRequest(_message.Message):
    __slots__ = ("file_name", "content", "dry_run", "versions")
    class VersionsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    FILE_NAME_FIELD_NUMBER: _ClassVar[int]
    CONTENT_FIELD_NUMBER: _ClassVar[int]
    DRY_RUN_FIELD_NUMBER: _ClassVar[int]
    VERSIONS_FIELD_NUMBER: _ClassVar[int]
    file_name: str
    content: bytes
    dry_run: bool
    versions: _containers.ScalarMap[str, int]
    def __init__(self, file_name: _Optional[str] = ..., content: _Optional[bytes] = ..., dry_run: _Optional[bool] = ..., versions: _Optional[_Mapping[str, int]] = ...) -> None: ...

class ImportRunsResponse(_message.Message):
    __slots__ = ("runs", "slides", "controls", "notes", "versions")
    class VersionsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    RUNS_FIELD_NUMBER: _ClassVar[int]
    SLIDES_FIELD_NUMBER: _ClassVar[int]
    CONTROLS_FIELD_NUMBER: _ClassVar[int]
    NOTES_FIELD_NUMBER: _ClassVar[int]
    VERSIONS_FIELD_NUMBER: _ClassVar[int]
    runs: int
    slides: int
    controls: int
    notes: _containers.RepeatedScalarFieldContainer[str]
    versions: _containers.ScalarMap[str, int]
    def __init__(self, runs: _Optional[int] = ..., slides: _Optional[int] = ..., controls: _Optional[int] = ..., notes: _Optional[_Iterable[str]] = ..., versions: _Optional[_Mapping[str, int]] = ...) -> None: ...

class PlaceScanRequest(_message.Message):
    __slots__ = ("scan_id", "run", "control", "reason", "version")
    SCAN_ID_FIELD_NUMBER: _ClassVar[int]
    RUN_FIELD_NUMBER: _ClassVar[int]
    CONTROL_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    scan_id: str
    run: str
    control: bool
    reason: str
    version: int
    def __init__(self, scan_id: _Optional[str] = ..., run: _Optional[str] = ..., control: _Optional[bool] = ..., reason: _Optional[str] = ..., version: _Optional[int] = ...) -> None: ...

class PlaceScanResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...
