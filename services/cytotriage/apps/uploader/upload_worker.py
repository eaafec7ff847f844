"""Uploads one slide whose files have stopped changing: inspects it, then sends its files and its manifest."""

import logging
import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from enum import StrEnum
from functools import partial
from pathlib import PurePosixPath

from cytotriage.apps.uploader import metrics
from cytotriage.apps.uploader.backlog import PendingSlide
from cytotriage.apps.uploader.destination import Destination
from cytotriage.apps.uploader.finder import SlideFinder
from cytotriage.apps.uploader.grouping import SlideFiles
from cytotriage.apps.uploader.inspection import Inspection, failed_inspection, inspect
from cytotriage.apps.uploader.journal import Journal, JournalError, UploadState
from cytotriage.apps.uploader.payload import ChangedError, Payload
from cytotriage.apps.uploader.prepared_upload import Origin, PreparedUpload, prepare_upload
from cytotriage.apps.uploader.resuming import Session
from cytotriage.apps.uploader.settings import UploadSettings
from cytotriage.apps.uploader.watchdog import StoppedError, Throttle, Watchdog
from cytotriage.common.errors import CytotriageError, TransientError
from cytotriage.runtime.logs import describe
from cytotriage.runtime.storage.manifest import MANIFESTS, slide_object, to_json
from cytotriage.slides.refusals import corrupt

log = logging.getLogger(__name__)

MAX_CRASHES = 4
_ABANDONED_AFTER_S = 60
_LONGEST_RETRY_S = 30
_LONGEST_RECHECK_S = 60
_LONGEST_RECHECK_ONCE_SENT_S = 3600


class Problem(StrEnum):
    """The problem codes of a heartbeat, the most serious first."""

    STALLED = "stalled"
    FOLDER_UNREADABLE = "folder_unreadable"
    JOURNAL_UNWRITABLE = "journal_unwritable"
    UPLOAD_FAILING = "upload_failing"
    INTERNAL_ERROR = "internal_error"
    SUBFOLDER_UNREADABLE = "subfolder_unreadable"
    FILE_UNREADABLE = "file_unreadable"


class _UploadError(TransientError):
    """The destination failed, rather than the file or the journal."""


