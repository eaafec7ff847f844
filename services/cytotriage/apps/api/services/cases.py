"""CaseService."""

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from cytotriage.apps.api.context import Call
from cytotriage.apps.web.paging import page_size, read_token, row_id, token_of
from cytotriage.cases.db.case_tables import Case, Scan, Status
from cytotriage.cases.orders import importing, order_book
from cytotriage.cases.orders.addressing import addressed
from cytotriage.cases.plates.case_results import result_of
from cytotriage.cases.review import signing, worklist
from cytotriage.cases.review.blockers import SigningState, Step
from cytotriage.cases.scans import lifecycle
from cytotriage.cases.status import find_case, reasons_to_reopen
from cytotriage.cases.summaries import case_summary, scan_summaries, signature_summary, timestamp
from cytotriage.cases.users import Role
from cytotriage.common.calls import CALLS
from cytotriage.common.errors import RefusedError
from cytotriage.v1 import cases_pb2 as pb


def list_cases(call: Call, request: pb.ListCasesRequest) -> pb.ListCasesResponse:
    if request.machine_call:
        call.require_unblinded("the machine's calls")
    size, after = page_size(request.page_size), read_token(request.page_token, float, row_id)
    with call.lab.database.querying() as session:
        page, place = worklist.list_cases(session, call.person, request, size, after)
        reply = pb.ListCasesResponse(
            cases=map(case_summary, page),
            next_page_token=token_of(place) if place else "",
            counts=worklist.counts(session),
        )
    call.audit_list("list_cases", [case.id for case in reply.cases])
    return reply


def get_case(call: Call, request: pb.GetCaseRequest) -> pb.GetCaseResponse:
    with call.lab.database.querying() as session:
        # The case is read first, so the version is never newer than what is shown with it.
        reading = SigningState.of(session, case := find_case(session, request.case_id), call.person)
        reply = pb.GetCaseResponse(
            case=case_summary(case),
            version=case.version,
            scans=scan_summaries(session, reading.evidence.scans, with_analyses=True),
            signatures=map(signature_summary, reading.signatures),
            step=reading.step,
            options=map(reading.option, CALLS),
            methylation=map(result_of, reading.evidence.attachments),
            positive_plates=reading.positive_plates,
            differs_from_report=reading.difference_from_report,
        )
        if reading.signatures and case.status != (last := reading.signatures[-1]).outcome:
            reply.reopened_because.extend(reasons_to_reopen(session, case, reading.evidence, last))
    if reading.step == Step.REREAD:  # which is made afresh
        for signature in reply.signatures[-len(reading.unreleased) :]:
            signature.comment = ""
        for finding in (each for option in reply.options for each in option.draft.confirmed):
            finding.other_verdicts.clear()
    call.audit_view("view_case", request.case_id)
    return reply


def claim_case(call: Call, request: pb.ClaimCaseRequest) -> pb.ClaimCaseResponse:
    with call.lab.database.writing() as session:
        worklist.claim(session, call.person, request.case_id)
    return pb.ClaimCaseResponse()


def claim_next_case(call: Call, request: pb.ClaimNextCaseRequest) -> pb.ClaimNextCaseResponse:
    with call.lab.database.writing() as session:
        worklist.require_within_limit(session, call.person, call.lab.policy.max_slides_a_day, ["the next"])
        return pb.ClaimNextCaseResponse(case_id=worklist.claim_next(session, call.person))


def release_case(call: Call, request: pb.ReleaseCaseRequest) -> pb.ReleaseCaseResponse:
    with call.lab.database.writing() as session:
        worklist.release(session, call.person, Case.id == request.case_id, request.claimed_by)
    return pb.ReleaseCaseResponse()


def sign_case(call: Call, request: pb.SignCaseRequest) -> pb.SignCaseResponse:
    with call.lab.database.writing() as session:
        signature = signing.sign(session, call.person, request, call.lab.policy)
    return pb.SignCaseResponse(status=signature.outcome, report_id=signature.report_id)


def set_slide_expected(call: Call, request: pb.SetSlideExpectedRequest) -> pb.SetSlideExpectedResponse:
    with call.lab.database.writing() as session:
        lifecycle.set_slide_expected(session, call.person.name, request.case_id, request.expected, request.reason)
    return pb.SetSlideExpectedResponse()


def get_report(call: Call, request: pb.GetReportRequest) -> pb.GetReportResponse:
    with call.lab.database.querying() as session:
        report, superseded_by = signing.find_report(session, request.report_id)
        held = _why_held(session, call, report)
        is_reopened = not superseded_by and find_case(session, report.case_id).status != Status.SIGNED
        of_report = Scan.id.in_([scan.id for scan in report.scans])
        removed_at = session.scalar(select(func.max(Scan.images_removed_at)).where(of_report))
    call.audit_view("view_report", report.case_id)
    return pb.GetReportResponse(
        report=report,
        superseded_by=superseded_by,
        reopened=is_reopened,
        images_removed_at=timestamp(removed_at),
        held=held,
    )


def _why_held(session: Session, call: Call, report: pb.Report) -> str | None:
    """The laboratory's own people may read a held report. Another system is refused, as on every channel."""
    try:
        addressed(session, report, needs_order=False)
    except RefusedError as hold:
        if call.person.roles <= {Role.AGENT, Role.BLINDED}:
            raise
        return hold.message
    return None


def import_cases(call: Call, request: pb.ImportCasesRequest) -> pb.ImportCasesResponse:
    return importing.import_sheet(call.lab.database, call.person.name, request)


def remove_cases(call: Call, request: pb.RemoveCasesRequest) -> pb.RemoveCasesResponse:
    with call.lab.database.writing() as session:
        order_book.remove_cases(session, call.person.name, {*request.case_ids}, request.reason)
    return pb.RemoveCasesResponse()
