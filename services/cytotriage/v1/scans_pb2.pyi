import datetime

from cytotriage.v1 import access_pb2 as _access_pb2
from cytotriage.v1 import cells_pb2 as _cells_pb2
from cytotriage.v1 import result_pb2 as _result_pb2
from google.protobuf import timestamp_pb2 as _timestamp_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class ScanSummary(_message.Message):
    __slots__ = ("id", "file", "scanner", "state", "progress", "error", "case_id", "accession", "unmatched", "conflicting_accessions", "scanned_at", "received_at", "analysis", "run", "is_control", "images_removed_at", "version", "dismissed", "can_retry", "has_slide")
    ID_FIELD_NUMBER: _ClassVar[int]
    FILE_FIELD_NUMBER: _ClassVar[int]
    SCANNER_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    PROGRESS_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    CASE_ID_FIELD_NUMBER: _ClassVar[int]
    ACCESSION_FIELD_NUMBER: _ClassVar[int]
    UNMATCHED_FIELD_NUMBER: _ClassVar[int]
    CONFLICTING_ACCESSIONS_FIELD_NUMBER: _ClassVar[int]
    SCANNED_AT_FIELD_NUMBER: _ClassVar[int]
    RECEIVED_AT_FIELD_NUMBER: _ClassVar[int]
    ANALYSIS_FIELD_NUMBER: _ClassVar[int]
    RUN_FIELD_NUMBER: _ClassVar[int]
    IS_CONTROL_FIELD_NUMBER: _ClassVar[int]
    IMAGES_REMOVED_AT_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    DISMISSED_FIELD_NUMBER: _ClassVar[int]
    CAN_RETRY_FIELD_NUMBER: _ClassVar[int]
    HAS_SLIDE_FIELD_NUMBER: _ClassVar[int]
    id: str
    file: str
    scanner: str
    state: str
    progress: float
    error: _result_pb2.Error
    case_id: int
    accession: str
    unmatched: str
    conflicting_accessions: _containers.RepeatedScalarFieldContainer[str]
    scanned_at: _timestamp_pb2.Timestamp
    received_at: _timestamp_pb2.Timestamp
    analysis: AnalysisSummary
    run: RunSummary
    is_control: bool
    images_removed_at: _timestamp_pb2.Timestamp
    version: int
    dismissed: bool
    can_retry: bool
    has_slide: bool
    def __init__(self, id: _Optional[str] = ..., file: _Optional[str] = ..., scanner: _Optional[str] = ..., state: _Optional[str] = ..., progress: _Optional[float] = ..., error: _Optional[_Union[_result_pb2.Error, _Mapping]] = ..., case_id: _Optional[int] = ..., accession: _Optional[str] = ..., unmatched: _Optional[str] = ..., conflicting_accessions: _Optional[_Iterable[str]] = ..., scanned_at: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., received_at: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., analysis: _Optional[_Union[AnalysisSummary, _Mapping]] = ..., run: _Optional[_Union[RunSummary, _Mapping]] = ..., is_control: _Optional[bool] = ..., images_removed_at: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., version: _Optional[int] = ..., dismissed: _Optional[bool] = ..., can_retry: _Optional[bool] = ..., has_slide: _Optional[bool] = ...) -> None: ...

class RunSummary(_message.Message):
    __slots__ = ("id", "name", "reagent_lot", "status", "controls", "version")
    ID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    REAGENT_LOT_FIELD_NUMBER: _ClassVar[int]
    STATUS_FIELD_NUMBER: _ClassVar[int]
    CONTROLS_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    id: int
    name: str
    reagent_lot: str
    status: str
    controls: _containers.RepeatedCompositeFieldContainer[ControlSummary]
    version: int
    def __init__(self, id: _Optional[int] = ..., name: _Optional[str] = ..., reagent_lot: _Optional[str] = ..., status: _Optional[str] = ..., controls: _Optional[_Iterable[_Union[ControlSummary, _Mapping]]] = ..., version: _Optional[int] = ...) -> None: ...

