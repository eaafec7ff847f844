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
from cytotriage.apps.uploader.finder import SlideFinder
from cytotriage.apps.uploader.journal import Journal, UploadState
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
_CHECK_EVERY_S = 0.1
_ATTEMPTS = 3
_SHOW_PROGRESS_EVERY_S = 0.1
_MIN_WAIT_FOR_QUIET_S = 60


class Uploader:
    """Watches a folder and uploads its slides. Use it in a `with` block, which locks the journal."""

    def __init__(self, settings: UploadSettings, destination: Destination) -> None:
        self._settings, self._destination = settings, destination
        self._watchdog = Watchdog()
        self.backlog = UploadBacklog(settings.quiet_s)
        self.has_listed_folder = threading.Event()
        self._folder_problem = ""

    def __enter__(self) -> Self:
        with ExitStack() as resources:
            self._journal = resources.enter_context(
                closing(Journal(self._settings.journal, self._destination.identify()))
            )
            self._finder = SlideFinder(self._settings.folder, self._journal, self._watchdog.tick)
            self._worker = UploadWorker(self._settings, self._destination, self._journal, self._finder, self._watchdog)
            self._resources = resources.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._watchdog.stopping.set()
        self._resources.close()

    @property
    def sent_scans(self) -> int:
        return self._worker.sent_scans

    def run(self, stop: threading.Event) -> None:
        """Runs until `stop` is set. It then returns even if a thread is still stuck in a read or a request."""
        self._watchdog.stopping.clear()
        steps = [self._watch, self._send_heartbeat_and_wait, *[self._send_next] * SENDERS]
        threads = [threading.Thread(target=self._repeat, args=[step], name="uploader", daemon=True) for step in steps]
        for thread in threads:
            thread.start()
        try:
            # `stop.wait` could deadlock: a signal handler may call `stop.set` while this thread holds the event's lock.
            while not stop.is_set():
                time.sleep(_CHECK_EVERY_S)
        finally:
            self._watchdog.stopping.set()
            deadline_s = time.monotonic() + _STOP_WITHIN_S
            for thread in threads:
                thread.join(max(0, deadline_s - time.monotonic()))

    def poll(self) -> None:
        """Scans the folder once and sends the slides that are ready, in this thread. Sends no heartbeat."""
        self._watchdog.stopping.clear()
        try:
            self._scan_folder()
            while self._send_next(timeout_s=0):
                pass
        finally:
            self._watchdog.unregister()

    def stalled(self) -> str | None:
        """Returns a message if a thread is stuck. An outage does not count, since a restart would not fix it."""
        silence_s = self._watchdog.longest_silence_s()
        if silence_s < STALLED_AFTER_S:
            return None
        return f"The uploader has been stuck for {silence_s:.0f} s, probably in a read from the watched folder."

    def problem(self) -> str | None:
        """Returns the code of the most serious problem that keeps slides from being sent."""
        now_s, problems = time.monotonic(), {self._folder_problem, self.stalled() and Problem.STALLED}
        for entry in self.backlog.pending():
            # A scanner may lock a file for as long as it writes to it.
            if entry.problem != Problem.FILE_UNREADABLE or now_s - entry.quiet_since_s >= self._settings.patience_s:
                problems.add(entry.problem)
        return next((problem.value for problem in Problem if problem in problems), None)

    def send_heartbeat(self) -> None:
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
                self._watchdog.tick()
                try:
                    step()
                except StoppedError:
                    raise
                except Exception:
                    log.exception("the uploader met an unexpected error, and carries on")
                    self._watchdog.wait(self._settings.poll_s)
        self._watchdog.unregister()

    def _watch(self) -> None:
        started_s = time.monotonic()
        self._scan_folder()
        # Waits at least as long as the listing took, so that a slow folder is not kept busy.
        self._watchdog.wait(max(self._settings.poll_s, time.monotonic() - started_s))

    def _send_heartbeat_and_wait(self) -> None:
        until_s = time.monotonic() + self._settings.heartbeat_s
        while not self.has_listed_folder.wait(_CHECK_EVERY_S) and time.monotonic() < until_s:
            self._watchdog.tick()
        try:
            self.send_heartbeat()
        finally:
            self._watchdog.wait(self._settings.heartbeat_s)

    def _send_next(self, timeout_s: float = _CHECK_EVERY_S) -> bool:
        if entry := self.backlog.take(timeout_s):
            try:
                self._worker.attempt(entry)
            finally:
                self.backlog.release(entry)
        return entry is not None

    def _scan_folder(self) -> None:
        try:
            found, unreadable = self._finder.find()
        except OSError as error:
            self._set_folder_problem(Problem.FOLDER_UNREADABLE, f"the watched folder cannot be read: {describe(error)}")
        except StoppedError:
            raise
        except Exception:
            self._folder_problem = Problem.INTERNAL_ERROR
            raise
        else:
            if unreadable:
                self._set_folder_problem(Problem.SUBFOLDER_UNREADABLE, "part of the watched folder cannot be read")
            else:
                self._set_folder_problem("", "the watched folder can be read again")
            unsettled = [
                (slide, standing is UploadState.SENT_INCOMPLETE)
                for slide in found
                if (standing := self._journal.standing(slide.files)) is not UploadState.SETTLED
            ]
            for entry in self.backlog.update(unsettled, unreadable):
                log.warning("a slide left the folder before it was uploaded", extra={"bytes": entry.slide.size_bytes})
                metrics.VANISHED.inc()
            metrics.LAST_POLL.set_to_current_time()
        pending = self.backlog.pending()
        metrics.PENDING.set(len(pending))
        metrics.OLDEST_PENDING.set(_oldest_s(pending))
        self.has_listed_folder.set()

    def _set_folder_problem(self, problem: str, message: str) -> None:
        if problem != self._folder_problem:
            log.log(logging.ERROR if problem else logging.INFO, message, extra={"problem": problem or None})
        self._folder_problem = problem


