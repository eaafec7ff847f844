import datetime

from cytotriage.v1 import result_pb2 as _result_pb2
from google.protobuf import timestamp_pb2 as _timestamp_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Manifest(_message.Message):
    __slots__ = ("format_version", "scanner", "file", "accession", "conflicting_accessions", "files", "sha256", "scanned_at", "options", "refusal", "staining_run", "reagent_lot", "is_control", "series_sha256", "is_accession_in_doubt", "other_barcode")
    FORMAT_VERSION_FIELD_NUMBER: _ClassVar[int]
    SCANNER_FIELD_NUMBER: _ClassVar[int]
    FILE_FIELD_NUMBER: _ClassVar[int]
    ACCESSION_FIELD_NUMBER: _ClassVar[int]
    CONFLICTING_ACCESSIONS_FIELD_NUMBER: _ClassVar[int]
    FILES_FIELD_NUMBER: _ClassVar[int]
    SHA256_FIELD_NUMBER: _ClassVar[int]
    SCANNED_AT_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    REFUSAL_FIELD_NUMBER: _ClassVar[int]
    STAINING_RUN_FIELD_NUMBER: _ClassVar[int]
    REAGENT_LOT_FIELD_NUMBER: _ClassVar[int]
    IS_CONTROL_FIELD_NUMBER: _ClassVar[int]
    SERIES_SHA256_FIELD_NUMBER: _ClassVar[int]
    IS_ACCESSION_IN_DOUBT_FIELD_NUMBER: _ClassVar[int]
    OTHER_BARCODE_FIELD_NUMBER: _ClassVar[int]
    format_version: int
    scanner: str
    file: str
    accession: str
    conflicting_accessions: _containers.RepeatedScalarFieldContainer[str]
    files: _containers.RepeatedCompositeFieldContainer[SlideFile]
    sha256: str
    scanned_at: _timestamp_pb2.Timestamp
    options: Options
    refusal: _result_pb2.Error
    staining_run: str
    reagent_lot: str
    is_control: bool
    series_sha256: str
    is_accession_in_doubt: bool
    other_barcode: str
    def __init__(self, format_version: _Optional[int] = ..., scanner: _Optional[str] = ..., file: _Optional[str] = ..., accession: _Optional[str] = ..., conflicting_accessions: _Optional[_Iterable[str]] = ..., files: _Optional[_Iterable[_Union[SlideFile, _Mapping]]] = ..., sha256: _Optional[str] = ..., scanned_at: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., options: _Optional[_Union[Options, _Mapping]] = ..., refusal: _Optional[_Union[_result_pb2.Error, _Mapping]] = ..., staining_run: _Optional[str] = ..., reagent_lot: _Optional[str] = ..., is_control: _Optional[bool] = ..., series_sha256: _Optional[str] = ..., is_accession_in_doubt: _Optional[bool] = ..., other_barcode: _Optional[str] = ...) -> None: ...

class SlideFile(_message.Message):
    __slots__ = ("name", "size_bytes", "block_bytes", "block_crc32c")
    NAME_FIELD_NUMBER: _ClassVar[int]
    SIZE_BYTES_FIELD_NUMBER: _ClassVar[int]
    BLOCK_BYTES_FIELD_NUMBER: _ClassVar[int]
    BLOCK_CRC32C_FIELD_NUMBER: _ClassVar[int]
    name: str
    size_bytes: int
    block_bytes: int
    block_crc32c: bytes
    def __init__(self, name: _Optional[str] = ..., size_bytes: _Optional[int] = ..., block_bytes: _Optional[int] = ..., block_crc32c: _Optional[bytes] = ...) -> None: ...

class Options(_message.Message):
    __slots__ = ("mpp", "specimen", "exhaustive", "skip_preparation_check", "preparation")
    MPP_FIELD_NUMBER: _ClassVar[int]
    SPECIMEN_FIELD_NUMBER: _ClassVar[int]
    EXHAUSTIVE_FIELD_NUMBER: _ClassVar[int]
    SKIP_PREPARATION_CHECK_FIELD_NUMBER: _ClassVar[int]
    PREPARATION_FIELD_NUMBER: _ClassVar[int]
    mpp: float
    specimen: str
    exhaustive: bool
    skip_preparation_check: bool
    preparation: str
    def __init__(self, mpp: _Optional[float] = ..., specimen: _Optional[str] = ..., exhaustive: _Optional[bool] = ..., skip_preparation_check: _Optional[bool] = ..., preparation: _Optional[str] = ...) -> None: ...

class Heartbeat(_message.Message):
    __slots__ = ("format_version", "scanner", "software_version", "pending_slides", "oldest_pending_s", "problem")
    FORMAT_VERSION_FIELD_NUMBER: _ClassVar[int]
    SCANNER_FIELD_NUMBER: _ClassVar[int]
    SOFTWARE_VERSION_FIELD_NUMBER: _ClassVar[int]
    PENDING_SLIDES_FIELD_NUMBER: _ClassVar[int]
    OLDEST_PENDING_S_FIELD_NUMBER: _ClassVar[int]
    PROBLEM_FIELD_NUMBER: _ClassVar[int]
    format_version: int
    scanner: str
    software_version: str
    pending_slides: int
    oldest_pending_s: int
    problem: str
    def __init__(self, format_version: _Optional[int] = ..., scanner: _Optional[str] = ..., software_version: _Optional[str] = ..., pending_slides: _Optional[int] = ..., oldest_pending_s: _Optional[int] = ..., problem: _Optional[str] = ...) -> None: ...
