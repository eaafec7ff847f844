"""Signing in through a provider on loopback. IAP's key set is served there too."""

import asyncio
import base64
import json
import logging
import pickle
import subprocess
import sys
import time
from http.cookies import SimpleCookie
from urllib.parse import urlencode

import click
import pytest
import requests
from click.testing import CliRunner
from joserfc import jwk
from starlette.requests import Request

from cytotriage.apps.web import single_sign_on
from cytotriage.apps.web.providers import documents, oidc, tokens
from cytotriage.apps.web.single_sign_on import Identity, SingleSignOn
from cytotriage.cli import options
from cytotriage.cli.api_options import integration_options
from cytotriage.common.errors import RefusedError, TransientError
from cytotriage.runtime.settings import SignOnSettings
from tests.apps.api.provider import CLIENT_ID, CLIENT_SECRET, EMAIL, ScriptedProvider, new_key, query_of
from tests.stack.processes import ServiceProcess, run_command
from tests.stack.servers import LOOPBACK, free_port

PUBLIC_URL = "https://cytotriage.lab.example"
IAP_AUDIENCE = "/projects/1/global/backendServices/2"
DISCOVERY = "/.well-known/openid-configuration"


@pytest.fixture
def provider(monkeypatch):
    with ScriptedProvider() as running:
        monkeypatch.setattr(tokens, "IAP_KEYS_URL", f"{running.url}/keys")
        yield running


@pytest.fixture
def sign_on(provider):
    return SingleSignOn(SignOnSettings(provider.url, CLIENT_ID, CLIENT_SECRET, IAP_AUDIENCE), PUBLIC_URL)


@pytest.fixture
def let_pass(monkeypatch):
    """Stops the cache's clock, and moves it by so many seconds."""
    steps_s = []
    monkeypatch.setattr(documents, "monotonic", lambda: sum(steps_s))
    return steps_s.append


@pytest.fixture
def logged(caplog):
    single_sign_on._log_refusal.cache_clear()
    caplog.set_level(logging.INFO)
    return lambda: " ".join(f"{each.getMessage()} {getattr(each, 'detail', '')}" for each in caplog.records)


def request_with(query=None, cookie=""):
    return Request({"type": "http", "query_string": urlencode(query or {}), "headers": [(b"cookie", cookie.encode())]})


def begin(sign_on):
    headers = asyncio.run(sign_on.begin(request_with())).headers
    return headers["location"], headers["set-cookie"].partition(";")[0]


def finish(sign_on, query, cookie):
    return asyncio.run(sign_on.finish(request_with(query, cookie)))


def sign_in(sign_on, provider, **changes):
    url, cookie = begin(sign_on)
    return finish(sign_on, provider.authorize(url, **changes), cookie)


def by_bearer(sign_on, token):
    return asyncio.run(sign_on.identify({"authorization": f"Bearer {token}"}))


def by_iap(sign_on, token):
    return asyncio.run(sign_on.identify({"x-goog-iap-jwt-assertion": token}))


def iap_token(provider, **changes):
    return provider.token(
        **{"iss": "https://cloud.google.com/iap", "aud": IAP_AUDIENCE, "email_verified": None} | changes
    )


def encoded(part):
    return base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=")


def test_one_replica_begins_and_another_finishes(provider):
    settings = SignOnSettings(f"{provider.url}/", CLIENT_ID, CLIENT_SECRET)
    url, cookie = begin(SingleSignOn(settings, PUBLIC_URL))
    assert query_of(url)["redirect_uri"] == f"{PUBLIC_URL}/sign-in/callback"
    other, back = SingleSignOn(pickle.loads(pickle.dumps(settings)), f"{PUBLIC_URL}/"), provider.authorize(url)
    assert finish(other, back, cookie) == EMAIL
    assert finish(other, back, cookie) is None


def test_the_provider_is_told_to_ask_who_is_there(sign_on):
    assert query_of(begin(sign_on)[0])["prompt"] == "login"


