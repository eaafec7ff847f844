"""A folder of backups. Each has its own databases under `snapshots/`, and all share the objects, which never change."""

import hashlib
import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated, NamedTuple

from pydantic import BaseModel, StringConstraints, ValidationError
from sqlalchemy import select
from sqlalchemy.orm import Session

from cytotriage.cases.db.review_tables import Signature
from cytotriage.common.errors import Refusal, RefusedError
from cytotriage.common.files import atomic_write, flush_to_disk

FORMAT_VERSION = 1
SNAPSHOTS, INDEX, LOCK = "snapshots", "backup.json", "backup.lock"
CLUSTER = "cluster"
METHYLATION_MODELS = "methylation-models"
"""A subfolder of each backup. A restored data folder gets it too."""
# A relative path that cannot lead out of its folder.
NAME = re.compile(r"^\w[\w.-]*(/\w[\w.-]*)*$")
_BACKUP_NAME = re.compile(r"\d{8}T\d{6}\.\d{3}Z")
_OBJECT_FOLDERS = ("store", "work")
_CHUNK_BYTES = 4 << 20

Name = Annotated[str, StringConstraints(pattern=NAME.pattern)]
Progress = Callable[[float], None]


class Checksum(NamedTuple):
    size_bytes: int
    sha256: str


class ReportsDigest(NamedTuple):
    signed: int
    sha256: str

    @classmethod
    def of(cls, session: Session) -> "ReportsDigest":
        released = select(Signature.report).where(Signature.report_id.is_not(None)).order_by(Signature.id)
        count, digest = 0, hashlib.sha256()
        for report in session.scalars(released, execution_options={"yield_per": 500}):
            count += 1
            digest.update(hashlib.sha256(report or b"").digest())
        return cls(count, digest.hexdigest())


class _Versioned(BaseModel):
    format_version: int


class Snapshot(_Versioned):
    """A backup's index. It is written last, so a backup without one was interrupted, and is ignored."""

    software_version: str
    source: str
    """`cluster`, or the id of the data folder that was backed up."""
    made_at: float
    reports: ReportsDigest
    files: dict[Name, Checksum]
    """The files in the backup's own folder, such as its databases."""
    objects: dict[Name, Checksum]
    """The shared objects, by their paths in a data folder, which are also their paths in the archive."""


class Archive:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.snapshots: dict[str, Snapshot] = {}
        """The backups by name, oldest first."""
        self.damaged: list[str] = []
        """The names of the backups whose index cannot be read."""
        for index in sorted(root.glob(f"{SNAPSHOTS}/*/{INDEX}")):
            try:
                if _Versioned.model_validate_json(content := index.read_bytes()).format_version > FORMAT_VERSION:
                    raise RefusedError(Refusal.BAD_INPUT, f"{index} is of a later release. Upgrade cytotriage.")
                self.snapshots[index.parent.name] = Snapshot.model_validate_json(content)
            except ValidationError:
                self.damaged.append(index.parent.name)

    def folder(self, name: str) -> Path:
        return self.root / SNAPSHOTS / name

    def choose(self, name: str = "") -> str:
        """Returns the name of the backup to restore: the given one, or else the newest."""
        if not (names := sorted([*self.snapshots, *self.damaged])):
            raise RefusedError(Refusal.NOT_FOUND, f"There is no backup in {self.root}.")
        if (name := name or names[-1]) not in self.snapshots:
            others = f"Name another with --at: {', '.join([*self.snapshots][-10:])}."
            raise RefusedError(Refusal.NOT_FOUND, f"{self.folder(name) / INDEX} is missing or damaged. {others}")
        return name

    def objects_since(self, first: str = "") -> dict[str, Checksum]:
        later = (snapshot for name, snapshot in self.snapshots.items() if name >= first)
        return {name: checksum for snapshot in later for name, checksum in snapshot.objects.items()}

    def stored_objects(self) -> dict[str, Checksum]:
        """Returns the objects that the archive already holds, and that need not be copied again."""
        paths = ((name, each, self.root / name) for name, each in self.objects_since().items())
        return {name: each for name, each, path in paths if path.is_file() and path.stat().st_size == each.size_bytes}

    def verify(self, progress: Progress) -> list[str]:
        """Checks every file's checksum, and returns the paths of those that are missing or changed."""
        wanted = self.objects_since()
        for name, snapshot in self.snapshots.items():
            wanted |= {f"{SNAPSHOTS}/{name}/{file}": checksum for file, checksum in snapshot.files.items()}
        changed = [name for name in with_progress(wanted, progress) if checksum_of(self.root / name) != wanted[name]]
        return [*(f"{SNAPSHOTS}/{name}/{INDEX}" for name in self.damaged), *changed]

    def prune(self, keep: int | None) -> None:
        """Deletes all but the newest `keep` backups, any interrupted ones, and the objects that no backup needs."""
        old = [*self.snapshots][: -keep if keep else 0]
        for name in old:
            (self.folder(name) / INDEX).unlink()
            del self.snapshots[name]
        for folder in (self.root / SNAPSHOTS).iterdir():
            if (folder.name in old or _BACKUP_NAME.fullmatch(folder.name)) and not (folder / INDEX).exists():
                shutil.rmtree(folder)
        if self.damaged:  # a damaged index does not say which objects its backup needs
            return
        needed = self.objects_since()
        for top in _OBJECT_FOLDERS:
            for parent, _, files in os.walk(self.root / top, topdown=False):
                for path in (Path(parent, file) for file in files):
                    if path.relative_to(self.root).as_posix() not in needed:
                        path.unlink()
                with suppress(OSError):
                    Path(parent).rmdir()


def holds_other_files(root: Path) -> bool:
    """Whether the folder holds another program's files, which pruning could delete. Many use `snapshots/` too."""
    if any(root.glob(f"{SNAPSHOTS}/*/{INDEX}")):
        return False
    begun = [path.name for path in root.glob(f"{SNAPSHOTS}/*")]
    own = {"lost+found", SNAPSHOTS, LOCK, *(_OBJECT_FOLDERS if begun else ())}
    return not all(map(_BACKUP_NAME.fullmatch, begun)) or any(path.name not in own for path in root.iterdir())


def with_progress(files: Mapping[str, Checksum], progress: Progress) -> Iterator[str]:
    """Yields the files' names, and reports progress as the share of their bytes that is done."""
    done_bytes, total_bytes = 0, sum(each.size_bytes for each in files.values())
    for name, checksum in files.items():
        progress(done_bytes / (total_bytes or 1))
        yield name
        done_bytes += checksum.size_bytes


def checksum_of(path: Path) -> Checksum | None:
    try:
        with path.open("rb") as file:
            return Checksum(path.stat().st_size, hashlib.file_digest(file, "sha256").hexdigest())
    except OSError:
        return None


def copy(source: Path, target: Path) -> Checksum:
    with source.open("rb") as file:
        return write(iter(partial(file.read, _CHUNK_BYTES), b""), target)


def write(chunks: Iterable[bytes], target: Path) -> Checksum:
    """Writes a file atomically, flushes it to the disk, and returns its checksum."""
    digest = hashlib.sha256()
    target.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(target) as file:
        for chunk in chunks:
            digest.update(chunk)
            file.write(chunk)
        flush_to_disk(file)
        return Checksum(file.tell(), digest.hexdigest())
