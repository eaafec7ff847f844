"""Runs an uploader only until the slides that are there at the start have had their chance."""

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
    """Gives, for each slide that is left, the reason. `show` is told what is going on, and the share that is done."""
    done = threading.Event()
    running = threading.Thread(target=uploader.run, args=[done], daemon=True)
    running.start()
    try:
        while not uploader.has_looked.wait(_LOOK_EVERY_S) and not stop.is_set() and not uploader.stalled():
            show("listing the folder", 0)
        present = uploader.backlog.pending()
        keys = {entry.candidate.key for entry in present}
        total_bytes = max(1, sum(entry.candidate.size_bytes for entry in present))
        quiet_by_s = time.monotonic() + max(settings.patience_s, _LEAST_WAIT_FOR_QUIET_S)

        def has_a_chance(entry: PendingSlide) -> bool:
            if uploader.backlog.is_taken(entry):
                return True
            is_worth_trying = entry.failures < _ATTEMPTS if entry.failures else not entry.trouble
            return is_worth_trying and entry.candidate.key in keys and entry.quiet_since_s < quiet_by_s

        while not stop.is_set() and not uploader.stalled() and uploader.problem() != Problem.FOLDER_UNREADABLE:
            pending = uploader.backlog.pending()
            if not (waiting := list(filter(has_a_chance, pending))) or _is_outage(pending):
                break
            left_bytes = sum(entry.candidate.size_bytes - entry.sent_bytes for entry in waiting)
            doing = "uploading" if any(map(uploader.backlog.is_taken, waiting)) else "waiting"
            show(f"{doing}, {len(waiting):,} to go", max(0, 1 - left_bytes / total_bytes))
            time.sleep(_LOOK_EVERY_S)
    finally:
        done.set()
        running.join()
    if not stop.is_set() and uploader.problem() != Problem.UPLOAD_FAILING:
        uploader.beat()  # or the latest one would show the slides as pending
    untried = "Its turn did not come, or it is still being written."
    return [entry.trouble or untried for entry in uploader.backlog.pending()]


def _is_outage(pending: list[PendingSlide]) -> bool:
    """Trying each of a thousand slides in turn would take hours."""
    return sum(entry.problem == Problem.UPLOAD_FAILING and entry.failures >= _ATTEMPTS for entry in pending) >= SENDERS
