"""Restores a backup into an empty data folder or database, and makes the result safe to start."""

import shutil
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from filelock import FileLock
from pydantic import ValidationError
from sqlalchemy import func, select

from cytotriage.admin.backup import postgres
from cytotriage.admin.backup.archive import CLUSTER, Archive, Progress, ReportsDigest, Snapshot, checksum_of, copy
from cytotriage.admin.backup.objects import STORE_ID, lost_slides, restore_objects, salvage_objects, scans_with_slides
from cytotriage.admin.installation import Installation, require_may_restore, take_owners_id
from cytotriage.admin.retention import erasing
from cytotriage.admin.retention.garbage_collection import REMOVAL, collect_garbage
from cytotriage.admin.slide_bucket import adopt_bucket
from cytotriage.cases import audit
from cytotriage.cases.db.case_tables import UNFINISHED, Scan, ScanState
from cytotriage.cases.db.database import Database
from cytotriage.cases.db.review_tables import AuditEvent
from cytotriage.cases.migrating import migrate_database
from cytotriage.cases.removals import FORMAT_VERSION, Removal, RemovalKind
from cytotriage.cases.restores import note_restore
from cytotriage.cases.scans import lifecycle
from cytotriage.common.errors import Refusal, RefusedError, require
from cytotriage.runtime.settings import DataFolder
from cytotriage.runtime.storage.manifest import MANIFESTS, SLIDES
from cytotriage.runtime.storage.opening import open_store

_STAGING = ".restoring"


@dataclass(frozen=True)
class RestoreSummary:
    last_event_at: float | None
    reports: int
    erased_again: int
    """The number of cases, and of scans without a case, that were erased again."""
    stopped_announcements: int
    newer_scans: int
    faults: list[str]


def restore_folder(
    archive: Archive,
    name: str,
    root: Path,
    salvage: Path | None,
    progress: Progress,
    *,
    is_live: bool,
    bucket: str | None = None,
) -> RestoreSummary:
    """Restores a data folder, adding later files from the old one at `salvage`. It appears in `root` only if whole.

    Its slides go to `bucket`, or into the folder if that is empty. By default only a live restore has its old bucket.
    """
    snapshot, data, staged = _verified(archive, name, is_cluster=False), DataFolder(root), DataFolder(root / _STAGING)
    is_same_folder = not salvage or checksum_of(salvage / STORE_ID) == snapshot.objects[STORE_ID]
    require(is_same_folder, f"{salvage} is not the data folder that these backups were made of.")
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    if {path.name for path in root.iterdir()} - {_STAGING, data.lock.name, "lost+found"}:
        raise RefusedError(Refusal.CONFLICT, f"{root} is not empty, and a restore overwrites nothing.")
    with FileLock(data.lock):
        shutil.rmtree(staged.root, ignore_errors=True)
        for file in snapshot.files:
            copy(archive.folder(name) / file, staged.root / file)
        if bucket is None and is_live:
            bucket = (salvage and DataFolder(salvage).bucket) or staged.bucket
        staged.bucket_file.unlink(missing_ok=True)
        if bucket:
            is_whole = checksum_of(archive.root / STORE_ID) == snapshot.objects[STORE_ID]
            require(is_whole, f"{archive.root / STORE_ID} is missing or damaged.", Refusal.CORRUPT)
            copy(archive.root / STORE_ID, staged.root / STORE_ID)
            adopt_bucket(staged, open_store(bucket), is_live=is_live)
        with closing(Database(staged.database)) as database:
            installation = Installation.in_folder(database, staged.root)
            damaged = restore_objects(installation, archive, name, progress)
            if salvage:
                salvage_objects(installation, salvage)
            summary = _check_and_prepare(installation, snapshot, is_live=is_live)
        staged.make_private()
        for path in sorted(staged.root.iterdir(), key=lambda path: path == staged.database):
            path.rename(root / path.name)
        staged.root.rmdir()
    summary.faults.extend(f"{archive.root / x} is missing or damaged." for x in damaged if not (root / x).exists())
    return summary


