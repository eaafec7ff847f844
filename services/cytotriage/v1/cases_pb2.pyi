import datetime

from cytotriage.v1 import access_pb2 as _access_pb2
from cytotriage.v1 import cells_pb2 as _cells_pb2
from cytotriage.v1 import methylation_pb2 as _methylation_pb2
from cytotriage.v1 import orders_pb2 as _orders_pb2
from cytotriage.v1 import reports_pb2 as _reports_pb2
from cytotriage.v1 import scans_pb2 as _scans_pb2
from google.protobuf import timestamp_pb2 as _timestamp_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class CaseSummary(_message.Message):
    __slots__ = ("id", "accession", "status", "hpv_genotypes", "urgent", "machine_call", "ds_cells", "signed_call", "action", "claimed_by", "since", "methylation_call", "methylation_only", "no_slide_reason", "methylation_simulated", "patient")
    ID_FIELD_NUMBER: _ClassVar[int]
    ACCESSION_FIELD_NUMBER: _ClassVar[int]
    STATUS_FIELD_NUMBER: _ClassVar[int]
    HPV_GENOTYPES_FIELD_NUMBER: _ClassVar[int]
    URGENT_FIELD_NUMBER: _ClassVar[int]
    MACHINE_CALL_FIELD_NUMBER: _ClassVar[int]
    DS_CELLS_FIELD_NUMBER: _ClassVar[int]
    SIGNED_CALL_FIELD_NUMBER: _ClassVar[int]
    ACTION_FIELD_NUMBER: _ClassVar[int]
    CLAIMED_BY_FIELD_NUMBER: _ClassVar[int]
    SINCE_FIELD_NUMBER: _ClassVar[int]
    METHYLATION_CALL_FIELD_NUMBER: _ClassVar[int]
    METHYLATION_ONLY_FIELD_NUMBER: _ClassVar[int]
    NO_SLIDE_REASON_FIELD_NUMBER: _ClassVar[int]
    METHYLATION_SIMULATED_FIELD_NUMBER: _ClassVar[int]
    PATIENT_FIELD_NUMBER: _ClassVar[int]
    id: int
    accession: str
    status: str
    hpv_genotypes: str
    urgent: bool
    machine_call: str
    ds_cells: int
    signed_call: str
    action: str
    claimed_by: str
    since: _timestamp_pb2.Timestamp
    methylation_call: str
    methylation_only: bool
    no_slide_reason: str
    methylation_simulated: bool
    patient: _orders_pb2.Patient
    def __init__(self, id: _Optional[int] = ..., accession: _Optional[str] = ..., status: _Optional[str] = ..., hpv_genotypes: _Optional[str] = ..., urgent: _Optional[bool] = ..., machine_call: _Optional[str] = ..., ds_cells: _Optional[int] = ..., signed_call: _Optional[str] = ..., action: _Optional[str] = ..., claimed_by: _Optional[str] = ..., since: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., methylation_call: _Optional[str] = ..., methylation_only: _Optional[bool] = ..., no_slide_reason: _Optional[str] = ..., methylation_simulated: _Optional[bool] = ..., patient: _Optional[_Union[_orders_pb2.Patient, _Mapping]] = ...) -> None: ...

