import datetime

from cytotriage.v1 import access_pb2 as _access_pb2
from google.protobuf import timestamp_pb2 as _timestamp_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Tally(_message.Message):
    __slots__ = ("day", "time_zone", "steps", "reviewers", "methylation_cases")
    DAY_FIELD_NUMBER: _ClassVar[int]
    TIME_ZONE_FIELD_NUMBER: _ClassVar[int]
    STEPS_FIELD_NUMBER: _ClassVar[int]
    REVIEWERS_FIELD_NUMBER: _ClassVar[int]
    METHYLATION_CASES_FIELD_NUMBER: _ClassVar[int]
    day: str
    time_zone: str
    steps: _containers.RepeatedCompositeFieldContainer[TallyStep]
    reviewers: _containers.RepeatedCompositeFieldContainer[Workload]
    methylation_cases: int
    def __init__(self, day: _Optional[str] = ..., time_zone: _Optional[str] = ..., steps: _Optional[_Iterable[_Union[TallyStep, _Mapping]]] = ..., reviewers: _Optional[_Iterable[_Union[Workload, _Mapping]]] = ..., methylation_cases: _Optional[int] = ...) -> None: ...

class TallyStep(_message.Message):
    __slots__ = ("step", "done", "missing", "cases")
    STEP_FIELD_NUMBER: _ClassVar[int]
    DONE_FIELD_NUMBER: _ClassVar[int]
    MISSING_FIELD_NUMBER: _ClassVar[int]
    CASES_FIELD_NUMBER: _ClassVar[int]
    step: str
    done: int
    missing: int
    cases: _containers.RepeatedCompositeFieldContainer[MissingCase]
    def __init__(self, step: _Optional[str] = ..., done: _Optional[int] = ..., missing: _Optional[int] = ..., cases: _Optional[_Iterable[_Union[MissingCase, _Mapping]]] = ...) -> None: ...

class MissingCase(_message.Message):
    __slots__ = ("case_id", "name", "reason", "since")
    CASE_ID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    SINCE_FIELD_NUMBER: _ClassVar[int]
    case_id: int
    name: str
    reason: str
    since: _timestamp_pb2.Timestamp
    def __init__(self, case_id: _Optional[int] = ..., name: _Optional[str] = ..., reason: _Optional[str] = ..., since: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ...) -> None: ...

class Workload(_message.Message):
    __slots__ = ("reviewer", "cases", "slides", "first_readings", "second_readings", "countersignatures", "amendments", "first_signed_at", "last_signed_at")
    REVIEWER_FIELD_NUMBER: _ClassVar[int]
    CASES_FIELD_NUMBER: _ClassVar[int]
    SLIDES_FIELD_NUMBER: _ClassVar[int]
    FIRST_READINGS_FIELD_NUMBER: _ClassVar[int]
    SECOND_READINGS_FIELD_NUMBER: _ClassVar[int]
    COUNTERSIGNATURES_FIELD_NUMBER: _ClassVar[int]
    AMENDMENTS_FIELD_NUMBER: _ClassVar[int]
    FIRST_SIGNED_AT_FIELD_NUMBER: _ClassVar[int]
    LAST_SIGNED_AT_FIELD_NUMBER: _ClassVar[int]
    reviewer: str
    cases: int
    slides: int
    first_readings: int
    second_readings: int
    countersignatures: int
    amendments: int
    first_signed_at: _timestamp_pb2.Timestamp
    last_signed_at: _timestamp_pb2.Timestamp
    def __init__(self, reviewer: _Optional[str] = ..., cases: _Optional[int] = ..., slides: _Optional[int] = ..., first_readings: _Optional[int] = ..., second_readings: _Optional[int] = ..., countersignatures: _Optional[int] = ..., amendments: _Optional[int] = ..., first_signed_at: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., last_signed_at: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ...) -> None: ...

