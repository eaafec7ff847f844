"""Celery on Redis. Each stage is a named task, routed to its service's queue, and a message carries only ids."""

import logging
import os
import socket
import ssl
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

from celery import Celery, Task
from celery.worker import state
from kombu.exceptions import KombuError
from kombu.transport.redis import Channel
from redis import RedisError

from cytotriage.cases.db.case_tables import QUEUES, Priority, Queue, Stage
from cytotriage.common.errors import CytotriageError, Refusal, RefusedError, TransientError
from cytotriage.pipeline.stages import TaskFailure
from cytotriage.pipeline.tasks import TaskMessage, retry_delay_s
from cytotriage.pipeline.worker import TIME_LIMIT_S, Worker
from cytotriage.runtime.logs import describe

log = logging.getLogger(__name__)

# Each priority has three of Celery's, so that a slide that has begun is finished before the next is surveyed.
STEPS_A_PRIORITY = 3
RETRY, FRESH_TASK, FRESH_SURVEY = range(STEPS_A_PRIORITY)
_CELERY_PRIORITIES = range(STEPS_A_PRIORITY * len(Priority))
_IGNORED_FOR_S = 20

# The dispatcher replaces the messages that a worker held, so Redis need not track them (`ack_emulation`) or get them
# back. Either ends the Celery worker with an AttributeError if Redis is lost in mid-task. This has no setting.
Channel.do_restore = False


class TaskFailedError(CytotriageError):
    """Shows a failure's reason in Celery's tools. The worker has stored and logged the failure already."""


def task_name(stage: Stage) -> str:
    return f"cytotriage.{stage}"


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
            broker_transport_options={
                "max_retries": 0,
                "socket_connect_timeout": 2,
                "socket_timeout": 5,
                "ack_emulation": False,
                "priority_steps": [*_CELERY_PRIORITIES],
            },
            broker_connection_max_retries=None,
            broker_connection_retry_on_startup=True,
            task_routes={task_name(stage): {"queue": str(queue)} for stage, queue in QUEUES.items()},
            task_publish_retry=False,
            task_ignore_result=True,
            # With these two, a worker holds no message for which it has no free thread, so priorities take effect.
            task_acks_late=True,
            worker_prefetch_multiplier=1,
            worker_enable_prefetch_count_reduction=False,
            worker_cancel_long_running_tasks_on_connection_loss=False,
        )

    def send(self, message: TaskMessage, priority: int) -> None:
        with _translated():
            ids = {"scan": message.scan_id, "task": message.task_id, "attempt": message.attempt}
            self.app.send_task(task_name(message.stage), kwargs=ids, priority=priority, time_limit=TIME_LIMIT_S)

    def lengths(self, queue: Queue) -> list[int]:
        """Returns the number of messages that wait in a queue, for each of Celery's priorities."""
        with self._channel() as channel, channel.client.pipeline() as commands:
            for priority in _CELERY_PRIORITIES:
                commands.llen(channel._q_for_pri(str(queue), priority))  # kombu's own count is only the sum
            return list(commands.execute())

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
    """A Celery worker on threads, which share one model and one cache.

    A thread cannot be killed, so `Worker.stuck` enforces the time limit by ending the process.
    """

    def __init__(self, broker: Broker, queue: Queue, worker: Worker, threads: int, max_unscored: int) -> None:
        self._broker, self._queue, self._worker, self._max_unscored = broker, queue, worker, max_unscored
        self._healthy_at = time.monotonic()
        for stage in Stage:
            if QUEUES[stage] == queue:
                self._register(stage)
        broker.app.set_default()  # the pool's threads look tasks up there
        controller: Any = broker.app.WorkController
        name = f"{queue}-{os.getpid()}@{socket.gethostname()}"
        options = {"hostname": name, "without_gossip": True, "without_mingle": True}
        celery_worker = controller(pool_cls="threads", concurrency=threads, queues=[str(queue)], **options)
        self._thread = threading.Thread(target=celery_worker.start, name="celery", daemon=True)
        self._thread.start()

    def watch_queue(self) -> None:
        """Notes whether messages wait while this worker is idle. Celery may stop consuming after Redis restarts."""
        is_ignoring = False
        try:
            is_ignoring = any(self._broker.lengths(self._queue)) and not state.active_requests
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

    def _register(self, stage: Stage) -> None:
        # The database counts the attempts, since Celery's count is lost with a worker or with Redis.
        @self._broker.app.task(
            name=task_name(stage), bind=True, shared=False, max_retries=None, throws=(TaskFailedError,)
        )
        def run(celery_task: "Task[Any, Any]", *, scan: str, task: int, attempt: int) -> str:
            self._healthy_at = time.monotonic()
            try:
                ended = self._worker.run_named(TaskMessage(stage, scan, task, attempt), self._max_unscored)
            except Exception as error:  # Celery would log and publish its message
                log.exception("a task could not be claimed or committed", extra={"scan": scan, "task": task})
                raise TaskFailedError(describe(error)) from None
            if not (ended and isinstance(ended.outcome, TaskFailure)):
                return "done" if ended else "skipped"
            failure = TaskFailedError(str(ended.outcome.reason))
            if not ended.needs_retry:
                raise failure
            ids = {"scan": scan, "task": task, "attempt": attempt + 1}
            priority = STEPS_A_PRIORITY * ended.job.priority + RETRY
            raise celery_task.retry(kwargs=ids, exc=failure, countdown=retry_delay_s(attempt), priority=priority)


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
