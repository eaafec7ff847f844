from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class OrderDetails(_message.Message):
    __slots__ = ("patient", "clinician", "specimen", "collected", "clinical_notes", "other_results", "doubt")
    PATIENT_FIELD_NUMBER: _ClassVar[int]
    CLINICIAN_FIELD_NUMBER: _ClassVar[int]
    SPECIMEN_FIELD_NUMBER: _ClassVar[int]
    COLLECTED_FIELD_NUMBER: _ClassVar[int]
    CLINICAL_NOTES_FIELD_NUMBER: _ClassVar[int]
    OTHER_RESULTS_FIELD_NUMBER: _ClassVar[int]
    DOUBT_FIELD_NUMBER: _ClassVar[int]
    patient: Patient
    clinician: str
    specimen: str
    collected: str
    clinical_notes: str
    other_results: _containers.RepeatedCompositeFieldContainer[OtherResult]
    doubt: str
    def __init__(self, patient: _Optional[_Union[Patient, _Mapping]] = ..., clinician: _Optional[str] = ..., specimen: _Optional[str] = ..., collected: _Optional[str] = ..., clinical_notes: _Optional[str] = ..., other_results: _Optional[_Iterable[_Union[OtherResult, _Mapping]]] = ..., doubt: _Optional[str] = ...) -> None: ...

class Patient(_message.Message):
    __slots__ = ("family_name", "given_name", "record_numbers", "birth_date", "sex")
    FAMILY_NAME_FIELD_NUMBER: _ClassVar[int]
    GIVEN_NAME_FIELD_NUMBER: _ClassVar[int]
    RECORD_NUMBERS_FIELD_NUMBER: _ClassVar[int]
    BIRTH_DATE_FIELD_NUMBER: _ClassVar[int]
    SEX_FIELD_NUMBER: _ClassVar[int]
    family_name: str
    given_name: str
    record_numbers: _containers.RepeatedCompositeFieldContainer[RecordNumber]
    birth_date: str
    sex: str
    def __init__(self, family_name: _Optional[str] = ..., given_name: _Optional[str] = ..., record_numbers: _Optional[_Iterable[_Union[RecordNumber, _Mapping]]] = ..., birth_date: _Optional[str] = ..., sex: _Optional[str] = ...) -> None: ...

class RecordNumber(_message.Message):
    __slots__ = ("number", "authority")
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    AUTHORITY_FIELD_NUMBER: _ClassVar[int]
    number: str
    authority: str
    def __init__(self, number: _Optional[str] = ..., authority: _Optional[str] = ...) -> None: ...

class OtherCase(_message.Message):
    __slots__ = ("id", "accession", "status", "collected", "hpv_genotypes", "signed_call")
    ID_FIELD_NUMBER: _ClassVar[int]
    ACCESSION_FIELD_NUMBER: _ClassVar[int]
    STATUS_FIELD_NUMBER: _ClassVar[int]
    COLLECTED_FIELD_NUMBER: _ClassVar[int]
    HPV_GENOTYPES_FIELD_NUMBER: _ClassVar[int]
    SIGNED_CALL_FIELD_NUMBER: _ClassVar[int]
    id: int
    accession: str
    status: str
    collected: str
    hpv_genotypes: str
    signed_call: str
    def __init__(self, id: _Optional[int] = ..., accession: _Optional[str] = ..., status: _Optional[str] = ..., collected: _Optional[str] = ..., hpv_genotypes: _Optional[str] = ..., signed_call: _Optional[str] = ...) -> None: ...

class OtherResult(_message.Message):
    __slots__ = ("name", "value", "date")
    NAME_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    DATE_FIELD_NUMBER: _ClassVar[int]
    name: str
    value: str
    date: str
    def __init__(self, name: _Optional[str] = ..., value: _Optional[str] = ..., date: _Optional[str] = ...) -> None: ...
