"""A large table's file as a stream, whatever it was packed or saved as."""

import bz2
import csv
import gzip
import io
import lzma
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import BinaryIO, cast

import pyarrow as pa

from cytotriage.errors import Refusal
from cytotriage.methylation.arrays.probes import probe_id
from cytotriage.tables import limits
from cytotriage.tables.files import decode
from cytotriage.tables.limits import refusal, require_at_most
from cytotriage.tables.reading import WORKBOOK_SIGNATURES

BLOCK_BYTES = 1 << 24
_MAX_LINE_BYTES = 64 << 20
_UTF_16_MARKS = b"\xff\xfe", b"\xfe\xff"
# R saves in any of the three.
_UNPACKERS: dict[bytes, Callable[[BinaryIO], object]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}


@contextmanager
def refusing_damage(place: str) -> Iterator[None]:
    try:
        yield
    except (EOFError, OSError, zlib.error, lzma.LZMAError, pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise refusal(place, f"it is damaged or cut short ({error}).", Refusal.CORRUPT) from error


def unpacked(file: BinaryIO, place: str) -> BinaryIO:
    if not (start := head(file)):
        raise refusal(place, "the file is empty.", Refusal.EMPTY_FILE)
    return next((cast(BinaryIO, unpack(file)) for mark, unpack in _UNPACKERS.items() if start.startswith(mark)), file)


def head(stream: BinaryIO) -> bytes:
    start = stream.read(1 << 16)
    stream.seek(0)
    return start


def whole(stream: BinaryIO, place: str) -> bytes:
    content = stream.read(limits.MAX_BYTES + 1)
    require_at_most(limits.MAX_BYTES, len(content), "bytes", place)
    return content


def read_line(stream: BinaryIO, place: str) -> bytes:
    line = stream.readline(_MAX_LINE_BYTES + 1)
    require_at_most(_MAX_LINE_BYTES, len(line), "bytes in one line", place)
    return line


def as_utf_8(text: bytes, place: str) -> bytes:
    return text if text.isascii() else decode(text, place).encode()


def as_lines(stream: BinaryIO, place: str) -> BinaryIO:
    """Plain lines of what spreadsheets save. A workbook gives its first sheet that names a probe."""
    start = head(stream)
    if start.startswith(WORKBOOK_SIGNATURES):
        from cytotriage.tables.workbooks import sheet_grids

        text = io.StringIO()
        for grid in sheet_grids(whole(stream, place), place, None):
            if any(probe_id(cell) for _, row in grid.rows() for cell in row):
                csv.writer(text, delimiter="\t", lineterminator="\n").writerows(row for _, row in grid.rows())
                break
        return io.BytesIO(text.getvalue().encode())
    if start.startswith(_UTF_16_MARKS) or b"\0" in start or (b"\r" in start[:-1] and b"\n" not in start):
        lines = decode(whole(stream, place), place)
        return io.BytesIO(lines.replace("\r\n", "\n").replace("\r", "\n").encode())
    return stream
