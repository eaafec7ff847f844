import datetime

from cytotriage.v1 import access_pb2 as _access_pb2
from cytotriage.v1 import cells_pb2 as _cells_pb2
from cytotriage.v1 import quality_pb2 as _quality_pb2
from cytotriage.v1 import scans_pb2 as _scans_pb2
from google.protobuf import timestamp_pb2 as _timestamp_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class ReadingSetSummary(_message.Message):
    __slots__ = ("id", "name", "key", "slides", "created_by", "created_at", "closed_at", "rounds")
    ID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    SLIDES_FIELD_NUMBER: _ClassVar[int]
    CREATED_BY_FIELD_NUMBER: _ClassVar[int]
    CREATED_AT_FIELD_NUMBER: _ClassVar[int]
    CLOSED_AT_FIELD_NUMBER: _ClassVar[int]
    ROUNDS_FIELD_NUMBER: _ClassVar[int]
    id: int
    name: str
    key: str
    slides: int
    created_by: str
    created_at: _timestamp_pb2.Timestamp
    closed_at: _timestamp_pb2.Timestamp
    rounds: _containers.RepeatedCompositeFieldContainer[RoundSummary]
    def __init__(self, id: _Optional[int] = ..., name: _Optional[str] = ..., key: _Optional[str] = ..., slides: _Optional[int] = ..., created_by: _Optional[str] = ..., created_at: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., closed_at: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., rounds: _Optional[_Iterable[_Union[RoundSummary, _Mapping]]] = ...) -> None: ...

class RoundSummary(_message.Message):
    __slots__ = ("id", "reader", "assisted", "called", "next_reading_id")
    ID_FIELD_NUMBER: _ClassVar[int]
    READER_FIELD_NUMBER: _ClassVar[int]
    ASSISTED_FIELD_NUMBER: _ClassVar[int]
    CALLED_FIELD_NUMBER: _ClassVar[int]
    NEXT_READING_ID_FIELD_NUMBER: _ClassVar[int]
    id: int
    reader: str
    assisted: bool
    called: int
    next_reading_id: str
    def __init__(self, id: _Optional[int] = ..., reader: _Optional[str] = ..., assisted: _Optional[bool] = ..., called: _Optional[int] = ..., next_reading_id: _Optional[str] = ...) -> None: ...

class SetSlideSummary(_message.Message):
    __slots__ = ("number", "key_call", "machine_call", "case_id", "accession", "scan_id", "readings")
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    KEY_CALL_FIELD_NUMBER: _ClassVar[int]
    MACHINE_CALL_FIELD_NUMBER: _ClassVar[int]
    CASE_ID_FIELD_NUMBER: _ClassVar[int]
    ACCESSION_FIELD_NUMBER: _ClassVar[int]
    SCAN_ID_FIELD_NUMBER: _ClassVar[int]
    READINGS_FIELD_NUMBER: _ClassVar[int]
    number: int
    key_call: str
    machine_call: str
    case_id: int
    accession: str
    scan_id: str
    readings: _containers.RepeatedCompositeFieldContainer[ReadingSummary]
    def __init__(self, number: _Optional[int] = ..., key_call: _Optional[str] = ..., machine_call: _Optional[str] = ..., case_id: _Optional[int] = ..., accession: _Optional[str] = ..., scan_id: _Optional[str] = ..., readings: _Optional[_Iterable[_Union[ReadingSummary, _Mapping]]] = ...) -> None: ...

class ReadingSummary(_message.Message):
    __slots__ = ("id", "round_id", "call", "reading_s", "comment")
    ID_FIELD_NUMBER: _ClassVar[int]
    ROUND_ID_FIELD_NUMBER: _ClassVar[int]
    CALL_FIELD_NUMBER: _ClassVar[int]
    READING_S_FIELD_NUMBER: _ClassVar[int]
    COMMENT_FIELD_NUMBER: _ClassVar[int]
    id: str
    round_id: int
    call: str
    reading_s: float
    comment: str
    def __init__(self, id: _Optional[str] = ..., round_id: _Optional[int] = ..., call: _Optional[str] = ..., reading_s: _Optional[float] = ..., comment: _Optional[str] = ...) -> None: ...

class ListReadingSetsRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ListReadingSetsResponse(_message.Message):
    __slots__ = ("sets",)
    SETS_FIELD_NUMBER: _ClassVar[int]
    sets: _containers.RepeatedCompositeFieldContainer[ReadingSetSummary]
    def __init__(self, sets: _Optional[_Iterable[_Union[ReadingSetSummary, _Mapping]]] = ...) -> None: ...

class GetReadingSetRequest(_message.Message):
    __slots__ = ("set_id",)
    SET_ID_FIELD_NUMBER: _ClassVar[int]
    set_id: int
    def __init__(self, set_id: _Optional[int] = ...) -> None: ...

class GetReadingSetResponse(_message.Message):
    __slots__ = ("set", "slides", "possible_readers", "may_see_report")
    SET_FIELD_NUMBER: _ClassVar[int]
    SLIDES_FIELD_NUMBER: _ClassVar[int]
    POSSIBLE_READERS_FIELD_NUMBER: _ClassVar[int]
    MAY_SEE_REPORT_FIELD_NUMBER: _ClassVar[int]
    set: ReadingSetSummary
    slides: _containers.RepeatedCompositeFieldContainer[SetSlideSummary]
    possible_readers: _containers.RepeatedScalarFieldContainer[str]
    may_see_report: bool
    def __init__(self, set: _Optional[_Union[ReadingSetSummary, _Mapping]] = ..., slides: _Optional[_Iterable[_Union[SetSlideSummary, _Mapping]]] = ..., possible_readers: _Optional[_Iterable[str]] = ..., may_see_report: _Optional[bool] = ...) -> None: ...

class CreateReadingSetRequest(_message.Message):
    __slots__ = ("name", "key", "slides", "content", "file_name")
    NAME_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    SLIDES_FIELD_NUMBER: _ClassVar[int]
    CONTENT_FIELD_NUMBER: _ClassVar[int]
    FILE_NAME_FIELD_NUMBER: _ClassVar[int]
    name: str
    key: str
    slides: _containers.RepeatedScalarFieldContainer[str]
    content: bytes
    file_name: str
    def __init__(self, name: _Optional[str] = ..., key: _Optional[str] = ..., slides: _Optional[_Iterable[str]] = ..., content: _Optional[bytes] = ..., file_name: _Optional[str] = ...) -> None: ...

class CreateReadingSetResponse(_message.Message):
    __slots__ = ("set_id", "notes")
    SET_ID_FIELD_NUMBER: _ClassVar[int]
    NOTES_FIELD_NUMBER: _ClassVar[int]
    set_id: int
    notes: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, set_id: _Optional[int] = ..., notes: _Optional[_Iterable[str]] = ...) -> None: ...

class InviteReaderRequest(_message.Message):
    __slots__ = ("set_id", "reader", "assisted")
    SET_ID_FIELD_NUMBER: _ClassVar[int]
    READER_FIELD_NUMBER: _ClassVar[int]
    ASSISTED_FIELD_NUMBER: _ClassVar[int]
    set_id: int
    reader: str
    assisted: bool
    def __init__(self, set_id: _Optional[int] = ..., reader: _Optional[str] = ..., assisted: _Optional[bool] = ...) -> None: ...

class InviteReaderResponse(_message.Message):
    __slots__ = ("round_id",)
    ROUND_ID_FIELD_NUMBER: _ClassVar[int]
    round_id: int
    def __init__(self, round_id: _Optional[int] = ...) -> None: ...

class WithdrawReaderRequest(_message.Message):
    __slots__ = ("round_id",)
    ROUND_ID_FIELD_NUMBER: _ClassVar[int]
    round_id: int
    def __init__(self, round_id: _Optional[int] = ...) -> None: ...

class WithdrawReaderResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class CloseReadingSetRequest(_message.Message):
    __slots__ = ("set_id",)
    SET_ID_FIELD_NUMBER: _ClassVar[int]
    set_id: int
    def __init__(self, set_id: _Optional[int] = ...) -> None: ...

class CloseReadingSetResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class DeleteReadingSetRequest(_message.Message):
    __slots__ = ("set_id", "reason")
    SET_ID_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    set_id: int
    reason: str
    def __init__(self, set_id: _Optional[int] = ..., reason: _Optional[str] = ...) -> None: ...

class DeleteReadingSetResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class GetReadingRequest(_message.Message):
    __slots__ = ("reading_id",)
    READING_ID_FIELD_NUMBER: _ClassVar[int]
    reading_id: str
    def __init__(self, reading_id: _Optional[str] = ...) -> None: ...

class GetReadingResponse(_message.Message):
    __slots__ = ("set_id", "set_name", "round", "slides", "analysis", "is_open", "number", "key_call", "call", "comment")
    SET_ID_FIELD_NUMBER: _ClassVar[int]
    SET_NAME_FIELD_NUMBER: _ClassVar[int]
    ROUND_FIELD_NUMBER: _ClassVar[int]
    SLIDES_FIELD_NUMBER: _ClassVar[int]
    ANALYSIS_FIELD_NUMBER: _ClassVar[int]
    IS_OPEN_FIELD_NUMBER: _ClassVar[int]
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    KEY_CALL_FIELD_NUMBER: _ClassVar[int]
    CALL_FIELD_NUMBER: _ClassVar[int]
    COMMENT_FIELD_NUMBER: _ClassVar[int]
    set_id: int
    set_name: str
    round: RoundSummary
    slides: int
    analysis: _scans_pb2.AnalysisSummary
    is_open: bool
    number: int
    key_call: str
    call: str
    comment: str
    def __init__(self, set_id: _Optional[int] = ..., set_name: _Optional[str] = ..., round: _Optional[_Union[RoundSummary, _Mapping]] = ..., slides: _Optional[int] = ..., analysis: _Optional[_Union[_scans_pb2.AnalysisSummary, _Mapping]] = ..., is_open: _Optional[bool] = ..., number: _Optional[int] = ..., key_call: _Optional[str] = ..., call: _Optional[str] = ..., comment: _Optional[str] = ...) -> None: ...

class ListReadingCellsRequest(_message.Message):
    __slots__ = ("reading_id",)
    READING_ID_FIELD_NUMBER: _ClassVar[int]
    reading_id: str
    def __init__(self, reading_id: _Optional[str] = ...) -> None: ...

class ListReadingCellsResponse(_message.Message):
    __slots__ = ("findings",)
    FINDINGS_FIELD_NUMBER: _ClassVar[int]
    findings: _containers.RepeatedCompositeFieldContainer[_cells_pb2.Finding]
    def __init__(self, findings: _Optional[_Iterable[_Union[_cells_pb2.Finding, _Mapping]]] = ...) -> None: ...

class SetReadingVerdictsRequest(_message.Message):
    __slots__ = ("reading_id", "verdicts")
    READING_ID_FIELD_NUMBER: _ClassVar[int]
    VERDICTS_FIELD_NUMBER: _ClassVar[int]
    reading_id: str
    verdicts: _containers.RepeatedCompositeFieldContainer[_cells_pb2.Verdict]
    def __init__(self, reading_id: _Optional[str] = ..., verdicts: _Optional[_Iterable[_Union[_cells_pb2.Verdict, _Mapping]]] = ...) -> None: ...

class SetReadingVerdictsResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class FinishReadingRequest(_message.Message):
    __slots__ = ("reading_id", "call", "reading_s", "comment")
    READING_ID_FIELD_NUMBER: _ClassVar[int]
    CALL_FIELD_NUMBER: _ClassVar[int]
    READING_S_FIELD_NUMBER: _ClassVar[int]
    COMMENT_FIELD_NUMBER: _ClassVar[int]
    reading_id: str
    call: str
    reading_s: float
    comment: str
    def __init__(self, reading_id: _Optional[str] = ..., call: _Optional[str] = ..., reading_s: _Optional[float] = ..., comment: _Optional[str] = ...) -> None: ...

class FinishReadingResponse(_message.Message):
    __slots__ = ("next_reading_id",)
    NEXT_READING_ID_FIELD_NUMBER: _ClassVar[int]
    next_reading_id: str
    def __init__(self, next_reading_id: _Optional[str] = ...) -> None: ...