class Signature(_message.Message):
    __slots__ = ("signer", "step", "call", "action", "comment", "amendment_reason", "blinded", "signed_at", "report_id", "methylation_only", "signer_full_name", "signer_title")
    SIGNER_FIELD_NUMBER: _ClassVar[int]
    STEP_FIELD_NUMBER: _ClassVar[int]
    CALL_FIELD_NUMBER: _ClassVar[int]
    ACTION_FIELD_NUMBER: _ClassVar[int]
    COMMENT_FIELD_NUMBER: _ClassVar[int]
    AMENDMENT_REASON_FIELD_NUMBER: _ClassVar[int]
    BLINDED_FIELD_NUMBER: _ClassVar[int]
    SIGNED_AT_FIELD_NUMBER: _ClassVar[int]
    REPORT_ID_FIELD_NUMBER: _ClassVar[int]
    METHYLATION_ONLY_FIELD_NUMBER: _ClassVar[int]
    SIGNER_FULL_NAME_FIELD_NUMBER: _ClassVar[int]
    SIGNER_TITLE_FIELD_NUMBER: _ClassVar[int]
    signer: str
    step: str
    call: str
    action: str
    comment: str
    amendment_reason: str
    blinded: bool
    signed_at: _timestamp_pb2.Timestamp
    report_id: str
    methylation_only: bool
    signer_full_name: str
    signer_title: str
    def __init__(self, signer: _Optional[str] = ..., step: _Optional[str] = ..., call: _Optional[str] = ..., action: _Optional[str] = ..., comment: _Optional[str] = ..., amendment_reason: _Optional[str] = ..., blinded: _Optional[bool] = ..., signed_at: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., report_id: _Optional[str] = ..., methylation_only: _Optional[bool] = ..., signer_full_name: _Optional[str] = ..., signer_title: _Optional[str] = ...) -> None: ...

class Report(_message.Message):
    __slots__ = ("id", "number", "case_id", "accession", "hpv_genotypes", "signatures", "call", "action", "scans", "confirmed", "notice", "software_version", "methylation", "methylation_call", "methylation_only", "no_slide_reason", "confirmed_by_scan", "order", "letterhead", "standard_comments", "time_zone")
    ID_FIELD_NUMBER: _ClassVar[int]
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    CASE_ID_FIELD_NUMBER: _ClassVar[int]
    ACCESSION_FIELD_NUMBER: _ClassVar[int]
    HPV_GENOTYPES_FIELD_NUMBER: _ClassVar[int]
    SIGNATURES_FIELD_NUMBER: _ClassVar[int]
    CALL_FIELD_NUMBER: _ClassVar[int]
    ACTION_FIELD_NUMBER: _ClassVar[int]
    SCANS_FIELD_NUMBER: _ClassVar[int]
    CONFIRMED_FIELD_NUMBER: _ClassVar[int]
    NOTICE_FIELD_NUMBER: _ClassVar[int]
    SOFTWARE_VERSION_FIELD_NUMBER: _ClassVar[int]
    METHYLATION_FIELD_NUMBER: _ClassVar[int]
    METHYLATION_CALL_FIELD_NUMBER: _ClassVar[int]
    METHYLATION_ONLY_FIELD_NUMBER: _ClassVar[int]
    NO_SLIDE_REASON_FIELD_NUMBER: _ClassVar[int]
    CONFIRMED_BY_SCAN_FIELD_NUMBER: _ClassVar[int]
    ORDER_FIELD_NUMBER: _ClassVar[int]
    LETTERHEAD_FIELD_NUMBER: _ClassVar[int]
    STANDARD_COMMENTS_FIELD_NUMBER: _ClassVar[int]
    TIME_ZONE_FIELD_NUMBER: _ClassVar[int]
    id: str
    number: int
    case_id: int
    accession: str
    hpv_genotypes: str
    signatures: _containers.RepeatedCompositeFieldContainer[Signature]
    call: str
    action: str
    scans: _containers.RepeatedCompositeFieldContainer[_scans_pb2.ScanSummary]
    confirmed: _containers.RepeatedCompositeFieldContainer[_cells_pb2.Finding]
    notice: str
    software_version: str
    methylation: _containers.RepeatedCompositeFieldContainer[_methylation_pb2.MethylationResult]
    methylation_call: str
    methylation_only: bool
    no_slide_reason: str
    confirmed_by_scan: _containers.RepeatedScalarFieldContainer[int]
    order: _orders_pb2.OrderDetails
    letterhead: _reports_pb2.Letterhead
    standard_comments: _containers.RepeatedScalarFieldContainer[str]
    time_zone: str
    def __init__(self, id: _Optional[str] = ..., number: _Optional[int] = ..., case_id: _Optional[int] = ..., accession: _Optional[str] = ..., hpv_genotypes: _Optional[str] = ..., signatures: _Optional[_Iterable[_Union[Signature, _Mapping]]] = ..., call: _Optional[str] = ..., action: _Optional[str] = ..., scans: _Optional[_Iterable[_Union[_scans_pb2.ScanSummary, _Mapping]]] = ..., confirmed: _Optional[_Iterable[_Union[_cells_pb2.Finding, _Mapping]]] = ..., notice: _Optional[str] = ..., software_version: _Optional[str] = ..., methylation: _Optional[_Iterable[_Union[_methylation_pb2.MethylationResult, _Mapping]]] = ..., methylation_call: _Optional[str] = ..., methylation_only: _Optional[bool] = ..., no_slide_reason: _Optional[str] = ..., confirmed_by_scan: _Optional[_Iterable[int]] = ..., order: _Optional[_Union[_orders_pb2.OrderDetails, _Mapping]] = ..., letterhead: _Optional[_Union[_reports_pb2.Letterhead, _Mapping]] = ..., standard_comments: _Optional[_Iterable[str]] = ..., time_zone: _Optional[str] = ...) -> None: ...

