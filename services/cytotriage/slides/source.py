"""Reads a slide's bytes from local files or any other source."""

import hashlib
import io
import os
import stat
import sys
import threading
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from functools import cached_property
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from cytotriage.common.errors import Refusal, RefusedError, TransientError
from cytotriage.slides.formats.signatures import HEAD_BYTES
from cytotriage.slides.limits import MAX_METADATA_BYTES, require_at_most
from cytotriage.slides.refusals import corrupt, describe_os_error, truncated, unreachable
from cytotriage.slides.slide import Progress

Integers: TypeAlias = NDArray[np.int64]

CHUNK_BYTES = 4 << 20
# Reading through a gap this small costs less than another request, even on a local disk.
MAX_GAP_BYTES = 128 << 10
STREAM_BUFFER_BYTES = 32 << 10


if sys.platform == "win32":
    import ctypes
    import msvcrt
    from ctypes.wintypes import DWORD, HANDLE, LPCWSTR, LPVOID

    _GENERIC_READ = 0x8000_0000
    _SHARE_READ_WRITE_DELETE = 0x7
    _OPEN_EXISTING = 3
    _INVALID_HANDLE = HANDLE(-1).value

    _create_file = ctypes.WinDLL("kernel32", use_last_error=True).CreateFileW
    _create_file.argtypes = LPCWSTR, DWORD, DWORD, LPVOID, DWORD, DWORD, HANDLE
    _create_file.restype = HANDLE

    def open_shared(path: Path) -> io.FileIO:
        """Opens a file for reading. Python's own `open` would keep the scanner from renaming or deleting it."""
        handle = _create_file(str(path), _GENERIC_READ, _SHARE_READ_WRITE_DELETE, None, _OPEN_EXISTING, 0, None)
        if handle == _INVALID_HANDLE:
            raise ctypes.WinError(ctypes.get_last_error())
        return io.FileIO(msvcrt.open_osfhandle(handle, os.O_RDONLY | os.O_NOINHERIT))

else:

    def open_shared(path: Path) -> io.FileIO:
        return io.FileIO(path)


class ByteSource(Protocol):
    """Bytes that do not change. Reads come from several threads, and after a fork."""

    @property
    def size(self) -> int: ...

    def read_at(self, offset: int, length: int) -> bytes:
        """Returns exactly `length` bytes, which lie within `size`. Raises OSError or TransientError on failure."""