class Delivery(_message.Message):
    __slots__ = ("id", "channel", "case_id", "accession", "report_number", "state", "attempts", "problem", "remark", "control_id", "released_at", "delivered_at", "can_resend")
    ID_FIELD_NUMBER: _ClassVar[int]
    CHANNEL_FIELD_NUMBER: _ClassVar[int]
    CASE_ID_FIELD_NUMBER: _ClassVar[int]
    ACCESSION_FIELD_NUMBER: _ClassVar[int]
    REPORT_NUMBER_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    ATTEMPTS_FIELD_NUMBER: _ClassVar[int]
    PROBLEM_FIELD_NUMBER: _ClassVar[int]
    REMARK_FIELD_NUMBER: _ClassVar[int]
    CONTROL_ID_FIELD_NUMBER: _ClassVar[int]
    RELEASED_AT_FIELD_NUMBER: _ClassVar[int]
    DELIVERED_AT_FIELD_NUMBER: _ClassVar[int]
    CAN_RESEND_FIELD_NUMBER: _ClassVar[int]
    id: int
    channel: str
    case_id: int
    accession: str
    report_number: int
    state: str
    attempts: int
    problem: str
    remark: str
    control_id: str
    released_at: _timestamp_pb2.Timestamp
    delivered_at: _timestamp_pb2.Timestamp
    can_resend: bool
    def __init__(self, id: _Optional[int] = ..., channel: _Optional[str] = ..., case_id: _Optional[int] = ..., accession: _Optional[str] = ..., report_number: _Optional[int] = ..., state: _Optional[str] = ..., attempts: _Optional[int] = ..., problem: _Optional[str] = ..., remark: _Optional[str] = ..., control_id: _Optional[str] = ..., released_at: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., delivered_at: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., can_resend: _Optional[bool] = ...) -> None: ...

class Channel(_message.Message):
    __slots__ = ("name", "switched_on", "undelivered", "stopped")
    NAME_FIELD_NUMBER: _ClassVar[int]
    SWITCHED_ON_FIELD_NUMBER: _ClassVar[int]
    UNDELIVERED_FIELD_NUMBER: _ClassVar[int]
    STOPPED_FIELD_NUMBER: _ClassVar[int]
    name: str
    switched_on: bool
    undelivered: int
    stopped: int
    def __init__(self, name: _Optional[str] = ..., switched_on: _Optional[bool] = ..., undelivered: _Optional[int] = ..., stopped: _Optional[int] = ...) -> None: ...

class DisputedCase(_message.Message):
    __slots__ = ("case_id", "accession", "orders", "delivered")
    CASE_ID_FIELD_NUMBER: _ClassVar[int]
    ACCESSION_FIELD_NUMBER: _ClassVar[int]
    ORDERS_FIELD_NUMBER: _ClassVar[int]
    DELIVERED_FIELD_NUMBER: _ClassVar[int]
    case_id: int
    accession: str
    orders: _containers.RepeatedCompositeFieldContainer[PatientOrder]
    delivered: bool
    def __init__(self, case_id: _Optional[int] = ..., accession: _Optional[str] = ..., orders: _Optional[_Iterable[_Union[PatientOrder, _Mapping]]] = ..., delivered: _Optional[bool] = ...) -> None: ...

class PatientOrder(_message.Message):
    __slots__ = ("id", "patient", "placer_number", "state", "received_at")
    ID_FIELD_NUMBER: _ClassVar[int]
    PATIENT_FIELD_NUMBER: _ClassVar[int]
    PLACER_NUMBER_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    RECEIVED_AT_FIELD_NUMBER: _ClassVar[int]
    id: int
    patient: str
    placer_number: str
    state: str
    received_at: _timestamp_pb2.Timestamp
    def __init__(self, id: _Optional[int] = ..., patient: _Optional[str] = ..., placer_number: _Optional[str] = ..., state: _Optional[str] = ..., received_at: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ...) -> None: ...

class RefusedOrder(_message.Message):
    __slots__ = ("control_id", "problem", "refused_at")
    CONTROL_ID_FIELD_NUMBER: _ClassVar[int]
    PROBLEM_FIELD_NUMBER: _ClassVar[int]
    REFUSED_AT_FIELD_NUMBER: _ClassVar[int]
    control_id: str
    problem: str
    refused_at: _timestamp_pb2.Timestamp
    def __init__(self, control_id: _Optional[str] = ..., problem: _Optional[str] = ..., refused_at: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ...) -> None: ...