class Draft(_message.Message):
    __slots__ = ("confirmed", "confirmed_by_scan", "action", "hpv_genotypes", "digest", "sections")
    CONFIRMED_FIELD_NUMBER: _ClassVar[int]
    CONFIRMED_BY_SCAN_FIELD_NUMBER: _ClassVar[int]
    ACTION_FIELD_NUMBER: _ClassVar[int]
    HPV_GENOTYPES_FIELD_NUMBER: _ClassVar[int]
    DIGEST_FIELD_NUMBER: _ClassVar[int]
    SECTIONS_FIELD_NUMBER: _ClassVar[int]
    confirmed: _containers.RepeatedCompositeFieldContainer[_cells_pb2.Finding]
    confirmed_by_scan: _containers.RepeatedScalarFieldContainer[int]
    action: str
    hpv_genotypes: str
    digest: str
    sections: _containers.RepeatedCompositeFieldContainer[_reports_pb2.ReportSection]
    def __init__(self, confirmed: _Optional[_Iterable[_Union[_cells_pb2.Finding, _Mapping]]] = ..., confirmed_by_scan: _Optional[_Iterable[int]] = ..., action: _Optional[str] = ..., hpv_genotypes: _Optional[str] = ..., digest: _Optional[str] = ..., sections: _Optional[_Iterable[_Union[_reports_pb2.ReportSection, _Mapping]]] = ...) -> None: ...

class ReportReleased(_message.Message):
    __slots__ = ("report_id", "case_id", "number", "released_at", "methylation_only")
    REPORT_ID_FIELD_NUMBER: _ClassVar[int]
    CASE_ID_FIELD_NUMBER: _ClassVar[int]
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    RELEASED_AT_FIELD_NUMBER: _ClassVar[int]
    METHYLATION_ONLY_FIELD_NUMBER: _ClassVar[int]
    report_id: str
    case_id: int
    number: int
    released_at: _timestamp_pb2.Timestamp
    methylation_only: bool
    def __init__(self, report_id: _Optional[str] = ..., case_id: _Optional[int] = ..., number: _Optional[int] = ..., released_at: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., methylation_only: _Optional[bool] = ...) -> None: ...