def test_google_is_asked_for_its_account_chooser_and_may_name_itself_without_a_scheme(sign_on, provider, monkeypatch):
    bare = provider.token(iss=provider.url.removeprefix("http://"))
    assert by_bearer(sign_on, bare) is None
    monkeypatch.setattr(oidc, "GOOGLE", provider.url)
    google = SingleSignOn(SignOnSettings(provider.url, CLIENT_ID), PUBLIC_URL)
    assert by_bearer(google, bare) == by_bearer(google, provider.token()) == Identity(EMAIL, is_ambient=False)
    assert query_of(begin(google)[0])["prompt"] == "select_account"


def test_each_way_in_gives_the_address_in_lower_case(sign_on, provider):
    assert sign_on.has_browser_flow
    assert sign_in(sign_on, provider) == EMAIL
    assert by_bearer(sign_on, provider.token()) == Identity(EMAIL, is_ambient=False)
    assert by_bearer(sign_on, provider.token(aud=[CLIENT_ID, "other"], azp=CLIENT_ID))
    assert by_iap(sign_on, iap_token(provider)) == Identity(EMAIL, is_ambient=True)
    assert not provider.calls["/userinfo"]


def test_only_the_ways_that_are_set_up_are_open(provider):
    only_iap = SingleSignOn(SignOnSettings(iap_audience=IAP_AUDIENCE), "http://any.example")
    assert not only_iap.has_browser_flow
    assert by_bearer(only_iap, provider.token()) is None
    assert finish(only_iap, {"code": "a", "state": "b"}, "") is None
    with pytest.raises(RefusedError, match="not set up"):
        begin(only_iap)
    assert by_iap(SingleSignOn(SignOnSettings(provider.url, CLIENT_ID), PUBLIC_URL), iap_token(provider)) is None
    assert not provider.calls


def test_iap_takes_the_audience_of_each_backend_and_no_other(provider):
    both = SingleSignOn(SignOnSettings(iap_audience=f"{IAP_AUDIENCE}, {IAP_AUDIENCE}3"), PUBLIC_URL)
    admitted = [bool(by_iap(both, iap_token(provider, aud=IAP_AUDIENCE + end))) for end in ("", "3", "4")]
    assert admitted == [True, True, False]


def test_a_token_for_one_way_does_not_open_another(sign_on, provider):
    assert by_bearer(sign_on, iap_token(provider)) is None
    assert by_iap(sign_on, provider.token()) is None
    assert asyncio.run(sign_on.identify({"x-goog-authenticated-user-email": f"accounts.google.com:{EMAIL}"})) is None


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"iss": "https://other.example"}, "`iss`"),
        ({"iss": None}, "`iss`"),
        ({"aud": "other"}, "`aud`"),
        ({"aud": None}, "`aud`"),
        ({"exp": time.time() - 60}, "`exp`"),
        ({"exp": None}, "`exp`"),
        ({"nbf": time.time() + 86400}, "`nbf`"),
        ({"email_verified": False}, "unverified"),
        ({"email_verified": "false"}, "unverified"),
        ({"email_verified": True, "xms_edov": False}, "unverified"),
        ({"email": None}, "`email`"),
        ({"email": "admin"}, "`email`"),
        ({"email": [EMAIL]}, "`email`"),
        ({"email": "\N{KELVIN SIGN}@lab.example"}, "`email`"),
        ({"key": jwk.OctKey.import_key(CLIENT_SECRET), "header": {"alg": "HS256", "kid": "a"}}, "algorithm"),
        ({"key": new_key()}, "InvalidKeyIdError"),
    ],
)
def test_a_wrong_token_is_refused_every_way(sign_on, provider, logged, changes, reason):
    token = provider.token(**changes)
    assert by_bearer(sign_on, token) is None
    assert reason in logged()
    assert by_iap(sign_on, iap_token(provider, **changes)) is None
    assert sign_in(sign_on, provider, **changes) is None
    assert not any(secret in logged().lower() for secret in (EMAIL, token.lower()[-40:], CLIENT_SECRET))


@pytest.mark.parametrize("changes", [{"azp": "other"}, {"aud": [CLIENT_ID, "other"]}])
def test_a_token_that_another_client_asked_for_is_refused(sign_on, provider, changes):
    assert by_bearer(sign_on, provider.token(**changes)) is None


def test_the_signature_must_be_that_of_the_named_key(sign_on, provider, logged):
    forgery = {"key": new_key(), "header": {"kid": provider.key.kid}}
    assert by_bearer(sign_on, provider.token(**forgery)) is None
    assert by_iap(sign_on, iap_token(provider, **forgery)) is None
    assert "BadSignatureError" in logged()


