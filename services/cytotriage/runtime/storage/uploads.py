"""Resumable uploads: one object is sent in chunks, and any process that has its session can go on with it."""

import io
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import BinaryIO, NamedTuple, Protocol

from cytotriage.common.errors import TransientError

MAX_CHUNK_BYTES = 16 << 20
CHUNK_QUANTUM_BYTES = 256 << 10
"""Every chunk but the last is a multiple of this."""
SESSION_HEADER = "X-Upload-Session"
"""Carries a session to the API. A session may be a credential, so it stays out of the URL, which proxies log."""


class SessionLostError(TransientError):
    """The upload must start again: its session has expired, or the bytes that arrived have the wrong checksum."""


class Upload(NamedTuple):
    name: str
    size_bytes: int
    crc32c: int


@dataclass(frozen=True)
class Chunk:
    """The bytes of an upload from the offset `start`. An empty chunk only asks how much has arrived."""

    start: int = 0
    content: bytes = field(default=b"", repr=False)
    reader: Callable[[bytes], BinaryIO] = io.BytesIO
    """Wraps the content while it is sent. The uploader's reader keeps to its rate limit."""

    def open(self) -> BinaryIO:
        return self.reader(self.content)


class UploadProgress(NamedTuple):
    committed_bytes: int
    is_finished: bool = False
    chunk_bytes: int = 0
    """The size that every chunk but the last must have, or 0 if the sender may choose."""


class UploadTarget(Protocol):
    """Takes resumable uploads. An object appears complete or not at all, and none is ever replaced."""

    def start_upload(self, upload: Upload) -> str | None:
        """Returns a new session, or None if the object already exists."""

    def continue_upload(self, upload: Upload, session: str, chunk: Chunk) -> UploadProgress:
        """Stores a chunk, and finishes the object after its last one. It is safe to send a chunk twice."""
