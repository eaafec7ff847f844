"""Runs the web server on a thread of its own."""

import asyncio
import socket
import threading
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import ExitStack
from functools import partial

import h2corn
import h2corn._lib
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from cytotriage.apps.web.application import Application, ServiceRoutes
from cytotriage.apps.web.single_sign_on import SingleSignOn
from cytotriage.common.errors import Refusal, RefusedError
from cytotriage.runtime.service import Probe, cannot_listen
from cytotriage.runtime.settings import WebSettings
from cytotriage.runtime.storage.uploads import SESSION_HEADER

IDLE_S = 620  # longer than a Google load balancer's 600, so that it never reuses a closed connection
HEADERS_S = 20
STALLED_S = 60
_SHUTDOWN_S = 8

# h2corn has no setting for this. Its banner would be the one line of the log without a time or a severity.
h2corn._lib.emit_banner = lambda *_: None


def start_server(stack: ExitStack, web: WebSettings, services: Sequence[ServiceRoutes]) -> Probe:
    """Starts the server and waits until it listens. Returns a probe that reports if the server has ended."""
    provider = SingleSignOn(web.sign_on, web.url) if web.has_single_sign_on else None
    application, started = _allow_origins(Application(services, provider), web.origins), Future[None]()
    with _listen(web) as listener:  # the server takes a copy
        try:
            server = h2corn.Server(partial(_call_and_release, application), _config(web, listener))
            thread = threading.Thread(target=asyncio.run, args=[_serve(server, started)], name="api", daemon=True)
            thread.start()
            started.result()
        except (OSError, ValueError):
            if not (web.tls_cert or web.tls_key):
                raise
            problem = "--tls-cert and --tls-key must be a PEM certificate and its key, with no password."
            raise RefusedError(Refusal.BAD_INPUT, problem) from None
    stack.callback(thread.join, _SHUTDOWN_S + 1)
    stack.callback(server.shutdown)
    return lambda: None if thread.is_alive() else "The web server has ended."


def _allow_origins(application: ASGIApp, origins: Sequence[str]) -> ASGIApp:
    """Lets those sites' pages call with a token. The session's cookie and its CSRF header are never allowed."""
    if not origins:
        return application
    connect_headers = "Connect-Protocol-Version", "Connect-Timeout-Ms"
    return CORSMiddleware(
        application,
        allow_origins=origins,
        allow_methods=["GET", "POST", "PUT"],
        allow_headers=[*connect_headers, "Authorization", "X-Accession", "X-File-Name", SESSION_HEADER],
        expose_headers=["Content-Disposition", "Retry-After"],
    )


async def _call_and_release(application: ASGIApp, scope: Scope, receive: Receive, send: Send) -> None:
    """Runs one request, and then drops the only reference to the server's `receive`.

    h2corn discards an unread body only once `receive` is freed, and until then the connection hangs. A refusal's
    traceback would keep it alive until the next garbage collection, so the application gets a wrapper instead.
    """

    async def receive_indirectly() -> Message:
        return await receive()

    try:
        await application(scope, receive_indirectly, send)
    finally:
        receive = _disconnected


async def _disconnected() -> Message:
    return {"type": "http.disconnect"}


def _listen(web: WebSettings) -> socket.socket:
    try:
        return socket.create_server((web.host, web.port), family=socket.AF_INET6 if ":" in web.host else socket.AF_INET)
    except OSError as error:
        raise cannot_listen(web.host, web.port, error) from None


def _config(web: WebSettings, listener: socket.socket) -> h2corn.Config:
    # Without a policy, a gRPC request has no time limit. Each method limits the size of its own request.
    every_request = h2corn.RequestPolicy(
        path="/*", max_request_body_size=0, timeout_request_body_idle=STALLED_S, h2_timeout_response_stall=STALLED_S
    )
    return h2corn.Config(
        bind=(f"fd://{listener.fileno()}",),
        certfile=web.tls_cert,
        keyfile=web.tls_key or web.tls_cert,  # one file may hold both
        grpc=True,
        lifespan="off",
        log_format="json",
        access_log=False,  # a sign-in link's address is a secret
        timeout_handshake=HEADERS_S,
        timeout_request_header=HEADERS_S,
        timeout_keep_alive=IDLE_S,
        timeout_graceful_shutdown=_SHUTDOWN_S,
        request_policies=(every_request,),
    )


async def _serve(server: h2corn.Server, started: Future[None]) -> None:
    serving = asyncio.create_task(server.serve())
    try:
        await server.wait_started()
    except Exception as error:
        started.set_exception(error)
        await asyncio.gather(serving, return_exceptions=True)
    else:
        started.set_result(None)
        await serving
