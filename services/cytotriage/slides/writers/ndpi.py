"""Writes Hamamatsu NDPI: one JPEG for each level and plane, cut by restart markers, in a TIFF with 64-bit pointers."""

import struct
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path
from typing import BinaryIO, NamedTuple, TypeAlias

import numpy as np
from tifffile import COMPRESSION, PHOTOMETRIC, RESUNIT

from cytotriage.files import replacing
from cytotriage.images import Rgb
from cytotriage.slides.jpeg import BLOCK_PX, END_OF_IMAGE, FIRST_RESTART, RESTART_CYCLE, JpegHeader
from cytotriage.slides.slide import Progress
from cytotriage.slides.tiff_tags import BARCODE_TAGS, ELEMENT_TYPES, MACRO_MAGNIFICATION, FieldType, Tag
from cytotriage.slides.writers.pyramid import (
    DOWNSAMPLES,
    ReducedLevel,
    Render,
    encode_jpeg,
    encode_plane,
    nominal_magnification,
)

MAX_SEGMENT_WIDTH_PX = 4096
WIDTH_STEP_PX = 256
HEIGHT_STEP_PX = 64
GLASS_WIDTH_UM = 76_000

_MAGIC = b"II*\0"
_LOW_WORD = 0xFFFF_FFFF


class _Entry(NamedTuple):
    datatype: FieldType
    length: int
    value: bytes | int
    """An int is a single 64-bit number."""


_Directory: TypeAlias = dict[Tag, _Entry]


def write_ndpi(
    path: str | PathLike[str],
    render: Render,
    *,
    width_px: int,
    height_px: int,
    mpp: float,
    planes_z_um: Sequence[float] = (0.0,),
    quality: int = 85,
    reference: str = "",
    barcodes: Sequence[str] = (),
    macro: Rgb | None = None,
    centre_offset_nm: tuple[int, int] = (0, 0),
    progress: Progress | None = None,
) -> None:
    """Write levels at 1, 4, 16 and 64 for each plane. OpenSlide opens the file only if one plane is at 0."""
    if width_px <= 0 or width_px % WIDTH_STEP_PX or height_px <= 0 or height_px % HEIGHT_STEP_PX:
        raise ValueError(f"the width must be a multiple of {WIDTH_STEP_PX} px and the height of {HEIGHT_STEP_PX} px")
    levels = [_Level.plan(width_px, height_px, downsample, quality) for downsample in DOWNSAMPLES]
    shared = _shared_entries(quality, reference, centre_offset_nm)
    shared |= dict(zip(BARCODE_TAGS[: len(barcodes)], map(_text, barcodes), strict=True))

    def on_rows(plane: int, rows_done: int) -> None:
        if progress:
            progress((plane + rows_done / height_px) / len(planes_z_um))

    with replacing(Path(path)) as file:
        file.write(_MAGIC + bytes(8))
        by_level: list[list[_Directory]] = [[] for _ in levels]
        for plane, z_um in enumerate(planes_z_um):
            reduced = [ReducedLevel(level.encode, level.rows_at_once) for level in levels[1:]]
            size_px = (width_px, height_px)
            full = encode_plane(partial(render, plane), size_px, levels[0].encode, reduced, partial(on_rows, plane))
            for index, (level, downsample) in enumerate(zip(levels, DOWNSAMPLES, strict=True)):
                image = level.write(file, reduced[index - 1].finish() if index else full)
                scale = _scale_entries(mpp * downsample, nominal_magnification(mpp) / downsample)
                depth = {Tag.Z_OFFSET_NM: _numbers(FieldType.SLONG, [round(z_um * 1000)])}
                by_level[index].append(shared | image | scale | depth)
        directories = [directory for planes in by_level for directory in planes]
        if macro is not None:
            level = _Level(macro.shape[1], macro.shape[0], None, quality)
            image = level.write(file, level.encode(np.ascontiguousarray(macro)))
            directories.append(shared | image | _scale_entries(GLASS_WIDTH_UM / level.width_px, MACRO_MAGNIFICATION))
        _write_directories(file, directories)


