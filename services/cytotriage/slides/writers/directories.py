"""Writes TIFF directories, as NDPI or as BigTIFF, with the given entries and nothing else."""

import os
import struct
from collections.abc import Sequence
from typing import BinaryIO, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from tifffile import RESUNIT

from cytotriage.slides.formats.tiff_tags import ELEMENT_TYPES, FieldType, Tag

# Each header ends with room for the pointer to the first directory.
NDPI_HEAD, BIGTIFF_HEAD = b"II*\0" + bytes(8), b"II+\0\x08\0\0\0" + bytes(8)
LOW_WORD = 0xFFFF_FFFF
_POINTER = struct.Struct("<Q")


class TagEntry(NamedTuple):
    datatype: FieldType
    length: int
    value: bytes | int
    """An int is a single number, which in NDPI may have 64 bits."""


Entries: TypeAlias = dict[Tag, TagEntry]


def long(number: int) -> TagEntry:
    return TagEntry(FieldType.LONG, 1, number)


def numbers(datatype: FieldType, values: ArrayLike) -> TagEntry:
    packed = np.asarray(values).astype("<" + ELEMENT_TYPES[datatype])
    return TagEntry(datatype, packed.size, packed.tobytes())


def shorts(*values: int) -> TagEntry:
    return numbers(FieldType.SHORT, values)


def text(content: str) -> TagEntry:
    # NDPI always stores text outside its entry, but TIFF stores up to 4 bytes inside. Padding to 5 bytes suits both.
    encoded = content.encode().ljust(4, b"\0") + b"\0"
    return TagEntry(FieldType.ASCII, len(encoded), encoded)


def resolution_entries(across_mpp: float, down_mpp: float) -> Entries:
    return {Tag.RESOLUTION_UNIT: shorts(RESUNIT.CENTIMETER)} | {
        tag: numbers(FieldType.RATIONAL, [round(10_000 / mpp * 1000), 1000])._replace(length=1)
        for tag, mpp in ((Tag.X_RESOLUTION, across_mpp), (Tag.Y_RESOLUTION, down_mpp))
    }


def write_directories(file: BinaryIO, head: bytes, directories: Sequence[Entries]) -> None:
    """Appends the directories. In NDPI, each has classic entries, an 8-byte pointer and a high word per entry."""
    is_ndpi = head == NDPI_HEAD
    pointer_position = len(head) - _POINTER.size
    for directory in directories:
        table, high_words = struct.pack("<H" if is_ndpi else "<Q", len(directory)), b""
        for tag, (datatype, length, value) in sorted(directory.items()):
            if isinstance(value, int):
                field = value
            elif len(value) <= (4 if is_ndpi else 8):
                field = int.from_bytes(value, "little")
            else:
                field = _append_aligned(file, value)
            if is_ndpi:
                table += struct.pack("<HHII", tag, datatype, length, field & LOW_WORD)
                high_words += struct.pack("<I", field >> 32)
            else:
                table += struct.pack("<HHQQ", tag, datatype, length, field)
        offset = _append_aligned(file, table + _POINTER.pack(0) + high_words)
        file.seek(pointer_position)
        file.write(_POINTER.pack(offset))
        file.seek(0, os.SEEK_END)
        pointer_position = offset + len(table)


def _append_aligned(file: BinaryIO, data: bytes) -> int:
    file.write(bytes(file.tell() % 2))
    offset = file.tell()
    file.write(data)
    return offset
