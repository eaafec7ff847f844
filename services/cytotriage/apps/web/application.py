"""The ASGI application: it authenticates and rate-limits each request, checks its roles, and routes it."""

import logging
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from http import HTTPStatus
from typing import Any
from urllib.parse import quote, unquote

from connectrpc.code import Code
from connectrpc.errors import ConnectError
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import compile_path
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from cytotriage.apps.web.context import AppContext, RequestContext
from cytotriage.apps.web.rpc import REQUEST_CONTEXT, RpcApplication, RpcMethod, as_connect_error
from cytotriage.apps.web.sign_in import SignIn
from cytotriage.apps.web.single_sign_on import SingleSignOn

log = logging.getLogger(__name__)

CSRF_HEADER, USER_HEADER = "X-Cytotriage-Csrf", "X-Cytotriage-User"
# Scrolling a gallery beside the viewer takes a few hundred requests a second.
MAX_REQUESTS, RATE_WINDOW_S = 5000, 10
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob: data:; connect-src 'self'; "
        "font-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
_OTHER_OPEN_REQUESTS = ("HEAD", "/healthz"), ("POST", "/sign-in")
# The HTTP status and the gRPC status of each error code.
_STATUSES = {
    Code.CANCELED: (499, 1),
    Code.INVALID_ARGUMENT: (400, 3),
    Code.NOT_FOUND: (404, 5),
    Code.PERMISSION_DENIED: (403, 7),
    Code.RESOURCE_EXHAUSTED: (429, 8),
    Code.FAILED_PRECONDITION: (400, 9),
    Code.ABORTED: (409, 10),
    Code.INTERNAL: (500, 13),
    Code.UNAVAILABLE: (503, 14),
    Code.UNAUTHENTICATED: (401, 16),
}


@dataclass(frozen=True)
class HttpRoute:
    verb: str
    path: str
    roles_of: str
    """The name of the RPC method whose roles also apply to this route."""
    respond: Callable[[Request], Awaitable[Response]]


@dataclass(frozen=True)
class ServiceRoutes:
    """The RPC methods and HTTP routes of one service. All of them need a sign-in."""

    app: AppContext
    methods: Mapping[str, RpcMethod]
    routes: Sequence[HttpRoute] = ()
    max_message_bytes: int = 16 << 20


class Application:
    def __init__(self, services: Sequence[ServiceRoutes], single_sign_on: SingleSignOn | None = None) -> None:
        self._sign_in = SignIn(services[0].app, single_sign_on)
        self._methods: dict[str, tuple[ServiceRoutes, RpcMethod, Any]] = {}
        for service in services:
            rpc = RpcApplication(service.methods.values(), service.max_message_bytes)
            self._methods |= {method.path: (service, method, rpc) for method in service.methods.values()}
        self._routes = [(compile_path(route.path)[0], each, route) for each in services for route in each.routes]
        self._window, self._requests = 0, Counter[str]()
        self.open_routes = {
            "/healthz": self._healthz,
            "/sign-in": self._sign_in.begin,
            "/sign-in/callback": self._sign_in.finish,
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in HEADERS.items():
                    headers.setdefault(name, value)
            try:
                await send(message)
            except OSError:  # by which ASGI says that the client has gone
                raise ClientDisconnect from None

        request = Request(scope, receive)
        try:
            answer = await self._route(request)
        except HTTPException:  # no such asset
            answer = self._error_response(request, ConnectError(Code.NOT_FOUND, "There is no such file."))
        except Exception as error:
            answer = self._error_response(request, as_connect_error(error))
        try:
            await answer(scope, receive, send_with_headers)
        except Exception as error:
            # The server cuts off an unfinished reply. It would also log the error's text, which may name a patient.
            if not isinstance(error, ClientDisconnect | ConnectionError):
                log.error("a reply failed", exc_info=error)

    async def _route(self, request: Request) -> ASGIApp:
        path = request.scope["path"]
        if path in self.open_routes and (request.method == "GET" or (request.method, path) in _OTHER_OPEN_REQUESTS):
            return await self.open_routes[path](request)
        if not (caller := await self._sign_in.identify(request)):
            raise ConnectError(Code.UNAUTHENTICATED, "Sign in, or send a token as `Authorization: Bearer TOKEN`.")
        if unquote(request.headers.get(USER_HEADER, "")) not in ("", caller.person.name):
            raise ConnectError(Code.UNAUTHENTICATED, "Someone else has signed in with this browser since.")
        self._limit_rate(caller.person.name)
        # Another site's page can add only the headers that CORS grants, and this is never one of them.
        if caller.is_ambient and request.method != "GET" and CSRF_HEADER not in request.headers:
            raise ConnectError(Code.PERMISSION_DENIED, f"With a browser's sign-in, send the header {CSRF_HEADER}: 1.")
        if path in self._methods:
            service, method, rpc = self._methods[path]
            await _authorise(RequestContext(service.app, caller.person), method)
            return rpc  # type: ignore[no-any-return]
        for pattern, service, route in self._routes:
            if route.verb == request.method and (match := pattern.match(path)):
                await _authorise(RequestContext(service.app, caller.person), service.methods[route.roles_of])
                request.scope["path_params"] = match.groupdict()
                return await route.respond(request)
        raise ConnectError(Code.NOT_FOUND, "There is no such method or page.")

    def _limit_rate(self, name: str) -> None:
        if (window := int(time.monotonic() // RATE_WINDOW_S)) != self._window:
            self._window, self._requests = window, Counter()
        self._requests[name] += 1
        if self._requests[name] > MAX_REQUESTS:
            raise ConnectError(Code.RESOURCE_EXHAUSTED, f"Over {MAX_REQUESTS:,} requests in {RATE_WINDOW_S} s. Wait.")

    def _error_response(self, request: Request, error: ConnectError) -> ASGIApp:
        status, grpc_status = _STATUSES.get(error.code, _STATUSES[Code.INTERNAL])
        is_grpc = request.headers.get("Content-Type", "").startswith("application/grpc")
        if is_grpc and request.scope["http_version"] == "2":
            return partial(_send_grpc_status, grpc_status, error.message)
        if status == HTTPStatus.UNAUTHORIZED and "text/html" in request.headers.get("Accept", ""):
            return self._sign_in.page()
        advice = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": str(RATE_WINDOW_S)}}
        return JSONResponse({"code": error.code.value, "message": error.message}, status, advice.get(status))

    async def _healthz(self, request: Request) -> Response:
        return PlainTextResponse("ok\n")


async def _send_grpc_status(status: int, message: str, scope: Scope, receive: Receive, send: Send) -> None:
    """Sends a gRPC error as trailers, since ASGI cannot send gRPC's usual reply of headers only."""
    start = {"status": HTTPStatus.OK, "headers": [(b"content-type", b"application/grpc")], "trailers": True}
    trailers = [(b"grpc-status", b"%d" % status), (b"grpc-message", quote(message).encode())]
    await send({"type": "http.response.start", **start})
    await send({"type": "http.response.body"})
    await send({"type": "http.response.trailers", "headers": trailers})


async def _authorise(ctx: RequestContext[AppContext], method: RpcMethod) -> None:
    REQUEST_CONTEXT.set(ctx)
    if not ctx.person.roles & method.roles:
        await run_in_threadpool(ctx.audit_list, "denied", [method.descriptor.name])
        raise ConnectError(Code.PERMISSION_DENIED, f"This needs one of the roles {', '.join(sorted(method.roles))}.")
