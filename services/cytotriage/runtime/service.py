"""Runs a service: starts it once its dependencies are up, runs its periodic tasks, serves probes, and stops it."""

import logging
import os
import signal
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from http import HTTPStatus
from http.server import ThreadingHTTPServer
from typing import TypeAlias

from prometheus_client import MetricsHandler

from cytotriage.common.errors import Refusal, RefusedError, TransientError
from cytotriage.runtime.logs import describe

Probe: TypeAlias = Callable[[], str | None]
"""A health check. It returns what is wrong, or None."""
log = logging.getLogger(__name__)
EXIT_STUCK = 70
_STUCK_BEFORE_EXIT_S = 20  # long enough for a liveness probe to see it
_START_AGAIN_S = 1
_REPEAT_WARNING_S = 60
_LONGEST_RETRY_S = 60  # the service is not ready meanwhile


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


@dataclass
class PeriodicTask:
    """A function that is repeated on its own thread, even after errors. It returns True to skip the pause."""

    run: Callable[[], object]
    pause_s: float
    max_s: float = 600
    wake: threading.Event = field(default_factory=threading.Event)
    """Set this to end the pause early."""
    problem: str | None = None
    _started: float | None = None

    def repeat(self, stop: threading.Event) -> None:
        warned_at = 0.0
        while not stop.is_set():
            self.wake.clear()
            self._started, has_more = time.monotonic(), False
            try:
                has_more, self.problem = self.run() is True, None
            except Exception as error:
                if not self.problem or time.monotonic() - warned_at > _REPEAT_WARNING_S:
                    warned_at, details = time.monotonic(), {"detail": describe(error)}
                    is_expected = isinstance(error, TransientError)
                    log.warning("%s failed", self.run.__name__, extra=details, exc_info=not is_expected)
                self.problem = describe(error)
            self._started = None
            if not has_more:
                self.wake.wait(min(self.pause_s, _LONGEST_RETRY_S) if self.problem else self.pause_s)

    def stuck(self) -> str | None:
        is_hung = time.monotonic() - (self._started or time.monotonic()) > self.max_s
        return f"{self.run.__name__} has run for over {self.max_s:.0f} s." if is_hung else None


@dataclass(frozen=True)
class Service:
    periodic_tasks: Sequence[PeriodicTask]
    """The service's periodic tasks. The service is ready while none of them is failing."""
    stuck: Sequence[Probe] = ()
    """Checks for faults that only a restart fixes. An outage of another service is not such a fault."""


Start: TypeAlias = Callable[[ExitStack], Service]
"""Starts a service, and puts its clean-up on the stack. It is retried while it raises TransientError."""


def run_service(start: Start, host: str, port: int | None) -> None:
    """Runs a service until SIGTERM or SIGINT. If it gets stuck, the process exits for the supervisor to restart."""
    stop, service, starting = threading.Event(), Service(()), "Starting."
    for number in signal.SIGTERM, signal.SIGINT:
        # Setting the event in the handler could deadlock with the wait that the signal interrupted.
        signal.signal(number, lambda *_: threading.Thread(target=stop.set).start())

    def stuck() -> str | None:
        return next(
            filter(None, map(run_probe, [*service.stuck, *(task.stuck for task in service.periodic_tasks)])), None
        )

    def unready() -> str | None:
        problems = [
            starting,
            "Stopping." if stop.is_set() else None,
            *(task.problem for task in service.periodic_tasks),
        ]
        return next(filter(None, problems), None)

    if port:
        serve_probes(host, port, alive=stuck, ready=unready)
    with ExitStack() as running:
        while starting and not stop.is_set():
            try:
                service, starting = start(running), ""
            except TransientError as error:
                running.close()
                if starting != str(error):
                    log.warning("waiting to start", extra={"detail": (starting := str(error))})
                stop.wait(_START_AGAIN_S)
        for task in service.periodic_tasks:
            threading.Thread(target=task.repeat, args=[stop], daemon=True).start()
        log.info("started")
        healthy_at = time.monotonic()
        while not stop.wait(1):
            if not (problem := stuck()):
                healthy_at = time.monotonic()
            elif time.monotonic() - healthy_at > _STUCK_BEFORE_EXIT_S:
                log.critical("stuck", extra={"detail": problem})
                os._exit(EXIT_STUCK)
        log.info("stopping")
    log.info("stopped")