def _oldest_s(pending: list[PendingSlide]) -> float:
    now_s = time.monotonic()
    return now_s - min((entry.known_since_s for entry in pending), default=now_s)


def upload_present(
    uploader: Uploader, settings: UploadSettings, stop: threading.Event, show: Callable[[str, float], None]
) -> list[str]:
    """Uploads the slides that are in the folder now, and returns an error message for each that was not sent.

    `show` is called with a status text and the fraction done.
    """
    done = threading.Event()
    running = threading.Thread(target=uploader.run, args=[done], daemon=True)
    running.start()
    try:
        while (
            not uploader.has_listed_folder.wait(_SHOW_PROGRESS_EVERY_S) and not stop.is_set() and not uploader.stalled()
        ):
            show("listing the folder", 0)
        present = uploader.backlog.pending()
        keys = {entry.slide.key for entry in present}
        total_bytes = max(1, sum(entry.slide.size_bytes for entry in present))
        quiet_by_s = time.monotonic() + max(settings.patience_s, _MIN_WAIT_FOR_QUIET_S)

        def may_still_be_sent(entry: PendingSlide) -> bool:
            if uploader.backlog.is_in_progress(entry):
                return True
            is_worth_trying = entry.failures < _ATTEMPTS if entry.failures else not entry.last_error
            return is_worth_trying and entry.slide.key in keys and entry.quiet_since_s < quiet_by_s

        while not stop.is_set() and not uploader.stalled() and uploader.problem() != Problem.FOLDER_UNREADABLE:
            pending = uploader.backlog.pending()
            if not (waiting := list(filter(may_still_be_sent, pending))) or _is_outage(pending):
                break
            left_bytes = sum(entry.slide.size_bytes - entry.sent_bytes for entry in waiting)
            doing = "uploading" if any(map(uploader.backlog.is_in_progress, waiting)) else "waiting"
            show(f"{doing}, {len(waiting):,} to go", max(0, 1 - left_bytes / total_bytes))
            time.sleep(_SHOW_PROGRESS_EVERY_S)
    finally:
        done.set()
        running.join()
    if not stop.is_set() and uploader.problem() != Problem.UPLOAD_FAILING:
        uploader.send_heartbeat()  # otherwise the last heartbeat would still show the slides as pending
    untried = "The slide was not tried, or is still being written. Run the upload again."
    return [entry.last_error or untried for entry in uploader.backlog.pending()]


def _is_outage(pending: list[PendingSlide]) -> bool:
    """Returns whether several uploads keep failing. The caller then stops, as trying every slide could take hours."""
    return sum(entry.problem == Problem.UPLOAD_FAILING and entry.failures >= _ATTEMPTS for entry in pending) >= SENDERS
