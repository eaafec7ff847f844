"""Deletes the files of erased and expired scans, and of abandoned uploads. Every step can run twice."""

import json
import math
import os
import shutil
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path, PurePosixPath

import google_crc32c
from pydantic import TypeAdapter
from sqlalchemy import select, update

from cytotriage.admin.backup import free_space
from cytotriage.admin.installation import LEDGER, Installation, require_own_work_bucket
from cytotriage.apps.dispatcher.reconciler import delete_spent_candidates
from cytotriage.apps.uploader import journal
from cytotriage.cases.db.case_tables import RegisteredModel, Scan
from cytotriage.cases.db.database import DAY_S
from cytotriage.cases.db.record_tables import RemovalRow
from cytotriage.cases.removals import Removal, RemovalKind
from cytotriage.common.errors import RefusedError, require
from cytotriage.pipeline.models import model_folder
from cytotriage.runtime.settings import DataFolder
from cytotriage.runtime.storage.folder_store import FolderStore
from cytotriage.runtime.storage.manifest import MANIFESTS, SCAN_ID, SLIDES, file_crc32c, parse_manifest
from cytotriage.runtime.storage.mounts import mounted
from cytotriage.runtime.storage.store import StoredCopyError
from cytotriage.v1.upload_pb2 import SlideFile

REMOVAL = TypeAdapter(Removal)
_SCANS_LOOKED_FOR = 20
# An upload's session lasts a week. After that, an uploader that comes back asks whether each object exists.
_ABANDONED_AFTER_S = 14 * DAY_S


def collect_garbage(installation: Installation, progress: Callable[[float], None] = lambda share: None) -> None:
    if not _unfinished(installation):
        return
    with installation.locked():
        installation.require_own_slide_store()
        removals = _unfinished(installation)
        for done, removal in enumerate(removals):
            progress(done / len(removals))
            installation.work.create(LEDGER + removal.id, json.dumps(asdict(removal)).encode())
            _delete_objects(installation, removal)
        # A killed upload or move may have left part of a slide beside the whole one.
        removed = tuple(top + scan_id for each in removals for scan_id in each.scans for top in (SLIDES, MANIFESTS))
        installation.slides.discard_unfinished(math.inf, removed)
        if installation.data and any(removal.kind == RemovalKind.ERASURE for removal in removals):
            delete_spent_candidates(installation.database, installation.work)
            free_space.clear(installation.data)
        with installation.database.writing() as session:
            if removals:
                session.execute(update(RemovalRow), [{"id": each.id, "is_finished": True} for each in removals])


def require_own_buckets(installation: Installation) -> None:
    """Refuses buckets that are not this database's. An erasure would find nothing in them, and seem to work."""
    with installation.database.reading() as session:
        newest = select(Scan.id).order_by(Scan.received_at.desc()).limit(_SCANS_LOOKED_FOR)
        scan_ids = session.scalars(newest).all()
        digests = session.scalars(select(RegisteredModel.digest)).all()
    manifests = [MANIFESTS + each for each in scan_ids]
    found = (name in installation.slides.names(MANIFESTS, start=name, limit=1) for name in manifests)
    require(not scan_ids or any(found), "--bucket holds none of this database's newest scans. Check its name.")
    models = (installation.work.names(model_folder(digest), limit=1) for digest in digests)
    require(not digests or any(models), "--work-bucket holds none of this database's models. Check its name.")
    require_own_work_bucket(installation)


def delete_abandoned_uploads(installation: Installation, *, dry_run: bool = False) -> int:
    """Deletes uploads whose manifest never came. They name a patient, but no case's erasure would find them."""
    installation.require_own_slide_store()
    files = defaultdict(list)
    for name in installation.slides.names(SLIDES):
        files[name.split("/")[1]].append(name)
    finished = {name.removeprefix(MANIFESTS) for name in installation.slides.names(MANIFESTS)}
    abandoned, written_by = [], time.time() - _ABANDONED_AFTER_S
    for scan_id in _unknown(installation, [*filter(SCAN_ID.fullmatch, files.keys() - finished)]):
        with suppress(StoredCopyError):
            if all(installation.slides.stat(name).created_at < written_by for name in files[scan_id]):
                abandoned.append(scan_id)
    for scan_id in () if dry_run else abandoned:
        _delete_files(installation, scan_id)
    if not dry_run:
        for store in installation.slides, installation.work:
            store.discard_unfinished(written_by)
    return len(abandoned)