class CallOption(_message.Message):
    __slots__ = ("call", "obstacles", "needs_comment", "upholds_report", "draft")
    CALL_FIELD_NUMBER: _ClassVar[int]
    OBSTACLES_FIELD_NUMBER: _ClassVar[int]
    NEEDS_COMMENT_FIELD_NUMBER: _ClassVar[int]
    UPHOLDS_REPORT_FIELD_NUMBER: _ClassVar[int]
    DRAFT_FIELD_NUMBER: _ClassVar[int]
    call: str
    obstacles: _containers.RepeatedScalarFieldContainer[str]
    needs_comment: str
    upholds_report: bool
    draft: Draft
    def __init__(self, call: _Optional[str] = ..., obstacles: _Optional[_Iterable[str]] = ..., needs_comment: _Optional[str] = ..., upholds_report: _Optional[bool] = ..., draft: _Optional[_Union[Draft, _Mapping]] = ...) -> None: ...

class ListCasesRequest(_message.Message):
    __slots__ = ("statuses", "search", "machine_call", "for_me", "page_size", "page_token")
    STATUSES_FIELD_NUMBER: _ClassVar[int]
    SEARCH_FIELD_NUMBER: _ClassVar[int]
    MACHINE_CALL_FIELD_NUMBER: _ClassVar[int]
    FOR_ME_FIELD_NUMBER: _ClassVar[int]
    PAGE_SIZE_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    statuses: _containers.RepeatedScalarFieldContainer[str]
    search: str
    machine_call: str
    for_me: bool
    page_size: int
    page_token: str
    def __init__(self, statuses: _Optional[_Iterable[str]] = ..., search: _Optional[str] = ..., machine_call: _Optional[str] = ..., for_me: _Optional[bool] = ..., page_size: _Optional[int] = ..., page_token: _Optional[str] = ...) -> None: ...

class ListCasesResponse(_message.Message):
    __slots__ = ("cases", "next_page_token", "counts", "search_as_accession")
    class CountsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    CASES_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    COUNTS_FIELD_NUMBER: _ClassVar[int]
    SEARCH_AS_ACCESSION_FIELD_NUMBER: _ClassVar[int]
    cases: _containers.RepeatedCompositeFieldContainer[CaseSummary]
    next_page_token: str
    counts: _containers.ScalarMap[str, int]
    search_as_accession: str
    def __init__(self, cases: _Optional[_Iterable[_Union[CaseSummary, _Mapping]]] = ..., next_page_token: _Optional[str] = ..., counts: _Optional[_Mapping[str, int]] = ..., search_as_accession: _Optional[str] = ...) -> None: ...

class ListChangesRequest(_message.Message):
    __slots__ = ("token", "page_size")
    TOKEN_FIELD_NUMBER: _ClassVar[int]
    PAGE_SIZE_FIELD_NUMBER: _ClassVar[int]
    token: str
    page_size: int
    def __init__(self, token: _Optional[str] = ..., page_size: _Optional[int] = ...) -> None: ...

class ListChangesResponse(_message.Message):
    __slots__ = ("cases", "removed_case_ids", "next_token", "has_more")
    CASES_FIELD_NUMBER: _ClassVar[int]
    REMOVED_CASE_IDS_FIELD_NUMBER: _ClassVar[int]
    NEXT_TOKEN_FIELD_NUMBER: _ClassVar[int]
    HAS_MORE_FIELD_NUMBER: _ClassVar[int]
    cases: _containers.RepeatedCompositeFieldContainer[CaseSummary]
    removed_case_ids: _containers.RepeatedScalarFieldContainer[int]
    next_token: str
    has_more: bool
    def __init__(self, cases: _Optional[_Iterable[_Union[CaseSummary, _Mapping]]] = ..., removed_case_ids: _Optional[_Iterable[int]] = ..., next_token: _Optional[str] = ..., has_more: _Optional[bool] = ...) -> None: ...

class GetCaseRequest(_message.Message):
    __slots__ = ("case_id",)
    CASE_ID_FIELD_NUMBER: _ClassVar[int]
    case_id: int
    def __init__(self, case_id: _Optional[int] = ...) -> None: ...

