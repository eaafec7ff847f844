"""Reads a file's bytes, unpacks gzip and decodes text."""

import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from cytotriage.common.errors import Refusal, refusal
from cytotriage.tables import limits
from cytotriage.tables.limits import require_at_most


def read_bytes(path: Path) -> bytes:
    with open_input(path) as file:
        return file.read(limits.MAX_BYTES + 1)


@contextmanager
def open_input(path: Path) -> Iterator[BinaryIO]:
    try:
        with path.open("rb") as file:
            yield file
    except OSError as error:
        reason = Refusal.NOT_FOUND if isinstance(error, FileNotFoundError) else Refusal.UNREADABLE
        raise refusal(str(path), f"{error.strerror}.", reason) from error


def unpack(content: bytes, name: str, max_bytes: int) -> bytes:
    require_at_most(max_bytes, len(content), "bytes", name)
    if content.startswith(b"\x1f\x8b"):
        try:
            content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(max_bytes + 1)
        except (EOFError, OSError, zlib.error) as error:
            raise refusal(
                name, f"its gzip data is damaged or cut short ({error}). Copy the file again.", Refusal.CORRUPT
            ) from error
        require_at_most(max_bytes, len(content), "bytes when unpacked", name)
    if not content:
        raise refusal(name, "the file is empty.", Refusal.EMPTY_FILE)
    return content


def decode(content: bytes, name: str) -> str:
    from bs4 import UnicodeDammit

    decoded = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"])
    if not (text := decoded.unicode_markup) or "\0" in text or decoded.contains_replacement_characters:
        cause = "it is neither text nor a workbook, or holds zero bytes. Save it as CSV UTF-8 or xlsx."
        raise refusal(name, cause, Refusal.UNSUPPORTED)
    return text
