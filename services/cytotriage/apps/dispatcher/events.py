"""Receives the bucket's notifications from Pub/Sub."""

import logging
import re
import time
from typing import Any

from google.api_core.exceptions import GoogleAPICallError
from google.auth.exceptions import DefaultCredentialsError
from google.cloud import pubsub_v1

from cytotriage.apps.dispatcher.intake import Intake
from cytotriage.common.errors import Refusal, RefusedError, TransientError
from cytotriage.runtime.logs import describe
from cytotriage.runtime.storage.bucket_store import NO_CREDENTIALS

log = logging.getLogger(__name__)

_HELD_MESSAGES = 20
_NACK_AFTER_S = 1  # a subscription without a retry policy would send it straight back


def subscriber_for(subscription: str) -> Any:
    if not re.fullmatch("projects/[^/]+/subscriptions/[^/]+", subscription):
        raise RefusedError(Refusal.BAD_INPUT, "The subscription must be given as projects/PROJECT/subscriptions/NAME.")
    try:
        # With PUBSUB_EMULATOR_HOST set, the client uses anonymous credentials.
        return pubsub_v1.SubscriberClient()
    except DefaultCredentialsError:
        raise RefusedError(Refusal.BAD_INPUT, NO_CREDENTIALS) from None


class Events:
    def __init__(self, subscription: str, bucket: str, intake: Intake) -> None:
        self._subscription, self._bucket, self._intake = subscription, bucket, intake
        self._client = subscriber_for(subscription)
        self._stream: Any = None

    def keep_listening(self) -> None:
        """Subscribes again if the stream has ended. The client gives up on faults like a missing subscription."""
        ended = self._stream
        if ended and not ended.done():
            return
        flow = pubsub_v1.types.FlowControl(max_messages=_HELD_MESSAGES)
        self._stream = self._client.subscribe(self._subscription, self._receive, flow_control=flow)
        if ended and not ended.cancelled() and (error := ended.exception()):
            cause = error.message if isinstance(error, GoogleAPICallError) else describe(error)
            raise TransientError(f"The subscription failed ({cause}). Until it works, uploads are found by listing.")

    def close(self) -> None:
        if self._stream:
            self._stream.cancel()

    def _receive(self, message: Any) -> None:
        attributes = message.attributes
        try:
            if attributes.get("eventType") == "OBJECT_FINALIZE" and attributes.get("bucketId") == self._bucket:
                self._intake.record([attributes.get("objectId", "")], "event")
        except Exception as error:
            log.warning("an event will come again", extra={"detail": describe(error)})
            time.sleep(_NACK_AFTER_S)
            message.nack()
        else:
            message.ack()
