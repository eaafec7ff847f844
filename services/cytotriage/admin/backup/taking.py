"""Adds a backup to an archive, while the services run."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from filelock import FileLock, Timeout
from sqlalchemy import select

from cytotriage.admin.backup import postgres
from cytotriage.admin.backup.archive import (
    CLUSTER,
    FORMAT_VERSION,
    INDEX,
    LOCK,
    METHYLATION_MODELS,
    SNAPSHOTS,
    Archive,
    Progress,
    ReportsDigest,
    Snapshot,
    checksum_of,
    holds_other_files,
    write,
)
from cytotriage.admin.backup.objects import WORK_PREFIXES, copy_new, lost_slides, scans_with_slides, without_removed
from cytotriage.admin.installation import Installation, sqlite_file
from cytotriage.admin.retention.garbage_collection import collect_garbage
from cytotriage.cases import audit
from cytotriage.cases.db.database import Database, SqliteFile
from cytotriage.cases.db.record_tables import MethylationModel
from cytotriage.common.errors import Refusal, RefusedError, TransientError
from cytotriage.common.files import flush_to_disk
from cytotriage.common.version import __version__
from cytotriage.runtime.logs import describe
from cytotriage.runtime.settings import DataFolder
from cytotriage.runtime.storage.folder_store import FolderStore
from cytotriage.runtime.storage.mounts import require_mounted


@dataclass
class Backup:
    name: str
    snapshot: Snapshot
    copied_bytes: int = 0
    faults: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def back_up(
    installation: Installation, into: Path, keep: int | None, progress: Progress, *, skips_bucket: bool = False
) -> Backup:
    """`skips_bucket` is for a data folder whose bucket is protected by other means."""
    if installation.data:
        return _back_up_folder(installation, installation.data, into, keep, progress, skips_bucket=skips_bucket)
    with _new_backup(installation.database, into, CLUSTER, keep) as (archive, backup):
        with_slides = scans_with_slides(installation.database)
        _dump(installation.database, archive, backup)
        _add_objects(installation, archive, backup, with_slides, progress)
    return backup


def back_up_database(database: Database, into: Path, keep: int | None) -> Backup:
    """Backs up only the database, for a cluster whose buckets are protected by other means."""
    with _new_backup(database, into, CLUSTER, keep) as (archive, backup):
        _dump(database, archive, backup)
        # Otherwise --keep would delete the slides that earlier backups took.
        backup.snapshot.objects = without_removed(database, archive.stored_objects())
    return backup


def _back_up_folder(
    installation: Installation, data: DataFolder, into: Path, keep: int | None, show: Progress, *, skips_bucket: bool
) -> Backup:
    if into.resolve().is_relative_to(data.root.resolve()):
        raise RefusedError(Refusal.BAD_INPUT, f"{into} lies in the data folder. Give a folder on another disk.")
    unfinished = []
    try:
        collect_garbage(installation)
    except (TransientError, OSError) as error:  # a restore finishes it
        unfinished.append(f"A removal is unfinished, so this backup may still hold its slides. {describe(error)}")
    source = FolderStore(data.slides).identify()
    with installation.locked(), _new_backup(installation.database, into, source, keep) as (archive, backup):
        if not skips_bucket:
            installation.require_own_slide_store()
        backup.notes += unfinished
        folder = archive.folder(backup.name)
        # The databases come first, so that every object that they refer to exists when the objects are listed.
        for path in filter(Path.exists, (data.journal, data.database)):
            _copy_sqlite(path, folder / path.name)
            _add_file(backup, folder / path.name)
        if data.bucket:
            name = data.bucket_file.name
            backup.snapshot.files[name] = write([data.bucket_file.read_bytes()], folder / name)
        with closing(Database(folder / data.database.name, SqliteFile.connect_frozen)) as frozen:
            with frozen.reading() as session:
                backup.snapshot.reports = ReportsDigest.of(session)
            with_slides = scans_with_slides(frozen)
        if skips_bucket:
            earlier = without_removed(installation.database, archive.stored_objects())  # or --keep would delete them
            backup.snapshot.objects = earlier | copy_new(installation, archive, show, WORK_PREFIXES)[0]
        else:
            _add_objects(installation, archive, backup, with_slides, show)
    return backup


def _dump(database: Database, archive: Archive, backup: Backup) -> None:
    path = archive.folder(backup.name) / postgres.DUMP
    backup.snapshot.reports = postgres.dump(database, path)
    _add_file(backup, path)


def _add_file(backup: Backup, path: Path) -> None:
    with path.open("r+b") as file:
        flush_to_disk(file)
    if not (checksum := checksum_of(path)):
        raise TransientError(f"{path} cannot be read back. Check its disk.")
    backup.snapshot.files[path.name] = checksum


@contextmanager
def _new_backup(database: Database, into: Path, source: str, keep: int | None) -> Iterator[tuple[Archive, Backup]]:
    require_mounted(into)
    into.mkdir(mode=0o700, exist_ok=True)  # never its parent, which may be a share that is not mounted
    if holds_other_files(into):
        raise RefusedError(Refusal.CONFLICT, f"{into} holds other files. Give an empty folder, or one of backups.")
    (into / SNAPSHOTS).mkdir(exist_ok=True)
    try:
        held = FileLock(into / LOCK, timeout=0).acquire()
    except Timeout:
        raise RefusedError(Refusal.CONFLICT, f"Another backup is writing to {into}.") from None
    with held:
        archive, now = Archive(into), time.time()
        if any(each.source != source for each in archive.snapshots.values()):
            raise RefusedError(Refusal.CONFLICT, f"{into} holds another set-up's backups. Give each its own folder.")
        name = f"{datetime.fromtimestamp(now, UTC):%Y%m%dT%H%M%S.%f}"[:-3] + "Z"
        if name <= max(archive.snapshots, default=""):
            raise RefusedError(Refusal.CONFLICT, f"{into} holds a backup from the future. Check this machine's clock.")
        unrecorded = audit.record_if_writable(database, "back_up", backup=name)
        versions = {"format_version": FORMAT_VERSION, "software_version": __version__}
        empty = {"source": source, "made_at": now, "reports": ReportsDigest(0, ""), "files": {}, "objects": {}}
        backup = Backup(name, Snapshot.model_validate(versions | empty))
        backup.notes += filter(None, [unrecorded])
        backup.faults += [f"The index of backup {each} is damaged. Delete its folder." for each in archive.damaged]
        archive.folder(name).mkdir(mode=0o700)
        yield archive, backup
        _add_methylation_models(database, archive, backup)
        write([backup.snapshot.model_dump_json().encode()], archive.folder(name) / INDEX)
        archive.snapshots[name] = backup.snapshot
        archive.prune(keep)


def _add_methylation_models(database: Database, archive: Archive, backup: Backup) -> None:
    """Adds the models as files that `--methylation-models` can read. Those no longer in use go into a subfolder."""
    with database.reading() as session:
        for model in session.scalars(select(MethylationModel)):
            name = f"{METHYLATION_MODELS}/{'' if model.is_in_use else 'earlier/'}{model.digest}.json"
            backup.snapshot.files[name] = write([model.content.encode()], archive.folder(backup.name) / name)


def _copy_sqlite(source: Path, target: Path) -> None:
    """Copies a database's live rows, without erased bytes. The target is not locked, as a share may not allow it."""
    damaged = RefusedError(Refusal.CORRUPT, f"{source} is damaged, so no backup was made. Restore an earlier one.")
    with sqlite_file(source) as original:
        try:
            original.execute("VACUUM INTO ?", [f"{target.absolute().as_uri()}?nolock=1"])
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_CORRUPT:
                raise damaged from None
            raise TransientError(f"{source} cannot be copied to {target.parent} ({error}).") from None
    with closing(SqliteFile(target).connect_frozen()) as frozen:
        if frozen.execute("PRAGMA integrity_check(1)").fetchone() != ("ok",):  # or --keep could delete a good backup
            raise damaged


def _add_objects(
    installation: Installation, archive: Archive, backup: Backup, with_slides: set[str], progress: Progress
) -> None:
    objects, backup.copied_bytes = copy_new(installation, archive, progress)
    with_slides &= scans_with_slides(installation.database)  # a cluster's removals do not wait for a backup
    # Keep the earlier copy of a file that its store has lost, or --keep would delete that too.
    for name, checksum in archive.stored_objects().items():
        if name not in objects and (name.startswith("work/") or with_slides.intersection(name.split("/"))):
            top, _, key = name.partition("/")
            bucket = "work" if top == "work" else "slide"
            folder = installation.data if top == "work" or not installation.bucket else None
            place = folder.root / name if folder else f"The {bucket} bucket's {key}"
            backup.faults.append(f"{place} is missing. Copy it back from {archive.root / name}.")
            objects[name] = checksum
    backup.snapshot.objects = objects
    backup.faults += lost_slides(with_slides, objects, "store/")
