"""An OpenID Connect provider on loopback, which a test can make misbehave."""

import base64
import hashlib
import secrets
import time
from collections import Counter
from urllib.parse import parse_qsl, urlencode, urlsplit

from joserfc import jwk, jwt

from tests.apps.api.receiver import LoopbackServer

EMAIL = "reviewer@lab.example"
CLIENT_ID = "cytotriage"
CLIENT_SECRET = "client+secret/with=signs"


def query_of(url):
    return dict(parse_qsl(urlsplit(url).query))


def new_key():
    return jwk.ECKey.generate_key("P-256", auto_kid=True)


class ScriptedProvider(LoopbackServer):
    """It signs everyone in as EMAIL, and enforces PKCE and the single use of a code."""

    def __init__(self):
        self.key = new_key()
        self.other_keys, self.metadata, self.userinfo = [], {}, {"sub": "1"}
        self.broken = {}
        """A status and a body, by path."""
        self.calls = Counter()
        self._grants = {}

    def token(self, *, key=None, header=None, **changes):
        """A claim that is given as None is left out."""
        now = int(time.time())
        claims = {"iss": self.url, "aud": CLIENT_ID, "sub": "1", "iat": now, "exp": now + 600}
        claims |= {"email": EMAIL.title(), "email_verified": True} | changes
        claims = {name: value for name, value in claims.items() if value is not None}
        header = {"alg": "ES256", "kid": (key or self.key).kid} | (header or {})
        return jwt.encode(header, claims, key or self.key, algorithms=[header["alg"]])

    def authorize(self, authorization_url, **changes):
        """Gives the query that the browser comes back with."""
        asked, code = query_of(authorization_url), secrets.token_hex()
        assert (asked["response_type"], asked["code_challenge_method"]) == ("code", "S256")
        self._grants[code] = asked, self.token(**{"nonce": asked["nonce"]} | changes)
        return {"code": code, "state": asked["state"]}

    def answer(self, request):
        if request.path.startswith("/authorize?"):
            back = f"{query_of(request.path)['redirect_uri']}?{urlencode(self.authorize(request.path))}"
            request.reply(302, location=back)
            return
        self.calls[request.path] += 1
        answers = {
            "/.well-known/openid-configuration": self._describe,
            "/keys": lambda _: (200, {"keys": [*self.other_keys, self.key.as_dict(private=False)]}),
            "/token": self._redeem,
            "/userinfo": lambda _: (200 if request.headers["authorization"] == "Bearer access" else 401, self.userinfo),
        }
        request.reply(*self.broken.get(request.path) or answers[request.path](request))

    def _describe(self, request):
        paths = {"authorization_endpoint": "authorize", "token_endpoint": "token", "jwks_uri": "keys"}
        paths["userinfo_endpoint"] = "userinfo"
        return 200, {"issuer": self.url} | {name: f"{self.url}/{path}" for name, path in paths.items()} | self.metadata

    def _redeem(self, request):
        form = dict(parse_qsl(request.body.decode()))
        self.last_redemption = request.headers, form
        asked, id_token = self._grants.pop(form["code"], ({}, None))
        challenge = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest()).rstrip(b"=")
        if (challenge.decode(), form["redirect_uri"]) != (asked.get("code_challenge"), asked.get("redirect_uri")):
            return 400, {"error": "invalid_grant", "error_description": f"{form['code']} is not for {EMAIL}"}
        return 200, {"id_token": id_token, "access_token": "access", "token_type": "Bearer"}
