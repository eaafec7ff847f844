"""Sends each released report from the outbox over its delivery channels, at least once."""

import json
import logging
import threading
from datetime import tzinfo

from prometheus_client.registry import Collector

from cytotriage.apps.api.channels import RejectedError, open_channels, require_not_held
from cytotriage.cases.db.database import Database
from cytotriage.cases.db.review_tables import Announcement
from cytotriage.cases.delivery import outbox
from cytotriage.common.errors import TransientError
from cytotriage.reports.proto_json import json_fields
from cytotriage.runtime.lis_settings import DeliverySettings
from cytotriage.runtime.logs import describe
from cytotriage.runtime.service import PeriodicTask
from cytotriage.v1.cases_pb2 import ReportReleased

log = logging.getLogger(__name__)

SEND_TIMEOUT_S: float = 15  # well inside outbox.CLAIM_S
_POLL_S = 1


class Announcer:
    def __init__(self, database: Database, settings: DeliverySettings, zone: tzinfo | None = None) -> None:
        self._database, self._channels = database, open_channels(database, settings, zone)
        self._senders: dict[str, threading.Thread] = {}

    def periodic_task(self) -> PeriodicTask:
        """Polls the outbox. Only a database error fails it, so a receiver's outage leaves the service ready."""
        return PeriodicTask(self.announce, _POLL_S)

    def collector(self) -> Collector:
        return outbox.OutboxCollector(self._database, tuple(self._channels))

    def announce(self) -> None:
        """Starts a thread for each channel that has work, so that a hanging channel delays no other."""
        idle = self._channels.keys() - {name for name, sender in self._senders.items() if sender.is_alive()}
        for channel in idle and idle & outbox.due_channels(self._database):
            self._senders[channel] = threading.Thread(target=self.deliver_due, args=[channel], daemon=True)
            self._senders[channel].start()

    def deliver_due(self, channel: str) -> None:
        try:
            while announcement := outbox.claim_next(self._database, channel):
                self._deliver(announcement)
        except TransientError as error:
            log.warning("announcements must wait", extra={"channel": channel, "detail": describe(error)})

    def _deliver(self, announcement: Announcement) -> None:
        # The report's id is never logged: anyone with a token could use it to fetch the report.
        details = {"channel": announcement.channel, "delivery": announcement.id, "attempt": announcement.attempts}
        try:
            require_not_held(self._database, announcement.report_id)
            fields = json_fields(ReportReleased.FromString(announcement.message))
            body = json.dumps(fields, separators=(",", ":"), sort_keys=True).encode()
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