class UploadWorker:
    def __init__(
        self,
        settings: UploadSettings,
        destination: Destination,
        journal: Journal,
        finder: SlideFinder,
        watchdog: Watchdog,
    ) -> None:
        self._settings, self._destination = settings, destination
        self._journal, self._finder, self._watchdog = journal, finder, watchdog
        self._throttle = Throttle(settings.max_mbit_per_s, watchdog, settings.capped_hours)
        self._crashed_slide_lock = threading.Lock()
        self.sent_scans = 0

    def attempt(self, entry: PendingSlide) -> None:
        """Tries to upload a slide, and records the outcome and next retry in `entry`. Raises only StoppedError."""
        scan_id = None
        try:
            self._require_unchanged(entry)
            if upload := entry.upload or self._prepare(entry):
                entry.upload, entry.is_sent = upload, False
                scan_id, is_sent = self._journal.begin(
                    entry.slide.path,
                    upload.manifest.sha256,
                    is_refused=upload.manifest.HasField("refusal"),
                    has_moved_from=partial(self._has_moved, entry.slide.path),
                )
                if not is_sent:
                    self._send(entry, upload, scan_id)
                self._journal.finish(scan_id, entry.slide.files, is_whole=upload.is_whole)
                self._record_success(entry, upload, scan_id, is_new=not is_sent)
        except StoppedError:
            raise
        except ChangedError:
            if scan_id:
                log.info("the slide changed during its upload, and will be a new scan", extra={"scan": scan_id})
            entry.upload, entry.sent_bytes, entry.quiet_since_s = None, 0, time.monotonic()
        except Exception as error:
            self._record_failure(entry, error, scan_id)

    def _prepare(self, entry: PendingSlide) -> PreparedUpload | None:
        """Inspects the slide and computes its checksums. Returns None if the slide must wait."""
        settings = self._settings
        inspection = self._inspect(entry.slide)
        entry.failures, entry.problem = 0, ""
        patience_ends_s = entry.quiet_since_s + (0 if self._has_late_files(entry.slide) else settings.patience_s)
        if inspection.is_whole or (not entry.is_sent and time.monotonic() >= patience_ends_s):
            origin = Origin(settings.folder, settings.scanner, entry.slide.path)
            upload = prepare_upload(origin, entry.slide, inspection, settings, self._watchdog)
            self._require_unchanged(entry)
            entry.delay_s, entry.last_error, entry.looks_abandoned = 0, "", False
            return upload
        if entry.is_sent:
            entry.back_off(settings.poll_s, _LONGEST_RECHECK_ONCE_SENT_S)
            return None
        if not entry.looks_abandoned and time.monotonic() - entry.quiet_since_s >= _ABANDONED_AFTER_S:
            entry.looks_abandoned = True
            log.warning(
                "a slide has stopped growing but is not whole; `upload --dry-run` names it: %s", inspection.flaw
            )
        elif not entry.last_error:
            log.info("waiting for a quiet slide to become whole: %s", inspection.flaw)
        entry.last_error = inspection.flaw
        entry.back_off(settings.poll_s, _LONGEST_RECHECK_S)
        entry.due_at_s = min(entry.due_at_s, patience_ends_s)
        return None

    def _has_late_files(self, slide: SlideFiles) -> bool:
        """Returns whether part of the series was already sent. It could be signed negative while the rest waits."""
        standings = (self._journal.standing({path: stamp}) for path, stamp in slide.files.items())
        return bool(slide.series) and any(each is not UploadState.UNSENT for each in standings)

    def _inspect(self, slide: SlideFiles) -> Inspection:
        """Inspects a slide, unless it keeps crashing a decoder. Such a file must not end every later start too."""
        if (crashes := self._journal.crashes(slide.files)) >= MAX_CRASHES:
            return failed_inspection(slide, corrupt(f"reading it crashed the uploader {crashes} times"))
        # Slides that were open during a crash are opened one at a time, so that only the culprit is blamed again.
        with self._crashed_slide_lock if crashes else nullcontext(), self._journal.opening(slide.files):
            return inspect(self._settings.folder, slide, self._watchdog.tick)

    def _send(self, entry: PendingSlide, upload: PreparedUpload, scan_id: str) -> None:
        def on_sent(earlier_files_bytes: int, offset: int, length: int) -> None:
            entry.sent_bytes = earlier_files_bytes + offset + length
            metrics.SENT_BYTES.inc(length)

        log.info("uploading", extra={"scan": scan_id, "files": len(upload.files)})
        done_bytes = 0
        for index, (path, checksums) in enumerate(upload.files):
            name = slide_object(scan_id, index)
            payload = Payload(path, checksums, self._watchdog, self._throttle, partial(on_sent, done_bytes))
            session = Session(
                partial(self._journal.read_session, name), partial(self._journal.save_session, scan_id, name)
            )
            with _uploading():
                self._destination.upload(name, payload, session)
            done_bytes += checksums.size_bytes
        self._require_unchanged(entry)
        with _uploading():
            self._destination.create(MANIFESTS + scan_id, to_json(upload.manifest))

    def _require_unchanged(self, entry: PendingSlide) -> None:
        self._watchdog.tick()
        if not self._finder.is_unchanged(entry.slide):
            raise ChangedError

    def _has_moved(self, path: str, earlier_path: str) -> bool:
        """Returns whether the file only changed folders. A new name may correct the accession, so is a new scan."""
        is_namesake = PurePosixPath(path).name == PurePosixPath(earlier_path).name
        return is_namesake and not (self._settings.folder / earlier_path).exists()

    def _record_success(self, entry: PendingSlide, upload: PreparedUpload, scan_id: str, *, is_new: bool) -> None:
        manifest = upload.manifest
        if is_new:
            state = "whole" if upload.is_whole else "refused" if manifest.HasField("refusal") else "damaged"
            accession = "found" if manifest.accession else "conflict" if manifest.conflicting_accessions else "none"
            facts = {"scan": scan_id, "state": state, "accession": accession, "bytes": entry.slide.size_bytes}
            log.log(logging.INFO if upload.is_whole else logging.WARNING, "uploaded", extra=facts)
            metrics.SCANS.labels(state).inc()
            self.sent_scans += 1
        entry.upload, entry.problem, entry.last_error, entry.is_sent = None, "", "", True
        entry.back_off(self._settings.poll_s, _LONGEST_RECHECK_S)
        if upload.is_whole:
            entry.due_at_s = math.inf

    def _record_failure(self, entry: PendingSlide, error: Exception, scan_id: str | None) -> None:
        match error:
            case JournalError():
                problem = Problem.JOURNAL_UNWRITABLE
            case _UploadError():
                problem = Problem.UPLOAD_FAILING
            case CytotriageError() | OSError():
                problem = Problem.FILE_UNREADABLE
            case _:
                problem = Problem.INTERNAL_ERROR
        metrics.FAILURES.labels(problem).inc()
        if describe(error) != entry.last_error:
            trace = error if problem is Problem.INTERNAL_ERROR else None
            log.warning(
                "will try again: %s", describe(error), extra={"scan": scan_id, "problem": problem}, exc_info=trace
            )
        entry.failures, entry.problem, entry.last_error = entry.failures + 1, problem, describe(error)
        entry.back_off(self._settings.poll_s, _LONGEST_RETRY_S)


@contextmanager
def _uploading() -> Iterator[None]:
    try:
        yield
    except (ChangedError, JournalError):
        raise
    except TransientError as error:
        raise _UploadError(str(error)) from None
