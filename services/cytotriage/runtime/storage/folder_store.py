"""A folder as object storage, for a single machine."""

import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from cytotriage.common.errors import TransientError
from cytotriage.common.files import atomic_write, flush_to_disk
from cytotriage.runtime.storage.store import STREAMED_BYTES, ObjectInfo, missing

_GENERATION = 1  # nothing here replaces an object


class FolderStore:
    def __init__(self, root: Path) -> None:
        self._root, self._partial = root, root / ".partial"

    def create(self, name: str, content: bytes) -> None:
        self.create_from(name, [content])

    def copy_in(self, name: str, source: Path) -> None:
        self.create_from(name, FolderStore(source.parent).stream(source.name))

    def create_from(self, name: str, chunks: Iterable[bytes]) -> None:
        """Writes an object from chunks. It appears complete or not at all, and is on the disk on return."""
        path, partial = self._root / name, self._partial / secrets.token_hex(16)
        with _translated(None):
            if path.exists():
                return
            self._partial.mkdir(parents=True, exist_ok=True)
            with atomic_write(path, partial) as file:
                file.writelines(chunks)
                flush_to_disk(file)
                path.parent.mkdir(parents=True, exist_ok=True)
            for folder in Path(name).parents:
                _sync_folder(self._root / folder)

    def stat(self, name: str) -> ObjectInfo:
        with _translated(name):
            status = (self._root / name).stat()
        return ObjectInfo(status.st_size, _GENERATION, status.st_mtime)

    def read(self, name: str) -> bytes:
        with _translated(name):
            return (self._root / name).read_bytes()

    def stream(self, name: str) -> Iterator[bytes]:
        with _translated(name), (self._root / name).open("rb") as file:
            while chunk := file.read(STREAMED_BYTES):
                yield chunk

    def read_range(self, name: str, generation: int, offset: int, length: int) -> bytes:
        with _translated(name), (self._root / name).open("rb") as file:
            file.seek(offset)
            return file.read(length)

    def names(self, prefix: str, *, start: str = "", limit: int | None = None) -> list[str]:
        names: list[str] = []
        for folder, _, files in os.walk(self._root / prefix):
            relative = Path(folder).relative_to(self._root).as_posix()
            names += [f"{relative}/{file}" for file in files]
        return sorted(name for name in names if name >= start)[:limit]

    def delete(self, name: str) -> None:
        with _translated(None):
            (self._root / name).unlink(missing_ok=True)

    def clear_partial(self) -> None:
        """Removes the files that a killed process was writing. Call it only while no other process writes."""
        with suppress(FileNotFoundError):
            for path in self._partial.iterdir():
                path.unlink()


def _sync_folder(folder: Path) -> None:
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def _translated(wanted: str | None) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if wanted and isinstance(error, FileNotFoundError):
            raise missing(wanted) from None
        raise TransientError(f"The data folder cannot be used ({error.strerror}).") from None
