"""The slides that are not yet sent, and whose turn it is. All times are of our own monotonic clock."""

import threading
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from cytotriage.apps.uploader.grouping import SlideFiles
from cytotriage.apps.uploader.prepared_upload import PreparedUpload

# A DICOM series does not list its files, and each file that comes after the upload makes another scan.
_SERIES_QUIET_FACTOR = 6


@dataclass(eq=False, repr=False)
class PendingSlide:
    """One slide in one state of its files. Only the thread that has taken it changes it."""

    candidate: SlideFiles
    known_since_s: float
    quiet_since_s: float
    is_sent: bool = False
    """If so, it is here only to see whether it becomes whole."""
    due_at_s: float = 0.0
    delay_s: float = 0.0
    parcel: PreparedUpload | None = None
    """Kept between attempts, so that an outage does not have every slide read again and again."""
    sent_bytes: int = 0
    looks_abandoned: bool = False
    """It is not whole, and has been quiet for longer than a scanner is likely to pause."""
    failures: int = 0
    problem: str = ""
    """A code for the latest failure."""
    trouble: str = ""
    """Why the latest attempt did not send it, in words that are safe to log."""

    def back_off(self, first_s: float, longest_s: float) -> None:
        self.delay_s = min(max(first_s, 2 * self.delay_s), longest_s)
        self.due_at_s = time.monotonic() + self.delay_s


class UploadBacklog:
    def __init__(self, quiet_s: float) -> None:
        self._quiet_s = quiet_s
        self._entries: dict[str, PendingSlide] = {}
        self._ready: list[PendingSlide] = []
        self._taken: set[str] = set()
        self._changed = threading.Condition()

    def update(self, found: Iterable[tuple[SlideFiles, bool]], unreadable: Sequence[str]) -> list[PendingSlide]:
        """Takes each unsettled slide, with whether it was sent. Gives those that left the folder unsent."""
        now_s, entries = time.monotonic(), {}
        with self._changed:
            for candidate, is_sent in found:
                entry = self._entries.pop(candidate.key, None)
                if entry is None or entry.candidate != candidate:
                    known_since_s = entry.known_since_s if entry and not entry.is_sent else now_s
                    entry = PendingSlide(candidate, known_since_s, now_s, is_sent)
                entries[candidate.key] = entry
            quiet = [entry for entry in entries.values() if self._is_quiet(entry, now_s)]
            self._ready = [entry for entry in quiet if entry.due_at_s <= now_s]
            self._ready = [entry for entry in self._ready if entry.candidate.key not in self._taken]
            # Taken from the end: the oldest first, and second looks last.
            self._ready.sort(key=lambda entry: (entry.is_sent, entry.candidate.written_at_ns), reverse=True)
            # A file that was renamed, or has joined a series, is still there.
            stamps = {stamp for entry in entries.values() for stamp in entry.candidate.files.values()}
            gone = []
            for key, entry in self._entries.items():
                if key in self._taken or entry.candidate.path.startswith(tuple(unreadable)):
                    entries[key] = entry
                elif not entry.is_sent and stamps.isdisjoint(entry.candidate.files.values()):
                    gone.append(entry)
            self._entries = entries
            self._changed.notify_all()
        return gone

    def _is_quiet(self, entry: PendingSlide, now_s: float) -> bool:
        return now_s - entry.quiet_since_s >= self._quiet_s * (_SERIES_QUIET_FACTOR if entry.candidate.series else 1)

    def take(self, timeout_s: float = 0) -> PendingSlide | None:
        with self._changed:
            if not self._changed.wait_for(lambda: self._ready, timeout_s):
                return None
            entry = self._ready.pop()
            self._taken.add(entry.candidate.key)
            return entry

    def give_back(self, entry: PendingSlide) -> None:
        with self._changed:
            self._taken.discard(entry.candidate.key)

    def is_taken(self, entry: PendingSlide) -> bool:
        return entry.candidate.key in self._taken

    def pending(self) -> list[PendingSlide]:
        with self._changed:
            return [entry for entry in self._entries.values() if not entry.is_sent]