def _unknown(installation: Installation, scan_ids: Sequence[str]) -> set[str]:
    with installation.database.reading() as session:
        return {each for each in scan_ids if not session.scalar(select(Scan.id).filter_by(id=each))}


def _unfinished(installation: Installation) -> list[Removal]:
    with installation.database.reading() as session:
        return [*map(REMOVAL.validate_python, session.scalars(select(RemovalRow.removal).filter_by(is_finished=False)))]


def _delete_objects(installation: Installation, removal: Removal) -> None:
    # A restored database may not know a scan whose images expired. Its manifest alone would make a case that fails.
    whole = [*(_unknown(installation, [*removal.scans]) if removal.kind == RemovalKind.IMAGES else removal.scans)]
    if whole and installation.data:  # while the manifests can still name the files
        journal.forget(installation.data.journal, whole, [file.name for file in _files_of(installation, whole)])
    if incoming := own_incoming(installation.data):
        delete_copies(incoming, _files_of(installation, [*removal.scans]))
    for scan_id in removal.scans:
        _delete_files(installation, scan_id)
    for scan_id in whole:
        installation.slides.delete(MANIFESTS + scan_id)


def _files_of(installation: Installation, scan_ids: Sequence[str]) -> list[SlideFile]:
    files: list[SlideFile] = []
    for scan_id in scan_ids:
        with suppress(StoredCopyError, RefusedError):
            files += parse_manifest(installation.slides.read(MANIFESTS + scan_id)).files
    return files


def _delete_files(installation: Installation, scan_id: str) -> None:
    for name in installation.slides.names(f"{SLIDES}{scan_id}/"):
        installation.slides.delete(name)
    if data := installation.data:
        for folder in data.slides / SLIDES / scan_id, *data.cache.glob(f"*/{scan_id}"):
            with suppress(FileNotFoundError):
                shutil.rmtree(folder)


_ANNOTATIONS = ".ndpa"  # NDP.view saves them under the slide's name


def own_incoming(data: DataFolder | None) -> Path | None:
    """Returns `DATA/incoming`, or None if it is a link or involves a mount, and so holds the scanner's own files."""
    if not data or data.incoming.is_symlink():
        return None
    folder = data.incoming.resolve()
    return None if any(point.is_relative_to(folder) for point in mounted()) else data.incoming


def delete_copies(incoming: Path, files: Sequence[SlideFile]) -> None:
    """Deletes each file in `incoming`, or any subfolder, that has the name and the checksum of one of `files`."""
    wanted = defaultdict(list)
    for file in files:
        wanted[PurePosixPath(file.name).name].append(file)
    found = [Path(folder, name) for folder, _, names in os.walk(incoming) for name in names if name in wanted]
    for path in found:
        if any(_is_copy(path, incoming, file) for file in wanted[path.name]):
            path.with_name(path.name + _ANNOTATIONS).unlink(missing_ok=True)
            path.unlink()
            with suppress(OSError):  # a folder may be named for the patient too
                for folder in path.relative_to(incoming).parents[:-1]:
                    (incoming / folder).rmdir()


def _is_copy(path: Path, incoming: Path, file: SlideFile) -> bool:
    status = path.lstat()
    if (status.st_size, status.st_dev) != (file.size_bytes, incoming.parent.stat().st_dev):  # or it is on a share
        return False
    if not path.as_posix().endswith(f"/{file.name}"):  # a MIRAX slide's parts have the same names as another's
        return False
    crc32c = 0
    for chunk in FolderStore(path.parent).stream(path.name):
        crc32c = google_crc32c.extend(crc32c, chunk)
    return crc32c == file_crc32c(file)
