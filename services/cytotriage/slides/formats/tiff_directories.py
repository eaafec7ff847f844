"""Reads a TIFF's directories strictly, and checks that they account for the file's bytes.

tifffile and libtiff log a broken chain or an unreadable tag and carry on, which would drop a focal plane in silence.
"""

import math
import struct
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cytotriage.common.arrays import Mask
from cytotriage.common.errors import RefusedError
from cytotriage.slides.formats.tiff_tags import ELEMENT_TYPES, FieldType, Tag
from cytotriage.slides.limits import (
    MAX_DIRECTORIES,
    MAX_DIRECTORY_ENTRIES,
    MAX_METADATA_BYTES,
    MAX_SEGMENTS,
    require_at_most,
    require_sane_size,
)
from cytotriage.slides.refusals import corrupt, truncated
from cytotriage.slides.source import Integers, SlideBytes

_UM_PER_RESOLUTION_UNIT = {2: 25_400, 3: 10_000}
_MAX_NDPI_BYTES = 1 << 40
_MAX_KEPT_BYTES = 4096
# The smallest size of an unlisted plane, as a share of a listed one. A blurred plane compresses well.
_LEAST_PLANE_FRACTION = 0.25


class _Dialect(NamedTuple):
    order: str
    count_format: str
    entry_format: str
    pointer_format: str
    is_ndpi: bool = False


class _Field(NamedTuple):
    type: FieldType
    size_bytes: int
    offset: int | None
    inline: bytes


