"""Finds released reports and the orders that they are sent for, and holds a report while either is in doubt."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from cytotriage.cases.db.case_tables import Case, Status
from cytotriage.cases.db.database import grouped
from cytotriage.cases.db.lab_tables import LabOrder, OrderState
from cytotriage.cases.db.review_tables import Signature
from cytotriage.cases.orders.details import order_details
from cytotriage.cases.orders.lis_orders import echoed_fields, orders_of
from cytotriage.cases.status import CaseContents, find_case, is_contradicted
from cytotriage.cases.summaries import timestamp
from cytotriage.common.errors import Refusal, RefusedError
from cytotriage.lis.contents import ReportContents
from cytotriage.lis.patients import are_different
from cytotriage.v1.cases_pb2 import Report, ReportSummary


def find_report(session: Session, report_id: str) -> tuple[Report, str | None]:
    """Returns the report, and the id of the report that supersedes it, if one does."""
    if not (stored := session.scalar(select(Signature.report).filter_by(report_id=report_id))):
        raise RefusedError(Refusal.NOT_FOUND, "There is no such report.")
    report = Report.FromString(stored)
    released = select(Signature.report_id).where(Signature.case_id == report.case_id, Signature.report_id.is_not(None))
    latest = session.scalar(released.order_by(Signature.id.desc()).limit(1))
    return report, None if latest == report_id else latest


def report_summaries(
    session: Session, case_id: int | None, size: int, before_id: int | None
) -> dict[int, ReportSummary]:
    """Returns released reports, newest first, by the id of the signature that released each."""
    released = select(Signature).where(Signature.report_id.is_not(None)).order_by(Signature.id.desc())
    newest = released.add_columns(Case.accession, Case.status).join(Case).limit(size)
    if case_id is not None:
        newest = newest.where(Signature.case_id == case_id)
    if before_id is not None:
        newest = newest.where(Signature.id < before_id)
    rows = session.execute(newest).all()
    of_these = released.where(Signature.case_id.in_({signature.case_id for signature, *_ in rows}))
    by_case, summaries = grouped(session.scalars(of_these), "case_id"), {}
    for signature, accession, status in rows:
        latest, *_ = by_case[signature.case_id] or [signature]  # an erasure may have come between the two queries
        summaries[signature.id] = ReportSummary(
            id=signature.report_id,
            number=sum(each.id <= signature.id for each in by_case[signature.case_id]),
            case_id=signature.case_id,
            accession=accession,
            call=signature.reported_call,
            action=signature.action,
            signer=signature.signer,
            released_at=timestamp(signature.signed_at),
            superseded_by=None if latest is signature else latest.report_id,
            reopened=latest is signature and status != Status.SIGNED,
        )
    return summaries


def released_pdf(session: Session, report_id: str) -> bytes | None:
    return session.scalar(select(Signature.pdf).filter_by(report_id=report_id))


def report_for_delivery(session: Session, report: Report, *, needs_order: bool) -> ReportContents:
    """Returns the report with its orders, or refuses if it must be held.

    With `needs_order`, a case that was neither imported nor ordered is held, if the laboratory sends orders at all.
    """
    case, orders = find_case(session, report.case_id), orders_of(session, report.case_id)
    released = select(Signature.report).where(Signature.case_id == case.id, Signature.report_id.is_not(None))
    earlier = session.scalars(released.order_by(Signature.id).limit(report.number - 1))
    echoes = {each.test: echoed_fields(each) for each in orders if each.state == OrderState.OPEN}
    earlier_reports = [Report.FromString(each or b"") for each in earlier]
    result = ReportContents(report, earlier_reports, echoes, released_pdf(session, report.id))
    cancelled = {each.test for each in orders if each.state == OrderState.CANCELLED}
    if (details := order_details(session, case)).doubt:
        raise _held(details.doubt)
    if are_different(report.order.patient, details.patient):
        raise _held("It names another patient than its case now does. Discard it, and amend the case.")
    if cancelled and (not echoes or any(each.test in cancelled for each in result.sections())):
        raise _held("Its order was cancelled. Have it ordered again, or discard the result.")
    if needs_order and not (orders or case.is_imported) and session.scalar(select(LabOrder.id).limit(1)):
        raise _held("No order has come for its accession. Have it ordered, or discard the result.")
    contents = CaseContents.of(session, case)
    signature = session.scalars(select(Signature).filter_by(report_id=report.id)).one()
    lost_scans = {scan.id for scan in report.scans} - {scan.id for scan in contents.scans}
    if lost_scans or {each.id for each in report.methylation} - {each.id for each in contents.methylation}:
        raise _held("A scan or a measurement in it has left the case since. Discard it, and amend the case.")
    if contents.has_lost_control(signature):
        cause = "It is negative, and its control has failed or been withdrawn since."
        raise _held(f"{cause} Discard it, and amend the case.")
    if is_contradicted(session, case, contents, signature):
        raise _held("It is negative, and its case is open again with a positive finding. Read the case, and sign it.")
    return result


def _held(cause: str) -> RefusedError:
    return RefusedError(Refusal.NOT_READY, f"The result is held. {cause}")
