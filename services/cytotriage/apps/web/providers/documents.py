"""Fetches and caches an identity provider's published settings and keys."""

import asyncio
import logging
import math
from collections.abc import Awaitable, Callable
from time import monotonic
from typing import Any, Generic, TypeVar

import httpx2

from cytotriage.apps.web.outbound import client_options, outbound_call
from cytotriage.common.errors import TransientError

log = logging.getLogger(__name__)

PROVIDER = "The identity provider"
TIMEOUT_S = 10
FETCH_AT_MOST_EVERY_S = 10
FRESH_S = 15 * 60
USABLE_S = 6 * 3600  # long enough to outlast an outage, without trusting a withdrawn key for ever

Document = TypeVar("Document")


async def fetch_json(url: str, headers: dict[str, str] | None = None) -> dict[str, Any]:
    async with outbound_call(PROVIDER, TIMEOUT_S), httpx2.AsyncClient(**client_options(url)) as client:
        reply = (await client.get(url, headers=headers)).raise_for_status()
    try:
        document = reply.json()
    except ValueError:
        document = None
    if not isinstance(document, dict):
        raise TransientError(f"{PROVIDER} did not answer with a JSON object.")
    return document


class CachedDocument(Generic[Document]):
    """Caches one document, and limits how often it is fetched however many requests need it."""

    def __init__(self, fetch: Callable[[], Awaitable[Document]]) -> None:
        self._fetch, self._fetching = fetch, asyncio.Lock()
        self._document: Document | None = None
        self._fetched_at = self._tried_at = -math.inf
        self._problem = ""

    async def get(self, is_sufficient: Callable[[Document], bool] = bool) -> Document:
        """Returns the document, refetching it if it is old or insufficient. The new one may be insufficient too."""
        age_s, cached = monotonic() - self._fetched_at, self._document
        usable = cached if cached is not None and age_s < USABLE_S and is_sufficient(cached) else None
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