class ControlSummary(_message.Message):
    __slots__ = ("scan_id", "status", "faults", "ds_cells", "background_stain", "cells")
    SCAN_ID_FIELD_NUMBER: _ClassVar[int]
    STATUS_FIELD_NUMBER: _ClassVar[int]
    FAULTS_FIELD_NUMBER: _ClassVar[int]
    DS_CELLS_FIELD_NUMBER: _ClassVar[int]
    BACKGROUND_STAIN_FIELD_NUMBER: _ClassVar[int]
    CELLS_FIELD_NUMBER: _ClassVar[int]
    scan_id: str
    status: str
    faults: _containers.RepeatedScalarFieldContainer[str]
    ds_cells: int
    background_stain: float
    cells: _containers.RepeatedCompositeFieldContainer[_cells_pb2.Finding]
    def __init__(self, scan_id: _Optional[str] = ..., status: _Optional[str] = ..., faults: _Optional[_Iterable[str]] = ..., ds_cells: _Optional[int] = ..., background_stain: _Optional[float] = ..., cells: _Optional[_Iterable[_Union[_cells_pb2.Finding, _Mapping]]] = ...) -> None: ...

class AnalysisSummary(_message.Message):
    __slots__ = ("id", "call", "ds_cells", "borderline", "earlier_calls", "faults", "qc", "model", "slide", "mpp", "brown_examples", "red_examples")
    ID_FIELD_NUMBER: _ClassVar[int]
    CALL_FIELD_NUMBER: _ClassVar[int]
    DS_CELLS_FIELD_NUMBER: _ClassVar[int]
    BORDERLINE_FIELD_NUMBER: _ClassVar[int]
    EARLIER_CALLS_FIELD_NUMBER: _ClassVar[int]
    FAULTS_FIELD_NUMBER: _ClassVar[int]
    QC_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    SLIDE_FIELD_NUMBER: _ClassVar[int]
    MPP_FIELD_NUMBER: _ClassVar[int]
    BROWN_EXAMPLES_FIELD_NUMBER: _ClassVar[int]
    RED_EXAMPLES_FIELD_NUMBER: _ClassVar[int]
    id: int
    call: str
    ds_cells: int
    borderline: bool
    earlier_calls: _containers.RepeatedScalarFieldContainer[str]
    faults: _containers.RepeatedCompositeFieldContainer[Fault]
    qc: _result_pb2.Quality
    model: _result_pb2.Model
    slide: _result_pb2.Slide
    mpp: float
    brown_examples: _containers.RepeatedCompositeFieldContainer[_cells_pb2.Finding]
    red_examples: _containers.RepeatedCompositeFieldContainer[_cells_pb2.Finding]
    def __init__(self, id: _Optional[int] = ..., call: _Optional[str] = ..., ds_cells: _Optional[int] = ..., borderline: _Optional[bool] = ..., earlier_calls: _Optional[_Iterable[str]] = ..., faults: _Optional[_Iterable[_Union[Fault, _Mapping]]] = ..., qc: _Optional[_Union[_result_pb2.Quality, _Mapping]] = ..., model: _Optional[_Union[_result_pb2.Model, _Mapping]] = ..., slide: _Optional[_Union[_result_pb2.Slide, _Mapping]] = ..., mpp: _Optional[float] = ..., brown_examples: _Optional[_Iterable[_Union[_cells_pb2.Finding, _Mapping]]] = ..., red_examples: _Optional[_Iterable[_Union[_cells_pb2.Finding, _Mapping]]] = ...) -> None: ...

class Fault(_message.Message):
    __slots__ = ("reason", "text")
    REASON_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    reason: str
    text: str
    def __init__(self, reason: _Optional[str] = ..., text: _Optional[str] = ...) -> None: ...

class SubmitSlideRequest(_message.Message):
    __slots__ = ("file_name", "accession", "chunk")
    FILE_NAME_FIELD_NUMBER: _ClassVar[int]
    ACCESSION_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    file_name: str
    accession: str
    chunk: bytes
    def __init__(self, file_name: _Optional[str] = ..., accession: _Optional[str] = ..., chunk: _Optional[bytes] = ...) -> None: ...

class SubmitSlideResponse(_message.Message):
    __slots__ = ("scan_id", "duplicate")
    SCAN_ID_FIELD_NUMBER: _ClassVar[int]
    DUPLICATE_FIELD_NUMBER: _ClassVar[int]
    scan_id: str
    duplicate: bool
    def __init__(self, scan_id: _Optional[str] = ..., duplicate: _Optional[bool] = ...) -> None: ...

