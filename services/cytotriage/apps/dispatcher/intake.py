"""Records the manifests and heartbeats that uploaders store. A new scan gets its first task."""

import hashlib
import logging
import random
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress

from cytotriage.cases.db.case_tables import Queue, ScanState
from cytotriage.cases.db.database import Database
from cytotriage.cases.scans import recording
from cytotriage.common.errors import Refusal, RefusedError, TransientError
from cytotriage.pipeline import metrics
from cytotriage.pipeline.tasks import Notify, report_failure
from cytotriage.runtime.storage import manifest
from cytotriage.runtime.storage.manifest import HEARTBEATS, MANIFESTS, MAX_MANIFEST_BYTES, NOTICES, SCAN_ID
from cytotriage.runtime.storage.store import Store, StoredCopyError

log = logging.getLogger(__name__)

_ERRORS_OF_AN_OUTAGE = 5


class Intake:
    """Recording an object twice, or from two processes at once, is harmless. Raises TransientError."""

    def __init__(self, database: Database, store: Store, notify: Notify) -> None:
        self.database, self._store, self._notify = database, store, notify

    def record(self, names: Sequence[str], source: str) -> int:
        """Returns the number of new scans. Objects that no uploader would write are ignored, and never logged."""
        for beat_id in _ids(names, HEARTBEATS):
            self._record_heartbeat(HEARTBEATS + beat_id)
        if not (scan_ids := _ids(names, MANIFESTS)):
            return 0
        with self.database.reading() as session:
            new_ids = recording.unrecorded(session, scan_ids)
        return _count_each(new_ids, lambda scan_id: self._record_manifest(scan_id, source))

    def record_notices(self, names: Sequence[str]) -> int:
        """Records the scan that each notice names, and then deletes the notice. Returns the number deleted."""

        def record_and_delete(scan_id: str) -> bool:
            self.record([MANIFESTS + scan_id], "listing")
            self._store.delete(NOTICES + scan_id)
            return True

        return _count_each(_ids(names, NOTICES), record_and_delete)

    def _record_manifest(self, scan_id: str, source: str) -> bool:
        try:
            content, _ = self._read(MANIFESTS + scan_id)
            parsed = manifest.parse_manifest(content)
        except StoredCopyError:  # deleted since
            return False
        except RefusedError as error:
            with self.database.writing() as session:
                scan = recording.record_unread_scan(session, scan_id, error)
        else:
            with self.database.writing() as session:
                scan = recording.record_scan(session, scan_id, parsed, hashlib.sha256(content).hexdigest())
        if scan:
            metrics.RECORDED.labels(source).inc()
            log.info("scan recorded", extra={"scan": scan_id, "state": scan.state, "held": scan.held, "by": source})
            if scan.state == ScanState.WAITING:
                self._notify(Queue.TILER, 1)
            elif scan.state == ScanState.REFUSED:
                report_failure(scan)
        return scan is not None

    def _record_heartbeat(self, name: str) -> None:
        with suppress(StoredCopyError, RefusedError):
            content, sent_at = self._read(name)
            beat = manifest.parse_heartbeat(content)
            with self.database.writing() as session:
                recording.record_heartbeat(session, beat, sent_at)
        self._store.delete(name)

    def _read(self, name: str) -> tuple[bytes, float]:
        """Returns an object's content, and the time when it was stored."""
        if (stored := self._store.stat(name)).size_bytes > MAX_MANIFEST_BYTES:
            raise RefusedError(Refusal.TOO_LARGE, f"The upload's manifest is over {MAX_MANIFEST_BYTES >> 20} MiB.")
        return self._store.read(name), stored.created_at


def _count_each(scan_ids: Collection[str], handle: Callable[[str], bool]) -> int:
    """Handles the scans in random order, so that failing ones cannot block the rest. Then raises the first error."""
    count, errors = 0, []
    for scan_id in random.sample([*scan_ids], len(scan_ids)):
        try:
            count += handle(scan_id)
        except TransientError as error:
            errors.append(error)
            if len(errors) == _ERRORS_OF_AN_OUTAGE:
                break
    if errors:
        raise errors[0]
    return count


def _ids(names: Sequence[str], prefix: str) -> list[str]:
    return [name[len(prefix) :] for name in names if name.startswith(prefix) and SCAN_ID.fullmatch(name, len(prefix))]
