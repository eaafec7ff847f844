"""Adds a backup to an archive, while the services run."""

import os
import shutil
import time
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from filelock import FileLock, Timeout
from sqlalchemy import select

from cytotriage.cases import audit
from cytotriage.cases.database import Database
from cytotriage.cases.tables import Scan, State
from cytotriage.cloud.folder_store import FolderStore
from cytotriage.cloud.manifest import MANIFESTS, slide_object
from cytotriage.cloud.settings import DataFolder
from cytotriage.errors import Refusal, RefusedError
from cytotriage.files import replacing
from cytotriage.records import Records, backup_scratch, postgres, sqlite_file
from cytotriage.records.archive import (
    CLUSTER,
    FORMAT_VERSION,
    INDEX,
    LOCK,
    NAME,
    SNAPSHOTS,
    Archive,
    Checksum,
    Progress,
    Reports,
    Snapshot,
    by_size,
    checksum_of,
    copy,
    holds_other_files,
)
from cytotriage.records.sweeping import LEDGER, sweep
from cytotriage.uploader.folder_destination import FolderDestination
from cytotriage.version import __version__

# A manifest is written after its slide, so it is listed before.
KEPT = (f"store/{MANIFESTS}", "store/slides/", "work/models/", f"work/{LEDGER}")
STORE_ID = "store/store-id"


@dataclass
class Backup:
    name: str
    snapshot: Snapshot
    copied_bytes: int = 0
    faults: list[str] = field(default_factory=list)


def back_up_folder(database: Database, root: Path, into: Path, keep: int | None, progress: Progress) -> Backup:
    records, data = Records.in_folder(database, root), DataFolder(root)
    if into.resolve().is_relative_to(root.resolve()):
        raise RefusedError(Refusal.BAD_INPUT, f"{into} lies in the data folder. Give a folder on another disk.")
    sweep(records)
    source = FolderDestination(FolderStore(data.slides), lambda _: None).identify()
    scratch = backup_scratch(data)
    with records.alone(), _adding(database, into, source, keep) as (archive, backup):
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir(parents=True)
        try:
            # In this order, whatever either says was stored is there when the objects are listed.
            for path in filter(Path.exists, (data.journal, data.database)):
                _copy_sqlite(path, scratch / path.name)
            with closing(Database(scratch / data.database.name)) as frozen:
                with frozen.reading() as session:
                    backup.snapshot.reports = Reports.of(session)
                with_slides = scans_with_slides(frozen)
            for path in scratch.iterdir():
                _note(backup.snapshot.files, path.name, copy(path, archive.folder(backup.name) / path.name))
        finally:
            shutil.rmtree(scratch)
        _copy_objects(root, archive, backup, with_slides, progress)
    return backup


def back_up_cluster(database: Database, into: Path, keep: int | None) -> Backup:
    """Of the database only: the buckets keep the rest."""
    with _adding(database, into, CLUSTER, keep) as (archive, backup):
        path = archive.folder(backup.name) / postgres.DUMP
        backup.snapshot.reports = postgres.dump(database, path)
        _note(backup.snapshot.files, path.name, checksum_of(path))
    return backup


def scans_with_slides(database: Database) -> set[str]:
    """Those whose files should be in the store."""
    has_slide = Scan.manifest_sha256.is_not(None), Scan.images_removed_at.is_(None), Scan.state != State.DUPLICATE
    with database.reading() as session:
        return {*session.scalars(select(Scan.id).where(*has_slide))}


def lost_slides(scan_ids: Collection[str], names: Collection[str], prefix: str = "") -> list[str]:
    """A fault for each whose manifest or first file is not among the objects' names."""
    lost = (x for x in scan_ids if prefix + MANIFESTS + x not in names or prefix + slide_object(x, 0) not in names)
    return [f"Scan {each[:8]} has lost its slide." for each in sorted(lost)]


@contextmanager
def _adding(database: Database, into: Path, source: str, keep: int | None) -> Iterator[tuple[Archive, Backup]]:
    into.mkdir(mode=0o700, exist_ok=True)  # and no parent, which may be a share that is not mounted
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
        with database.writing() as session:
            audit.record(session, audit.command_line_actor(), "back_up", backup=name)
        versions = {"format_version": FORMAT_VERSION, "software_version": __version__}
        empty = {"source": source, "made_at": now, "reports": Reports(0, ""), "files": {}, "objects": {}}
        backup = Backup(name, Snapshot.model_validate(versions | empty))
        backup.faults += [f"The index of backup {each} is damaged. Delete its folder." for each in archive.damaged]
        archive.folder(name).mkdir(mode=0o700)
        yield archive, backup
        with replacing(archive.folder(name) / INDEX) as file:
            file.write(backup.snapshot.model_dump_json().encode())
            file.flush()
            os.fsync(file.fileno())
        archive.snapshots[name] = backup.snapshot
        archive.prune(keep)


def _copy_sqlite(source: Path, target: Path) -> None:
    with sqlite_file(source) as original, sqlite_file(target) as frozen:
        original.backup(frozen)
        if frozen.execute("PRAGMA integrity_check(1)").fetchone() != ("ok",):  # lest it push out a sound one
            raise RefusedError(Refusal.CORRUPT, f"{source} is damaged, so no backup was made. Restore an earlier one.")


def _copy_objects(root: Path, archive: Archive, backup: Backup, with_slides: set[str], progress: Progress) -> None:
    live, earlier, objects = FolderStore(root), archive.objects_since(), backup.snapshot.objects
    names = [STORE_ID, *(name for prefix in KEPT for name in live.names(prefix) if NAME.fullmatch(name))]
    held = {name: each for name, each in earlier.items() if _size_bytes(archive.root / name) == each.size_bytes}
    new = {name: Checksum(_size_bytes(root / name) or 0, "") for name in names if name not in held}
    objects |= {name: held[name] for name in names if name in held}
    for name in by_size(new, progress):
        _note(objects, name, copy(root / name, archive.root / name))
        backup.copied_bytes += new[name].size_bytes
    # A file that the data folder has lost must not age out of the backups too.
    rescued = [name for name in held if name not in objects and with_slides.intersection(name.split("/"))]
    objects |= {name: held[name] for name in rescued}
    backup.faults += [f"{root / name} is missing. Copy it back from {archive.root / name}." for name in rescued]
    backup.faults += lost_slides(with_slides, objects, "store/")


def _note(checksums: dict[str, Checksum], name: str, checksum: Checksum | None) -> None:
    if checksum:
        checksums[name] = checksum


def _size_bytes(path: Path) -> int | None:
    return path.stat().st_size if path.is_file() else None