class FileSource:
    """A local file. Positional reads share no cursor, so threads and forked processes cannot disturb each other."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        path = Path(path)
        self._cursor = threading.Lock()
        try:
            # Opening a pipe would wait for ever.
            if not stat.S_ISREG(path.stat().st_mode):
                raise RefusedError(Refusal.NOT_A_SLIDE, "This is not a regular file. Name a slide file.")
            self._file = open_shared(path)
            self.size = os.fstat(self._file.fileno()).st_size
        except OSError as error:
            raise describe_os_error(error) from None

    def read_at(self, offset: int, length: int) -> bytes:
        if hasattr(os, "pread"):
            data: bytes = os.pread(self._file.fileno(), length, offset)
            return data
        # Windows has no pread, and no fork either, so a lock is enough.
        with self._cursor:
            self._file.seek(offset)
            return self._file.read(length)

    def close(self) -> None:
        self._file.close()


class SlideBytes:
    """All of a slide's files, end to end. A failed read is always a TransientError, so it is never taken for damage."""

    def __init__(self, sources: Sequence[ByteSource], paths: Sequence[Path] = (), names: Sequence[str] = ()) -> None:
        self._sources, self.paths = sources, paths
        self.names = names or [path.name for path in paths]
        self.sizes = [source.size for source in sources]
        self.starts = [0, *accumulate(self.sizes)]
        self.size = self.starts.pop()

    @cached_property
    def head(self) -> bytes:
        """The first bytes, by which a format is recognised."""
        return self.read_at(0, HEAD_BYTES)

    def read_at(self, offset: int, length: int) -> bytes:
        """Returns `length` bytes, or fewer at the end of the slide."""
        if offset < 0:
            raise corrupt("its header points outside the file")
        end, parts = min(offset + length, self.size), []
        while offset < end:
            index = bisect_right(self.starts, offset) - 1
            source, within = self._sources[index], offset - self.starts[index]
            wanted = min(end - offset, source.size - within)
            try:
                parts.append(source.read_at(within, wanted))
            except OSError as error:
                raise unreachable(error) from None
            if len(parts[-1]) != wanted:
                raise TransientError("The file changed while it was being read. Try again once it is complete.")
            offset += wanted
        return b"".join(parts)

    def read_ranges(self, offsets: Integers, lengths: Integers) -> list[bytes]:
        """Returns each range's bytes, fetching neighbouring ranges together."""
        pieces = [b""] * len(offsets)
        for base, span, positions in self.read_spans(offsets, lengths):
            ranges = np.column_stack([positions, offsets[positions] - base, lengths[positions]])
            for position, start, length in ranges.tolist():
                pieces[position] = span[start : start + length]
        return pieces

    def read_spans(
        self, offsets: Integers, lengths: Integers, span_bytes: int = CHUNK_BYTES
    ) -> Iterator[tuple[int, bytes, Integers]]:
        """Yields, for each group of neighbouring ranges: its offset, its bytes, and which of the ranges it holds."""
        order = np.argsort(offsets, kind="stable")
        starts, ends = offsets[order], np.maximum.accumulate((offsets + lengths)[order])
        apart = (starts[1:] - ends[:-1] > MAX_GAP_BYTES) | (np.diff((starts - starts[:1]) // span_bytes) > 0)
        for first, last in pairwise([0, *(np.flatnonzero(apart) + 1).tolist(), len(order)]):
            if first < last:
                base = int(starts[first])
                yield base, self.read_at(base, int(ends[last - 1]) - base), order[first:last]

    def sha256(self, progress: Progress | None = None) -> str:
        digest = hashlib.sha256()
        for offset in range(0, self.size, CHUNK_BYTES):
            digest.update(self.read_at(offset, CHUNK_BYTES))
            if progress:
                progress(min(1.0, (offset + CHUNK_BYTES) / self.size))
        return digest.hexdigest()


class MetadataStream(io.RawIOBase):
    """A file object for header parsers. Parsers swallow errors, so a failed read is raised again on exit.

    It has no name, so that a parser's messages cannot quote one.
    """

    def __init__(self, data: SlideBytes, start: int, end: int) -> None:
        self._data, self._start, self._size = data, start, end - start
        self._position = 0
        self.buffer_bytes = STREAM_BUFFER_BYTES
        self._buffer, self._buffer_offset = b"", 0
        self._failure: RefusedError | TransientError | None = None

    def read(self, size: int = -1) -> bytes:
        remaining = max(0, self._size - self._position)
        size = remaining if size < 0 else min(size, remaining)
        if not 0 <= self._position - self._buffer_offset <= len(self._buffer) - size:
            try:
                require_at_most(size, MAX_METADATA_BYTES, "bytes in one header field")
                self._buffer = self._data.read_at(self._start + self._position, max(size, self.buffer_bytes))
                # A parser would crawl through the rest of a preallocated file, one empty field at a time.
                if size < self.buffer_bytes == self._buffer.count(0):
                    raise truncated("its header runs into zeros")
            except (RefusedError, TransientError) as error:
                self._failure = error
                raise
            self._buffer_offset = self._position
        start = self._position - self._buffer_offset
        self._position += size
        return self._buffer[start : start + size]

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max(0, int(offset) + (0, self._position, self._size)[whence])
        return self._position

    def tell(self) -> int:
        return self._position

    def __exit__(self, *_: object) -> None:
        self._buffer = b""
        if self._failure:
            raise self._failure from None


def read_head(path: Path, max_bytes: int) -> bytes:
    with closing(FileSource(path)) as source:
        return source.read_at(0, min(source.size, max_bytes))


def open_files(paths: Sequence[Path], files: ExitStack) -> SlideBytes:
    """Opens files as one run of bytes. They stay open until `files` is closed."""
    return SlideBytes([files.enter_context(closing(FileSource(path))) for path in paths], paths)