class GetReadingCropRequest(_message.Message):
    __slots__ = ("reading_id", "x_px", "y_px", "plane", "side_um")
    READING_ID_FIELD_NUMBER: _ClassVar[int]
    X_PX_FIELD_NUMBER: _ClassVar[int]
    Y_PX_FIELD_NUMBER: _ClassVar[int]
    PLANE_FIELD_NUMBER: _ClassVar[int]
    SIDE_UM_FIELD_NUMBER: _ClassVar[int]
    reading_id: str
    x_px: int
    y_px: int
    plane: int
    side_um: float
    def __init__(self, reading_id: _Optional[str] = ..., x_px: _Optional[int] = ..., y_px: _Optional[int] = ..., plane: _Optional[int] = ..., side_um: _Optional[float] = ...) -> None: ...

class GetReadingCropResponse(_message.Message):
    __slots__ = ("jpeg",)
    JPEG_FIELD_NUMBER: _ClassVar[int]
    jpeg: bytes
    def __init__(self, jpeg: _Optional[bytes] = ...) -> None: ...

class GetReadingTileRequest(_message.Message):
    __slots__ = ("reading_id", "plane", "level", "column", "row")
    READING_ID_FIELD_NUMBER: _ClassVar[int]
    PLANE_FIELD_NUMBER: _ClassVar[int]
    LEVEL_FIELD_NUMBER: _ClassVar[int]
    COLUMN_FIELD_NUMBER: _ClassVar[int]
    ROW_FIELD_NUMBER: _ClassVar[int]
    reading_id: str
    plane: int
    level: int
    column: int
    row: int
    def __init__(self, reading_id: _Optional[str] = ..., plane: _Optional[int] = ..., level: _Optional[int] = ..., column: _Optional[int] = ..., row: _Optional[int] = ...) -> None: ...

class GetReadingTileResponse(_message.Message):
    __slots__ = ("jpeg",)
    JPEG_FIELD_NUMBER: _ClassVar[int]
    jpeg: bytes
    def __init__(self, jpeg: _Optional[bytes] = ...) -> None: ...

class GetReadingSetReportRequest(_message.Message):
    __slots__ = ("set_id",)
    SET_ID_FIELD_NUMBER: _ClassVar[int]
    set_id: int
    def __init__(self, set_id: _Optional[int] = ...) -> None: ...

class GetReadingSetReportResponse(_message.Message):
    __slots__ = ("with_key", "with_machine", "between_readers", "assistance", "times", "discordant", "notes")
    WITH_KEY_FIELD_NUMBER: _ClassVar[int]
    WITH_MACHINE_FIELD_NUMBER: _ClassVar[int]
    BETWEEN_READERS_FIELD_NUMBER: _ClassVar[int]
    ASSISTANCE_FIELD_NUMBER: _ClassVar[int]
    TIMES_FIELD_NUMBER: _ClassVar[int]
    DISCORDANT_FIELD_NUMBER: _ClassVar[int]
    NOTES_FIELD_NUMBER: _ClassVar[int]
    with_key: _containers.RepeatedCompositeFieldContainer[Concordance]
    with_machine: _containers.RepeatedCompositeFieldContainer[Concordance]
    between_readers: _containers.RepeatedCompositeFieldContainer[Concordance]
    assistance: _containers.RepeatedCompositeFieldContainer[AssistanceEffect]
    times: _containers.RepeatedCompositeFieldContainer[ReadingTime]
    discordant: _containers.RepeatedScalarFieldContainer[int]
    notes: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, with_key: _Optional[_Iterable[_Union[Concordance, _Mapping]]] = ..., with_machine: _Optional[_Iterable[_Union[Concordance, _Mapping]]] = ..., between_readers: _Optional[_Iterable[_Union[Concordance, _Mapping]]] = ..., assistance: _Optional[_Iterable[_Union[AssistanceEffect, _Mapping]]] = ..., times: _Optional[_Iterable[_Union[ReadingTime, _Mapping]]] = ..., discordant: _Optional[_Iterable[int]] = ..., notes: _Optional[_Iterable[str]] = ...) -> None: ...

