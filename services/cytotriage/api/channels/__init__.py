"""The ways to deliver an announcement. Each needs an extra, and raises TransientError unless it was accepted."""

from cytotriage.cases.review_tables import Delivery
from cytotriage.errors import TransientError


class StoppedError(TransientError):
    """More than an outage: a person should look at it."""

    def __init__(self, state: Delivery, text: str, remark: str | None = None) -> None:
        super().__init__(text)
        self.state, self.remark = state, remark
