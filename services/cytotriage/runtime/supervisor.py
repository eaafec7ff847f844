"""Runs services in child processes, and restarts any that crashes.

A slide that crashes a decoder then stops the service for a second, not for a container's back-off or a whole night.
"""

import logging
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Mapping
from multiprocessing.process import BaseProcess
from typing import NoReturn

from cytotriage.common.errors import RefusedError
from cytotriage.runtime.logs import configure_logging
from cytotriage.runtime.service import EXIT_STUCK

log = logging.getLogger(__name__)

_STOP_WITHIN_S = 13  # a spot node gives 15
_RESTART_AFTER_S = 1


def supervise(name: str, services: Mapping[str, Callable[[], None]], log_level: str = "info") -> int:
    """Runs the picklable `services` until a signal, or until one of them ends. Returns the exit status."""
    configure_logging(name, log_level)
    statuses: list[int] = []
    for number in signal.SIGTERM, signal.SIGINT:
        signal.signal(number, lambda *_: statuses.append(0))
    children = {each: _start(each, run, log_level) for each, run in services.items()}
    while not statuses:
        time.sleep(0.1)
        for each, child in children.items():
            if (status := child.exitcode) is None or statuses:
                continue
            if 0 <= status != EXIT_STUCK:
                statuses.append(status)
            else:
                log.error("the service died, and starts again", extra={"child": each, "status": status})
                time.sleep(_RESTART_AFTER_S)
                children[each] = _start(each, services[each], log_level)
    kill_at = time.monotonic() + _STOP_WITHIN_S
    for child in children.values():
        child.terminate()
    for child in children.values():
        child.join(max(0, kill_at - time.monotonic()))
        child.kill()
    return statuses[0]


def _start(name: str, run: Callable[[], None], log_level: str) -> BaseProcess:
    child = multiprocessing.get_context("spawn").Process(target=_run_child, args=(name, run, log_level))
    child.start()
    return child


def _run_child(name: str, run: Callable[[], None], log_level: str) -> NoReturn:
    configure_logging(name, log_level)
    threading.Thread(target=_die_with_parent, daemon=True).start()
    status = 0
    try:
        run()
    except RefusedError as error:  # a setting is wrong, and a person is reading
        print(f"Error: {error}", file=sys.stderr, flush=True)
        status = 2
    except Exception:
        log.critical("the service failed", exc_info=True)
        status = 1
    sys.stdout.flush()
    os._exit(status)  # without waiting for threads whose tasks were handed back


def _die_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
