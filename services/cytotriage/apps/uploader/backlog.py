"""The queue of slides that are waiting to be uploaded. All times are from the monotonic clock."""

import threading
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from cytotriage.apps.uploader.grouping import SlideFiles
from cytotriage.apps.uploader.prepared_upload import PreparedUpload

# A DICOM series does not list its files, and a late file makes another scan. So a series waits longer.
_SERIES_QUIET_FACTOR = 6


@dataclass(eq=False, repr=False)
class PendingSlide:
    """A slide's upload progress, which starts afresh when its files change. One thread owns it at a time."""

    slide: SlideFiles
    known_since_s: float
    quiet_since_s: float
    is_sent: bool = False
    """True for a slide that was sent incomplete, and is kept in the queue in case it is finished later."""
    due_at_s: float = 0.0
    delay_s: float = 0.0
    upload: PreparedUpload | None = None
    """The checksums and manifest, kept between attempts so that an outage does not cause repeated reads."""
    sent_bytes: int = 0
    looks_abandoned: bool = False
    """The slide is incomplete, and has not changed for longer than a scanner is likely to pause."""
    failures: int = 0
    problem: str = ""
    """A code for the latest failure."""
    last_error: str = ""
    """Why the latest attempt did not send the slide, in words that are safe to log."""

    def back_off(self, first_s: float, longest_s: float) -> None:
        self.delay_s = min(max(first_s, 2 * self.delay_s), longest_s)
        self.due_at_s = time.monotonic() + self.delay_s


class UploadBacklog:
    def __init__(self, quiet_s: float) -> None:
        self._quiet_s = quiet_s
        self._entries: dict[str, PendingSlide] = {}
        self._ready: list[PendingSlide] = []
        self._in_progress: set[str] = set()
        self._changed = threading.Condition()

    def update(self, found: Iterable[tuple[SlideFiles, bool]], unreadable: Sequence[str]) -> list[PendingSlide]:
        """Replaces the queue with `found`, as (slide, is_sent) pairs. Returns slides that vanished unsent."""
        now_s, entries = time.monotonic(), {}
        with self._changed:
            for slide, is_sent in found:
                entry = self._entries.pop(slide.key, None)
                if entry is None or entry.slide != slide:
                    known_since_s = entry.known_since_s if entry and not entry.is_sent else now_s
                    entry = PendingSlide(slide, known_since_s, now_s, is_sent)
                entries[slide.key] = entry
            quiet = [entry for entry in entries.values() if self._is_quiet(entry, now_s)]
            self._ready = [entry for entry in quiet if entry.due_at_s <= now_s]
            self._ready = [entry for entry in self._ready if entry.slide.key not in self._in_progress]
            # Taken from the end: the oldest first, and rechecks of sent slides last.
            self._ready.sort(key=lambda entry: (entry.is_sent, entry.slide.written_at_ns), reverse=True)
            # A file that was renamed, or has joined a series, is still there.
            stamps = {stamp for entry in entries.values() for stamp in entry.slide.files.values()}
            gone = []
            for key, entry in self._entries.items():
                if key in self._in_progress or entry.slide.path.startswith(tuple(unreadable)):
                    entries[key] = entry
                elif not entry.is_sent and stamps.isdisjoint(entry.slide.files.values()):
                    gone.append(entry)
            self._entries = entries
            self._changed.notify_all()
        return gone

    def _is_quiet(self, entry: PendingSlide, now_s: float) -> bool:
        return now_s - entry.quiet_since_s >= self._quiet_s * (_SERIES_QUIET_FACTOR if entry.slide.series else 1)

    def take(self, timeout_s: float = 0) -> PendingSlide | None:
        with self._changed:
            if not self._changed.wait_for(lambda: self._ready, timeout_s):
                return None
            entry = self._ready.pop()
            self._in_progress.add(entry.slide.key)
            return entry

    def release(self, entry: PendingSlide) -> None:
        with self._changed:
            self._in_progress.discard(entry.slide.key)

    def is_in_progress(self, entry: PendingSlide) -> bool:
        return entry.slide.key in self._in_progress

    def pending(self) -> list[PendingSlide]:
        with self._changed:
            return [entry for entry in self._entries.values() if not entry.is_sent]
