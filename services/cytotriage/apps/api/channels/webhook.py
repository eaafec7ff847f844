"""Posts a message for each released report to a webhook, signed according to the Standard Webhooks specification."""

import asyncio
from datetime import UTC, datetime

import httpx2
from standardwebhooks import Webhook

from cytotriage.apps.web.outbound import client_options, outbound_call


class WebhookChannel:
    def __init__(self, url: str, key: bytes) -> None:
        self._url, self._signer = url, Webhook(key)

    def send(self, report_id: str, body: bytes, timeout_s: float) -> None:
        message_id, now = f"msg_{report_id}", datetime.now(UTC)
        headers = {
            "content-type": "application/json",
            "webhook-id": message_id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": self._signer.sign(message_id, now, body),
        }
        asyncio.run(self._post(headers, body, timeout_s))

    async def _post(self, headers: dict[str, str], body: bytes, timeout_s: float) -> None:
        async with (
            outbound_call("The webhook's receiver", timeout_s),
            httpx2.AsyncClient(**client_options(self._url)) as client,
            client.stream("POST", self._url, headers=headers, content=body) as reply,
        ):
            reply.raise_for_status()  # its body is never read, so it may be of any size
