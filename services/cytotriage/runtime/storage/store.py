"""Object storage, as the services use it: objects are created once, and never changed."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, Protocol

from cytotriage.common.errors import TransientError

STREAMED_BYTES = 8 << 20


class StoredCopyError(TransientError):
    """Storage answered, but an object is missing or is not what was written. Waiting rarely mends that."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


def missing(name: str) -> StoredCopyError:
    return StoredCopyError("object_missing", f"The object {name} is not in storage. Restore it, or upload it again.")


def changed(name: str) -> StoredCopyError:
    return StoredCopyError("object_changed", f"The object {name} is not what was written. Restore it, or upload again.")


class Stored(NamedTuple):
    size_bytes: int
    generation: int
    created_at: float


class Store(Protocol):
    """Every failure is a TransientError."""

    def create(self, name: str, content: bytes) -> None:
        """Names are random or a digest, so an object that exists already is this one, and is left alone."""

    def copy_in(self, name: str, source: Path) -> None:
        """Likewise, for a file of any size."""

    def stat(self, name: str) -> Stored: ...

    def read(self, name: str) -> bytes: ...

    def stream(self, name: str) -> Iterator[bytes]:
        """For an object of any size. It is known to be whole only once this has ended."""

    def read_range(self, name: str, generation: int, offset: int, length: int) -> bytes: ...

    def names(self, prefix: str, *, start: str = "", limit: int | None = None) -> list[str]:
        """In order, from the name `start`. The prefix ends with a slash."""

    def delete(self, name: str) -> None:
        """A missing object is no error."""
