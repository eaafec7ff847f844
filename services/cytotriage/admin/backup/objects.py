"""Copies slides, manifests, models and the ledger of removals into an archive, and back into their stores."""

import shutil
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from sqlalchemy import select

from cytotriage.admin.backup.archive import NAME, Archive, Checksum, Progress, checksum_of, with_progress, write
from cytotriage.admin.installation import LEDGER, Installation
from cytotriage.cases.db.case_tables import ERASED, Scan, ScanState
from cytotriage.cases.db.database import Database
from cytotriage.common.errors import require
from cytotriage.runtime.storage.folder_store import FolderStore
from cytotriage.runtime.storage.manifest import MANIFESTS, SLIDES, slide_object
from cytotriage.runtime.storage.store import Store, StoredCopyError

# The order matters while the services are running. A manifest is written after its slide, so manifests are listed
# first. A removal is written to the ledger before its slide is deleted, so the ledger is listed last.
WORK_PREFIXES = ("work/models/", f"work/{LEDGER}")
PREFIXES = (f"store/{MANIFESTS}", f"store/{SLIDES}", *WORK_PREFIXES)
STORE_ID = "store/store-id"


def copy_new(
    installation: Installation, archive: Archive, progress: Progress, prefixes: Sequence[str] = PREFIXES
) -> tuple[dict[str, Checksum], int]:
    """Copies the objects that the archive lacks. Returns every object's checksum, and the number of bytes copied."""
    held = archive.stored_objects()
    names = [STORE_ID] * bool(installation.data) + _object_names(installation, prefixes)
    objects, new = {name: held[name] for name in names if name in held}, {}
    for name in names:
        with suppress(StoredCopyError):  # it was deleted after the listing
            if name not in held:
                store, key = _locate(installation, name)
                new[name] = Checksum(store.stat(key).size_bytes, "")
    if installation.bucket and prefixes == PREFIXES:
        _require_room(archive, new)
    for name in with_progress(new, progress):
        with suppress(StoredCopyError):
            store, key = _locate(installation, name)
            objects[name] = write(store.stream(key), archive.root / name)
    return objects, sum(each.size_bytes for each in new.values())


def restore_objects(installation: Installation, archive: Archive, first: str, progress: Progress) -> list[str]:
    """Restores the missing objects of backup `first` and all later ones. Returns the names of damaged ones."""
    present, damaged = {*_object_names(installation)}, []
    # Later backups add the scans and the erasures that came after this one.
    lacking = {name: checksum for name, checksum in archive.objects_since(first).items() if name not in present}
    for name in with_progress(lacking, progress):
        if checksum_of(archive.root / name) == lacking[name]:
            store, key = _locate(installation, name)
            store.copy_in(key, archive.root / name)
        else:
            damaged.append(name)
    return damaged


def salvage_objects(installation: Installation, old_folder: Path) -> None:
    """Adds the objects that an old data folder has and the installation lacks."""
    present = {*_object_names(installation)}
    for name in (each for prefix in PREFIXES for each in FolderStore(old_folder).names(prefix) if each not in present):
        store, key = _locate(installation, name)
        store.copy_in(key, old_folder / name)


def scans_with_slides(database: Database) -> set[str]:
    """Returns the ids of the scans whose files should be in the store."""
    has_slide = Scan.manifest_sha256.is_not(None), Scan.images_removed_at.is_(None), Scan.state != ScanState.DUPLICATE
    with database.reading() as session:
        return {*session.scalars(select(Scan.id).where(*has_slide))}


def without_removed(database: Database, objects: dict[str, Checksum]) -> dict[str, Checksum]:
    """Leaves out the slides that have expired, and the slides and manifests that were erased."""
    with database.reading() as session:
        removed = session.execute(select(Scan.id, Scan.manifest_sha256).where(Scan.images_removed_at.is_not(None)))
        is_erased = {scan_id: manifest_sha256 == ERASED for scan_id, manifest_sha256 in removed}
    gone = {f"store/{SLIDES}{each}" for each in is_erased}
    gone |= {f"store/{MANIFESTS}{each}" for each in is_erased if is_erased[each]}
    return {name: each for name, each in objects.items() if not gone & {name, name.rpartition("/")[0]}}


def lost_slides(scan_ids: Collection[str], names: Collection[str], prefix: str = "") -> list[str]:
    """Returns a fault message for each scan whose manifest or first file is not in `names`."""
    lost = (x for x in scan_ids if prefix + MANIFESTS + x not in names or prefix + slide_object(x, 0) not in names)
    return [f"Scan {each[:8]} has lost its slide." for each in sorted(lost)]


def _require_room(archive: Archive, new: dict[str, Checksum]) -> None:
    """Refuses to copy more than the disk can hold. Files left by an interrupted backup need no new room."""
    needed_bytes = sum(each.size_bytes for name, each in new.items() if not (archive.root / name).exists())
    free_bytes = shutil.disk_usage(archive.root).free
    lack = f"The new slides take {needed_bytes / 1e9:,.1f} GB, and {archive.root} has {free_bytes / 1e9:,.1f} GB free."
    require(needed_bytes <= free_bytes, f'{lack} Make room, or give --bucket "" to back up the database alone.')


def _object_names(installation: Installation, prefixes: Sequence[str] = PREFIXES) -> list[str]:
    names = []
    for prefix in prefixes:
        store, key = _locate(installation, prefix)
        names += [prefix + name.removeprefix(key) for name in store.names(key)]
    return [*filter(NAME.fullmatch, names)]


def _locate(installation: Installation, name: str) -> tuple[Store, str]:
    top, _, key = name.partition("/")
    if name == STORE_ID and installation.data:  # it stays in the data folder, even if the slides do not
        return FolderStore(installation.data.slides), key
    return installation.slides if top == "store" else installation.work, key
