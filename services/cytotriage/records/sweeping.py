"""Finishes removals outside the database's tables. Every step can run twice."""

import json
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict

from pydantic import TypeAdapter, ValidationError
from sqlalchemy import select, update

from cytotriage.cases.record_tables import RemovalRow
from cytotriage.cases.removals import FORMAT_VERSION, Kind, Removal
from cytotriage.cases.tables import Model, Scan
from cytotriage.cloud.manifest import MANIFESTS, parse_manifest
from cytotriage.cloud.settings import DataFolder
from cytotriage.cloud.store import StoredCopyError
from cytotriage.dispatcher.reconciler import delete_spent_candidates
from cytotriage.errors import Refusal, RefusedError, TransientError
from cytotriage.pipeline.models import model_folder
from cytotriage.records import Records, backup_scratch, sqlite_file
from cytotriage.uploader import journal

LEDGER = "removals/"
"""In the work store, which outlasts a database, and to which no scanner can write."""
_SCANS_LOOKED_FOR = 20
_REMOVAL = TypeAdapter(Removal)


def sweep(records: Records, progress: Callable[[float], None] = lambda share: None) -> None:
    if not _unfinished(records):
        return
    with records.alone():
        removals = _unfinished(records)
        for done, removal in enumerate(removals):
            progress(done / len(removals))
            records.work.create(LEDGER + removal.id, json.dumps(asdict(removal)).encode())
            _delete_objects(records, removal)
        if records.data and any(removal.kind == Kind.ERASURE for removal in removals):
            delete_spent_candidates(records.database, records.work)
            shutil.rmtree(backup_scratch(records.data), ignore_errors=True)
            _rewrite_database(records.data)
        with records.database.writing() as session:
            if removals:
                session.execute(update(RemovalRow), [{"id": each.id, "is_finished": True} for each in removals])


def require_own_buckets(records: Records) -> None:
    """In another bucket there would be nothing to delete, and an erasure would seem to have worked."""
    with records.database.reading() as session:
        newest = select(Scan.id).order_by(Scan.received_at.desc()).limit(_SCANS_LOOKED_FOR)
        scan_ids = session.scalars(newest).all()
        digests = session.scalars(select(Model.digest)).all()
    found = (MANIFESTS + each in records.slides.names(MANIFESTS, start=MANIFESTS + each, limit=1) for each in scan_ids)
    if scan_ids and not any(found):
        raise RefusedError(Refusal.BAD_INPUT, "--bucket holds none of this database's newest scans. Check its name.")
    if digests and not any(records.work.names(model_folder(digest), limit=1) for digest in digests):
        raise RefusedError(Refusal.BAD_INPUT, "--work-bucket holds none of this database's models. Check its name.")


def forgotten_removals(records: Records) -> list[Removal]:
    """Those in the ledger that the database does not know of, oldest first."""
    with records.database.reading() as session:
        known = {LEDGER + each for each in session.scalars(select(RemovalRow.id))}
    removals = []
    for name in {*records.work.names(LEDGER)} - known:
        try:
            removals.append(_REMOVAL.validate_json(records.work.read(name)))
        except ValidationError:
            raise RefusedError(
                Refusal.CORRUPT, f"{name} in the work store is damaged, or of a later release."
            ) from None
        if removals[-1].format_version > FORMAT_VERSION:
            raise RefusedError(Refusal.BAD_INPUT, f"{name} was written by a later release. Upgrade cytotriage.")
    return sorted(removals, key=lambda removal: removal.at)


def _unfinished(records: Records) -> list[Removal]:
    with records.database.reading() as session:
        return [
            *map(_REMOVAL.validate_python, session.scalars(select(RemovalRow.removal).filter_by(is_finished=False)))
        ]


def _delete_objects(records: Records, removal: Removal) -> None:
    is_whole = removal.kind != Kind.IMAGES
    if is_whole and records.data:  # while the manifests can still name the files
        journal.forget(records.data.journal, [*removal.scans], _file_names(records, [*removal.scans]))
    for scan_id in removal.scans:
        for name in *records.slides.names(f"slides/{scan_id}/"), *[MANIFESTS + scan_id] * is_whole:
            records.slides.delete(name)
        if records.data:
            _delete_folders(records.data, scan_id)


def _file_names(records: Records, scan_ids: Sequence[str]) -> list[str]:
    names = []
    for scan_id in scan_ids:
        with suppress(StoredCopyError, RefusedError):
            names += [file.name for file in parse_manifest(records.slides.read(MANIFESTS + scan_id)).files]
    return names


def _delete_folders(data: DataFolder, scan_id: str) -> None:
    for folder in data.slides / "slides" / scan_id, *data.cache.glob(f"*/{scan_id}"):
        with suppress(FileNotFoundError):
            shutil.rmtree(folder)


def _rewrite_database(data: DataFolder) -> None:
    """Rows that were changed long ago have left copies in free space too, so zeroing today's would not do."""
    with sqlite_file(data.database) as connection:
        connection.execute("VACUUM")
        is_busy, *_ = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
    if is_busy:
        raise TransientError("A long read keeps the database's log from being emptied. Run `cytotriage expire`.")