def test_iap_signs_only_with_es256(sign_on, provider):
    provider.key = jwk.RSAKey.generate_key(2048, auto_kid=True)
    assert by_bearer(sign_on, provider.token(header={"alg": "RS256"}))
    assert by_iap(sign_on, iap_token(provider, header={"alg": "RS256"})) is None


def test_what_is_no_signed_token_is_refused_without_asking_the_provider(sign_on, provider):
    payload = provider.token().split(".")[1]
    headers = {"alg": "none"}, {"alg": ["ES256"]}, {}, ["alg"], "alg", 1
    for token in "", "a", "a.b.c", "é.é.é", "." * 5, "a" * 200_000, *(f"{encoded(h)}.{payload}." for h in headers):
        assert by_bearer(sign_on, token) is None
        assert by_iap(sign_on, token) is None
    assert not provider.calls


def test_an_address_must_be_said_to_be_verified(sign_on, provider, logged):
    assert by_bearer(sign_on, provider.token(email_verified=None)) is None
    assert "Have it send `email_verified`" in logged()
    assert by_bearer(sign_on, provider.token(email_verified="true"))
    assert by_bearer(sign_on, provider.token(email_verified=None, xms_edov=True))


@pytest.mark.parametrize(
    ("userinfo", "expected"),
    [
        ({"sub": "1", "email": EMAIL, "email_verified": True}, EMAIL),
        ({"sub": "1", "email": EMAIL}, None),
        ({"sub": "1", "email_verified": True}, None),
        ({"sub": "2", "email": EMAIL, "email_verified": True}, None),
    ],
)
def test_what_the_id_token_lacks_is_asked_of_the_provider(sign_on, provider, userinfo, expected):
    provider.userinfo = userinfo
    assert sign_in(sign_on, provider, email_verified=None) == expected


@pytest.mark.parametrize("nonce", ["other", None])
def test_the_nonce_must_be_this_attempts(sign_on, provider, logged, nonce):
    assert sign_in(sign_on, provider, nonce=nonce) is None
    assert "`nonce`" in logged()


def test_only_the_browser_that_began_can_finish(sign_on, provider, logged):
    (url, cookie), (other_url, other_cookie) = begin(sign_on), begin(sign_on)
    back = provider.authorize(url)
    name = cookie.partition("=")[0]
    for query, sent in (back, ""), (back, other_cookie), (back | {"state": "é"}, cookie), ({"code": "a"}, f"{name}=.."):
        assert finish(sign_on, query, sent) is None
    assert not provider.calls["/token"]
    assert finish(sign_on, back | {"state": query_of(other_url)["state"]}, other_cookie) is None
    assert "invalid_grant" in logged()
    assert back["code"] not in logged() and EMAIL not in logged()


def test_a_refusal_by_the_provider_is_logged_by_its_code_alone(sign_on, logged):
    url, cookie = begin(sign_on)
    for error in "access_denied", EMAIL:
        assert finish(sign_on, {"state": query_of(url)["state"], "error": error}, cookie) is None
    assert "access_denied" in logged() and EMAIL not in logged()


@pytest.mark.parametrize(("public_url", "is_https"), [(PUBLIC_URL, True), (f"http://{LOOPBACK}:8000", False)])
def test_the_attempts_cookie_is_guarded(provider, public_url, is_https):
    response = asyncio.run(SingleSignOn(SignOnSettings(provider.url, CLIENT_ID), public_url).begin(request_with()))
    ((name, cookie),) = SimpleCookie(response.headers["set-cookie"]).items()
    assert (cookie["httponly"], cookie["samesite"], cookie["max-age"], cookie["path"]) == (True, "lax", "600", "/")
    assert bool(cookie["secure"]) == name.startswith("__Host-") == is_https
    assert cookie.value.rpartition(".")[2] not in response.headers["location"]


