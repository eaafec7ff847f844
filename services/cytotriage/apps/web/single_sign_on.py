"""Single sign-on: identifies a person through OpenID Connect or Google's IAP. Roles come from the database."""

import logging
from collections.abc import Mapping
from typing import NamedTuple

from cachetools import TTLCache, cached
from starlette.requests import Request
from starlette.responses import Response

from cytotriage.common.errors import Refusal, RefusedError
from cytotriage.runtime.settings import SignOnSettings
from cytotriage.runtime.urls import require_secure_url

log = logging.getLogger(__name__)

CALLBACK_PATH = "/sign-in/callback"
IAP_HEADER = "x-goog-iap-jwt-assertion"
_REPEAT_WARNING_S = 60


class Identity(NamedTuple):
    name: str
    """A verified e-mail address, in lower case."""
    is_ambient: bool
    """Whether a browser would also send the proof with a request that another site caused."""


class SingleSignOn:
    """The configured identity providers. Its methods raise TransientError if a provider cannot be reached."""

    def __init__(self, settings: SignOnSettings, public_url: str) -> None:
        self.has_browser_flow, self.has_iap = bool(settings.oidc_issuer), bool(settings.iap_audience)
        self._oidc = self._iap = None
        # These need the extra `sso`.
        if settings.oidc_issuer:
            from cytotriage.apps.web.providers.oidc import OidcProvider

            require_secure_url(public_url, "With --oidc-issuer, --public-url")
            self._oidc = OidcProvider(settings, public_url.rstrip("/") + CALLBACK_PATH)
        if settings.iap_audience:
            from cytotriage.apps.web.providers.tokens import Iap

            self._iap = Iap(settings.iap_audiences)

    async def begin(self, request: Request, address: str = "") -> Response:
        if not self._oidc:
            raise RefusedError(Refusal.NOT_FOUND, "Single sign-on is not set up. See --oidc-issuer.")
        return await self._oidc.redirect(address)

    async def finish(self, request: Request) -> str | None:
        """Returns the address of the person whom the provider sent back."""
        try:
            return await self._oidc.email_of_callback(request) if self._oidc else None
        except RefusedError as error:
            _log_refusal(error.message)
            return None

    async def identify(self, headers: Mapping[str, str]) -> Identity | None:
        """Identifies a request by its IAP assertion or bearer token. The headers' names are in lower case."""
        scheme, _, token = headers.get("authorization", "").partition(" ")
        try:
            if self._iap and IAP_HEADER in headers:
                return Identity(await self._iap.email_of(headers[IAP_HEADER]), is_ambient=True)
            if self._oidc and scheme.lower() == "bearer":
                return Identity(await self._oidc.email_of_bearer(token.strip()), is_ambient=False)
        except RefusedError as error:
            _log_refusal(error.message)
        return None


@cached(TTLCache(maxsize=100, ttl=_REPEAT_WARNING_S))
def _log_refusal(reason: str) -> None:
    """Logs each reason at most once a minute, since anyone can send bad tokens."""
    log.warning("single sign-on refused", extra={"detail": reason})