class GetProgressRequest(_message.Message):
    __slots__ = ("scan_id",)
    SCAN_ID_FIELD_NUMBER: _ClassVar[int]
    scan_id: str
    def __init__(self, scan_id: _Optional[str] = ...) -> None: ...

class GetProgressResponse(_message.Message):
    __slots__ = ("state", "progress", "error")
    STATE_FIELD_NUMBER: _ClassVar[int]
    PROGRESS_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    state: str
    progress: float
    error: _result_pb2.Error
    def __init__(self, state: _Optional[str] = ..., progress: _Optional[float] = ..., error: _Optional[_Union[_result_pb2.Error, _Mapping]] = ...) -> None: ...

class ListScansRequest(_message.Message):
    __slots__ = ("queue", "page_size", "page_token")
    QUEUE_FIELD_NUMBER: _ClassVar[int]
    PAGE_SIZE_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    queue: str
    page_size: int
    page_token: str
    def __init__(self, queue: _Optional[str] = ..., page_size: _Optional[int] = ..., page_token: _Optional[str] = ...) -> None: ...

class ListScansResponse(_message.Message):
    __slots__ = ("scans", "next_page_token")
    SCANS_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    scans: _containers.RepeatedCompositeFieldContainer[ScanSummary]
    next_page_token: str
    def __init__(self, scans: _Optional[_Iterable[_Union[ScanSummary, _Mapping]]] = ..., next_page_token: _Optional[str] = ...) -> None: ...

class GetScanRequest(_message.Message):
    __slots__ = ("scan_id",)
    SCAN_ID_FIELD_NUMBER: _ClassVar[int]
    scan_id: str
    def __init__(self, scan_id: _Optional[str] = ...) -> None: ...

class GetScanResponse(_message.Message):
    __slots__ = ("scan",)
    SCAN_FIELD_NUMBER: _ClassVar[int]
    scan: ScanSummary
    def __init__(self, scan: _Optional[_Union[ScanSummary, _Mapping]] = ...) -> None: ...

class GetResultRequest(_message.Message):
    __slots__ = ("analysis_id",)
    ANALYSIS_ID_FIELD_NUMBER: _ClassVar[int]
    analysis_id: int
    def __init__(self, analysis_id: _Optional[int] = ...) -> None: ...

class GetResultResponse(_message.Message):
    __slots__ = ("result",)
    RESULT_FIELD_NUMBER: _ClassVar[int]
    result: _result_pb2.SlideResult
    def __init__(self, result: _Optional[_Union[_result_pb2.SlideResult, _Mapping]] = ...) -> None: ...

class AssignScanRequest(_message.Message):
    __slots__ = ("scan_id", "accession", "reason", "version", "new_case")
    SCAN_ID_FIELD_NUMBER: _ClassVar[int]
    ACCESSION_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    NEW_CASE_FIELD_NUMBER: _ClassVar[int]
    scan_id: str
    accession: str
    reason: str
    version: int
    new_case: bool
    def __init__(self, scan_id: _Optional[str] = ..., accession: _Optional[str] = ..., reason: _Optional[str] = ..., version: _Optional[int] = ..., new_case: _Optional[bool] = ...) -> None: ...

class AssignScanResponse(_message.Message):
    __slots__ = ("case_id",)
    CASE_ID_FIELD_NUMBER: _ClassVar[int]
    case_id: int
    def __init__(self, case_id: _Optional[int] = ...) -> None: ...

class DismissScanRequest(_message.Message):
    __slots__ = ("scan_id", "reason", "version")
    SCAN_ID_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    scan_id: str
    reason: str
    version: int
    def __init__(self, scan_id: _Optional[str] = ..., reason: _Optional[str] = ..., version: _Optional[int] = ...) -> None: ...

class DismissScanResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class RetryScanRequest(_message.Message):
    __slots__ = ("scan_id", "mpp", "exhaustive")
    SCAN_ID_FIELD_NUMBER: _ClassVar[int]
    MPP_FIELD_NUMBER: _ClassVar[int]
    EXHAUSTIVE_FIELD_NUMBER: _ClassVar[int]
    scan_id: str
    mpp: float
    exhaustive: bool
    def __init__(self, scan_id: _Optional[str] = ..., mpp: _Optional[float] = ..., exhaustive: _Optional[bool] = ...) -> None: ...

class RetryScanResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...
