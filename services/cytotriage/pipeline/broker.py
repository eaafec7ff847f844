"""Celery on Redis. A message holds nothing: it asks a worker to take its queue's next task from the database.

So a lost message loses no work, a doubled one repeats none, and no slide can poison the queue.
"""

import logging
import ssl
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import urlsplit

from celery import Celery
from celery.worker import state
from kombu.exceptions import KombuError
from redis import RedisError

from cytotriage.common.errors import Refusal, RefusedError, TransientError
from cytotriage.runtime.logs import describe

log = logging.getLogger(__name__)

_TASK = "cytotriage.run_next_task"
_IGNORED_FOR_S = 20


class Broker:
    def __init__(self, url: str) -> None:
        scheme = url.partition("://")[0]
        if scheme not in ("redis", "rediss") or not _has_host(url):
            raise RefusedError(
                Refusal.BAD_INPUT, "Redis's URL must look like redis://host:6379/0, or rediss:// for TLS."
            )
        self.app = Celery("cytotriage", broker=url, set_as_current=False)
        self.app.conf.update(
            broker_use_ssl={"ssl_cert_reqs": ssl.CERT_REQUIRED} if scheme == "rediss" else False,
            broker_transport_options={"max_retries": 0, "socket_connect_timeout": 2, "socket_timeout": 5},
            broker_connection_max_retries=None,
            broker_connection_retry_on_startup=True,
            task_publish_retry=False,
            task_ignore_result=True,
            # With these two, a worker holds no message for which it has no free thread.
            task_acks_late=True,
            worker_prefetch_multiplier=1,
            worker_enable_prefetch_count_reduction=False,
            worker_cancel_long_running_tasks_on_connection_loss=False,
            worker_enable_remote_control=False,
        )

    def notify(self, queue: str, count: int) -> None:
        with suppress(TransientError):
            self.send(queue, count)

    def send(self, queue: str, count: int) -> None:
        with _translated():
            for _ in range(count):
                self.app.send_task(_TASK, queue=str(queue))

    def waiting(self, queue: str) -> int:
        with self._channel() as channel:
            return int(channel.queue_declare(str(queue)).message_count)

    def eviction_policy(self) -> str:
        """Reads the policy from INFO, because managed services refuse CONFIG."""
        with self._channel() as channel:
            return str(channel.client.info("memory")["maxmemory_policy"])

    @contextmanager
    def _channel(self) -> Iterator[Any]:
        pool: Any = self.app.pool
        with _translated(), pool.acquire(block=True) as connection:
            yield connection.default_channel


class Consumer:
    """A Celery worker on threads, which share one model and one cache."""

    def __init__(self, broker: Broker, queue: str, run_one: Callable[[], object], threads: int) -> None:
        self._broker, self._queue, self._run_one = broker, queue, run_one
        self._healthy_at = time.monotonic()

        @broker.app.task(name=_TASK, shared=False)
        def run_next_task() -> None:
            self._receive()

        broker.app.set_default()  # the pool's threads look tasks up there
        controller: Any = broker.app.WorkController
        options = dict.fromkeys(("without_gossip", "without_heartbeat", "without_mingle"), True)
        worker = controller(pool_cls="threads", concurrency=threads, queues=[str(queue)], **options)
        self._thread = threading.Thread(target=worker.start, name="celery", daemon=True)
        self._thread.start()

    def watch_queue(self) -> None:
        """Notes whether messages wait while this worker is idle. Celery may stop consuming after Redis restarts."""
        is_ignoring = False
        try:
            is_ignoring = self._broker.waiting(self._queue) > 0 and not state.active_requests
        finally:
            if not is_ignoring:
                self._healthy_at = time.monotonic()

    def stuck(self) -> str | None:
        if not self._thread.is_alive():
            return "The Celery worker has ended."
        is_stuck = time.monotonic() - self._healthy_at > _IGNORED_FOR_S
        return f"Messages have waited for {_IGNORED_FOR_S} s while this worker was idle." if is_stuck else None

    def close(self) -> None:
        state.should_stop = 0  # type: ignore[assignment]

    def _receive(self) -> None:
        self._healthy_at = time.monotonic()
        try:
            self._run_one()
        except Exception as error:  # Celery would log its message
            log.warning(
                "no task was run", extra={"detail": describe(error)}, exc_info=not isinstance(error, TransientError)
            )


def _has_host(url: str) -> bool:
    try:
        return bool(urlsplit(url).hostname) and urlsplit(url).port != 0
    except ValueError:
        return False


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except (KombuError, RedisError, OSError) as error:
        raise TransientError(f"Redis cannot be used ({error}).") from None
