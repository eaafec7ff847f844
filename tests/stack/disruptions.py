"""Ways to break a running cluster. Each makes sure that it interrupts real work, and says what that was."""

import base64
import json
import os
import resource
import signal
import time
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime

import psutil
import redis
from sqlalchemy import select, text

from cytotriage.cases.db.case_tables import Task, TaskState
from cytotriage.runtime.storage.manifest import MANIFESTS
from tests.emulator import Fault
from tests.stack.servers import wait_until

PATIENCE_S = 120


class Disruptions:
    def __init__(self, stack, slides, slides_for_the_cache, steady_faults, seed):
        """Slides are taken from the lists as faults need work to interrupt."""
        self.stack, self.slides, self.slides_for_the_cache = stack, slides, slides_for_the_cache
        self.steady_faults, self.seed = steady_faults, seed
        self.killed_attempts, self.redis_messages = [], []
        self.spared = None
        self.set_faults()

    def feed_poison(self, path):
        """It goes first. Its tasks are spared, so that each of its failures is its own doing."""
        self.place(path)
        wait_until(self.stack.scans, PATIENCE_S, "the first scan")
        self.spared = self.stack.scans()[0]["scan"]

    def all(self):
        return [
            self.kill_a_tiler,
            self.kill_inference,
            self.kill_the_aggregator,
            self.kill_the_dispatcher,
            self.kill_the_uploader,
            self.wipe_redis,
            self.kill_postgres,
            self.take_storage_away,
            self.fill_the_uploaders_disk,
            self.fill_the_tilers_disks,
        ]

    def feed(self, count=2):
        assert len(self.slides) >= count, "the faults have used up the slides"
        for _ in range(count):
            self.place(self.slides.pop(0))

    def place(self, path):
        os.link(path, self.stack.incoming / path.name)

    def set_faults(self, *more):
        self.seed += 1
        self.stack.emulator.set_faults(*more, *self.steady_faults, seed=self.seed)

    def kill_a_tiler(self):
        return self._kill_in_mid_task(*self._all("tiler"))

    def kill_inference(self):
        return self._kill_in_mid_task(*self._all("inference"))

    def kill_the_aggregator(self):
        """Its tasks take milliseconds, so one is held up by a lock on a table that its result changes."""
        aggregators = self._all("aggregator")
        with ExitStack() as held:
            with frozen(*aggregators):
                self.feed()
                wait_until(lambda: self._tasks(queue="aggregator", state=TaskState.QUEUED), PATIENCE_S, "findings")
                held.enter_context(self.stack.database.writing()).execute(text("LOCK TABLE cases"))
                seen = [len(each.lines) for each in aggregators]
            return self._kill_in_mid_task(*aggregators, seen=seen, then=held.close)

    def kill_the_dispatcher(self):
        dispatcher = self.stack.services["dispatcher"]
        with frozen(dispatcher):
            self.feed()
            wait_until(self._unrecorded_uploads, PATIENCE_S, "an upload")
            wait_until(lambda: self.stack.emulator.stats().unacked[self.stack.cloud.subscription], PATIENCE_S, "events")
            evidence = f"{len(self._unrecorded_uploads())} uploads were not yet recorded"
            dispatcher.kill()
        dispatcher.start()
        dispatcher.wait_ready()
        return evidence

    def kill_the_uploader(self):
        uploader = self.stack.services["uploader"]
        # One slide is held before its manifest, and then another within its object.
        before_manifests, sent = (
            Fault("unavailable", name_contains=MANIFESTS, method="POST"),
            self._ids_under("slides/"),
        )
        self.set_faults(before_manifests)
        self.feed(1)
        wait_until(lambda: self._half_uploaded() - sent, PATIENCE_S, "a slide without its manifest")
        self.set_faults(before_manifests, Fault("unavailable", kind="upload_chunk"))
        seen = len(uploader.events("uploading"))
        self.feed(1)

        def unfinished():
            return {each["scan"] for each in uploader.events("uploading")[seen:]} - self._ids_under("slides/")

        wait_until(unfinished, PATIENCE_S, "an upload to be held up")
        uploader.kill()
        evidence = f"{len(unfinished())} objects were unfinished, and {len(self._half_uploaded())} had no manifest"
        self.set_faults()
        uploader.start()
        uploader.wait_ready()
        return evidence

    def wipe_redis(self):
        with redis.Redis.from_url(self.stack.redis.url) as client, frozen(*self._all("inference")):
            self.feed()
            wait_until(lambda: client.keys("inference*"), PATIENCE_S, "messages")  # a list for each priority
            messages = [json.loads(each) for key in client.keys("inference*") for each in client.lrange(key, 0, -1)]
            self.stack.redis.kill()
        self.redis_messages += [f"{each} {base64.b64decode(each['body'])}" for each in messages]
        self.stack.redis.start()
        return f"{len(messages)} messages were lost"

    def kill_postgres(self):
        with self._frozen_in_mid_task(*self._all("tiler", "inference")) as (service, attempts):
            seen = len(service.lines)
            self.stack.postgres.kill()
        self.feed()
        wait_until(lambda: "commit will be tried again" in "".join(service.lines[seen:]), PATIENCE_S, "a failed commit")
        self.stack.postgres.start()
        return f"{len(attempts)} tasks could not commit"

    def take_storage_away(self):
        """For longer than the client's own retries."""
        seen = self._setbacks("bucket")
        with frozen(*self._all("inference")):
            self.feed()
            wait_until(lambda: self._tasks(queue="inference", state=TaskState.QUEUED), PATIENCE_S, "candidates")
            self.set_faults(Fault("unavailable"))
        wait_until(lambda: self._setbacks("bucket") > seen, PATIENCE_S, "a task to give up")
        self.set_faults()
        return f"{self._setbacks('bucket') - seen} tasks gave up"

    def fill_the_uploaders_disk(self):
        uploader = self.stack.services["uploader"]
        seen = len(uploader.lines)
        with full_disk(uploader):
            self.feed()
            wait_until(lambda: "journal" in "".join(uploader.lines[seen:]), PATIENCE_S, "the journal to fail")
        return "the journal could not be written"

    def fill_the_tilers_disks(self):
        seen = self._setbacks("cache")
        with full_disk(*self._all("tiler")):
            self.place(self.slides_for_the_cache.pop())
            wait_until(lambda: self._setbacks("cache") > seen, PATIENCE_S, "a copy to fail")
        return "a slide could not be copied"

    def restart_delays_s(self):
        starts = {(each["task"], each["attempt"]): each["time"] for each in self.stack.events("task started")}
        return [
            min(
                datetime.fromisoformat(at).timestamp()
                for key, at in starts.items()
                if key[0] == task and key[1] > attempt
            )
            - killed_at
            for task, attempt, killed_at in self.killed_attempts
        ]

    def _all(self, *kinds):
        return [service for name, service in self.stack.services.items() if name.partition("-")[0] in kinds]

    def _kill_in_mid_task(self, *services, seen=None, then=lambda: None):
        with self._frozen_in_mid_task(*services, seen=seen) as (service, attempts):
            service.kill()
        then()
        self.killed_attempts += [(*attempt, time.time()) for attempt in attempts]
        service.start()
        service.wait_ready()
        return f"{len(attempts)} tasks were running"

    @contextmanager
    def _frozen_in_mid_task(self, *services, seen=None):
        """Gives a service that has stopped dead, and the attempts that the database shows it to be running."""
        seen, feed_at, give_up_at = seen or [len(each.lines) for each in services], 0, time.monotonic() + PATIENCE_S
        while time.monotonic() < give_up_at:
            if time.monotonic() > feed_at:
                self.feed(1)
                feed_at = time.monotonic() + 15
            for index, service in enumerate(services):
                lines = service.lines[seen[index] :]
                seen[index] += len(lines)
                if started := [json.loads(line) for line in lines if '"task started"' in line]:
                    with frozen(service):
                        time.sleep(0.2)  # for a commit that was on its way, and the log
                        fresh = {(each["task"], each["attempt"]) for each in started if each["scan"] != self.spared}
                        running = {(task.id, task.attempts) for task in self._tasks(state=TaskState.RUNNING)}
                        if attempts := fresh & running:
                            yield service, attempts
                            return
            time.sleep(0.001)
        raise TimeoutError(f"{[each.log_path.stem for each in services]} could not be caught at work")

    def _tasks(self, **conditions):
        with self.stack.database.reading() as session:
            return session.scalars(select(Task).filter_by(**conditions)).all()

    def _setbacks(self, cause):
        return sum(cause in each["detail"] for each in self.stack.events("task will be tried again"))

    def _ids_under(self, prefix):
        names = self.stack.emulator.stats().objects_created.get(self.stack.cloud.bucket, [])
        return {name.removeprefix(prefix)[:32] for name in names if name.startswith(prefix)}

    def _half_uploaded(self):
        return self._ids_under("slides/") - self._ids_under(MANIFESTS)

    def _unrecorded_uploads(self):
        return self._ids_under(MANIFESTS) - {scan["scan"] for scan in self.stack.scans()}


@contextmanager
def frozen(*services):
    for service in services:
        os.killpg(service.process.pid, signal.SIGSTOP)
    try:
        yield
    finally:
        for service in services:
            if service.is_running:
                os.killpg(service.process.pid, signal.SIGCONT)


@contextmanager
def full_disk(*services):
    """The kernel refuses their every write to a file. Mounting a small disk would need root."""

    def limit(size_bytes):
        for process in (process for service in services for process in service.family):
            with suppress(psutil.NoSuchProcess):
                process.rlimit(psutil.RLIMIT_FSIZE, (size_bytes, resource.RLIM_INFINITY))

    limit(0)
    try:
        yield
    finally:
        limit(resource.RLIM_INFINITY)