@dataclass(frozen=True)
class _Level:
    width_px: int
    height_px: int
    segment_width_px: int | None
    """None for a plain JPEG, which is how scanners store a level that is not a whole number of blocks."""
    quality: int

    @classmethod
    def plan(cls, full_width_px: int, full_height_px: int, downsample: int, quality: int) -> "_Level":
        width_px, height_px = full_width_px // downsample, full_height_px // downsample
        widths_px = range(MAX_SEGMENT_WIDTH_PX // downsample, 0, -BLOCK_PX)
        fitting = (width for width in widths_px if width_px % width == 0 and height_px % BLOCK_PX == 0)
        return cls(width_px, height_px, next(fitting, None), quality)

    @property
    def rows_at_once(self) -> int:
        return BLOCK_PX if self.segment_width_px else self.height_px

    def encode(self, rows: Rgb) -> list[bytes]:
        """A restart resets the coder, so a segment's data equals that of the same pixels as a JPEG of their own."""
        height_px, width_px = self.rows_at_once, self.segment_width_px or self.width_px
        data_start = len(self._plain_header().data)
        return [
            encode_jpeg(rows[y : y + height_px, x : x + width_px], self.quality)[data_start : -len(END_OF_IMAGE)]
            for y in range(0, len(rows), height_px)
            for x in range(0, self.width_px, width_px)
        ]

    def write(self, file: BinaryIO, segments: Iterable[bytes]) -> _Directory:
        header = self._plain_header()
        if self.segment_width_px:
            header = header.restarting(self.segment_width_px // BLOCK_PX)
        offset = file.tell()
        length = file.write(header.sized(self.width_px, self.height_px))
        starts = []
        for index, segment in enumerate(segments):
            if index:
                length += file.write(bytes((0xFF, FIRST_RESTART + (index - 1) % RESTART_CYCLE)))
            starts.append(length)
            length += file.write(segment)
        length += file.write(END_OF_IMAGE)
        entries = {
            Tag.WIDTH: _long(self.width_px),
            Tag.HEIGHT: _long(self.height_px),
            Tag.ROWS_PER_STRIP: _long(self.height_px),
            Tag.STRIP_OFFSETS: _long(offset),
            Tag.STRIP_BYTES: _long(length),
        }
        if self.segment_width_px:
            entries[Tag.MCU_STARTS] = _numbers(FieldType.LONG, [start & _LOW_WORD for start in starts])
            if length > _LOW_WORD:
                entries[Tag.MCU_STARTS_HIGH] = _numbers(FieldType.LONG, [start >> 32 for start in starts])
        return entries

    def _plain_header(self) -> JpegHeader:
        return JpegHeader.parse(encode_jpeg(np.zeros((BLOCK_PX, BLOCK_PX, 3), np.uint8), self.quality))


def _shared_entries(quality: int, reference: str, centre_offset_nm: tuple[int, int]) -> _Directory:
    entries = {
        Tag.BITS_PER_SAMPLE: _numbers(FieldType.SHORT, [8, 8, 8]),
        Tag.COMPRESSION: _numbers(FieldType.SHORT, [COMPRESSION.JPEG]),
        Tag.PHOTOMETRIC: _numbers(FieldType.SHORT, [PHOTOMETRIC.YCBCR]),
        Tag.MAKE: _text("Hamamatsu"),
        Tag.MODEL: _text("Simulated"),
        Tag.SAMPLES_PER_PIXEL: _numbers(FieldType.SHORT, [3]),
        Tag.RESOLUTION_UNIT: _numbers(FieldType.SHORT, [RESUNIT.CENTIMETER]),
        Tag.SOFTWARE: _text("cytotriage"),
        Tag.SUBSAMPLING: _numbers(FieldType.SHORT, [1, 1]),
        Tag.NDPI_FLAG: _numbers(FieldType.SHORT, [1]),
        Tag.X_OFFSET_NM: _numbers(FieldType.SLONG, centre_offset_nm[:1]),
        Tag.Y_OFFSET_NM: _numbers(FieldType.SLONG, centre_offset_nm[1:]),
        Tag.CAPTURE_MODE: _long(0),
        Tag.JPEG_QUALITY: _long(quality),
    }
    if reference:
        entries[Tag.REFERENCE] = _text(reference)
    return entries


def _scale_entries(mpp: float, magnification: float) -> _Directory:
    px_per_cm = _numbers(FieldType.RATIONAL, [round(10_000 / mpp * 1000), 1000])._replace(length=1)
    return {
        Tag.X_RESOLUTION: px_per_cm,
        Tag.Y_RESOLUTION: px_per_cm,
        Tag.MAGNIFICATION: _numbers(FieldType.FLOAT, [magnification]),
    }


def _long(number: int) -> _Entry:
    return _Entry(FieldType.LONG, 1, number)


def _numbers(datatype: FieldType, numbers: Sequence[float]) -> _Entry:
    return _Entry(datatype, len(numbers), np.array(numbers, "<" + ELEMENT_TYPES[datatype]).tobytes())


def _text(text: str) -> _Entry:
    # NDPI keeps even short text out of line, where TIFF would not. Padding makes both rules agree.
    encoded = text.encode().ljust(4, b"\0") + b"\0"
    return _Entry(FieldType.ASCII, len(encoded), encoded)


def _write_directories(file: BinaryIO, directories: Sequence[_Directory]) -> None:
    """Append the chain. Each directory has classic entries, an 8-byte pointer, and then a high word for each entry."""
    pointer_position = len(_MAGIC)
    for directory in directories:
        entries, high_words = b"", b""
        for tag, (datatype, length, value) in sorted(directory.items()):
            if isinstance(value, int):
                field = value
            elif len(value) <= 4:
                field = int.from_bytes(value, "little")
            else:
                field = _append_aligned(file, value)
            entries += struct.pack("<HHII", tag, datatype, length, field & _LOW_WORD)
            high_words += struct.pack("<I", field >> 32)
        offset = _append_aligned(file, struct.pack("<H", len(directory)) + entries + bytes(8) + high_words)
        file.seek(pointer_position)
        file.write(struct.pack("<Q", offset))
        file.seek(0, 2)
        pointer_position = offset + 2 + len(entries)


def _append_aligned(file: BinaryIO, data: bytes) -> int:
    file.write(bytes(file.tell() % 2))
    offset = file.tell()
    file.write(data)
    return offset
