"""An OpenID Connect provider: the authorisation code flow for browsers, and ID tokens as bearer tokens."""

import re
import secrets
from collections.abc import Mapping
from typing import Any, NamedTuple

from authlib.integrations.base_client import OAuthError
from authlib.integrations.httpx_client import AsyncOAuth2Client
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from cytotriage.apps.web.outbound import client_options, outbound_call
from cytotriage.apps.web.providers.documents import PROVIDER, TIMEOUT_S, CachedDocument, fetch_json
from cytotriage.apps.web.providers.tokens import TokenVerifier, email_in, refusal, verification_marks
from cytotriage.common.errors import RefusedError, TransientError
from cytotriage.runtime.settings import SignOnSettings
from cytotriage.runtime.urls import is_https, is_secure_url

# No HMAC: with it, whoever knows the client's secret could sign as anyone.
_ALGORITHMS = [f"{family}{bits}" for family in ("RS", "PS", "ES") for bits in (256, 384, 512)]
_ATTEMPT_S = 600
GOOGLE = "https://accounts.google.com"


class _Attempt(NamedTuple):
    """One sign-in's secrets. The browser keeps them, so that any replica can finish it."""

    state: str
    nonce: str
    code_verifier: str


class OidcProvider:
    """Signs people in through OpenID Connect. Raises RefusedError if an identity cannot be verified."""

    def __init__(self, settings: SignOnSettings, redirect_uri: str) -> None:
        self._settings, self._redirect_uri = settings, redirect_uri
        self._is_https = is_https(redirect_uri)
        # The prefix keeps a neighbouring host from planting an attempt of its own.
        self._cookie_name = ("__Host-" if self._is_https else "") + "cytotriage_sign_on"
        self._issuer = settings.oidc_issuer.rstrip("/")
        self._issuer_spellings = [self._issuer, f"{self._issuer}/"]
        self._metadata = CachedDocument(self._discover)
        self._is_google = self._issuer == GOOGLE
        # Google's tokens may name it without the scheme.
        issuers = [*self._issuer_spellings, *([GOOGLE.partition("://")[2]] if self._is_google else [])]
        self._verifier = TokenVerifier(self._fetch_keys, _ALGORITHMS, issuers, [settings.oidc_client_id])

    async def redirect(self, address: str) -> Response:
        """Redirects to the provider's sign-in page. `address` is what the person typed, and may be empty."""
        metadata = await self._metadata.get()
        attempt = _Attempt(*(secrets.token_urlsafe(32) for _ in _Attempt._fields))
        async with self._client(metadata) as client:
            # On a shared workstation, the provider's session may still be the last reader's. Google has no "login".
            parameters = {"prompt": "select_account" if self._is_google else "login", **attempt._asdict()}
            parameters |= {"login_hint": address} if address else {}
            url, _ = client.create_authorization_url(metadata["authorization_endpoint"], **parameters)
        response = RedirectResponse(url, 303, {"cache-control": "no-store"})
        response.set_cookie(
            self._cookie_name, ".".join(attempt), _ATTEMPT_S, secure=self._is_https, httponly=True, samesite="lax"
        )
        return response

    async def email_of_callback(self, request: Request) -> str:
        attempt, query = self._attempt_of(request), request.query_params
        if "error" in query or not query.get("code"):
            raise _provider_refusal(query.get("error"))
        metadata = await self._metadata.get()
        tokens = await self._redeem(metadata, query["code"], attempt.code_verifier)
        claims = await self._claims_of(str(tokens.get("id_token")), attempt.nonce)
        is_incomplete = "email" not in claims or not verification_marks(claims)
        if is_incomplete and metadata.get("userinfo_endpoint") and tokens.get("access_token"):
            # Okta and Authelia, among others, give the address and its verification only here.
            user = await fetch_json(
                metadata["userinfo_endpoint"], {"authorization": f"Bearer {tokens['access_token']}"}
            )
            if user.get("sub") != claims["sub"]:
                raise refusal("The provider's user information is about someone else.")
            return email_in(user)
        return email_in(claims)

    async def email_of_bearer(self, token: str) -> str:
        return email_in(await self._claims_of(token))

    async def _claims_of(self, id_token: str, nonce: str = "") -> Mapping[str, Any]:
        return await self._verifier.claims_of(id_token, client_id=self._settings.oidc_client_id, nonce=nonce)

    def _attempt_of(self, request: Request) -> _Attempt:
        parts = request.cookies.get(self._cookie_name, "").split(".")
        if len(parts) != len(_Attempt._fields) or not all(parts):
            raise refusal("The browser has no sign-in under way. It took too long, or did not begin at --public-url.")
        attempt = _Attempt(*parts)
        if not secrets.compare_digest(attempt.state.encode(), request.query_params.get("state", "").encode()):
            raise refusal("The `state` is not that of this browser's latest sign-in.")
        return attempt

    async def _redeem(self, metadata: Mapping[str, Any], code: str, code_verifier: str) -> Mapping[str, Any]:
        try:
            async with outbound_call(PROVIDER, TIMEOUT_S), self._client(metadata) as client:
                return await client.fetch_token(
                    metadata["token_endpoint"], grant_type="authorization_code", code=code, code_verifier=code_verifier
                )
        except OAuthError as error:
            raise _provider_refusal(error.error) from None
        except (ValueError, TypeError):
            raise TransientError(f"{PROVIDER} did not answer with tokens.") from None

    def _client(self, metadata: Mapping[str, Any]) -> AsyncOAuth2Client:
        """Makes a new client for each sign-in, since a client keeps the tokens that it fetched."""
        method = None  # Basic, or nothing for a public client
        offered = metadata.get("token_endpoint_auth_methods_supported") or []
        if self._settings.oidc_client_secret and "client_secret_post" in offered:
            method = "client_secret_post"  # providers disagree on how a secret is escaped in Basic
        return AsyncOAuth2Client(
            self._settings.oidc_client_id,
            self._settings.oidc_client_secret or None,
            token_endpoint_auth_method=method,
            scope="openid email",
            redirect_uri=self._redirect_uri,
            code_challenge_method="S256",
            **client_options(metadata["token_endpoint"]),
        )

    async def _discover(self) -> dict[str, Any]:
        metadata = await fetch_json(f"{self._issuer}/.well-known/openid-configuration")
        if metadata.get("issuer") not in self._issuer_spellings:
            raise TransientError(f"{PROVIDER} calls itself by another name. Set --oidc-issuer to its `issuer`.")
        optional = ["userinfo_endpoint"] if metadata.get("userinfo_endpoint") else []
        for name in "authorization_endpoint", "token_endpoint", "jwks_uri", *optional:
            if not is_secure_url(str(metadata.get(name))):
                raise TransientError(f"{PROVIDER} gives no https:// address as its `{name}`.")
        return metadata

    async def _fetch_keys(self) -> dict[str, Any]:
        return await fetch_json((await self._metadata.get())["jwks_uri"])


def _provider_refusal(code: object) -> RefusedError:
    """Makes a refusal from the provider's error code. Its description is left out, since it may name the person."""
    is_plain = isinstance(code, str) and re.fullmatch("[a-z_]{1,40}", code)
    return refusal(f"The provider refused the sign-in ({code if is_plain else 'no reason given'}).")
