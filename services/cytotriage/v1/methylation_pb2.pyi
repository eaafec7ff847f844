import datetime

from cytotriage.v1 import access_pb2 as _access_pb2
from google.protobuf import timestamp_pb2 as _timestamp_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class MethylationModel(_message.Message):
    __slots__ = ("name", "digest", "outcome", "assay", "scale", "link", "cutoff", "markers", "source", "trained_on", "validated_on", "simulated", "notice")
    NAME_FIELD_NUMBER: _ClassVar[int]
    DIGEST_FIELD_NUMBER: _ClassVar[int]
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    ASSAY_FIELD_NUMBER: _ClassVar[int]
    SCALE_FIELD_NUMBER: _ClassVar[int]
    LINK_FIELD_NUMBER: _ClassVar[int]
    CUTOFF_FIELD_NUMBER: _ClassVar[int]
    MARKERS_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    TRAINED_ON_FIELD_NUMBER: _ClassVar[int]
    VALIDATED_ON_FIELD_NUMBER: _ClassVar[int]
    SIMULATED_FIELD_NUMBER: _ClassVar[int]
    NOTICE_FIELD_NUMBER: _ClassVar[int]
    name: str
    digest: str
    outcome: str
    assay: str
    scale: str
    link: str
    cutoff: float
    markers: int
    source: str
    trained_on: str
    validated_on: str
    simulated: bool
    notice: str
    def __init__(self, name: _Optional[str] = ..., digest: _Optional[str] = ..., outcome: _Optional[str] = ..., assay: _Optional[str] = ..., scale: _Optional[str] = ..., link: _Optional[str] = ..., cutoff: _Optional[float] = ..., markers: _Optional[int] = ..., source: _Optional[str] = ..., trained_on: _Optional[str] = ..., validated_on: _Optional[str] = ..., simulated: _Optional[bool] = ..., notice: _Optional[str] = ...) -> None: ...

class Remark(_message.Message):
    __slots__ = ("code", "message")
    CODE_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    code: str
    message: str
    def __init__(self, code: _Optional[str] = ..., message: _Optional[str] = ...) -> None: ...

class SampleScore(_message.Message):
    __slots__ = ("sample", "score", "call", "reasons", "flags", "leaf", "intercept", "contributions", "coverage", "immune_fraction")
    class ContributionsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    SAMPLE_FIELD_NUMBER: _ClassVar[int]
    SCORE_FIELD_NUMBER: _ClassVar[int]
    CALL_FIELD_NUMBER: _ClassVar[int]
    REASONS_FIELD_NUMBER: _ClassVar[int]
    FLAGS_FIELD_NUMBER: _ClassVar[int]
    LEAF_FIELD_NUMBER: _ClassVar[int]
    INTERCEPT_FIELD_NUMBER: _ClassVar[int]
    CONTRIBUTIONS_FIELD_NUMBER: _ClassVar[int]
    COVERAGE_FIELD_NUMBER: _ClassVar[int]
    IMMUNE_FRACTION_FIELD_NUMBER: _ClassVar[int]
    sample: str
    score: float
    call: str
    reasons: _containers.RepeatedCompositeFieldContainer[Remark]
    flags: _containers.RepeatedCompositeFieldContainer[Remark]
    leaf: str
    intercept: float
    contributions: _containers.ScalarMap[str, float]
    coverage: float
    immune_fraction: float
    def __init__(self, sample: _Optional[str] = ..., score: _Optional[float] = ..., call: _Optional[str] = ..., reasons: _Optional[_Iterable[_Union[Remark, _Mapping]]] = ..., flags: _Optional[_Iterable[_Union[Remark, _Mapping]]] = ..., leaf: _Optional[str] = ..., intercept: _Optional[float] = ..., contributions: _Optional[_Mapping[str, float]] = ..., coverage: _Optional[float] = ..., immune_fraction: _Optional[float] = ...) -> None: ...

