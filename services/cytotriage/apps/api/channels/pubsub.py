"""Publishes announcements to a Pub/Sub topic."""

from google.api_core.exceptions import GoogleAPIError
from google.auth.exceptions import DefaultCredentialsError
from google.cloud import pubsub_v1

from cytotriage.common.errors import Refusal, RefusedError, TransientError
from cytotriage.runtime.logs import describe
from cytotriage.runtime.storage.bucket_store import NO_CREDENTIALS


class PubSubChannel:
    def __init__(self, topic: str) -> None:
        self._topic = topic
        try:
            # With PUBSUB_EMULATOR_HOST set, the client uses anonymous credentials.
            self._client = pubsub_v1.PublisherClient()
        except DefaultCredentialsError:
            raise RefusedError(Refusal.BAD_INPUT, NO_CREDENTIALS) from None

    def send(self, report_id: str, body: bytes, timeout_s: float) -> None:
        # The client's retries are off. They would go on for ten minutes, at the same time as the outbox's retries.
        published = self._client.publish(self._topic, body, retry=None, timeout=timeout_s, report_id=report_id)
        try:
            published.result(timeout_s)
        except (GoogleAPIError, TimeoutError) as error:
            raise TransientError(f"Pub/Sub did not take the message ({describe(error)}).") from None