class Concordance(_message.Message):
    __slots__ = ("name", "reference", "slides", "observed", "kappa", "positive_agreement", "negative_agreement", "counts")
    NAME_FIELD_NUMBER: _ClassVar[int]
    REFERENCE_FIELD_NUMBER: _ClassVar[int]
    SLIDES_FIELD_NUMBER: _ClassVar[int]
    OBSERVED_FIELD_NUMBER: _ClassVar[int]
    KAPPA_FIELD_NUMBER: _ClassVar[int]
    POSITIVE_AGREEMENT_FIELD_NUMBER: _ClassVar[int]
    NEGATIVE_AGREEMENT_FIELD_NUMBER: _ClassVar[int]
    COUNTS_FIELD_NUMBER: _ClassVar[int]
    name: str
    reference: str
    slides: int
    observed: _quality_pb2.Estimate
    kappa: _quality_pb2.Estimate
    positive_agreement: _quality_pb2.Estimate
    negative_agreement: _quality_pb2.Estimate
    counts: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, name: _Optional[str] = ..., reference: _Optional[str] = ..., slides: _Optional[int] = ..., observed: _Optional[_Union[_quality_pb2.Estimate, _Mapping]] = ..., kappa: _Optional[_Union[_quality_pb2.Estimate, _Mapping]] = ..., positive_agreement: _Optional[_Union[_quality_pb2.Estimate, _Mapping]] = ..., negative_agreement: _Optional[_Union[_quality_pb2.Estimate, _Mapping]] = ..., counts: _Optional[_Iterable[int]] = ...) -> None: ...

class AssistanceEffect(_message.Message):
    __slots__ = ("agreement", "shares", "saved_s")
    AGREEMENT_FIELD_NUMBER: _ClassVar[int]
    SHARES_FIELD_NUMBER: _ClassVar[int]
    SAVED_S_FIELD_NUMBER: _ClassVar[int]
    agreement: Concordance
    shares: _containers.RepeatedCompositeFieldContainer[PairedShare]
    saved_s: _quality_pb2.Estimate
    def __init__(self, agreement: _Optional[_Union[Concordance, _Mapping]] = ..., shares: _Optional[_Iterable[_Union[PairedShare, _Mapping]]] = ..., saved_s: _Optional[_Union[_quality_pb2.Estimate, _Mapping]] = ...) -> None: ...

class PairedShare(_message.Message):
    __slots__ = ("measure", "slides", "assisted", "unassisted", "p")
    MEASURE_FIELD_NUMBER: _ClassVar[int]
    SLIDES_FIELD_NUMBER: _ClassVar[int]
    ASSISTED_FIELD_NUMBER: _ClassVar[int]
    UNASSISTED_FIELD_NUMBER: _ClassVar[int]
    P_FIELD_NUMBER: _ClassVar[int]
    measure: str
    slides: int
    assisted: _quality_pb2.Estimate
    unassisted: _quality_pb2.Estimate
    p: float
    def __init__(self, measure: _Optional[str] = ..., slides: _Optional[int] = ..., assisted: _Optional[_Union[_quality_pb2.Estimate, _Mapping]] = ..., unassisted: _Optional[_Union[_quality_pb2.Estimate, _Mapping]] = ..., p: _Optional[float] = ...) -> None: ...

class ReadingTime(_message.Message):
    __slots__ = ("name", "slides", "median_s", "total_s")
    NAME_FIELD_NUMBER: _ClassVar[int]
    SLIDES_FIELD_NUMBER: _ClassVar[int]
    MEDIAN_S_FIELD_NUMBER: _ClassVar[int]
    TOTAL_S_FIELD_NUMBER: _ClassVar[int]
    name: str
    slides: int
    median_s: _quality_pb2.Estimate
    total_s: float
    def __init__(self, name: _Optional[str] = ..., slides: _Optional[int] = ..., median_s: _Optional[_Union[_quality_pb2.Estimate, _Mapping]] = ..., total_s: _Optional[float] = ...) -> None: ...