class MethylationResult(_message.Message):
    __slots__ = ("id", "plate_id", "model", "score", "values", "attached_by", "attached_at", "reason", "withdrawal")
    class ValuesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    ID_FIELD_NUMBER: _ClassVar[int]
    PLATE_ID_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    SCORE_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    ATTACHED_BY_FIELD_NUMBER: _ClassVar[int]
    ATTACHED_AT_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    WITHDRAWAL_FIELD_NUMBER: _ClassVar[int]
    id: int
    plate_id: int
    model: MethylationModel
    score: SampleScore
    values: _containers.ScalarMap[str, float]
    attached_by: str
    attached_at: _timestamp_pb2.Timestamp
    reason: str
    withdrawal: Withdrawal
    def __init__(self, id: _Optional[int] = ..., plate_id: _Optional[int] = ..., model: _Optional[_Union[MethylationModel, _Mapping]] = ..., score: _Optional[_Union[SampleScore, _Mapping]] = ..., values: _Optional[_Mapping[str, float]] = ..., attached_by: _Optional[str] = ..., attached_at: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., reason: _Optional[str] = ..., withdrawal: _Optional[_Union[Withdrawal, _Mapping]] = ...) -> None: ...

class Withdrawal(_message.Message):
    __slots__ = ("withdrawn_by", "withdrawn_at", "reason")
    WITHDRAWN_BY_FIELD_NUMBER: _ClassVar[int]
    WITHDRAWN_AT_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    withdrawn_by: str
    withdrawn_at: _timestamp_pb2.Timestamp
    reason: str
    def __init__(self, withdrawn_by: _Optional[str] = ..., withdrawn_at: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., reason: _Optional[str] = ...) -> None: ...

class SampleValues(_message.Message):
    __slots__ = ("sample", "values")
    class ValuesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    SAMPLE_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    sample: str
    values: _containers.ScalarMap[str, float]
    def __init__(self, sample: _Optional[str] = ..., values: _Optional[_Mapping[str, float]] = ...) -> None: ...

class NamedFile(_message.Message):
    __slots__ = ("name", "content")
    NAME_FIELD_NUMBER: _ClassVar[int]
    CONTENT_FIELD_NUMBER: _ClassVar[int]
    name: str
    content: bytes
    def __init__(self, name: _Optional[str] = ..., content: _Optional[bytes] = ...) -> None: ...

class FileReading(_message.Message):
    __slots__ = ("plate_map", "columns", "roles", "quantities", "sheet", "decimal_mark", "omit", "not_amplified")
    class ColumnsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class RolesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class QuantitiesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    PLATE_MAP_FIELD_NUMBER: _ClassVar[int]
    COLUMNS_FIELD_NUMBER: _ClassVar[int]
    ROLES_FIELD_NUMBER: _ClassVar[int]
    QUANTITIES_FIELD_NUMBER: _ClassVar[int]
    SHEET_FIELD_NUMBER: _ClassVar[int]
    DECIMAL_MARK_FIELD_NUMBER: _ClassVar[int]
    OMIT_FIELD_NUMBER: _ClassVar[int]
    NOT_AMPLIFIED_FIELD_NUMBER: _ClassVar[int]
    plate_map: NamedFile
    columns: _containers.ScalarMap[str, str]
    roles: _containers.ScalarMap[str, str]
    quantities: _containers.ScalarMap[str, float]
    sheet: str
    decimal_mark: str
    omit: _containers.RepeatedScalarFieldContainer[str]
    not_amplified: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, plate_map: _Optional[_Union[NamedFile, _Mapping]] = ..., columns: _Optional[_Mapping[str, str]] = ..., roles: _Optional[_Mapping[str, str]] = ..., quantities: _Optional[_Mapping[str, float]] = ..., sheet: _Optional[str] = ..., decimal_mark: _Optional[str] = ..., omit: _Optional[_Iterable[str]] = ..., not_amplified: _Optional[_Iterable[str]] = ...) -> None: ...

class PlateSummary(_message.Message):
    __slots__ = ("id", "file_name", "model", "uploaded_by", "uploaded_at", "samples", "attached", "status")
    ID_FIELD_NUMBER: _ClassVar[int]
    FILE_NAME_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    UPLOADED_BY_FIELD_NUMBER: _ClassVar[int]
    UPLOADED_AT_FIELD_NUMBER: _ClassVar[int]
    SAMPLES_FIELD_NUMBER: _ClassVar[int]
    ATTACHED_FIELD_NUMBER: _ClassVar[int]
    STATUS_FIELD_NUMBER: _ClassVar[int]
    id: int
    file_name: str
    model: MethylationModel
    uploaded_by: str
    uploaded_at: _timestamp_pb2.Timestamp
    samples: int
    attached: int
    status: str
    def __init__(self, id: _Optional[int] = ..., file_name: _Optional[str] = ..., model: _Optional[_Union[MethylationModel, _Mapping]] = ..., uploaded_by: _Optional[str] = ..., uploaded_at: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., samples: _Optional[int] = ..., attached: _Optional[int] = ..., status: _Optional[str] = ...) -> None: ...