class GetCaseResponse(_message.Message):
    __slots__ = ("case", "version", "scans", "signatures", "step", "options", "methylation", "reopened_because", "positive_plates", "differs_from_report", "order", "other_cases")
    CASE_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    SCANS_FIELD_NUMBER: _ClassVar[int]
    SIGNATURES_FIELD_NUMBER: _ClassVar[int]
    STEP_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    METHYLATION_FIELD_NUMBER: _ClassVar[int]
    REOPENED_BECAUSE_FIELD_NUMBER: _ClassVar[int]
    POSITIVE_PLATES_FIELD_NUMBER: _ClassVar[int]
    DIFFERS_FROM_REPORT_FIELD_NUMBER: _ClassVar[int]
    ORDER_FIELD_NUMBER: _ClassVar[int]
    OTHER_CASES_FIELD_NUMBER: _ClassVar[int]
    case: CaseSummary
    version: int
    scans: _containers.RepeatedCompositeFieldContainer[_scans_pb2.ScanSummary]
    signatures: _containers.RepeatedCompositeFieldContainer[Signature]
    step: str
    options: _containers.RepeatedCompositeFieldContainer[CallOption]
    methylation: _containers.RepeatedCompositeFieldContainer[_methylation_pb2.MethylationResult]
    reopened_because: _containers.RepeatedScalarFieldContainer[str]
    positive_plates: _containers.RepeatedScalarFieldContainer[int]
    differs_from_report: str
    order: _orders_pb2.OrderDetails
    other_cases: _containers.RepeatedCompositeFieldContainer[_orders_pb2.OtherCase]
    def __init__(self, case: _Optional[_Union[CaseSummary, _Mapping]] = ..., version: _Optional[int] = ..., scans: _Optional[_Iterable[_Union[_scans_pb2.ScanSummary, _Mapping]]] = ..., signatures: _Optional[_Iterable[_Union[Signature, _Mapping]]] = ..., step: _Optional[str] = ..., options: _Optional[_Iterable[_Union[CallOption, _Mapping]]] = ..., methylation: _Optional[_Iterable[_Union[_methylation_pb2.MethylationResult, _Mapping]]] = ..., reopened_because: _Optional[_Iterable[str]] = ..., positive_plates: _Optional[_Iterable[int]] = ..., differs_from_report: _Optional[str] = ..., order: _Optional[_Union[_orders_pb2.OrderDetails, _Mapping]] = ..., other_cases: _Optional[_Iterable[_Union[_orders_pb2.OtherCase, _Mapping]]] = ...) -> None: ...

class ClaimCaseRequest(_message.Message):
    __slots__ = ("case_id",)
    CASE_ID_FIELD_NUMBER: _ClassVar[int]
    case_id: int
    def __init__(self, case_id: _Optional[int] = ...) -> None: ...

class ClaimCaseResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ClaimNextCaseRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ClaimNextCaseResponse(_message.Message):
    __slots__ = ("case_id",)
    CASE_ID_FIELD_NUMBER: _ClassVar[int]
    case_id: int
    def __init__(self, case_id: _Optional[int] = ...) -> None: ...

class ReleaseCaseRequest(_message.Message):
    __slots__ = ("case_id", "claimed_by")
    CASE_ID_FIELD_NUMBER: _ClassVar[int]
    CLAIMED_BY_FIELD_NUMBER: _ClassVar[int]
    case_id: int
    claimed_by: str
    def __init__(self, case_id: _Optional[int] = ..., claimed_by: _Optional[str] = ...) -> None: ...

class ReleaseCaseResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class SignCaseRequest(_message.Message):
    __slots__ = ("case_id", "version", "call", "action", "comment", "amendment_reason", "draft_digest")
    CASE_ID_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    CALL_FIELD_NUMBER: _ClassVar[int]
    ACTION_FIELD_NUMBER: _ClassVar[int]
    COMMENT_FIELD_NUMBER: _ClassVar[int]
    AMENDMENT_REASON_FIELD_NUMBER: _ClassVar[int]
    DRAFT_DIGEST_FIELD_NUMBER: _ClassVar[int]
    case_id: int
    version: int
    call: str
    action: str
    comment: str
    amendment_reason: str
    draft_digest: str
    def __init__(self, case_id: _Optional[int] = ..., version: _Optional[int] = ..., call: _Optional[str] = ..., action: _Optional[str] = ..., comment: _Optional[str] = ..., amendment_reason: _Optional[str] = ..., draft_digest: _Optional[str] = ...) -> None: ...

class SignCaseResponse(_message.Message):
    __slots__ = ("status", "report_id")
    STATUS_FIELD_NUMBER: _ClassVar[int]
    REPORT_ID_FIELD_NUMBER: _ClassVar[int]
    status: str
    report_id: str
    def __init__(self, status: _Optional[str] = ..., report_id: _Optional[str] = ...) -> None: ...

class SetSlideExpectedRequest(_message.Message):
    __slots__ = ("case_id", "expected", "reason")
    CASE_ID_FIELD_NUMBER: _ClassVar[int]
    EXPECTED_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    case_id: int
    expected: bool
    reason: str
    def __init__(self, case_id: _Optional[int] = ..., expected: _Optional[bool] = ..., reason: _Optional[str] = ...) -> None: ...

class SetSlideExpectedResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class GetReportRequest(_message.Message):
    __slots__ = ("report_id",)
    REPORT_ID_FIELD_NUMBER: _ClassVar[int]
    report_id: str
    def __init__(self, report_id: _Optional[str] = ...) -> None: ...

class GetReportResponse(_message.Message):
    __slots__ = ("report", "superseded_by", "reopened", "images_removed_at", "held", "document")
    REPORT_FIELD_NUMBER: _ClassVar[int]
    SUPERSEDED_BY_FIELD_NUMBER: _ClassVar[int]
    REOPENED_FIELD_NUMBER: _ClassVar[int]
    IMAGES_REMOVED_AT_FIELD_NUMBER: _ClassVar[int]
    HELD_FIELD_NUMBER: _ClassVar[int]
    DOCUMENT_FIELD_NUMBER: _ClassVar[int]
    report: Report
    superseded_by: str
    reopened: bool
    images_removed_at: _timestamp_pb2.Timestamp
    held: str
    document: _reports_pb2.ReportDocument
    def __init__(self, report: _Optional[_Union[Report, _Mapping]] = ..., superseded_by: _Optional[str] = ..., reopened: _Optional[bool] = ..., images_removed_at: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., held: _Optional[str] = ..., document: _Optional[_Union[_reports_pb2.ReportDocument, _Mapping]] = ...) -> None: ...

class ListReportsRequest(_message.Message):
    __slots__ = ("case_id", "page_size", "page_token")
    CASE_ID_FIELD_NUMBER: _ClassVar[int]
    PAGE_SIZE_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    case_id: int
    page_size: int
    page_token: str
    def __init__(self, case_id: _Optional[int] = ..., page_size: _Optional[int] = ..., page_token: _Optional[str] = ...) -> None: ...

class ListReportsResponse(_message.Message):
    __slots__ = ("reports", "next_page_token")
    REPORTS_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    reports: _containers.RepeatedCompositeFieldContainer[ReportSummary]
    next_page_token: str
    def __init__(self, reports: _Optional[_Iterable[_Union[ReportSummary, _Mapping]]] = ..., next_page_token: _Optional[str] = ...) -> None: ...