def restore_cluster(
    archive: Archive, name: str, installation: Installation, progress: Progress, *, is_live: bool
) -> RestoreSummary:
    """Restores a cluster. The buckets come first, so that the restore can be repeated if copying fails."""
    snapshot = _verified(archive, name, is_cluster=True)
    postgres.require_empty(installation.database)
    require_may_restore(installation, is_live=is_live)
    damaged = restore_objects(installation, archive, name, progress)
    with postgres.closed_to_services(installation.database):
        postgres.load(installation.database, archive.folder(name) / postgres.DUMP)
        summary = _check_and_prepare(installation, snapshot, is_live=is_live)
    summary.faults.extend(f"{archive.root / each} is missing or damaged." for each in damaged)
    return summary


def prepare_restored(installation: Installation, *, is_live: bool = True) -> RestoreSummary:
    """Makes a restored database safe to start. No service may be running. It is safe to repeat."""
    database, actor = installation.database, audit.command_line_actor()
    require_may_restore(installation, is_live=is_live)
    migrate_database(database)
    take_owners_id(installation)
    with database.reading() as session:
        last_event_at, reports = session.scalar(select(func.max(AuditEvent.at))), ReportsDigest.of(session).signed
    erased = repeat_forgotten(installation)
    with database.writing() as session:
        # A backup holds no candidates, so unfinished analyses must start again.
        for scan in session.scalars(select(Scan).where(Scan.state.in_(UNFINISHED)).with_for_update()).all():
            if scan.images_removed_at:
                lifecycle.end_analysis(session, scan, ScanState.FAILED, "object_missing", "Its images were removed.")
            else:
                lifecycle.analyse_again(session, actor, scan, {})
        stopped = note_restore(session, is_live=is_live)
        audit.record(session, actor, "restore", last_event_at=last_event_at, erased_again=erased)
    collect_garbage(installation)
    names = {*installation.slides.names(MANIFESTS), *installation.slides.names(SLIDES)}
    with database.reading() as session:
        recorded = {MANIFESTS + each for each in session.scalars(select(Scan.id))}
    newer = sum(name.startswith(MANIFESTS) for name in names - recorded)
    faults = lost_slides(scans_with_slides(database), names)
    return RestoreSummary(last_event_at, reports, erased, stopped, newer, faults)


def _verified(archive: Archive, name: str, *, is_cluster: bool) -> Snapshot:
    snapshot = archive.snapshots[name]
    if (snapshot.source == CLUSTER) != is_cluster:
        kind, option = ("a data folder", "--data") if is_cluster else ("a cluster", "--database-url")
        raise RefusedError(Refusal.BAD_INPUT, f"{archive.root} holds backups of {kind}. Restore them with {option}.")
    for file, checksum in snapshot.files.items():
        if checksum_of(path := archive.folder(name) / file) != checksum:
            raise RefusedError(Refusal.CORRUPT, f"{path} is missing or damaged. Name an earlier backup with --at.")
    return snapshot


def _check_and_prepare(installation: Installation, snapshot: Snapshot, *, is_live: bool) -> RestoreSummary:
    with installation.database.reading() as session:
        is_same = ReportsDigest.of(session) == snapshot.reports
        require(is_same, "The restored reports are not those that were backed up.", Refusal.CORRUPT)
    return prepare_restored(installation, is_live=is_live)


def repeat_forgotten(installation: Installation) -> int:
    """Repeats the removals that a restored database lacks. Returns how many cases and caseless scans it erased."""
    forgotten = (_read_removal(installation, name) for name in installation.forgotten_removals())
    removals = sorted(forgotten, key=lambda each: each.at)
    with installation.database.reading() as session:
        firsts = select(func.min(AuditEvent.at)), select(func.min(Scan.received_at)).where(Scan.received_at > 0)
        begun_at = min(filter(None, map(session.scalar, firsts)), default=None)
    for removal in removals:
        # A database that was created after the removal has given its case ids to other patients.
        is_own = begun_at and begun_at <= removal.at
        with installation.database.writing() as session:
            erasing.apply(session, removal if is_own else replace(removal, case_ids=[]))
    return sum(len(each.case_ids) or len(each.scans) for each in removals if each.kind == RemovalKind.ERASURE)


def _read_removal(installation: Installation, name: str) -> Removal:
    try:
        removal = REMOVAL.validate_json(installation.work.read(name))
    except ValidationError:
        raise RefusedError(Refusal.CORRUPT, f"{name} in the work store is damaged, or of a later release.") from None
    require(removal.format_version <= FORMAT_VERSION, f"{name} was written by a later release. Upgrade cytotriage.")
    return removal
