"""Object storage, as the services use it: objects are created once, and never changed."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, Protocol

from cytotriage.common.errors import TransientError
from cytotriage.runtime.storage.uploads import UploadTarget

STREAMED_BYTES = 8 << 20
ONLY_GENERATION = 1
"""The generation of every object in a store that keeps none. The checksums in a manifest still reveal a change."""


class StoredCopyError(TransientError):
    """Storage answered, but an object is missing or differs from what was written. Waiting rarely helps."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


def missing(name: str) -> StoredCopyError:
    return StoredCopyError("object_missing", f"The object {name} is not in storage. Restore it, or upload it again.")


def changed(name: str) -> StoredCopyError:
    return StoredCopyError("object_changed", f"The object {name} is not what was written. Restore it, or upload again.")


def corrupted(address: str) -> TransientError:
    return TransientError(f"A download from the bucket {address} was corrupted on its way.")


class ObjectInfo(NamedTuple):
    size_bytes: int
    generation: int
    created_at: float


class Store(UploadTarget, Protocol):
    """A bucket or a folder of objects. Every failure is a TransientError."""

    address: str
    """The store's name, as `--bucket` takes it."""

    def identify(self) -> str:
        """Returns an id of this store, under which an uploader's journal records what was sent to it."""

    def create(self, name: str, content: bytes) -> None:
        """Creates an object unless it exists. Names are random or a digest, so an existing one has this content."""

    def copy_in(self, name: str, source: Path) -> None:
        """Like `create`, for a file of any size."""

    def stat(self, name: str) -> ObjectInfo: ...

    def read(self, name: str) -> bytes: ...

    def stream(self, name: str) -> Iterator[bytes]:
        """Yields an object of any size in chunks. It is known to be intact only once the iteration ends."""

    def read_range(self, name: str, generation: int, offset: int, length: int) -> bytes: ...

    def names(self, prefix: str, *, start: str = "", limit: int | None = None) -> list[str]:
        """Lists the names under `prefix`, which ends with a slash, in order from the name `start`."""

    def delete(self, name: str) -> None:
        """Deletes an object, if it exists."""

    def discard_unfinished(self, started_before: float, prefixes: tuple[str, ...] = ("",)) -> None:
        """Deletes the bytes of uploads under `prefixes` that never became objects. No listing shows them."""
