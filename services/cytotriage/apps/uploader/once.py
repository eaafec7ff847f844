"""Runs an uploader until each slide that was there at the start has been sent or has failed."""

import threading
import time
from collections.abc import Callable

from cytotriage.apps.uploader.agent import SENDERS, Uploader
from cytotriage.apps.uploader.backlog import PendingSlide
from cytotriage.apps.uploader.settings import UploadSettings
from cytotriage.apps.uploader.upload_worker import Problem

_ATTEMPTS = 3
_LOOK_EVERY_S = 0.1
_LEAST_WAIT_FOR_QUIET_S = 60


def upload_present(
    uploader: Uploader, settings: UploadSettings, stop: threading.Event, show: Callable[[str, float], None]
) -> list[str]:
    """Returns the reason for each slide that was not sent. `show` gets a status text and the share done."""
    done = threading.Event()
    running = threading.Thread(target=uploader.run, args=[done], daemon=True)
    running.start()
    try:
        while not uploader.has_looked.wait(_LOOK_EVERY_S) and not stop.is_set() and not uploader.stalled():
            show("listing the folder", 0)
        present = uploader.backlog.pending()
        keys = {entry.slide.key for entry in present}
        total_bytes = max(1, sum(entry.slide.size_bytes for entry in present))
        quiet_by_s = time.monotonic() + max(settings.patience_s, _LEAST_WAIT_FOR_QUIET_S)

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
            time.sleep(_LOOK_EVERY_S)
    finally:
        done.set()
        running.join()
    if not stop.is_set() and uploader.problem() != Problem.UPLOAD_FAILING:
        uploader.send_heartbeat()  # otherwise the last heartbeat would still show the slides as pending
    untried = "The slide was not tried, or is still being written. Run the upload again."
    return [entry.last_error or untried for entry in uploader.backlog.pending()]


def _is_outage(pending: list[PendingSlide]) -> bool:
    """Returns whether uploads are failing in general. Trying each of a thousand slides would take hours."""
    return sum(entry.problem == Problem.UPLOAD_FAILING and entry.failures >= _ATTEMPTS for entry in pending) >= SENDERS
