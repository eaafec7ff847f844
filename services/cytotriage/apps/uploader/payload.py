"""Computes a file's checksums, and reads its bytes for upload, checking them as it goes."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import google_crc32c

from cytotriage.apps.uploader.watchdog import Throttle, Watchdog
from cytotriage.common.errors import TransientError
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
    """Called with the offset and length of each piece that was sent."""

    def pieces(self, start: int, end: int) -> Iterator[bytes]:
        """Yields the bytes at the allowed rate. A block is yielded only after its checksum has matched."""
        block_bytes, expected = self.checksums.block_bytes, self.checksums.block_crc32c
        offset = start - start % block_bytes
        for data in _read(self.path, offset, end, block_bytes):
            if not expected.startswith(_block_crcs(data, block_bytes), 4 * (offset // block_bytes)):
                raise ChangedError
            last = min(end, offset + len(data))
            for first in range(max(start, offset), last, self.throttle.piece_bytes):
                piece = data[first - offset : min(first + self.throttle.piece_bytes, last) - offset]
                self.throttle.admit(len(piece))
                yield piece
                self.on_sent(first, len(piece))
            offset += len(data)
        if offset < end:
            raise ChangedError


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
