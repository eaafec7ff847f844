"""The ways to deliver an announcement. Each needs an extra, and raises TransientError unless it was accepted."""

from cytotriage.cases.db.database import Database
from cytotriage.cases.db.review_tables import Delivery
from cytotriage.cases.orders.addressing import addressed
from cytotriage.cases.review.signing import find_report
from cytotriage.common.errors import RefusedError, TransientError
from cytotriage.lis.contents import ReportContents


class RejectedError(TransientError):
    """More than an outage: a person should look at it."""

    def __init__(self, state: Delivery, text: str, remark: str | None = None) -> None:
        super().__init__(text)
        self.state, self.remark = state, remark


def require_not_held(database: Database, report_id: str, *, needs_order: bool = False) -> ReportContents:
    """Returns the report with its orders, or raises StoppedError if it may not go out."""
    try:
        with database.reading() as session:
            return addressed(session, find_report(session, report_id)[0], needs_order=needs_order)
    except RefusedError as doubt:
        raise RejectedError(Delivery.HELD, doubt.message) from None
