"""Fetches and keeps what a provider publishes: its settings and its keys."""

import asyncio
import logging
import math
from collections.abc import Awaitable, Callable
from time import monotonic
from typing import Any, Generic, TypeVar

import httpx2

from cytotriage.apps.web.outbound import calling, client_options
from cytotriage.common.errors import TransientError

log = logging.getLogger(__name__)

PROVIDER = "The identity provider"
TIMEOUT_S = 10
FETCH_AT_MOST_EVERY_S = 10
FRESH_S = 15 * 60
USABLE_S = 6 * 3600  # rides out an outage, yet a withdrawn key is not trusted for ever

Document = TypeVar("Document")


async def fetch_json(url: str, headers: dict[str, str] | None = None) -> dict[str, Any]:
    async with calling(PROVIDER, TIMEOUT_S), httpx2.AsyncClient(**client_options(url)) as client:
        reply = (await client.get(url, headers=headers)).raise_for_status()
    try:
        document = reply.json()
    except ValueError:
        document = None
    if not isinstance(document, dict):
        raise TransientError(f"{PROVIDER} did not answer with a JSON object.")
    return document


class Cached(Generic[Document]):
    """However many ask, and whatever they ask for, the provider is called at a limited rate."""

    def __init__(self, fetch: Callable[[], Awaitable[Document]]) -> None:
        self._fetch, self._fetching = fetch, asyncio.Lock()
        self._document: Document | None = None
        self._fetched_at = self._tried_at = -math.inf
        self._problem = ""

    async def get(self, suffices: Callable[[Document], bool] = bool) -> Document:
        """Tries for a newer one if the one at hand does not suffice. The newer one may not suffice either."""
        age_s, held = monotonic() - self._fetched_at, self._document
        usable = held if held is not None and age_s < USABLE_S and suffices(held) else None
        if usable is not None and (age_s < FRESH_S or self._fetching.locked()):
            return usable
        async with self._fetching:
            if monotonic() - self._tried_at >= FETCH_AT_MOST_EVERY_S:
                await self._refresh()
        document = usable if self._problem else self._document
        if document is None:
            raise TransientError(self._problem)
        return document

    async def _refresh(self) -> None:
        try:
            self._document, self._fetched_at, self._problem = await self._fetch(), monotonic(), ""
        except TransientError as error:
            self._problem = str(error)
            log.warning("the identity provider cannot be used", extra={"detail": self._problem})
        self._tried_at = monotonic()
