"""Verifies the signed tokens of OpenID Connect and of Google's IAP. No error message quotes a token."""

import re
from collections.abc import Awaitable, Callable, Collection, Mapping
from contextlib import suppress
from typing import Any

from authlib.oidc.core import IDToken
from joserfc import jwk, jws, jwt
from joserfc.errors import ClaimError, JoseError

from cytotriage.apps.web.providers.documents import PROVIDER, CachedDocument, fetch_json
from cytotriage.common.errors import Refusal, RefusedError, TransientError

IAP_ISSUER = "https://cloud.google.com/iap"
IAP_KEYS_URL = "https://www.gstatic.com/iap/verify/public_key-jwk"
_CLOCK_SKEW_S = 30
# joserfc lets some malformed input through as built-in errors.
_MALFORMED = JoseError, ValueError, TypeError, KeyError, AttributeError
# ASCII only: the lower case of some other letters is ASCII, which would turn one address into another.
_EMAIL = re.compile(r"[A-Za-z0-9.!#$%&'*+/=?^_`{|}~-]+@[A-Za-z0-9.-]+")


class TokenVerifier:
    def __init__(
        self,
        fetch_keys: Callable[[], Awaitable[dict[str, Any]]],
        algorithms: Collection[str],
        issuers: list[str],
        audiences: list[str],
    ) -> None:
        self._fetch_keys, self._algorithms, self._issuers, self._audiences = fetch_keys, algorithms, issuers, audiences
        self._registry = jws.JWSRegistry(algorithms=algorithms, strict_check_header=False)
        self._keys = CachedDocument(self._import_keys)

    async def claims_of(self, token: str, *, client_id: str = "", nonce: str = "") -> Mapping[str, Any]:
        """Verifies a token and returns its claims. With `client_id`, it must have been issued to that client."""
        try:
            header = jws.extract_compact(token.encode(), registry=self._registry).headers()
            if header["alg"] not in self._algorithms:
                raise refusal("The token's algorithm is not accepted.")
            key_id = header.get("kid")
            keys = await self._keys.get(lambda held: key_id is None or any(key.kid == key_id for key in held))
            signed = jwt.decode(token, keys, registry=self._registry)
            claims = IDToken(
                signed.claims,
                signed.header,
                options={"iss": {"values": self._issuers}, "aud": {"values": self._audiences}},
                params={"client_id": client_id, "nonce": nonce},
            )
            claims.validate(leeway=_CLOCK_SKEW_S)
        except ClaimError as error:
            raise refusal(f"The token's `{error.claim}` is not accepted ({error.error}).") from None
        except _MALFORMED as error:
            raise refusal(f"The token cannot be verified ({type(error).__name__}).") from None
        return claims

    async def _import_keys(self) -> jwk.KeySet:
        published, keys = (await self._fetch_keys()).get("keys"), []
        for entry in published if isinstance(published, list) else []:
            with suppress(*_MALFORMED):  # a key of a new kind must not spoil the others
                keys.append(jwk.import_key(entry, entry["kty"]))
        if not keys:
            raise TransientError(f"{PROVIDER} publishes no usable key.")
        return jwk.KeySet(keys)


def email_in(claims: Mapping[str, Any], *, is_verified_unless_marked: bool = False) -> str:
    email, marks = claims.get("email"), verification_marks(claims)
    if not isinstance(email, str) or not _EMAIL.fullmatch(email):
        raise refusal("The provider gave no plain ASCII address in `email`.")
    if not all(marks):
        raise refusal("The provider marks the e-mail address as unverified.")
    if not (marks or is_verified_unless_marked):
        raise refusal("The provider does not say that the address is verified. Have it send `email_verified`.")
    return email.lower()


def verification_marks(claims: Mapping[str, Any]) -> list[bool]:
    """Reads the claims that an address is verified. Entra ID sends `xms_edov`, and some providers send text."""
    return [str(claims[name]).lower() in ("true", "1") for name in ("email_verified", "xms_edov") if name in claims]


def refusal(reason: str) -> RefusedError:
    return RefusedError(Refusal.BAD_INPUT, reason)


class Iap:
    """Google's Identity-Aware Proxy, which signs people in and adds a signed header to each request."""

    def __init__(self, audiences: list[str]) -> None:
        self._verifier = TokenVerifier(lambda: fetch_json(IAP_KEYS_URL), ["ES256"], [IAP_ISSUER], audiences)

    async def email_of(self, assertion: str) -> str:
        # IAP sends no `email_verified`: the address is the name of the account that it admitted.
        return email_in(await self._verifier.claims_of(assertion), is_verified_unless_marked=True)
