import datetime

from cytotriage.v1 import access_pb2 as _access_pb2
from google.protobuf import timestamp_pb2 as _timestamp_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class GetQualityRequest(_message.Message):
    __slots__ = ("weeks", "since", "until", "time_zone", "max_discordant")
    WEEKS_FIELD_NUMBER: _ClassVar[int]
    SINCE_FIELD_NUMBER: _ClassVar[int]
    UNTIL_FIELD_NUMBER: _ClassVar[int]
    TIME_ZONE_FIELD_NUMBER: _ClassVar[int]
    MAX_DISCORDANT_FIELD_NUMBER: _ClassVar[int]
    weeks: int
    since: str
    until: str
    time_zone: str
    max_discordant: int
    def __init__(self, weeks: _Optional[int] = ..., since: _Optional[str] = ..., until: _Optional[str] = ..., time_zone: _Optional[str] = ..., max_discordant: _Optional[int] = ...) -> None: ...

class GetQualityResponse(_message.Message):
    __slots__ = ("report",)
    REPORT_FIELD_NUMBER: _ClassVar[int]
    report: QualityReport
    def __init__(self, report: _Optional[_Union[QualityReport, _Mapping]] = ...) -> None: ...

class QualityReport(_message.Message):
    __slots__ = ("since", "until", "time_zone", "made_at", "weeks", "agreement", "discordant", "discordances", "to_analysis", "to_report", "open", "scanners", "notes", "methods")
    class MethodsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    SINCE_FIELD_NUMBER: _ClassVar[int]
    UNTIL_FIELD_NUMBER: _ClassVar[int]
    TIME_ZONE_FIELD_NUMBER: _ClassVar[int]
    MADE_AT_FIELD_NUMBER: _ClassVar[int]
    WEEKS_FIELD_NUMBER: _ClassVar[int]
    AGREEMENT_FIELD_NUMBER: _ClassVar[int]
    DISCORDANT_FIELD_NUMBER: _ClassVar[int]
    DISCORDANCES_FIELD_NUMBER: _ClassVar[int]
    TO_ANALYSIS_FIELD_NUMBER: _ClassVar[int]
    TO_REPORT_FIELD_NUMBER: _ClassVar[int]
    OPEN_FIELD_NUMBER: _ClassVar[int]
    SCANNERS_FIELD_NUMBER: _ClassVar[int]
    NOTES_FIELD_NUMBER: _ClassVar[int]
    METHODS_FIELD_NUMBER: _ClassVar[int]
    since: str
    until: str
    time_zone: str
    made_at: _timestamp_pb2.Timestamp
    weeks: _containers.RepeatedScalarFieldContainer[str]
    agreement: _containers.RepeatedCompositeFieldContainer[ReaderAgreement]
    discordant: _containers.RepeatedCompositeFieldContainer[DiscordantCase]
    discordances: _containers.RepeatedCompositeFieldContainer[Discordance]
    to_analysis: Turnaround
    to_report: Turnaround
    open: _containers.RepeatedCompositeFieldContainer[OpenCases]
    scanners: _containers.RepeatedCompositeFieldContainer[ScannerCharts]
    notes: _containers.RepeatedScalarFieldContainer[str]
    methods: _containers.ScalarMap[str, str]
    def __init__(self, since: _Optional[str] = ..., until: _Optional[str] = ..., time_zone: _Optional[str] = ..., made_at: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., weeks: _Optional[_Iterable[str]] = ..., agreement: _Optional[_Iterable[_Union[ReaderAgreement, _Mapping]]] = ..., discordant: _Optional[_Iterable[_Union[DiscordantCase, _Mapping]]] = ..., discordances: _Optional[_Iterable[_Union[Discordance, _Mapping]]] = ..., to_analysis: _Optional[_Union[Turnaround, _Mapping]] = ..., to_report: _Optional[_Union[Turnaround, _Mapping]] = ..., open: _Optional[_Iterable[_Union[OpenCases, _Mapping]]] = ..., scanners: _Optional[_Iterable[_Union[ScannerCharts, _Mapping]]] = ..., notes: _Optional[_Iterable[str]] = ..., methods: _Optional[_Mapping[str, str]] = ...) -> None: ...

