"""Identifies the caller, and starts and ends a browser's session.

A provider may admit a shared browser as the last person who used it. So the person types their own address, and a
session starts only if the provider names the same one.
"""

import asyncio
import hashlib
import time
from collections import defaultdict
from collections.abc import Mapping
from http import HTTPStatus
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from cytotriage.apps.web.context import AppContext, RequestContext
from cytotriage.apps.web.rpc import REQUEST_CONTEXT
from cytotriage.apps.web.sign_in_pages import address_page, password_page, refusal_page
from cytotriage.apps.web.single_sign_on import IAP_HEADER, SingleSignOn
from cytotriage.cases import passwords, users
from cytotriage.cases.db.database import DAY_S
from cytotriage.cases.db.review_tables import User
from cytotriage.cases.users import ANONYMOUS, CredentialKind, Person, SignedInBy

_RECORD_VISIT_EVERY_S = 600
_MAX_FORM_BYTES = 4000
_CHECKS_AT_ONCE = 2  # anyone can ask for one, and each takes 64 MiB
_EXPECTED_COOKIE_S = 400 * DAY_S  # the longest that browsers keep a cookie
_NOBODY = "nobody"


class Caller(NamedTuple):
    person: Person
    is_ambient: bool
    """Whether a browser sends these credentials automatically, even from another site's page."""


class SignIn:
    def __init__(self, app: AppContext, single_sign_on: SingleSignOn | None) -> None:
        self._app, self._provider = app, single_sign_on
        self._checking = asyncio.Semaphore(_CHECKS_AT_ONCE)

    async def identify(self, request: Request) -> Caller | None:
        scheme, _, bearer = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() == "bearer" and bearer.strip().startswith(users.SECRET_PREFIX):
            return await run_in_threadpool(self._by_secret, bearer.strip(), CredentialKind.TOKEN)
        identity = await self._provider.identify(request.headers) if self._provider else None
        if identity and not (identity.is_ambient and self._is_browser(request)):
            return await run_in_threadpool(self._by_name, identity.name, identity.is_ambient)
        if scheme.lower() == "bearer" or not (cookie := request.cookies.get(_cookie_name(self._app))):
            return None
        caller = await run_in_threadpool(self._by_secret, cookie, CredentialKind.SESSION)
        # Behind a proxy that signs people in, a session must not outlive a change of person.
        return None if caller and identity and caller.person.name != identity.name else caller

    async def begin(self, request: Request) -> Response:
        if code := request.query_params.get("code"):
            expired = ANONYMOUS, "bad_sign_in_link", "This sign-in link has expired, or has been used."
            return await run_in_threadpool(self._start_session, None, code) or await self._refuse(*expired)
        is_own_form = request.method == "POST" and request.headers.get("Sec-Fetch-Site", "same-origin") == "same-origin"
        if not self._provider:  # with one, a password would let in a person whom the provider has locked out
            return await self._check_password(await _form(request)) if is_own_form else self.page()
        if not (self._provider.has_browser_flow or self._is_behind_iap(request)):
            return self.page()
        if is_own_form:
            return await self._begin_as((await _form(request))["email"].strip().lower(), self._provider, request)
        if self._is_behind_iap(request) or self._is_browser(request):
            return address_page("Who is signing in?", is_behind_iap=self._is_behind_iap(request))
        return await self._provider.begin(request)

    async def finish(self, request: Request) -> Response:
        name = await self._provider.finish(request) if self._provider else None
        return await self._admit(name, request.cookies.get(_expected_cookie_name(self._app)), request)

    def page(self, problem: str = "You are not signed in.") -> Response:
        if not self._provider:
            return password_page(problem)
        if self._provider.has_browser_flow:
            # The provider sends the browser back to the public URL, so the sign-in must begin there too.
            return refusal_page(problem, f"{self._app.public_url.rstrip('/')}/sign-in")
        return refusal_page(problem, "/sign-in")

    async def _check_password(self, form: Mapping[str, str]) -> Response:
        name = form["name"].strip().lower()
        async with self._checking:
            secret = await run_in_threadpool(passwords.sign_in, self._app.database, name, form["password"])
        if secret:
            return self._signed_in(secret)
        return await self._refuse(ANONYMOUS, "bad_sign_in", f"The name or the password is wrong. {passwords.WRONG}")

    def _is_browser(self, request: Request) -> bool:
        """Detects a browser by its Sec-Fetch-Site header or, if it is too old for that, by its sign-in cookie."""
        return "Sec-Fetch-Site" in request.headers or _expected_cookie_name(self._app) in request.cookies

    def _is_behind_iap(self, request: Request) -> bool:
        return bool(self._provider and self._provider.has_iap and IAP_HEADER in request.headers)

    async def _begin_as(self, address: str, provider: SingleSignOn, request: Request) -> Response:
        if self._is_behind_iap(request):
            identity = await provider.identify(request.headers)
            return await self._admit(identity.name if identity else None, _hashed(address), request)
        response = await provider.begin(request, address)
        _set_expected_user(response, self._app, _hashed(address))
        return response

    async def _admit(self, name: str | None, expected: str | None, request: Request) -> Response:
        """Starts a session for the `name` that the provider gave. `expected` is the hash of any typed address."""
        if not name:
            return await self._refuse(ANONYMOUS, "bad_sign_on", "Your identity provider did not confirm who you are.")
        if expected not in (None, _hashed(name)):
            await self._audit(ANONYMOUS, "sign_on_as_other")
            problem = (
                f"Your identity provider has this browser signed in as {name}, which is not the address you gave. "
                "If that is someone else, sign them out at the provider first."
            )
            return address_page(problem, is_behind_iap=self._is_behind_iap(request))
        if response := await run_in_threadpool(self._start_session, name, None):
            _set_expected_user(response, self._app, _NOBODY)
            return response
        return await self._refuse(
            name, "sign_in_without_role", f"{name} has no role here. Ask an administrator for one."
        )

    async def _refuse(self, actor: str, action: str, problem: str) -> Response:
        await self._audit(actor, action)
        return self.page(problem)

    async def _audit(self, actor: str, action: str) -> None:
        """Audits a failed sign-in. Repeats are skipped, as for views, since anyone can cause them."""
        await run_in_threadpool(RequestContext(self._app, Person(actor, frozenset(), False, None)).audit_view, action)

    def _start_session(self, name: str | None, link_code: str | None) -> Response | None:
        with self._app.database.writing() as session:
            name = users.use_link(session, link_code) if link_code else name
            secret = name and users.start_session(
                session, name, SignedInBy.PROVIDER if self._provider else SignedInBy.LINK
            )
        return self._signed_in(secret) if secret else None

    def _signed_in(self, secret: str) -> Response:
        response = RedirectResponse("/", HTTPStatus.SEE_OTHER)
        is_https = self._app.public_url.startswith("https:")
        response.set_cookie(_cookie_name(self._app), secret, users.SESSION_S, secure=is_https, httponly=True)
        return response

    def _by_secret(self, secret: str, kind: CredentialKind) -> Caller | None:
        with self._app.database.querying() as session:
            person = users.identify(session, secret, kind)
        return self._record_visit(person, kind == CredentialKind.SESSION)

    def _by_name(self, name: str, is_ambient: bool) -> Caller | None:
        with self._app.database.querying() as session:
            person = Person.of(session.get(User, name))
        return self._record_visit(person, is_ambient)

    def _record_visit(self, person: Person | None, is_ambient: bool) -> Caller | None:
        if person and time.time() - (person.seen_at or 0) > _RECORD_VISIT_EVERY_S:
            with self._app.database.writing() as session:
                session.get_one(User, person.name).seen_at = time.time()
        return Caller(person, is_ambient) if person else None