class GetTallyRequest(_message.Message):
    __slots__ = ("day", "max_cases")
    DAY_FIELD_NUMBER: _ClassVar[int]
    MAX_CASES_FIELD_NUMBER: _ClassVar[int]
    day: str
    max_cases: int
    def __init__(self, day: _Optional[str] = ..., max_cases: _Optional[int] = ...) -> None: ...

class GetTallyResponse(_message.Message):
    __slots__ = ("tally",)
    TALLY_FIELD_NUMBER: _ClassVar[int]
    tally: Tally
    def __init__(self, tally: _Optional[_Union[Tally, _Mapping]] = ...) -> None: ...

class ListDeliveriesRequest(_message.Message):
    __slots__ = ("case_id", "max_deliveries")
    CASE_ID_FIELD_NUMBER: _ClassVar[int]
    MAX_DELIVERIES_FIELD_NUMBER: _ClassVar[int]
    case_id: int
    max_deliveries: int
    def __init__(self, case_id: _Optional[int] = ..., max_deliveries: _Optional[int] = ...) -> None: ...

class ListDeliveriesResponse(_message.Message):
    __slots__ = ("deliveries", "channels")
    DELIVERIES_FIELD_NUMBER: _ClassVar[int]
    CHANNELS_FIELD_NUMBER: _ClassVar[int]
    deliveries: _containers.RepeatedCompositeFieldContainer[Delivery]
    channels: _containers.RepeatedCompositeFieldContainer[Channel]
    def __init__(self, deliveries: _Optional[_Iterable[_Union[Delivery, _Mapping]]] = ..., channels: _Optional[_Iterable[_Union[Channel, _Mapping]]] = ...) -> None: ...

class ResendDeliveriesRequest(_message.Message):
    __slots__ = ("id", "channel")
    ID_FIELD_NUMBER: _ClassVar[int]
    CHANNEL_FIELD_NUMBER: _ClassVar[int]
    id: int
    channel: str
    def __init__(self, id: _Optional[int] = ..., channel: _Optional[str] = ...) -> None: ...

class ResendDeliveriesResponse(_message.Message):
    __slots__ = ("count",)
    COUNT_FIELD_NUMBER: _ClassVar[int]
    count: int
    def __init__(self, count: _Optional[int] = ...) -> None: ...

class DiscardDeliveriesRequest(_message.Message):
    __slots__ = ("id", "channel", "reason")
    ID_FIELD_NUMBER: _ClassVar[int]
    CHANNEL_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    id: int
    channel: str
    reason: str
    def __init__(self, id: _Optional[int] = ..., channel: _Optional[str] = ..., reason: _Optional[str] = ...) -> None: ...

class DiscardDeliveriesResponse(_message.Message):
    __slots__ = ("count",)
    COUNT_FIELD_NUMBER: _ClassVar[int]
    count: int
    def __init__(self, count: _Optional[int] = ...) -> None: ...

class ListOrderProblemsRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ListOrderProblemsResponse(_message.Message):
    __slots__ = ("disputes", "refused", "last_order_at")
    DISPUTES_FIELD_NUMBER: _ClassVar[int]
    REFUSED_FIELD_NUMBER: _ClassVar[int]
    LAST_ORDER_AT_FIELD_NUMBER: _ClassVar[int]
    disputes: _containers.RepeatedCompositeFieldContainer[DisputedCase]
    refused: _containers.RepeatedCompositeFieldContainer[RefusedOrder]
    last_order_at: _timestamp_pb2.Timestamp
    def __init__(self, disputes: _Optional[_Iterable[_Union[DisputedCase, _Mapping]]] = ..., refused: _Optional[_Iterable[_Union[RefusedOrder, _Mapping]]] = ..., last_order_at: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ...) -> None: ...

class ChoosePatientRequest(_message.Message):
    __slots__ = ("order_id", "reason")
    ORDER_ID_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    order_id: int
    reason: str
    def __init__(self, order_id: _Optional[int] = ..., reason: _Optional[str] = ...) -> None: ...

class ChoosePatientResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...