class Estimate(_message.Message):
    __slots__ = ("estimate", "low", "high")
    ESTIMATE_FIELD_NUMBER: _ClassVar[int]
    LOW_FIELD_NUMBER: _ClassVar[int]
    HIGH_FIELD_NUMBER: _ClassVar[int]
    estimate: float
    low: float
    high: float
    def __init__(self, estimate: _Optional[float] = ..., low: _Optional[float] = ..., high: _Optional[float] = ...) -> None: ...

class ReaderAgreement(_message.Message):
    __slots__ = ("kind", "reader", "cases", "observed", "kappa", "only_other_positive", "only_reader_positive", "one_unsatisfactory")
    KIND_FIELD_NUMBER: _ClassVar[int]
    READER_FIELD_NUMBER: _ClassVar[int]
    CASES_FIELD_NUMBER: _ClassVar[int]
    OBSERVED_FIELD_NUMBER: _ClassVar[int]
    KAPPA_FIELD_NUMBER: _ClassVar[int]
    ONLY_OTHER_POSITIVE_FIELD_NUMBER: _ClassVar[int]
    ONLY_READER_POSITIVE_FIELD_NUMBER: _ClassVar[int]
    ONE_UNSATISFACTORY_FIELD_NUMBER: _ClassVar[int]
    kind: str
    reader: str
    cases: int
    observed: Estimate
    kappa: Estimate
    only_other_positive: int
    only_reader_positive: int
    one_unsatisfactory: int
    def __init__(self, kind: _Optional[str] = ..., reader: _Optional[str] = ..., cases: _Optional[int] = ..., observed: _Optional[_Union[Estimate, _Mapping]] = ..., kappa: _Optional[_Union[Estimate, _Mapping]] = ..., only_other_positive: _Optional[int] = ..., only_reader_positive: _Optional[int] = ..., one_unsatisfactory: _Optional[int] = ...) -> None: ...

class DiscordantCase(_message.Message):
    __slots__ = ("case_id", "accession", "machine_call", "call", "reader", "blinded", "signed_at", "second_reader", "second_call", "latest_call", "to_read_again")
    CASE_ID_FIELD_NUMBER: _ClassVar[int]
    ACCESSION_FIELD_NUMBER: _ClassVar[int]
    MACHINE_CALL_FIELD_NUMBER: _ClassVar[int]
    CALL_FIELD_NUMBER: _ClassVar[int]
    READER_FIELD_NUMBER: _ClassVar[int]
    BLINDED_FIELD_NUMBER: _ClassVar[int]
    SIGNED_AT_FIELD_NUMBER: _ClassVar[int]
    SECOND_READER_FIELD_NUMBER: _ClassVar[int]
    SECOND_CALL_FIELD_NUMBER: _ClassVar[int]
    LATEST_CALL_FIELD_NUMBER: _ClassVar[int]
    TO_READ_AGAIN_FIELD_NUMBER: _ClassVar[int]
    case_id: int
    accession: str
    machine_call: str
    call: str
    reader: str
    blinded: bool
    signed_at: _timestamp_pb2.Timestamp
    second_reader: str
    second_call: str
    latest_call: str
    to_read_again: bool
    def __init__(self, case_id: _Optional[int] = ..., accession: _Optional[str] = ..., machine_call: _Optional[str] = ..., call: _Optional[str] = ..., reader: _Optional[str] = ..., blinded: _Optional[bool] = ..., signed_at: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., second_reader: _Optional[str] = ..., second_call: _Optional[str] = ..., latest_call: _Optional[str] = ..., to_read_again: _Optional[bool] = ...) -> None: ...

class Discordance(_message.Message):
    __slots__ = ("machine_call", "call", "cases", "to_read_again")
    MACHINE_CALL_FIELD_NUMBER: _ClassVar[int]
    CALL_FIELD_NUMBER: _ClassVar[int]
    CASES_FIELD_NUMBER: _ClassVar[int]
    TO_READ_AGAIN_FIELD_NUMBER: _ClassVar[int]
    machine_call: str
    call: str
    cases: int
    to_read_again: int
    def __init__(self, machine_call: _Optional[str] = ..., call: _Optional[str] = ..., cases: _Optional[int] = ..., to_read_again: _Optional[int] = ...) -> None: ...

class Turnaround(_message.Message):
    __slots__ = ("finished", "unfinished", "median_s", "p90_s")
    FINISHED_FIELD_NUMBER: _ClassVar[int]
    UNFINISHED_FIELD_NUMBER: _ClassVar[int]
    MEDIAN_S_FIELD_NUMBER: _ClassVar[int]
    P90_S_FIELD_NUMBER: _ClassVar[int]
    finished: int
    unfinished: int
    median_s: float
    p90_s: float
    def __init__(self, finished: _Optional[int] = ..., unfinished: _Optional[int] = ..., median_s: _Optional[float] = ..., p90_s: _Optional[float] = ...) -> None: ...

