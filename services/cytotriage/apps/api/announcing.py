"""Tells other systems of each released report, at least once."""

import json
import logging
import threading
from datetime import tzinfo
from typing import Protocol

from prometheus_client.registry import Collector

from cytotriage.apps.api.channels import RejectedError, require_not_held
from cytotriage.cases.db.database import Database
from cytotriage.cases.db.review_tables import Announcement
from cytotriage.cases.delivery import outbox
from cytotriage.common.errors import TransientError
from cytotriage.lis.profile import load_profile
from cytotriage.reports.proto_json import json_fields
from cytotriage.runtime.lis_settings import HL7, PUBSUB, WEBHOOK, DeliverySettings
from cytotriage.runtime.logs import describe
from cytotriage.runtime.service import PeriodicTask
from cytotriage.v1.cases_pb2 import ReportReleased

log = logging.getLogger(__name__)

SEND_TIMEOUT_S: float = 15  # well inside outbox.CLAIM_S
_POLL_S = 1


class Channel(Protocol):
    def send(self, report_id: str, body: bytes, timeout_s: float) -> None: ...


class Announcer:
    def __init__(self, database: Database, settings: DeliverySettings, zone: tzinfo | None = None) -> None:
        self._database, self._channels = database, _open_channels(database, settings, zone)
        self._couriers: dict[str, threading.Thread] = {}

    def chore(self) -> PeriodicTask:
        """It fails only with the database, so a receiver's outage leaves the service ready."""
        return PeriodicTask(self.announce, _POLL_S)

    def collector(self) -> Collector:
        return outbox.OutboxCollector(self._database, tuple(self._channels))

    def announce(self) -> None:
        """Each channel gets a thread while it has work, so that one that hangs delays no other."""
        idle = self._channels.keys() - {name for name, courier in self._couriers.items() if courier.is_alive()}
        for channel in idle and idle & outbox.due_channels(self._database):
            self._couriers[channel] = threading.Thread(target=self.deliver_due, args=[channel], daemon=True)
            self._couriers[channel].start()

    def deliver_due(self, channel: str) -> None:
        try:
            while announcement := outbox.claim_next(self._database, channel):
                self._deliver(announcement)
        except TransientError as error:
            log.warning("announcements must wait", extra={"channel": channel, "detail": describe(error)})

    def _deliver(self, announcement: Announcement) -> None:
        # Never the report's id: with any token, that gives the report and its patient.
        details = {"channel": announcement.channel, "delivery": announcement.id, "attempt": announcement.attempts}
        try:
            require_not_held(self._database, announcement.report_id)
            body = _as_json(announcement.message)
            self._channels[announcement.channel].send(announcement.report_id, body, SEND_TIMEOUT_S)
        except RejectedError as error:
            log.warning("an announcement is stopped", extra=details | {"detail": describe(error)})
            outbox.record_failure(self._database, announcement, describe(error), error.state, error.remark)
        except Exception as error:
            details["detail"] = describe(error)
            log.warning(
                "an announcement will be repeated", extra=details, exc_info=not isinstance(error, TransientError)
            )
            outbox.record_failure(self._database, announcement, describe(error))
        else:
            outbox.record_delivery(self._database, announcement)
            log.info("announced", extra=details)


def _open_channels(database: Database, settings: DeliverySettings, zone: tzinfo | None) -> dict[str, Channel]:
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


def _as_json(message: bytes) -> bytes:
    fields = json_fields(ReportReleased.FromString(message))
    return json.dumps(fields, separators=(",", ":"), sort_keys=True).encode()