@dataclass
class Directory:
    data: SlideBytes
    dialect: _Dialect
    offset: int
    end: int
    fields: dict[int, _Field]
    next_offset: int
    children: list["Directory"] = field(default_factory=list)
    _short_values: dict[Tag, bytes] = field(default_factory=dict, init=False)

    def raw(self, tag: Tag) -> bytes:
        """Returns a tag's bytes, which are empty if the tag is missing."""
        if tag not in self.fields:
            return b""
        _, size_bytes, offset, inline = self.fields[tag]
        if offset is None:
            return inline
        value = self._short_values.get(tag) or self.data.read_at(offset, size_bytes)
        if size_bytes <= _MAX_KEPT_BYTES:  # in a bucket, each read is a request
            self._short_values[tag] = value
        return value

    def text(self, tag: Tag) -> str:
        return self.raw(tag).partition(b"\0")[0].decode(errors="backslashreplace")

    def numbers(self, tag: Tag) -> NDArray[Any]:
        element = ELEMENT_TYPES[self.fields[tag].type] if tag in self.fields else "u1"
        if tag in self.fields:
            require_at_most(self.fields[tag].size_bytes // int(element[1]), MAX_SEGMENTS, "numbers in one header field")
        return np.frombuffer(self.raw(tag), self.dialect.order + element)

    def integers(self, tag: Tag) -> Integers:
        numbers = self.numbers(tag)
        if numbers.dtype.kind == "f":
            raise corrupt("a header field has the wrong type")
        return numbers.astype(np.int64)

    def integer(self, tag: Tag, default: int = 0) -> int:
        return int(self.integers(tag)[0]) if tag in self.fields else default

    @cached_property
    def description(self) -> bytes:
        return self.raw(Tag.DESCRIPTION)

    @property
    def size_px(self) -> tuple[int, int]:
        return self.integer(Tag.WIDTH), self.integer(Tag.HEIGHT)

    @property
    def is_tiled(self) -> bool:
        return Tag.TILE_WIDTH in self.fields

    @cached_property
    def segments(self) -> tuple[Integers, Integers]:
        """The offsets and lengths of the tiles or strips."""
        tags = (
            (Tag.TILE_OFFSETS, Tag.TILE_BYTES)
            if Tag.TILE_OFFSETS in self.fields
            else (Tag.STRIP_OFFSETS, Tag.STRIP_BYTES)
        )
        offsets, lengths = map(self.integers, tags)
        if len(offsets) != len(lengths) or (offsets < 0).any() or (lengths < 0).any():
            raise corrupt("its list of tiles makes no sense")
        if (lengths > self.data.size - offsets).any():
            raise truncated("image data lies past its end")
        return offsets, lengths

    @property
    def mpp(self) -> tuple[float, float] | None:
        unit_um = _UM_PER_RESOLUTION_UNIT.get(self.integer(Tag.RESOLUTION_UNIT, default=2))
        across, down = (self.numbers(tag).tolist() for tag in (Tag.X_RESOLUTION, Tag.Y_RESOLUTION))
        if unit_um is None or not len(across) == len(down) == 2 or not across[0] or not down[0]:
            return None
        return unit_um * across[1] / across[0], unit_um * down[1] / down[0]


def read_directories(data: SlideBytes) -> list[Directory]:
    """Returns the main chain of directories, with SubIFDs as children. Refuses pointers outside the file."""
    head = data.head
    if len(head) < 16:
        raise truncated("it ends within its header")
    order = "<" if head.startswith(b"II") else ">"
    if b"+" in head[2:4]:
        return _DirectoryReader(data, _Dialect(order, "Q", "HHQ8s", "Q")).chain(
            struct.unpack_from(order + "Q", head, 8)[0]
        )
    # NDPI has classic TIFF's magic number but 64-bit pointers. Only a tag in its first directory tells them apart.
    (long_pointer,) = struct.unpack_from("<Q", head, 4)
    if order == "<" and _has_ndpi_flag(data, long_pointer):
        return _DirectoryReader(data, _Dialect(order, "H", "HHI4s", "Q", is_ndpi=True)).chain(long_pointer)
    try:
        return _DirectoryReader(data, _Dialect(order, "H", "HHI4s", "I")).chain(
            struct.unpack_from(order + "I", head, 4)[0]
        )
    except RefusedError:
        if order == "<" and 1 << 32 <= long_pointer < _MAX_NDPI_BYTES:
            raise truncated("its first directory is missing") from None
        raise


def _has_ndpi_flag(data: SlideBytes, offset: int) -> bool:
    table = data.read_at(offset, 2 + 12 * MAX_DIRECTORY_ENTRIES)
    entries = table[2 : 2 + 12 * int.from_bytes(table[:2], "little")]
    return any(entries.startswith(struct.pack("<H", Tag.NDPI_FLAG), start) for start in range(0, len(entries), 12))


class _DirectoryReader:
    def __init__(self, data: SlideBytes, dialect: _Dialect) -> None:
        self._data, self._dialect = data, dialect
        self._seen: set[int] = set()
        self._metadata_bytes = 0

    def chain(self, offset: int) -> list[Directory]:
        if not offset:
            raise truncated("it has no directory yet")
        directories = self._follow(offset)
        for directory in directories:
            # SubIFDs may be both listed and chained.
            for child_offset in directory.integers(Tag.SUB_DIRECTORIES).tolist():
                if all(child.offset != child_offset for child in directory.children):
                    if child_offset <= 0:
                        raise truncated("a pyramid level has not been written")
                    directory.children += self._follow(child_offset)
        return directories

    def _follow(self, offset: int) -> list[Directory]:
        directories = []
        while offset:
            if offset in self._seen:
                raise corrupt("its directories form a loop")
            self._seen.add(offset)
            require_at_most(len(self._seen), MAX_DIRECTORIES, "directories")
            directory = self._read_directory(offset)
            require_sane_size(*directory.size_px)
            if not directory.segments[0].size:
                raise corrupt("an image in it has no data")
            directories.append(directory)
            offset = directory.next_offset
        return directories

    def _read_directory(self, offset: int) -> Directory:
        order, count_format, entry_format, pointer_format, is_ndpi = self._dialect
        (count,), position = self._unpack(count_format, offset)
        if not count:
            raise truncated("a directory is blank")
        if count > MAX_DIRECTORY_ENTRIES:
            raise corrupt("a directory makes no sense")
        layout = f"{count * struct.calcsize(order + entry_format)}s{pointer_format}{4 * count * is_ndpi}s"
        (entries, next_offset, high_words), end = self._unpack(layout, position)
        fields: dict[int, _Field] = {}
        for index, (tag, code, length, value) in enumerate(struct.iter_unpack(order + entry_format, entries)):
            if not tag and not code:
                raise truncated("a directory is partly blank")
            if code not in ELEMENT_TYPES:
                raise corrupt("a directory makes no sense")
            fields.setdefault(tag, self._field(FieldType(code), length, value, high_words[4 * index : 4 * index + 4]))
        return Directory(self._data, self._dialect, offset, end, fields, next_offset)

    def _field(self, kind: FieldType, length: int, value: bytes, high_word: bytes) -> _Field:
        size_bytes = (
            length * int(ELEMENT_TYPES[kind][1]) * (2 if kind in (FieldType.RATIONAL, FieldType.SRATIONAL) else 1)
        )
        if high_word and kind == FieldType.LONG and length == 1:
            return _Field(FieldType.LONG8, 8, None, value + high_word)
        # Hamamatsu's scanners put even the shortest text out of line.
        is_out_of_line = self._dialect.is_ndpi and kind == FieldType.ASCII
        if size_bytes <= len(value) and not (is_out_of_line and self._points_into_file(value + high_word, size_bytes)):
            return _Field(kind, size_bytes, None, value[:size_bytes])
        self._metadata_bytes += size_bytes
        require_at_most(self._metadata_bytes, MAX_METADATA_BYTES, "bytes of header fields")
        offset = int.from_bytes(value + high_word, "little" if self._dialect.order == "<" else "big")
        if offset + size_bytes > self._data.size:
            raise truncated("a header field lies past its end")
        return _Field(kind, size_bytes, offset, b"")

    def _points_into_file(self, pointer: bytes, size_bytes: int) -> bool:
        return 0 < int.from_bytes(pointer, "little") <= self._data.size - size_bytes

    def _unpack(self, layout: str, offset: int) -> tuple[tuple[Any, ...], int]:
        parser = struct.Struct(self._dialect.order + layout)
        if offset + parser.size > self._data.size:
            raise truncated("a directory lies past its end")
        return parser.unpack(self._data.read_at(offset, parser.size)), offset + parser.size


def with_children(directories: Iterable[Directory]) -> list[Directory]:
    return [member for directory in directories for member in (directory, *directory.children)]


def largest(directories: Iterable[Directory]) -> Directory:
    return max(directories, key=lambda directory: math.prod(directory.size_px))


def require_no_lost_plane(directories: Sequence[Directory], spare_bytes: int = 0) -> None:
    """Refuses a file with room for a plane that no directory lists. A chain cut by a zeroed pointer looks whole."""
    data, (gap_starts, gap_ends, _) = directories[0].data, _gaps(directories)
    allowed_bytes = max(spare_bytes, _LEAST_PLANE_FRACTION * largest(directories).segments[1].sum())
    for index in np.flatnonzero(gap_ends - gap_starts > allowed_bytes).tolist():
        start, end = int(gap_starts[index]), int(gap_ends[index])
        if end == data.size:
            raise truncated("its directories stop well before its end, so a focal plane may be missing")
        # A blank gap inside the file is padding, or an erased label.
        step = max(1, (end - start) // 8)
        if any(any(data.read_at(sample, min(4096, end - sample))) for sample in range(start, end, step)):
            raise corrupt("it holds image data that no directory lists, so a focal plane may be missing")


def require_no_overlap(directories: Sequence[Directory]) -> None:
    """Refuses overlapping data, since raw pixels decode from any offset. Identical tiles may share all bytes."""
    gap_starts, gap_ends, is_repeat = _gaps(directories)
    if ((gap_ends < gap_starts) & ~is_repeat).any():
        raise corrupt("its tiles overlap")


def _gaps(directories: Sequence[Directory]) -> tuple[Integers, Integers, Mask]:
    """Returns, for each listed byte range: where earlier ones end, where it starts, and if it repeats the last."""
    header_bytes = 2 * struct.calcsize(directories[0].dialect.pointer_format)
    ranges = [np.array([[0, header_bytes], [directories[0].data.size, 0]])]
    for directory in with_children(directories):
        values = [(value.offset, value.size_bytes) for value in directory.fields.values() if value.offset]
        ranges += [
            np.column_stack(directory.segments)[directory.segments[1] > 0],
            np.array([(directory.offset, directory.end - directory.offset), *values]),
        ]
    listed = np.concatenate(ranges)
    starts, lengths = listed[np.argsort(listed[:, 0], kind="stable")].T
    return np.maximum.accumulate(starts + lengths)[:-1], starts[1:], (np.diff(starts) == 0) & (np.diff(lengths) == 0)
