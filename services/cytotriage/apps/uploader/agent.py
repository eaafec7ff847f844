"""The uploader: one thread watches the folder, a few send slides, and one sends heartbeats."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from typing import Self

from cytotriage.apps.uploader import metrics
from cytotriage.apps.uploader.backlog import PendingSlide, UploadBacklog
from cytotriage.apps.uploader.destination import Destination
from cytotriage.apps.uploader.finder import Finder
from cytotriage.apps.uploader.journal import Journal, Standing
from cytotriage.apps.uploader.settings import UploadSettings
from cytotriage.apps.uploader.upload_worker import Problem, UploadWorker
from cytotriage.apps.uploader.watchdog import StoppedError, Watchdog
from cytotriage.common.errors import TransientError
from cytotriage.common.version import __version__
from cytotriage.runtime.logs import describe
from cytotriage.runtime.storage.manifest import FORMAT_VERSION, HEARTBEATS, INCOMPLETE, new_id, to_json
from cytotriage.v1.upload_pb2 import Heartbeat

log = logging.getLogger(__name__)

# More than one, so that a slow slide does not hold up the others.
SENDERS = 3
STALLED_AFTER_S = 300
_STOP_WITHIN_S = 2
_WAKE_EVERY_S = 0.1


class Uploader:
    """Enter it before use, which takes the journal for this uploader alone."""

    def __init__(self, settings: UploadSettings, destination: Destination) -> None:
        self._settings, self._destination = settings, destination
        self._pulse = Watchdog()
        self.backlog = UploadBacklog(settings.quiet_s)
        self.has_looked = threading.Event()
        self._folder_problem = ""

    def __enter__(self) -> Self:
        with ExitStack() as held:
            self._journal = held.enter_context(closing(Journal(self._settings.journal, self._destination.identify())))
            self._finder = Finder(self._settings.folder, self._journal, self._pulse.tick)
            self._courier = UploadWorker(self._settings, self._destination, self._journal, self._finder, self._pulse)
            self._held = held.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._pulse.stopping.set()
        self._held.close()

    @property
    def sent_scans(self) -> int:
        return self._courier.sent_scans

    def run(self, stop: threading.Event) -> None:
        """Until `stop` is set. A thread that is then stuck in a read or a request is left to end by itself."""
        self._pulse.stopping.clear()
        steps = [self._watch, self._report, *[self._send_next] * SENDERS]
        threads = [threading.Thread(target=self._repeat, args=[step], name="uploader", daemon=True) for step in steps]
        for thread in threads:
            thread.start()
        try:
            # Not `stop.wait`: a signal handler that sets the event must not find this thread holding its lock.
            while not stop.is_set():
                time.sleep(_WAKE_EVERY_S)
        finally:
            self._pulse.stopping.set()
            deadline_s = time.monotonic() + _STOP_WITHIN_S
            for thread in threads:
                thread.join(max(0, deadline_s - time.monotonic()))

    def poll(self) -> None:
        """Look at the folder once, and send what is ready, in this thread. It sends no heartbeat."""
        self._pulse.stopping.clear()
        try:
            self._look()
            while self._send_next(timeout_s=0):
                pass
        finally:
            self._pulse.retire()

    def stalled(self) -> str | None:
        """An outage is no stall, since a restart would not mend it: see `problem`."""
        silence_s = self._pulse.longest_silence_s()
        if silence_s < STALLED_AFTER_S:
            return None
        return f"The uploader has been stuck for {silence_s:.0f} s, probably in a read from the watched folder."

    def problem(self) -> str | None:
        """The code of the gravest thing that keeps slides from being sent."""
        now_s, problems = time.monotonic(), {self._folder_problem, self.stalled() and Problem.STALLED}
        for entry in self.backlog.pending():
            # A scanner may lock a file for as long as it writes to it.
            if entry.problem != Problem.FILE_UNREADABLE or now_s - entry.quiet_since_s >= self._settings.patience_s:
                problems.add(entry.problem)
        return next((problem.value for problem in Problem if problem in problems), None)

    def beat(self) -> None:
        pending = self.backlog.pending()
        heartbeat = Heartbeat(
            format_version=FORMAT_VERSION,
            scanner=self._settings.scanner,
            software_version=__version__,
            pending_slides=len(pending),
            oldest_pending_s=round(_oldest_s(pending)),
            problem=self.problem() or (INCOMPLETE if any(entry.looks_abandoned for entry in pending) else None),
        )
        try:
            self._destination.create(HEARTBEATS + new_id(), to_json(heartbeat))
        except TransientError as error:
            log.warning("the heartbeat was not sent: %s", describe(error))

    def _repeat(self, step: Callable[[], object]) -> None:
        with suppress(StoppedError):
            while True:
                self._pulse.tick()
                try:
                    step()
                except StoppedError:
                    raise
                except Exception:
                    log.exception("the uploader met an unexpected error, and carries on")
                    self._pulse.wait(self._settings.poll_s)
        self._pulse.retire()

    def _watch(self) -> None:
        started_s = time.monotonic()
        self._look()
        # A folder that is slow to list is left alone for at least half of the time.
        self._pulse.wait(max(self._settings.poll_s, time.monotonic() - started_s))

    def _report(self) -> None:
        until_s = time.monotonic() + self._settings.heartbeat_s
        while not self.has_looked.wait(_WAKE_EVERY_S) and time.monotonic() < until_s:
            self._pulse.tick()
        try:
            self.beat()
        finally:
            self._pulse.wait(self._settings.heartbeat_s)

    def _send_next(self, timeout_s: float = _WAKE_EVERY_S) -> bool:
        if entry := self.backlog.take(timeout_s):
            try:
                self._courier.attempt(entry)
            finally:
                self.backlog.give_back(entry)
        return entry is not None

    def _look(self) -> None:
        try:
            found, unreadable = self._finder.find()
        except OSError as error:
            self._note_folder(Problem.FOLDER_UNREADABLE, f"the watched folder cannot be read: {describe(error)}")
        except StoppedError:
            raise
        except Exception:
            self._folder_problem = Problem.INTERNAL_ERROR
            raise
        else:
            if unreadable:
                self._note_folder(Problem.SUBFOLDER_UNREADABLE, "part of the watched folder cannot be read")
            else:
                self._note_folder("", "the watched folder can be read again")
            unsettled = [
                (slide, standing is Standing.SENT_INCOMPLETE)
                for slide in found
                if (standing := self._journal.standing(slide.files)) is not Standing.SETTLED
            ]
            for entry in self.backlog.update(unsettled, unreadable):
                log.warning(
                    "a slide left the folder before it was uploaded", extra={"bytes": entry.candidate.size_bytes}
                )
                metrics.VANISHED.inc()
            metrics.LAST_POLL.set_to_current_time()
        pending = self.backlog.pending()
        metrics.PENDING.set(len(pending))
        metrics.OLDEST_PENDING.set(_oldest_s(pending))
        self.has_looked.set()

    def _note_folder(self, problem: str, message: str) -> None:
        if problem != self._folder_problem:
            log.log(logging.ERROR if problem else logging.INFO, message, extra={"problem": problem or None})
        self._folder_problem = problem


def _oldest_s(pending: list[PendingSlide]) -> float:
    now_s = time.monotonic()
    return now_s - min((entry.known_since_s for entry in pending), default=now_s)
