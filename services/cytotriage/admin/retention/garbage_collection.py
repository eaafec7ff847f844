"""Finishes removals outside the database's tables. Every step can run twice."""

import json
import shutil
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict

from sqlalchemy import select, update

from cytotriage.admin.backup import free_space
from cytotriage.admin.installation import LEDGER, Installation
from cytotriage.admin.ownership import require_own_work_bucket
from cytotriage.admin.retention.incoming import delete_copies, own_incoming
from cytotriage.admin.retention.ledger import REMOVAL
from cytotriage.apps.dispatcher.reconciler import delete_spent_candidates
from cytotriage.apps.uploader import journal
from cytotriage.cases.db.case_tables import RegisteredModel, Scan
from cytotriage.cases.db.database import DAY_S
from cytotriage.cases.db.record_tables import RemovalRow
from cytotriage.cases.removals import Removal, RemovalKind
from cytotriage.common.errors import Refusal, RefusedError
from cytotriage.pipeline.models import model_folder
from cytotriage.runtime.storage.manifest import MANIFESTS, SCAN_ID, SLIDES, parse_manifest
from cytotriage.runtime.storage.store import StoredCopyError
from cytotriage.v1.upload_pb2 import SlideFile

_SCANS_LOOKED_FOR = 20
# An upload's session lasts a week. After that, an uploader that comes back asks whether each object exists.
_ABANDONED_AFTER_S = 14 * DAY_S


def sweep(records: Installation, progress: Callable[[float], None] = lambda share: None) -> None:
    if not _unfinished(records):
        return
    with records.alone():
        removals = _unfinished(records)
        for done, removal in enumerate(removals):
            progress(done / len(removals))
            records.work.create(LEDGER + removal.id, json.dumps(asdict(removal)).encode())
            _delete_objects(records, removal)
        if records.data and any(removal.kind == RemovalKind.ERASURE for removal in removals):
            delete_spent_candidates(records.database, records.work)
            free_space.clear(records.data)
        with records.database.writing() as session:
            if removals:
                session.execute(update(RemovalRow), [{"id": each.id, "is_finished": True} for each in removals])


def require_own_buckets(records: Installation) -> None:
    """In another bucket there would be nothing to delete, and an erasure would seem to have worked."""
    with records.database.reading() as session:
        newest = select(Scan.id).order_by(Scan.received_at.desc()).limit(_SCANS_LOOKED_FOR)
        scan_ids = session.scalars(newest).all()
        digests = session.scalars(select(RegisteredModel.digest)).all()
    found = (MANIFESTS + each in records.slides.names(MANIFESTS, start=MANIFESTS + each, limit=1) for each in scan_ids)
    if scan_ids and not any(found):
        raise RefusedError(Refusal.BAD_INPUT, "--bucket holds none of this database's newest scans. Check its name.")
    if digests and not any(records.work.names(model_folder(digest), limit=1) for digest in digests):
        raise RefusedError(Refusal.BAD_INPUT, "--work-bucket holds none of this database's models. Check its name.")
    require_own_work_bucket(records)


def delete_abandoned_uploads(records: Installation, *, dry_run: bool = False) -> int:
    """Files whose manifest never came name a patient, and belong to no case that an erasure could reach."""
    files = defaultdict(list)
    for name in records.slides.names(SLIDES):
        files[name.split("/")[1]].append(name)
    finished = {name.removeprefix(MANIFESTS) for name in records.slides.names(MANIFESTS)}
    abandoned, written_by = [], time.time() - _ABANDONED_AFTER_S
    for scan_id in _unknown(records, [*filter(SCAN_ID.fullmatch, files.keys() - finished)]):
        with suppress(StoredCopyError):
            if all(records.slides.stat(name).created_at < written_by for name in files[scan_id]):
                abandoned.append(scan_id)
    for scan_id in () if dry_run else abandoned:
        _delete_files(records, scan_id)
    return len(abandoned)


def _unknown(records: Installation, scan_ids: Sequence[str]) -> set[str]:
    with records.database.reading() as session:
        return {each for each in scan_ids if not session.scalar(select(Scan.id).filter_by(id=each))}


def _unfinished(records: Installation) -> list[Removal]:
    with records.database.reading() as session:
        return [*map(REMOVAL.validate_python, session.scalars(select(RemovalRow.removal).filter_by(is_finished=False)))]


def _delete_objects(records: Installation, removal: Removal) -> None:
    # A restored database may not know a scan whose images expired. Its manifest alone would make a case that fails.
    whole = [*(_unknown(records, [*removal.scans]) if removal.kind == RemovalKind.IMAGES else removal.scans)]
    if whole and records.data:  # while the manifests can still name the files
        journal.forget(records.data.journal, whole, [file.name for file in _files_of(records, whole)])
    if incoming := own_incoming(records.data):
        delete_copies(incoming, _files_of(records, [*removal.scans]))
    for scan_id in removal.scans:
        _delete_files(records, scan_id)
    for scan_id in whole:
        records.slides.delete(MANIFESTS + scan_id)


def _files_of(records: Installation, scan_ids: Sequence[str]) -> list[SlideFile]:
    files: list[SlideFile] = []
    for scan_id in scan_ids:
        with suppress(StoredCopyError, RefusedError):
            files += parse_manifest(records.slides.read(MANIFESTS + scan_id)).files
    return files


def _delete_files(records: Installation, scan_id: str) -> None:
    for name in records.slides.names(f"{SLIDES}{scan_id}/"):
        records.slides.delete(name)
    if data := records.data:
        for folder in data.slides / SLIDES / scan_id, *data.cache.glob(f"*/{scan_id}"):
            with suppress(FileNotFoundError):
                shutil.rmtree(folder)
