import datetime

from google.protobuf import timestamp_pb2 as _timestamp_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Scan(_message.Message):
    __slots__ = ("scan", "file", "state", "scanner", "accession", "held", "conflicting_accessions", "case_call", "earlier_calls", "duplicate_of", "scanned_at", "received_at", "finished_at", "staining_run", "reagent_lot", "control_status", "is_control", "is_dismissed", "superseded_by", "signed_call")
    SCAN_FIELD_NUMBER: _ClassVar[int]
    FILE_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    SCANNER_FIELD_NUMBER: _ClassVar[int]
    ACCESSION_FIELD_NUMBER: _ClassVar[int]
    HELD_FIELD_NUMBER: _ClassVar[int]
    CONFLICTING_ACCESSIONS_FIELD_NUMBER: _ClassVar[int]
    CASE_CALL_FIELD_NUMBER: _ClassVar[int]
    EARLIER_CALLS_FIELD_NUMBER: _ClassVar[int]
    DUPLICATE_OF_FIELD_NUMBER: _ClassVar[int]
    SCANNED_AT_FIELD_NUMBER: _ClassVar[int]
    RECEIVED_AT_FIELD_NUMBER: _ClassVar[int]
    FINISHED_AT_FIELD_NUMBER: _ClassVar[int]
    STAINING_RUN_FIELD_NUMBER: _ClassVar[int]
    REAGENT_LOT_FIELD_NUMBER: _ClassVar[int]
    CONTROL_STATUS_FIELD_NUMBER: _ClassVar[int]
    IS_CONTROL_FIELD_NUMBER: _ClassVar[int]
    IS_DISMISSED_FIELD_NUMBER: _ClassVar[int]
    SUPERSEDED_BY_FIELD_NUMBER: _ClassVar[int]
    SIGNED_CALL_FIELD_NUMBER: _ClassVar[int]
    scan: str
    file: str
    state: str
    scanner: str
    accession: str
    held: str
    conflicting_accessions: _containers.RepeatedScalarFieldContainer[str]
    case_call: str
    earlier_calls: _containers.RepeatedScalarFieldContainer[str]
    duplicate_of: str
    scanned_at: _timestamp_pb2.Timestamp
    received_at: _timestamp_pb2.Timestamp
    finished_at: _timestamp_pb2.Timestamp
    staining_run: str
    reagent_lot: str
    control_status: str
    is_control: bool
    is_dismissed: bool
    superseded_by: str
    signed_call: str
    def __init__(self, scan: _Optional[str] = ..., file: _Optional[str] = ..., state: _Optional[str] = ..., scanner: _Optional[str] = ..., accession: _Optional[str] = ..., held: _Optional[str] = ..., conflicting_accessions: _Optional[_Iterable[str]] = ..., case_call: _Optional[str] = ..., earlier_calls: _Optional[_Iterable[str]] = ..., duplicate_of: _Optional[str] = ..., scanned_at: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., received_at: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., finished_at: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., staining_run: _Optional[str] = ..., reagent_lot: _Optional[str] = ..., control_status: _Optional[str] = ..., is_control: _Optional[bool] = ..., is_dismissed: _Optional[bool] = ..., superseded_by: _Optional[str] = ..., signed_call: _Optional[str] = ...) -> None: ...