class ReportSummary(_message.Message):
    __slots__ = ("id", "number", "case_id", "accession", "call", "action", "signer", "released_at", "superseded_by", "reopened")
    ID_FIELD_NUMBER: _ClassVar[int]
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    CASE_ID_FIELD_NUMBER: _ClassVar[int]
    ACCESSION_FIELD_NUMBER: _ClassVar[int]
    CALL_FIELD_NUMBER: _ClassVar[int]
    ACTION_FIELD_NUMBER: _ClassVar[int]
    SIGNER_FIELD_NUMBER: _ClassVar[int]
    RELEASED_AT_FIELD_NUMBER: _ClassVar[int]
    SUPERSEDED_BY_FIELD_NUMBER: _ClassVar[int]
    REOPENED_FIELD_NUMBER: _ClassVar[int]
    id: str
    number: int
    case_id: int
    accession: str
    call: str
    action: str
    signer: str
    released_at: _timestamp_pb2.Timestamp
    superseded_by: str
    reopened: bool
    def __init__(self, id: _Optional[str] = ..., number: _Optional[int] = ..., case_id: _Optional[int] = ..., accession: _Optional[str] = ..., call: _Optional[str] = ..., action: _Optional[str] = ..., signer: _Optional[str] = ..., released_at: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., superseded_by: _Optional[str] = ..., reopened: _Optional[bool] = ...) -> None: ...

class ImportCasesRequest(_message.Message):
    __slots__ = ("file_name", "content", "dry_run", "version", "reason")
    FILE_NAME_FIELD_NUMBER: _ClassVar[int]
    CONTENT_FIELD_NUMBER: _ClassVar[int]
    DRY_RUN_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    file_name: str
    content: bytes
    dry_run: bool
    version: str
    reason: str
    def __init__(self, file_name: _Optional[str] = ..., content: _Optional[bytes] = ..., dry_run: _Optional[bool] = ..., version: _Optional[str] = ..., reason: _Optional[str] = ...) -> None: ...

class RemoveCasesRequest(_message.Message):
    __slots__ = ("case_ids", "reason")
    CASE_IDS_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    case_ids: _containers.RepeatedScalarFieldContainer[int]
    reason: str
    def __init__(self, case_ids: _Optional[_Iterable[int]] = ..., reason: _Optional[str] = ...) -> None: ...

class RemoveCasesResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ImportCasesResponse(_message.Message):
    __slots__ = ("added", "updated", "unchanged", "notes", "changes", "kept", "version")
    ADDED_FIELD_NUMBER: _ClassVar[int]
    UPDATED_FIELD_NUMBER: _ClassVar[int]
    UNCHANGED_FIELD_NUMBER: _ClassVar[int]
    NOTES_FIELD_NUMBER: _ClassVar[int]
    CHANGES_FIELD_NUMBER: _ClassVar[int]
    KEPT_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    added: int
    updated: int
    unchanged: int
    notes: _containers.RepeatedScalarFieldContainer[str]
    changes: _containers.RepeatedCompositeFieldContainer[CaseChange]
    kept: int
    version: str
    def __init__(self, added: _Optional[int] = ..., updated: _Optional[int] = ..., unchanged: _Optional[int] = ..., notes: _Optional[_Iterable[str]] = ..., changes: _Optional[_Iterable[_Union[CaseChange, _Mapping]]] = ..., kept: _Optional[int] = ..., version: _Optional[str] = ...) -> None: ...

class CaseChange(_message.Message):
    __slots__ = ("accession", "field", "old_value", "new_value", "signed")
    ACCESSION_FIELD_NUMBER: _ClassVar[int]
    FIELD_FIELD_NUMBER: _ClassVar[int]
    OLD_VALUE_FIELD_NUMBER: _ClassVar[int]
    NEW_VALUE_FIELD_NUMBER: _ClassVar[int]
    SIGNED_FIELD_NUMBER: _ClassVar[int]
    accession: str
    field: str
    old_value: str
    new_value: str
    signed: bool
    def __init__(self, accession: _Optional[str] = ..., field: _Optional[str] = ..., old_value: _Optional[str] = ..., new_value: _Optional[str] = ..., signed: _Optional[bool] = ...) -> None: ...
