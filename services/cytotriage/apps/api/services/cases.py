"""CaseService: the worklist, claims, signing and reports."""

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from cytotriage.apps.api.services import Context
from cytotriage.apps.web.paging import page_size, read_token, row_id, token_of
from cytotriage.cases.db.case_tables import Case, Scan, Status
from cytotriage.cases.delivery.reports import find_report, report_for_delivery
from cytotriage.cases.orders import importing, lis_orders
from cytotriage.cases.orders.details import details_by_case, order_details
from cytotriage.cases.orders.patients import other_cases
from cytotriage.cases.plates.case_results import result_of
from cytotriage.cases.review import signing, worklist
from cytotriage.cases.review.blockers import SigningState, Step
from cytotriage.cases.scans import lifecycle
from cytotriage.cases.status import find_case, reasons_to_reopen
from cytotriage.cases.summaries import case_summary, scan_summaries, signature_summary, timestamp
from cytotriage.cases.users import Role
from cytotriage.common.calls import CALLS
from cytotriage.common.errors import RefusedError
from cytotriage.common.identifiers import capitals
from cytotriage.v1 import cases_pb2 as pb


def list_cases(ctx: Context, request: pb.ListCasesRequest) -> pb.ListCasesResponse:
    size, after = page_size(request.page_size), read_token(request.page_token, float, row_id)
    with ctx.app.database.querying() as session:
        page, last_key = worklist.list_cases(session, ctx.person, request, size, after)
        reply = pb.ListCasesResponse(
            cases=map(case_summary, page),
            next_page_token=token_of(last_key) if last_key else "",
            counts=worklist.counts(session),
            search_as_accession=capitals(request.search).strip(),
        )
        if request.search.strip():
            details = details_by_case(session, page)
            for summary in reply.cases:
                if (patient := details[summary.id].patient).ByteSize():
                    summary.patient.CopyFrom(patient)
    ctx.audit_list("list_cases", [case.id for case in reply.cases])
    ctx.audit_list("view_patients", [case.id for case in reply.cases if case.HasField("patient")])
    return reply


def get_case(ctx: Context, request: pb.GetCaseRequest) -> pb.GetCaseResponse:
    with ctx.app.database.querying() as session:
        # The case is read first, so the version is never newer than what is shown with it.
        state = SigningState.of(session, case := find_case(session, request.case_id), ctx.person)
        reply = pb.GetCaseResponse(
            case=case_summary(case),
            version=case.version,
            scans=scan_summaries(session, state.contents.scans, with_analyses=True),
            signatures=map(signature_summary, state.signatures),
            step=state.step,
            options=map(state.option, CALLS),
            methylation=map(result_of, state.contents.attachments),
            positive_plates=state.positive_plates,
            differs_from_report=state.difference_from_report,
            order=(details := order_details(session, case)),
            other_cases=[] if ctx.person.is_blinded else other_cases(session, case, details),
        )
        if state.signatures and case.status != (last := state.signatures[-1]).outcome:
            reply.reopened_because.extend(reasons_to_reopen(session, case, state.contents, last))
    if state.step == Step.REREAD:  # a second reader must not see the first reader's comments and verdicts
        for signature in reply.signatures[-len(state.unreleased) :]:
            signature.comment = ""
        for finding in (each for option in reply.options for each in option.draft.confirmed):
            finding.other_verdicts.clear()
    ctx.audit_view("view_case", request.case_id)
    if details.patient.ByteSize():
        ctx.audit_list("view_patients", [request.case_id, *(each.id for each in reply.other_cases)])
    return reply


def claim_case(ctx: Context, request: pb.ClaimCaseRequest) -> None:
    with ctx.app.database.writing() as session:
        worklist.claim(session, ctx.person, request.case_id)


def claim_next_case(ctx: Context, request: pb.ClaimNextCaseRequest) -> pb.ClaimNextCaseResponse:
    with ctx.app.database.writing() as session:
        worklist.require_within_limit(session, ctx.person, ctx.app.policy.max_slides_a_day, ["the next"])
        return pb.ClaimNextCaseResponse(case_id=worklist.claim_next(session, ctx.person))


def release_case(ctx: Context, request: pb.ReleaseCaseRequest) -> None:
    with ctx.app.database.writing() as session:
        worklist.release(session, ctx.person, Case.id == request.case_id, request.claimed_by)


def sign_case(ctx: Context, request: pb.SignCaseRequest) -> pb.SignCaseResponse:
    with ctx.app.database.writing() as session:
        signature = signing.sign(session, ctx.person, request, ctx.app.policy)
    return pb.SignCaseResponse(status=signature.outcome, report_id=signature.report_id)


def set_slide_expected(ctx: Context, request: pb.SetSlideExpectedRequest) -> None:
    with ctx.app.database.writing() as session:
        lifecycle.set_slide_expected(session, ctx.person.name, request.case_id, request.expected, request.reason)


def get_report(ctx: Context, request: pb.GetReportRequest) -> pb.GetReportResponse:
    with ctx.app.database.querying() as session:
        report, superseded_by = find_report(session, request.report_id)
        held = _why_held(session, ctx, report)
        is_reopened = not superseded_by and find_case(session, report.case_id).status != Status.SIGNED
        of_report = Scan.id.in_([scan.id for scan in report.scans])
        removed_at = session.scalar(select(func.max(Scan.images_removed_at)).where(of_report))
    ctx.audit_view("view_report", report.case_id)
    return pb.GetReportResponse(
        report=report,
        superseded_by=superseded_by,
        reopened=is_reopened,
        images_removed_at=timestamp(removed_at),
        held=held,
    )


def _why_held(session: Session, ctx: Context, report: pb.Report) -> str | None:
    """Returns why a report is held. Staff may still read it, but an agent is refused, as on every channel."""
    try:
        report_for_delivery(session, report, needs_order=False)
    except RefusedError as hold:
        if _is_agent(ctx):
            raise
        return hold.message
    return None


def import_cases(ctx: Context, request: pb.ImportCasesRequest) -> pb.ImportCasesResponse:
    reply = importing.import_sheet(ctx.app.database, ctx.person.name, request)
    hidden = importing.DETAIL_FIELDS if _is_agent(ctx) else ("other_results",) * ctx.person.is_blinded
    for change in reply.changes:
        if change.field in hidden:
            change.old_value = ""
    ctx.audit_list("view_patients", importing.cases_with_details_shown(ctx.app.database, reply.changes))
    return reply


def _is_agent(ctx: Context) -> bool:
    return ctx.person.roles <= {Role.AGENT, Role.BLINDED}


def remove_cases(ctx: Context, request: pb.RemoveCasesRequest) -> None:
    with ctx.app.database.writing() as session:
        lis_orders.remove_cases(session, ctx.person.name, {*request.case_ids}, request.reason)