class ScoredPlate(_message.Message):
    __slots__ = ("format_version", "runs", "samples", "readings_sha256", "file_sha256", "software_version")
    FORMAT_VERSION_FIELD_NUMBER: _ClassVar[int]
    RUNS_FIELD_NUMBER: _ClassVar[int]
    SAMPLES_FIELD_NUMBER: _ClassVar[int]
    READINGS_SHA256_FIELD_NUMBER: _ClassVar[int]
    FILE_SHA256_FIELD_NUMBER: _ClassVar[int]
    SOFTWARE_VERSION_FIELD_NUMBER: _ClassVar[int]
    format_version: int
    runs: _containers.RepeatedCompositeFieldContainer[PlateRun]
    samples: _containers.RepeatedCompositeFieldContainer[PlateSample]
    readings_sha256: str
    file_sha256: str
    software_version: str
    def __init__(self, format_version: _Optional[int] = ..., runs: _Optional[_Iterable[_Union[PlateRun, _Mapping]]] = ..., samples: _Optional[_Iterable[_Union[PlateSample, _Mapping]]] = ..., readings_sha256: _Optional[str] = ..., file_sha256: _Optional[str] = ..., software_version: _Optional[str] = ...) -> None: ...

class PlateRun(_message.Message):
    __slots__ = ("name", "status", "remarks", "controls", "wells")
    NAME_FIELD_NUMBER: _ClassVar[int]
    STATUS_FIELD_NUMBER: _ClassVar[int]
    REMARKS_FIELD_NUMBER: _ClassVar[int]
    CONTROLS_FIELD_NUMBER: _ClassVar[int]
    WELLS_FIELD_NUMBER: _ClassVar[int]
    name: str
    status: str
    remarks: _containers.RepeatedCompositeFieldContainer[Remark]
    controls: _containers.RepeatedCompositeFieldContainer[ControlCheck]
    wells: _containers.RepeatedCompositeFieldContainer[Well]
    def __init__(self, name: _Optional[str] = ..., status: _Optional[str] = ..., remarks: _Optional[_Iterable[_Union[Remark, _Mapping]]] = ..., controls: _Optional[_Iterable[_Union[ControlCheck, _Mapping]]] = ..., wells: _Optional[_Iterable[_Union[Well, _Mapping]]] = ...) -> None: ...

class ControlCheck(_message.Message):
    __slots__ = ("sample", "role", "marker", "passed", "message")
    SAMPLE_FIELD_NUMBER: _ClassVar[int]
    ROLE_FIELD_NUMBER: _ClassVar[int]
    MARKER_FIELD_NUMBER: _ClassVar[int]
    PASSED_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    sample: str
    role: str
    marker: str
    passed: bool
    message: str
    def __init__(self, sample: _Optional[str] = ..., role: _Optional[str] = ..., marker: _Optional[str] = ..., passed: _Optional[bool] = ..., message: _Optional[str] = ...) -> None: ...

class Well(_message.Message):
    __slots__ = ("position", "sample", "marker", "role", "ct", "omitted")
    POSITION_FIELD_NUMBER: _ClassVar[int]
    SAMPLE_FIELD_NUMBER: _ClassVar[int]
    MARKER_FIELD_NUMBER: _ClassVar[int]
    ROLE_FIELD_NUMBER: _ClassVar[int]
    CT_FIELD_NUMBER: _ClassVar[int]
    OMITTED_FIELD_NUMBER: _ClassVar[int]
    position: str
    sample: str
    marker: str
    role: str
    ct: float
    omitted: bool
    def __init__(self, position: _Optional[str] = ..., sample: _Optional[str] = ..., marker: _Optional[str] = ..., role: _Optional[str] = ..., ct: _Optional[float] = ..., omitted: _Optional[bool] = ...) -> None: ...

