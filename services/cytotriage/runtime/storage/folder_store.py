"""A folder as object storage: the data folder of `serve`, or a share that several machines mount."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import reduce
from pathlib import Path

import google_crc32c

from cytotriage.common.errors import RefusedError, TransientError
from cytotriage.common.files import atomic_write, flush_to_disk
from cytotriage.runtime.storage.mounts import require_mounted
from cytotriage.runtime.storage.store import ONLY_GENERATION, STREAMED_BYTES, ObjectInfo, StoredCopyError, missing
from cytotriage.runtime.storage.uploads import Chunk, SessionLostError, Upload, UploadProgress

STORE_ID = "store-id"
"""The object that holds a store's id, so that a moved folder keeps its id and an emptied folder gets a new one."""
_SESSION = "folder"  # an unfinished file is found by its object's name


class FolderStore:
    _description = "The data folder"

    def __init__(self, root: Path) -> None:
        self._root, self._partial, self._uploads = root, root / ".partial", root / ".uploads"
        self.address = str(root)

    def identify(self) -> str:
        self.create(STORE_ID, secrets.token_hex(16).encode())
        return f"folder {self.read(STORE_ID).decode(errors='replace')}"

    def create(self, name: str, content: bytes) -> None:
        self.create_from(name, [content])

    def copy_in(self, name: str, source: Path) -> None:
        self.create_from(name, FolderStore(source.parent).stream(source.name))

    def create_from(self, name: str, chunks: Iterable[bytes]) -> None:
        """Writes an object from chunks. It appears complete or not at all, and is on the disk on return."""
        path, partial = self._root / name, self._partial / f"{_flat(name)}.{secrets.token_hex(8)}"
        with self._translated(None):
            if path.exists():
                return
            self._partial.mkdir(parents=True, exist_ok=True)
            with atomic_write(path, partial) as file:
                file.writelines(chunks)
                flush_to_disk(file)
                path.parent.mkdir(parents=True, exist_ok=True)
            self._sync_folders(name)

    def start_upload(self, upload: Upload) -> str | None:
        with self._translated(None):
            if (self._root / upload.name).exists():
                return None
            self._uploads.mkdir(parents=True, exist_ok=True)
            self._unfinished(upload).write_bytes(b"")
        return _SESSION

    def continue_upload(self, upload: Upload, session: str, chunk: Chunk) -> UploadProgress:
        path, unfinished = self._root / upload.name, self._unfinished(upload)
        with self._translated(None):
            if path.exists():
                unfinished.unlink(missing_ok=True)
                return UploadProgress(upload.size_bytes, is_finished=True)
            if not unfinished.exists():
                raise SessionLostError("The unfinished upload is gone.")
            with unfinished.open("r+b") as file:
                if chunk.start <= file.seek(0, os.SEEK_END):
                    file.seek(chunk.start)
                    shutil.copyfileobj(chunk.open(), file)
                if (committed_bytes := file.seek(0, os.SEEK_END)) < upload.size_bytes:
                    return UploadProgress(committed_bytes)
                flush_to_disk(file)
            # The whole file is checked, since a power cut may have left a hole in what was written before it.
            chunks = FolderStore(self._uploads).stream(unfinished.name)
            if reduce(google_crc32c.extend, chunks, 0) != upload.crc32c:
                unfinished.unlink()
                raise SessionLostError("The upload arrived with the wrong checksum.")
            path.parent.mkdir(parents=True, exist_ok=True)
            unfinished.replace(path)
            self._sync_folders(upload.name)
        return UploadProgress(upload.size_bytes, is_finished=True)

    def stat(self, name: str) -> ObjectInfo:
        with self._translated(name):
            status = (self._root / name).stat()
        return ObjectInfo(status.st_size, ONLY_GENERATION, status.st_mtime)

    def read(self, name: str) -> bytes:
        with self._translated(name):
            return (self._root / name).read_bytes()

    def stream(self, name: str) -> Iterator[bytes]:
        with self._translated(name), (self._root / name).open("rb") as file:
            while chunk := file.read(STREAMED_BYTES):
                yield chunk

    def read_range(self, name: str, generation: int, offset: int, length: int) -> bytes:
        with self._translated(name), (self._root / name).open("rb") as file:
            file.seek(offset)
            return file.read(length)

    def names(self, prefix: str, *, start: str = "", limit: int | None = None) -> list[str]:
        names: list[str] = []
        with self._translated(None):
            for folder, _, files in os.walk(self._root / prefix, onerror=_raise_unless_absent):
                relative = Path(folder).relative_to(self._root).as_posix()
                names += [f"{relative}/{file}" for file in files]
        return sorted(name for name in names if name >= start)[:limit]

    def delete(self, name: str) -> None:
        with self._translated(None):
            (self._root / name).unlink(missing_ok=True)

    def discard_unfinished(self, started_before: float, prefixes: tuple[str, ...] = ("",)) -> None:
        flat_prefixes = tuple(map(_flat, prefixes))
        with self._translated(None):
            for path in *self._partial.glob("*"), *self._uploads.glob("*"):
                with suppress(FileNotFoundError):
                    if path.name.startswith(flat_prefixes) and path.stat().st_mtime < started_before:
                        path.unlink()

    def clear_partial(self) -> None:
        """Removes the files that a killed process was writing. Call it only while no other process writes."""
        with suppress(FileNotFoundError):
            for path in self._partial.iterdir():
                path.unlink()

    def _unfinished(self, upload: Upload) -> Path:
        return self._uploads / _flat(upload.name)

    def _sync_folders(self, name: str) -> None:
        for folder in Path(name).parents:
            _sync_folder(self._root / folder)

    @contextmanager
    def _translated(self, wanted: str | None) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if wanted and isinstance(error, FileNotFoundError):
                raise missing(wanted) from None
            raise TransientError(f"{self._description} cannot be used ({error.strerror}).") from None


class SharedFolderStore(FolderStore):
    """A folder that is used only while it holds its id.

    A share that is not mounted looks like an empty folder. Slides would seem lost, an erasure would seem to work, and
    uploads would land on the wrong disk.
    """

    def __init__(self, root: Path, *, is_in_use: bool = False) -> None:
        """It keeps to the id that it first finds. A folder without one is given one, unless it `is_in_use`."""
        super().__init__(root)
        self._description, self._id = f"The bucket folder {root}", b""
        self._may_be_new = not is_in_use

    @contextmanager
    def _translated(self, wanted: str | None) -> Iterator[None]:
        with super()._translated(None):
            if not wanted:  # a read that succeeds needs no check
                self._require_present()
            try:
                with super()._translated(wanted):
                    yield
            except StoredCopyError:
                self._require_present()
                raise

    def _require_present(self) -> None:
        marker = self._root / STORE_ID
        if self._may_be_new and not self._id and not marker.exists():
            self._give_id(marker)
        try:
            found = marker.read_bytes()
        except FileNotFoundError:
            found = b""
        self._id = self._id or found
        if not found or found != self._id:
            raise TransientError(f"{self._description} is not mounted, or its file {STORE_ID} is gone or changed.")

    def _give_id(self, marker: Path) -> None:
        try:
            require_mounted(self._root)
        except RefusedError as error:
            raise TransientError(error.message) from None
        # Services may start together, so the first to create the file wins.
        with suppress(FileExistsError), marker.open("xb") as file:
            file.write(secrets.token_hex(16).encode())
            flush_to_disk(file)


def _flat(name: str) -> str:
    return name.replace("/", "-")


def _raise_unless_absent(error: OSError) -> None:
    if not isinstance(error, FileNotFoundError):
        raise error


def _sync_folder(folder: Path) -> None:
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
