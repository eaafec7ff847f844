"""Finds the orders that a report is sent for, and holds the report while its patient or its result is in doubt."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from cytotriage.cases.db.order_tables import LabOrder, OrderState
from cytotriage.cases.db.review_tables import Signature
from cytotriage.cases.orders.order_book import echo_of, orders_of
from cytotriage.cases.status import Evidence, find_case, is_contradicted
from cytotriage.common.errors import Refusal, RefusedError
from cytotriage.lis.contents import ReportContents
from cytotriage.v1.cases_pb2 import Report


def addressed(session: Session, report: Report, *, needs_order: bool) -> ReportContents:
    """Returns the report with its orders, or refuses if it must be held.

    With `needs_order`, a case that was neither imported nor ordered is held, if the laboratory sends orders at all.
    """
    case, orders = find_case(session, report.case_id), orders_of(session, report.case_id)
    released = select(Signature.report).where(Signature.case_id == case.id, Signature.report_id.is_not(None))
    earlier = session.scalars(released.order_by(Signature.id).limit(report.number - 1))
    echoes = {each.test: echo_of(each) for each in orders if each.state == OrderState.OPEN}
    result = ReportContents(report, [Report.FromString(each or b"") for each in earlier], echoes)
    cancelled = {each.test for each in orders if each.state == OrderState.CANCELLED}
    if any(each.state == OrderState.DISPUTED for each in orders):
        raise _held("Its accession was ordered for two patients. Choose the right one.")
    if cancelled and (not echoes or any(each.test in cancelled for each in result.sections())):
        raise _held("Its order was cancelled. Have it ordered again, or discard the result.")
    if needs_order and not (orders or case.is_imported) and session.scalar(select(LabOrder.id).limit(1)):
        raise _held("No order has come for its accession. Have it ordered, or discard the result.")
    evidence = Evidence.of(session, case)
    signature = session.scalars(select(Signature).filter_by(report_id=report.id)).one()
    lost_scans = {scan.id for scan in report.scans} - {scan.id for scan in evidence.scans}
    if lost_scans or {each.id for each in report.methylation} - {each.id for each in evidence.methylation}:
        raise _held("A scan or a measurement in it has left the case since. Discard it, and amend the case.")
    if evidence.has_lost_control(signature):
        cause = "It is negative, and its control has failed or been withdrawn since."
        raise _held(f"{cause} Discard it, and amend the case.")
    if is_contradicted(session, case, evidence, signature):
        raise _held("It is negative, and its case is open again with a positive finding. Read the case, and sign it.")
    return result


def _held(cause: str) -> RefusedError:
    return RefusedError(Refusal.NOT_READY, f"The result is held. {cause}")