@pytest.mark.parametrize(
    ("secret", "offered", "has_basic", "in_form"),
    [
        (CLIENT_SECRET, None, True, {}),
        (CLIENT_SECRET, ["client_secret_post"], False, {"client_id": CLIENT_ID, "client_secret": CLIENT_SECRET}),
        ("", ["client_secret_post"], False, {"client_id": CLIENT_ID}),
    ],
)
def test_the_client_proves_itself_as_the_provider_offers(provider, secret, offered, has_basic, in_form):
    provider.metadata = {"token_endpoint_auth_methods_supported": offered}
    assert sign_in(SingleSignOn(SignOnSettings(provider.url, CLIENT_ID, secret), PUBLIC_URL), provider) == EMAIL
    headers, form = provider.last_redemption
    assert ("authorization" in headers) == has_basic
    assert {name: value for name, value in form.items() if name.startswith("client_")} == in_form


def test_keys_are_fetched_once_and_again_at_a_limited_rate(sign_on, provider, let_pass):
    async def many(token):
        return set(await asyncio.gather(*(sign_on.identify({"authorization": f"bearer {token}"}) for _ in range(20))))

    provider.other_keys = [{"kty": "AKP"}, {"kty": "EC", "crv": "new"}, "junk"]
    old = provider.token()
    assert asyncio.run(many(old)) == {Identity(EMAIL, is_ambient=False)}
    provider.key = new_key()
    assert asyncio.run(many(provider.token())) == {None}
    assert provider.calls == {DISCOVERY: 1, "/keys": 1}
    let_pass(documents.FETCH_AT_MOST_EVERY_S)
    assert by_bearer(sign_on, provider.token())
    assert by_bearer(sign_on, old) is None
    assert provider.calls == {DISCOVERY: 1, "/keys": 2}


def test_a_withdrawn_key_stops_working(sign_on, provider, let_pass):
    token = provider.token()
    assert by_bearer(sign_on, token)
    provider.key = new_key()
    let_pass(documents.FRESH_S)
    assert by_bearer(sign_on, token) is None


def test_known_keys_outlast_a_short_outage(sign_on, provider, let_pass):
    assert by_bearer(sign_on, provider.token())
    provider.broken["/keys"] = 503, None
    let_pass(documents.FRESH_S)
    assert by_bearer(sign_on, provider.token())
    with pytest.raises(TransientError, match="503"):
        by_bearer(sign_on, provider.token(key=new_key()))
    assert provider.calls["/keys"] == 2
    let_pass(documents.USABLE_S)
    with pytest.raises(TransientError, match="503"):
        by_bearer(sign_on, provider.token())
    provider.broken.clear()
    let_pass(documents.FETCH_AT_MOST_EVERY_S)
    assert by_bearer(sign_on, provider.token())


@pytest.mark.parametrize("path", [DISCOVERY, "/token", "/keys"])
@pytest.mark.parametrize("answer", [(502, b"<html>"), (200, b"<html>"), (200, []), (302, None)])
def test_a_broken_provider_is_an_outage(sign_on, provider, path, answer):
    provider.broken[path] = answer
    with pytest.raises(TransientError, match="The identity provider"):
        sign_in(sign_on, provider)


def test_a_provider_that_is_down_is_an_outage(provider):
    sign_on = SingleSignOn(SignOnSettings(f"http://{LOOPBACK}:{free_port()}", CLIENT_ID), PUBLIC_URL)
    with pytest.raises(TransientError, match="ConnectionRefusedError"):
        by_bearer(sign_on, provider.token())


@pytest.mark.parametrize("metadata", [{"issuer": "https://other.example"}, {"token_endpoint": "http://lab.example/t"}])
def test_a_providers_description_must_be_its_own_and_secure(sign_on, provider, metadata):
    provider.metadata = metadata
    with pytest.raises(TransientError, match=f"`{next(iter(metadata))}`"):
        begin(sign_on)


@pytest.mark.parametrize(
    ("given", "option"),
    [
        ({"oidc_issuer": "http://id.lab.example", "oidc_client_id": "a"}, "--oidc-issuer"),
        ({"oidc_issuer": "http://127.0.0.1.lab.example", "oidc_client_id": "a"}, "--oidc-issuer"),
        ({"oidc_issuer": "https://[", "oidc_client_id": "a"}, "--oidc-issuer"),
        ({"oidc_issuer": f"https://id.lab.example{DISCOVERY}", "oidc_client_id": "a"}, "--oidc-issuer"),
        ({"oidc_issuer": "https://id.lab.example"}, "--oidc-client-id"),
        ({"oidc_client_secret": "a"}, "--oidc-issuer"),
        ({"iap_audience": "1.apps.googleusercontent.com"}, "--iap-audience"),
        ({"iap_audience": ","}, "--iap-audience"),
    ],
)
def test_bad_settings_are_refused_by_their_option(given, option):
    with pytest.raises(RefusedError, match=option):
        SignOnSettings(**given)


