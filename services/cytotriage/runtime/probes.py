"""Serves `/healthz`, `/readyz` and `/metrics` over HTTP."""

import os
import threading
from collections.abc import Callable
from http import HTTPStatus
from http.server import ThreadingHTTPServer
from typing import TypeAlias

from prometheus_client import MetricsHandler

from cytotriage.common.errors import Refusal, RefusedError
from cytotriage.runtime.logs import describe

Probe: TypeAlias = Callable[[], str | None]
"""A health check. It returns what is wrong, or None."""


def serve_probes(host: str, port: int, *, alive: Probe, ready: Probe) -> ThreadingHTTPServer:
    class Handler(MetricsHandler):
        timeout = 10

        def do_GET(self) -> None:  # noqa: N802
            path = self.path.partition("?")[0]
            if path == "/metrics":
                super().do_GET()
            elif probe := {"/healthz": alive, "/readyz": ready}.get(path):
                problem = run_probe(probe)
                self._answer(HTTPStatus.SERVICE_UNAVAILABLE if problem else HTTPStatus.OK, problem or "ok")
            else:
                self._answer(HTTPStatus.NOT_FOUND, "This port serves /healthz, /readyz and /metrics.")

        def _answer(self, status: HTTPStatus, text: str) -> None:
            self.send_response(status)
            self.send_header("Content-Type", "text/plain; charset=utf-8")
            self.end_headers()
            self.wfile.write(f"{text}\n".encode())

    try:
        server = _Server((host, port), Handler)
    except OSError as error:
        raise cannot_listen(host, port, error) from None
    threading.Thread(target=server.serve_forever, name="probes", daemon=True).start()
    return server


def cannot_listen(host: str, port: int, error: OSError) -> RefusedError:
    cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
    return RefusedError(
        Refusal.BAD_INPUT, f"Cannot listen on {host}:{port} ({cause}). Choose another --port or --host."
    )


def run_probe(probe: Probe) -> str | None:
    try:
        return probe()
    except Exception as error:
        return describe(error)


class _Server(ThreadingHTTPServer):
    def handle_error(self, request: object, client_address: object) -> None:
        """Ignores a client that hangs up, so that no traceback lands among the JSON lines."""