async def sign_out(request: Request) -> Response:
    app = REQUEST_CONTEXT.get().app

    def end_session() -> None:
        with app.database.writing() as session:
            users.end_session(session, request.cookies.get(_cookie_name(app), ""))

    await run_in_threadpool(end_session)
    # Where the browser goes next. Not /sign-in, from which a provider might send the same person straight back.
    next_url = "/?gcp-iap-mode=CLEAR_LOGIN_COOKIE" if IAP_HEADER in request.headers else "/"
    response = Response(status_code=HTTPStatus.NO_CONTENT, headers={"Clear-Site-Data": '"cache"', "Location": next_url})
    response.delete_cookie(_cookie_name(app), secure=app.public_url.startswith("https:"), httponly=True)
    _set_expected_user(response, app, _NOBODY)
    return response


async def _form(request: Request) -> Mapping[str, str]:
    """Reads a small form. A field that is absent reads as empty, and so do all if the form is too large."""
    body = b""
    async for chunk in request.stream():
        if len(body := body + chunk) > _MAX_FORM_BYTES:
            return defaultdict(str)
    return defaultdict(str, parse_qsl(body.decode(errors="replace")))


def _set_expected_user(response: Response, app: AppContext, who: str) -> None:
    """Stores in a cookie who is expected to sign in next. If it is nobody, the next sign-in asks for an address."""
    is_https = app.public_url.startswith("https:")
    response.set_cookie(_expected_cookie_name(app), who, _EXPECTED_COOKIE_S, secure=is_https, httponly=True)


def _hashed(address: str) -> str:
    return hashlib.sha256(address.encode()).hexdigest()


def _expected_cookie_name(app: AppContext) -> str:
    return f"{_cookie_name(app)}-expected"


def _cookie_name(app: AppContext) -> str:
    """Returns the session cookie's name. It includes the port, since all ports of a host share their cookies."""
    address = urlsplit(app.public_url)
    return f"{'__Host-' * (address.scheme == 'https')}cytotriage-{address.port or 0}"