class PlateSample(_message.Message):
    __slots__ = ("score", "values", "wells")
    class ValuesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    SCORE_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    WELLS_FIELD_NUMBER: _ClassVar[int]
    score: SampleScore
    values: _containers.ScalarMap[str, float]
    wells: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, score: _Optional[_Union[SampleScore, _Mapping]] = ..., values: _Optional[_Mapping[str, float]] = ..., wells: _Optional[_Iterable[str]] = ...) -> None: ...

class Match(_message.Message):
    __slots__ = ("sample", "state", "case_id", "accession", "case_status", "result_id", "warns", "dismissed")
    SAMPLE_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    CASE_ID_FIELD_NUMBER: _ClassVar[int]
    ACCESSION_FIELD_NUMBER: _ClassVar[int]
    CASE_STATUS_FIELD_NUMBER: _ClassVar[int]
    RESULT_ID_FIELD_NUMBER: _ClassVar[int]
    WARNS_FIELD_NUMBER: _ClassVar[int]
    DISMISSED_FIELD_NUMBER: _ClassVar[int]
    sample: str
    state: str
    case_id: int
    accession: str
    case_status: str
    result_id: int
    warns: bool
    dismissed: bool
    def __init__(self, sample: _Optional[str] = ..., state: _Optional[str] = ..., case_id: _Optional[int] = ..., accession: _Optional[str] = ..., case_status: _Optional[str] = ..., result_id: _Optional[int] = ..., warns: _Optional[bool] = ..., dismissed: _Optional[bool] = ...) -> None: ...

class ListModelsRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ListModelsResponse(_message.Message):
    __slots__ = ("models", "plates_in_use")
    MODELS_FIELD_NUMBER: _ClassVar[int]
    PLATES_IN_USE_FIELD_NUMBER: _ClassVar[int]
    models: _containers.RepeatedCompositeFieldContainer[MethylationModel]
    plates_in_use: bool
    def __init__(self, models: _Optional[_Iterable[_Union[MethylationModel, _Mapping]]] = ..., plates_in_use: _Optional[bool] = ...) -> None: ...

class ScoreSamplesRequest(_message.Message):
    __slots__ = ("model", "scale", "samples")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    SCALE_FIELD_NUMBER: _ClassVar[int]
    SAMPLES_FIELD_NUMBER: _ClassVar[int]
    model: str
    scale: str
    samples: _containers.RepeatedCompositeFieldContainer[SampleValues]
    def __init__(self, model: _Optional[str] = ..., scale: _Optional[str] = ..., samples: _Optional[_Iterable[_Union[SampleValues, _Mapping]]] = ...) -> None: ...

class ScoreSamplesResponse(_message.Message):
    __slots__ = ("model", "scores")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    SCORES_FIELD_NUMBER: _ClassVar[int]
    model: MethylationModel
    scores: _containers.RepeatedCompositeFieldContainer[SampleScore]
    def __init__(self, model: _Optional[_Union[MethylationModel, _Mapping]] = ..., scores: _Optional[_Iterable[_Union[SampleScore, _Mapping]]] = ...) -> None: ...

class ScoreFileRequest(_message.Message):
    __slots__ = ("model", "file", "reading", "array_scale")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    FILE_FIELD_NUMBER: _ClassVar[int]
    READING_FIELD_NUMBER: _ClassVar[int]
    ARRAY_SCALE_FIELD_NUMBER: _ClassVar[int]
    model: str
    file: NamedFile
    reading: FileReading
    array_scale: str
    def __init__(self, model: _Optional[str] = ..., file: _Optional[_Union[NamedFile, _Mapping]] = ..., reading: _Optional[_Union[FileReading, _Mapping]] = ..., array_scale: _Optional[str] = ...) -> None: ...

class ScoreFileResponse(_message.Message):
    __slots__ = ("model", "scores")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    SCORES_FIELD_NUMBER: _ClassVar[int]
    model: MethylationModel
    scores: _containers.RepeatedCompositeFieldContainer[SampleScore]
    def __init__(self, model: _Optional[_Union[MethylationModel, _Mapping]] = ..., scores: _Optional[_Iterable[_Union[SampleScore, _Mapping]]] = ...) -> None: ...

class UploadPlateRequest(_message.Message):
    __slots__ = ("model", "file", "reading")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    FILE_FIELD_NUMBER: _ClassVar[int]
    READING_FIELD_NUMBER: _ClassVar[int]
    model: str
    file: NamedFile
    reading: FileReading
    def __init__(self, model: _Optional[str] = ..., file: _Optional[_Union[NamedFile, _Mapping]] = ..., reading: _Optional[_Union[FileReading, _Mapping]] = ...) -> None: ...

