"""Opens a large table as a stream of lines, whatever its compression, encoding or spreadsheet format."""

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

from cytotriage.common.errors import Refusal, refusal
from cytotriage.common.phrases import quoted
from cytotriage.methylation.arrays.probes import probe_id
from cytotriage.tables import limits
from cytotriage.tables.files import decode
from cytotriage.tables.limits import require_at_most
from cytotriage.tables.workbooks import WORKBOOK_SIGNATURES, sheet_grids

BLOCK_BYTES = 1 << 24
_MAX_LINE_BYTES = 64 << 20
_UTF_16_MARKS = b"\xff\xfe", b"\xfe\xff"
_DAMAGE = (
    EOFError,
    OSError,
    UnicodeDecodeError,
    zlib.error,
    lzma.LZMAError,
    pa.ArrowInvalid,
    pa.ArrowNotImplementedError,
)
# R may use any of the three.
_UNPACKERS: dict[bytes, Callable[[BinaryIO], object]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}


@contextmanager
def refuse_if_damaged(place: str) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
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


def as_lines(stream: BinaryIO, place: str, *, joins_sheets: bool = False) -> BinaryIO:
    """Returns the file as plain lines of text. For a workbook, these are the rows of the sheet that names probes."""
    start = head(stream)
    if start.startswith(WORKBOOK_SIGNATURES):
        grids = sheet_grids(whole(stream, place), place, None)
        sheets = [grid for grid in grids if any(probe_id(cell) for _, row in grid.rows_below(0) for cell in row)]
        if len(sheets) > 1 and not joins_sheets:
            titles = " and ".join(quoted(grid.sheet) for grid in sheets)
            raise refusal(place, f"the sheets {titles} each name probes. Hide all but one.")
        rows = (row for grid in sheets for _, row in grid.rows_below(0))
        csv.writer(text := io.StringIO(), delimiter="\t", lineterminator="\n").writerows(rows)
        return io.BytesIO(text.getvalue().encode())
    if start.startswith(_UTF_16_MARKS) or b"\0" in start or (b"\r" in start[:-1] and b"\n" not in start):
        lines = decode(whole(stream, place), place)
        return io.BytesIO(lines.replace("\r\n", "\n").replace("\r", "\n").encode())
    return stream
