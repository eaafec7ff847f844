"""Finds whom a report is for. Holds the report while that, or its result, is in doubt."""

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
    """`needs_order` applies to a case that nobody imported, in a laboratory that sends orders."""
    case, orders = find_case(session, report.case_id), orders_of(session, report.case_id)
    released = select(Signature.report).where(Signature.case_id == case.id, Signature.report_id.is_not(None))
    earlier = session.scalars(released.order_by(Signature.id).limit(report.number - 1))
    echoes = {each.test: echo_of(each) for each in orders if each.state == OrderState.OPEN}
    result = ReportContents(report, [Report.FromString(each or b"") for each in earlier], echoes)
    cancelled = {each.test for each in orders if each.state == OrderState.CANCELLED}
    evidence, signature = (
        Evidence.of(session, case),
        session.scalars(select(Signature).filter_by(report_id=report.id)).one(),
    )
    for is_in_doubt, doubt in (
        (
            any(each.state == OrderState.DISPUTED for each in orders),
            "Its accession was ordered for two patients. Choose the right one.",
        ),
        (
            cancelled and (not echoes or any(each.test in cancelled for each in result.sections())),
            "Its order was cancelled. Have it ordered again, or discard the result.",
        ),
        (
            needs_order and not (orders or case.is_imported) and session.scalar(select(LabOrder.id).limit(1)),
            "No order has come for its accession. Have it ordered, or discard the result.",
        ),
        (
            {scan.id for scan in report.scans} - {scan.id for scan in evidence.scans}
            or {each.id for each in report.methylation} - {each.id for each in evidence.methylation},
            "A scan or a measurement in it has left the case since. Discard it, and amend the case.",
        ),
        (
            evidence.has_lost_control(signature),
            "It is negative, and its control has failed or been withdrawn since. Discard it, and amend the case.",
        ),
        (
            is_contradicted(session, case, evidence, signature),
            "It is negative, and its case is open again with a positive finding. Read the case, and sign it.",
        ),
    ):
        if is_in_doubt:
            raise RefusedError(Refusal.NOT_READY, f"The result is held. {doubt}")
    return result