def test_the_secret_is_hidden_and_the_way_back_is_secure():
    settings = SignOnSettings("https://id.lab.example", CLIENT_ID, CLIENT_SECRET)
    assert CLIENT_SECRET not in repr(settings)
    with pytest.raises(RefusedError, match="--public-url"):
        SingleSignOn(settings, "http://cytotriage.lab.example")


def test_an_option_names_the_extra_that_it_needs(monkeypatch):
    monkeypatch.setattr(options, "find_spec", lambda module: None)
    command = click.command()(integration_options(lambda **given: click.echo(repr(given["oidc_client_secret"]))))
    assert CliRunner().invoke(command, env={"CYTOTRIAGE_OIDC_CLIENT_SECRET": "a\n"}).output == "'a'\n"
    for flag, extra in ("--oidc-issuer", "sso"), ("--iap-audience", "sso"), ("--webhook-url", "webhook"):
        assert f"cytotriage[{extra}]" in str(CliRunner().invoke(command, [flag, "a"]).exception)


@pytest.mark.slow
def test_the_extras_are_not_needed_until_they_are_set_up():
    script = """
import sys
sys.modules.update(dict.fromkeys(["authlib", "joserfc", "httpx2", "standardwebhooks", "google.cloud"]))
from cytotriage.apps.api.announcing import Announcer
from cytotriage.apps.web.single_sign_on import SingleSignOn
from cytotriage.runtime.lis_settings import DeliverySettings
from cytotriage.runtime.settings import SignOnSettings
SingleSignOn(SignOnSettings(), ""), Announcer(None, DeliverySettings()).announce()
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.slow
def test_serve_admits_a_browser_and_a_program_once_the_address_has_a_role(provider, tmp_path):
    settings = {"OIDC_ISSUER": provider.url, "OIDC_CLIENT_ID": CLIENT_ID, "OIDC_CLIENT_SECRET": CLIENT_SECRET}
    settings = {f"CYTOTRIAGE_{name}": value for name, value in (settings | {"DATA": str(tmp_path / "data")}).items()}
    with ServiceProcess(["serve"], settings, tmp_path / "serve.log") as serve, requests.Session() as browser:
        browser.trust_env = False

        def who_am_i(headers):
            reply = browser.post(f"{serve.url}/cytotriage.v1.AccessService/GetSession", json={}, headers=headers)
            return reply.json()["user"]["name"] if reply.ok else reply.status_code

        bearer, csrf = {"Authorization": f"Bearer {provider.token()}"}, {"X-Cytotriage-Csrf": "1"}
        assert "has no role" in browser.get(f"{serve.wait_ready().url}/sign-in").text
        assert (who_am_i(csrf), who_am_i(bearer)) == (401, 401)
        run_command("access", "set", EMAIL, "--role=reviewer", settings=settings)
        assert who_am_i(bearer) == EMAIL
        assert who_am_i({"Authorization": f"Bearer {provider.token(aud='other')}"}) == 401
        landing = browser.get(f"{serve.url}/sign-in")
        assert landing.url == f"{serve.url}/"
        assert (who_am_i(csrf), who_am_i({})) == (EMAIL, 403)
        browser.get(run_command("access", "link", EMAIL, settings=settings).stdout.strip()).raise_for_status()
        setting = browser.post(f"{serve.url}/cytotriage.v1.AccessService/SetPassword", json={}, headers=csrf)
        assert "With single sign-on there are no passwords" in setting.json()["message"]
        provider.broken["/token"] = 502, None
        assert browser.post(f"{serve.url}/sign-in", {"email": EMAIL}).status_code == 503
    code = query_of(landing.history[-1].url)["code"]
    assert not any(
        secret in "".join(serve.lines) for secret in (EMAIL, code, CLIENT_SECRET, bearer["Authorization"][-40:])
    )