class OpenCases(_message.Message):
    __slots__ = ("status", "cases", "longest_s")
    STATUS_FIELD_NUMBER: _ClassVar[int]
    CASES_FIELD_NUMBER: _ClassVar[int]
    LONGEST_S_FIELD_NUMBER: _ClassVar[int]
    status: str
    cases: int
    longest_s: float
    def __init__(self, status: _Optional[str] = ..., cases: _Optional[int] = ..., longest_s: _Optional[float] = ...) -> None: ...

class ScannerCharts(_message.Message):
    __slots__ = ("scanner", "by_hand", "scans", "charts", "lots")
    SCANNER_FIELD_NUMBER: _ClassVar[int]
    BY_HAND_FIELD_NUMBER: _ClassVar[int]
    SCANS_FIELD_NUMBER: _ClassVar[int]
    CHARTS_FIELD_NUMBER: _ClassVar[int]
    LOTS_FIELD_NUMBER: _ClassVar[int]
    scanner: str
    by_hand: bool
    scans: int
    charts: _containers.RepeatedCompositeFieldContainer[WeeklyChart]
    lots: _containers.RepeatedCompositeFieldContainer[ReagentLot]
    def __init__(self, scanner: _Optional[str] = ..., by_hand: _Optional[bool] = ..., scans: _Optional[int] = ..., charts: _Optional[_Iterable[_Union[WeeklyChart, _Mapping]]] = ..., lots: _Optional[_Iterable[_Union[ReagentLot, _Mapping]]] = ...) -> None: ...

class ReagentLot(_message.Message):
    __slots__ = ("lot", "first_week", "last_week", "scans", "brown_density", "red_density")
    LOT_FIELD_NUMBER: _ClassVar[int]
    FIRST_WEEK_FIELD_NUMBER: _ClassVar[int]
    LAST_WEEK_FIELD_NUMBER: _ClassVar[int]
    SCANS_FIELD_NUMBER: _ClassVar[int]
    BROWN_DENSITY_FIELD_NUMBER: _ClassVar[int]
    RED_DENSITY_FIELD_NUMBER: _ClassVar[int]
    lot: str
    first_week: str
    last_week: str
    scans: int
    brown_density: float
    red_density: float
    def __init__(self, lot: _Optional[str] = ..., first_week: _Optional[str] = ..., last_week: _Optional[str] = ..., scans: _Optional[int] = ..., brown_density: _Optional[float] = ..., red_density: _Optional[float] = ...) -> None: ...

class WeeklyChart(_message.Message):
    __slots__ = ("measure", "title", "is_share", "centre", "points")
    MEASURE_FIELD_NUMBER: _ClassVar[int]
    TITLE_FIELD_NUMBER: _ClassVar[int]
    IS_SHARE_FIELD_NUMBER: _ClassVar[int]
    CENTRE_FIELD_NUMBER: _ClassVar[int]
    POINTS_FIELD_NUMBER: _ClassVar[int]
    measure: str
    title: str
    is_share: bool
    centre: float
    points: _containers.RepeatedCompositeFieldContainer[WeeklyPoint]
    def __init__(self, measure: _Optional[str] = ..., title: _Optional[str] = ..., is_share: _Optional[bool] = ..., centre: _Optional[float] = ..., points: _Optional[_Iterable[_Union[WeeklyPoint, _Mapping]]] = ...) -> None: ...

class WeeklyPoint(_message.Message):
    __slots__ = ("scans", "events", "value", "low", "high", "signal")
    SCANS_FIELD_NUMBER: _ClassVar[int]
    EVENTS_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    LOW_FIELD_NUMBER: _ClassVar[int]
    HIGH_FIELD_NUMBER: _ClassVar[int]
    SIGNAL_FIELD_NUMBER: _ClassVar[int]
    scans: int
    events: int
    value: float
    low: float
    high: float
    signal: str
    def __init__(self, scans: _Optional[int] = ..., events: _Optional[int] = ..., value: _Optional[float] = ..., low: _Optional[float] = ..., high: _Optional[float] = ..., signal: _Optional[str] = ...) -> None: ...
