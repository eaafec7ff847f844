"""Computes a file's checksums, and reads its bytes for upload, checking them as it goes."""

import hashlib
import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import google_crc32c

from cytotriage.apps.uploader.watchdog import Throttle, Watchdog
from cytotriage.common.errors import TransientError
from cytotriage.runtime.storage.uploads import Chunk
from cytotriage.slides.source import open_files

# A share answers few large reads faster than many small ones. This and the block size are powers of two.
_LEAST_READ_BYTES = 1 << 20


class ChangedError(TransientError):
    def __init__(self) -> None:
        super().__init__("The slide changed while it was being uploaded. It will be sent once it is quiet.")


@dataclass(frozen=True)
class Checksums:
    size_bytes: int
    block_bytes: int
    block_crc32c: bytes = field(repr=False)
    crc32c: int


def checksum_files(paths: Sequence[Path], block_bytes: int, watchdog: Watchdog) -> tuple[str, list[Checksums]]:
    """Returns the SHA-256 of the files end to end, and each file's CRCs, from one pass."""
    digest, checksums = hashlib.sha256(), []
    for path in paths:
        size_bytes, whole_crc, block_crcs = 0, 0, bytearray()
        for data in _read(path, 0, None, block_bytes):
            watchdog.tick()
            digest.update(data)
            size_bytes += len(data)
            whole_crc = google_crc32c.extend(whole_crc, data)
            block_crcs += _block_crcs(data, block_bytes)
        checksums.append(Checksums(size_bytes, block_bytes, bytes(block_crcs), whole_crc))
    return digest.hexdigest(), checksums


@dataclass(frozen=True)
class Payload:
    path: Path = field(repr=False)
    checksums: Checksums
    watchdog: Watchdog
    throttle: Throttle
    on_sent: Callable[[int, int], None]
    """Called with the offset and length of each piece, as it is sent."""

    def chunk(self, start: int, end: int) -> Chunk:
        """Returns these bytes, to be read at the allowed rate."""
        return Chunk(start, b"".join(self._checked(start, end)), partial(_PacedReader, self, start))

    def pieces(self) -> Iterator[bytes]:
        """Yields the whole file at the allowed rate."""
        start = 0
        for data in self._checked(0, self.checksums.size_bytes):
            yield from iter(partial(_PacedReader(self, start, data).read, len(data)), b"")
            start += len(data)

    def _checked(self, start: int, end: int) -> Iterator[bytes]:
        """Yields the bytes. A block is yielded only after its checksum has matched."""
        block_bytes, expected = self.checksums.block_bytes, self.checksums.block_crc32c
        offset = start - start % block_bytes
        for data in _read(self.path, offset, end, block_bytes):
            self.watchdog.tick()
            if not expected.startswith(_block_crcs(data, block_bytes), 4 * (offset // block_bytes)):
                raise ChangedError
            yield data[max(0, start - offset) : end - offset]
            offset += len(data)
        if offset < end:
            raise ChangedError


class _PacedReader(io.BytesIO):
    """A request's body. It waits for the rate limit before each piece, so that the limit applies within a request."""

    def __init__(self, payload: Payload, start: int, content: bytes) -> None:
        super().__init__(content)
        self._payload, self._start, self._size_bytes, self._admitted_bytes = payload, start, len(content), 0

    def read(self, size: int | None = -1) -> bytes:
        if size is None or size < 0:
            return b"".join(iter(partial(self.read, self._size_bytes), b""))
        if not self._admitted_bytes and (left_bytes := self._size_bytes - self.tell()) > 0:
            piece_bytes = min(left_bytes, self._payload.throttle.piece_bytes)
            self._payload.throttle.admit(piece_bytes)
            self._payload.on_sent(self._start + self.tell(), piece_bytes)
            self._admitted_bytes = piece_bytes
        data = super().read(min(size, self._admitted_bytes))
        self._admitted_bytes -= len(data)
        return data


def _read(path: Path, start: int, end: int | None, block_bytes: int) -> Iterator[bytes]:
    """Yields whole blocks, from the one at `start` until `end` is covered."""
    step_bytes = max(block_bytes, _LEAST_READ_BYTES)
    with ExitStack() as files:
        data = open_files([path], files)
        for offset in range(start, data.size if end is None else min(end, data.size), step_bytes):
            yield data.read_at(offset, step_bytes)


def _block_crcs(data: bytes, block_bytes: int) -> bytes:
    blocks = (data[start : start + block_bytes] for start in range(0, len(data), block_bytes))
    return b"".join(google_crc32c.value(block).to_bytes(4, "big") for block in blocks)
