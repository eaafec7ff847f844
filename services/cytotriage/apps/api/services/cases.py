"""CaseService: the worklist, claims, signing and reports."""

from cytotriage.apps.api.services import Context, is_agent
from cytotriage.apps.api.services.reports import printer_of
from cytotriage.apps.web.paging import page_size, read_token, row_id, token_of
from cytotriage.cases.changes import ChangePosition, changed_cases
from cytotriage.cases.db.case_tables import Case, Status
from cytotriage.cases.orders import importing, lis_orders
from cytotriage.cases.orders.details import details_by_case
from cytotriage.cases.orders.patients import other_cases
from cytotriage.cases.plates.case_results import result_of
from cytotriage.cases.review import signing, worklist
from cytotriage.cases.review.blockers import SigningState, Step
from cytotriage.cases.scans import lifecycle
from cytotriage.cases.status import find_case, reasons_to_reopen
from cytotriage.cases.summaries import case_summary, signature_summary
from cytotriage.common.calls import CALLS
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


def list_changes(ctx: Context, request: pb.ListChangesRequest) -> pb.ListChangesResponse:
    size, after = page_size(request.page_size), read_token(request.token, row_id, row_id, row_id)
    changed, position = changed_cases(
        ctx.app.database, after and ChangePosition(*after), size, is_blinded=ctx.person.is_blinded
    )
    reply = pb.ListChangesResponse(
        cases=[case_summary(case) for case in changed if case.status != Status.EMPTY],
        removed_case_ids=[case.id for case in changed if case.status == Status.EMPTY],
        next_token=token_of(position),
        has_more=len(changed) == size,
    )
    # Audited as a view of the worklist, so that a later signature on one of these cases does not count as blinded.
    ctx.audit_list("list_cases", [case.id for case in reply.cases])
    return reply


def get_case(ctx: Context, request: pb.GetCaseRequest) -> pb.GetCaseResponse:
    with ctx.app.database.querying() as session:
        # The case is read first, so the version is never newer than what is shown with it.
        case = find_case(session, request.case_id)
        state = SigningState.of(session, case, ctx.person, ctx.app.report_profile)
        reply = pb.GetCaseResponse(
            case=case_summary(case),
            version=case.version,
            scans=state.scans,
            signatures=map(signature_summary, state.signatures),
            step=state.step,
            options=map(state.option, CALLS),
            methylation=map(result_of, state.contents.attachments),
            positive_plates=state.positive_plates,
            differs_from_report=state.difference_from_report,
            order=(details := state.order),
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
    with ctx.app.database.querying() as session:
        pictures = signing.pictures_of_draft(session, ctx.person, request)
    printer = printer_of(ctx.app, pictures)
    with ctx.app.database.writing() as session:
        signature = signing.sign(session, ctx.person, request, ctx.app.policy, printer)
    return pb.SignCaseResponse(status=signature.outcome, report_id=signature.report_id)


def set_slide_expected(ctx: Context, request: pb.SetSlideExpectedRequest) -> None:
    with ctx.app.database.writing() as session:
        lifecycle.set_slide_expected(session, ctx.person.name, request.case_id, request.expected, request.reason)


def import_cases(ctx: Context, request: pb.ImportCasesRequest) -> pb.ImportCasesResponse:
    reply = importing.import_sheet(ctx.app.database, ctx.person.name, request)
    hidden = importing.DETAIL_FIELDS if is_agent(ctx) else ("other_results",) * ctx.person.is_blinded
    for change in reply.changes:
        if change.field in hidden:
            change.old_value = change.new_value = ""  # the new value keeps what the file leaves out
    ctx.audit_list("view_patients", importing.cases_with_details_shown(ctx.app.database, reply.changes))
    return reply


def remove_cases(ctx: Context, request: pb.RemoveCasesRequest) -> None:
    with ctx.app.database.writing() as session:
        lis_orders.remove_cases(session, ctx.person.name, {*request.case_ids}, request.reason)