class UploadPlateResponse(_message.Message):
    __slots__ = ("plate_id", "new")
    PLATE_ID_FIELD_NUMBER: _ClassVar[int]
    NEW_FIELD_NUMBER: _ClassVar[int]
    plate_id: int
    new: bool
    def __init__(self, plate_id: _Optional[int] = ..., new: _Optional[bool] = ...) -> None: ...

class ListPlatesRequest(_message.Message):
    __slots__ = ("page_size", "page_token")
    PAGE_SIZE_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    page_size: int
    page_token: str
    def __init__(self, page_size: _Optional[int] = ..., page_token: _Optional[str] = ...) -> None: ...

class ListPlatesResponse(_message.Message):
    __slots__ = ("plates", "next_page_token")
    PLATES_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    plates: _containers.RepeatedCompositeFieldContainer[PlateSummary]
    next_page_token: str
    def __init__(self, plates: _Optional[_Iterable[_Union[PlateSummary, _Mapping]]] = ..., next_page_token: _Optional[str] = ...) -> None: ...

class GetPlateRequest(_message.Message):
    __slots__ = ("plate_id",)
    PLATE_ID_FIELD_NUMBER: _ClassVar[int]
    plate_id: int
    def __init__(self, plate_id: _Optional[int] = ...) -> None: ...

class GetPlateResponse(_message.Message):
    __slots__ = ("summary", "plate", "matches", "can_open_cases")
    SUMMARY_FIELD_NUMBER: _ClassVar[int]
    PLATE_FIELD_NUMBER: _ClassVar[int]
    MATCHES_FIELD_NUMBER: _ClassVar[int]
    CAN_OPEN_CASES_FIELD_NUMBER: _ClassVar[int]
    summary: PlateSummary
    plate: ScoredPlate
    matches: _containers.RepeatedCompositeFieldContainer[Match]
    can_open_cases: bool
    def __init__(self, summary: _Optional[_Union[PlateSummary, _Mapping]] = ..., plate: _Optional[_Union[ScoredPlate, _Mapping]] = ..., matches: _Optional[_Iterable[_Union[Match, _Mapping]]] = ..., can_open_cases: _Optional[bool] = ...) -> None: ...

class AttachPlateRequest(_message.Message):
    __slots__ = ("plate_id", "samples", "self_collected", "reason")
    PLATE_ID_FIELD_NUMBER: _ClassVar[int]
    SAMPLES_FIELD_NUMBER: _ClassVar[int]
    SELF_COLLECTED_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    plate_id: int
    samples: _containers.RepeatedScalarFieldContainer[str]
    self_collected: _containers.RepeatedScalarFieldContainer[str]
    reason: str
    def __init__(self, plate_id: _Optional[int] = ..., samples: _Optional[_Iterable[str]] = ..., self_collected: _Optional[_Iterable[str]] = ..., reason: _Optional[str] = ...) -> None: ...

class AttachPlateResponse(_message.Message):
    __slots__ = ("attached",)
    ATTACHED_FIELD_NUMBER: _ClassVar[int]
    attached: int
    def __init__(self, attached: _Optional[int] = ...) -> None: ...

class DismissPositiveRequest(_message.Message):
    __slots__ = ("plate_id", "sample", "reason")
    PLATE_ID_FIELD_NUMBER: _ClassVar[int]
    SAMPLE_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    plate_id: int
    sample: str
    reason: str
    def __init__(self, plate_id: _Optional[int] = ..., sample: _Optional[str] = ..., reason: _Optional[str] = ...) -> None: ...

class DismissPositiveResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class WithdrawResultsRequest(_message.Message):
    __slots__ = ("result_ids", "reason")
    RESULT_IDS_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    result_ids: _containers.RepeatedScalarFieldContainer[int]
    reason: str
    def __init__(self, result_ids: _Optional[_Iterable[int]] = ..., reason: _Optional[str] = ...) -> None: ...

class WithdrawResultsResponse(_message.Message):
    __slots__ = ("withdrawn",)
    WITHDRAWN_FIELD_NUMBER: _ClassVar[int]
    withdrawn: int
    def __init__(self, withdrawn: _Optional[int] = ...) -> None: ...
