"""Google's Identity-Aware Proxy, which signs people in and adds a signed header to each request."""

from cytotriage.apps.web.providers.documents import fetch_json
from cytotriage.apps.web.providers.tokens import TokenVerifier, email_in

ISSUER = "https://cloud.google.com/iap"
KEYS_URL = "https://www.gstatic.com/iap/verify/public_key-jwk"


class Iap:
    def __init__(self, audience: str) -> None:
        self._verifier = TokenVerifier(lambda: fetch_json(KEYS_URL), ["ES256"], [ISSUER], audience)

    async def email_of(self, assertion: str) -> str:
        # IAP sends no `email_verified`: the address is the name of the account that it admitted.
        return email_in(await self._verifier.claims_of(assertion), is_verified_unless_marked=True)
