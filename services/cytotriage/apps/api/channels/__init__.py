"""The delivery channels, which send released reports to other systems. To add one:

1. Write a module here with a class that fits `Channel`, and open it in `open_channels`.
2. Add its name and settings to `runtime/lis_settings.py`, and its options to `cli/api_options.py`.
3. Give it a label in `CHANNELS` in `apps/api/dashboard/static/laboratory/words.js`.
"""

from datetime import tzinfo
from typing import Protocol

from cytotriage.cases.db.database import Database
from cytotriage.cases.db.review_tables import DeliveryState
from cytotriage.cases.delivery.reports import find_report, report_for_delivery
from cytotriage.common.errors import RefusedError, TransientError
from cytotriage.lis.contents import ReportContents
from cytotriage.lis.profile import load_profile
from cytotriage.runtime.lis_settings import HL7, PUBSUB, WEBHOOK, DeliverySettings


class Channel(Protocol):
    def send(self, report_id: str, body: bytes, timeout_s: float) -> None:
        """Delivers one report, or raises TransientError so that it is retried. `body` is ReportReleased as JSON."""


def open_channels(database: Database, settings: DeliverySettings, zone: tzinfo | None) -> dict[str, Channel]:
    """Opens the configured channels. Each is imported only when needed, since each needs an optional package."""
    channels: dict[str, Channel] = {}
    if WEBHOOK in settings.channels:
        from cytotriage.apps.api.channels.webhook import WebhookChannel

        channels[WEBHOOK] = WebhookChannel(settings.webhook_url, settings.webhook_key)
    if PUBSUB in settings.channels:
        from cytotriage.apps.api.channels.pubsub import PubSubChannel

        channels[PUBSUB] = PubSubChannel(settings.results_topic)
    if HL7 in settings.channels:
        from cytotriage.apps.api.channels.hl7 import Hl7Channel

        channels[HL7] = Hl7Channel(database, settings.hl7, load_profile(settings.hl7.hl7_profile), zone)
    return channels


class RejectedError(TransientError):
    """A delivery was held or rejected, which needs a person's attention."""

    def __init__(self, state: DeliveryState, text: str, remark: str | None = None) -> None:
        super().__init__(text)
        self.state, self.remark = state, remark


def require_not_held(database: Database, report_id: str, *, needs_order: bool = False) -> ReportContents:
    """Returns the report with its orders, or raises RejectedError if it may not go out."""
    try:
        with database.reading() as session:
            return report_for_delivery(session, find_report(session, report_id)[0], needs_order=needs_order)
    except RefusedError as error:
        raise RejectedError(DeliveryState.HELD, error.message) from None
