"""Writes Hamamatsu NDPI: one JPEG for each level and plane, cut by restart markers, in a TIFF with 64-bit pointers."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path
from typing import BinaryIO

import numpy as np
from tifffile import COMPRESSION, PHOTOMETRIC

from cytotriage.common.arrays import Rgb
from cytotriage.common.files import atomic_write
from cytotriage.slides.decoding.jpeg import BLOCK_PX, END_OF_IMAGE, FIRST_RESTART, RESTART_CYCLE, JpegHeader
from cytotriage.slides.formats.tiff_tags import BARCODE_TAGS, MACRO_MAGNIFICATION, FieldType, Tag
from cytotriage.slides.slide import Progress
from cytotriage.slides.source import Integers
from cytotriage.slides.writers.directories import (
    LOW_WORD,
    NDPI_HEAD,
    Entries,
    long,
    numbers,
    resolution_entries,
    shorts,
    text,
    write_directories,
)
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
    """Writes levels at 1, 4, 16 and 64 for each plane. OpenSlide opens the file only if one plane is at 0."""
    if width_px <= 0 or width_px % WIDTH_STEP_PX or height_px <= 0 or height_px % HEIGHT_STEP_PX:
        raise ValueError(f"the width must be a multiple of {WIDTH_STEP_PX} px and the height of {HEIGHT_STEP_PX} px")
    levels = [_Level.plan(width_px, height_px, downsample, quality) for downsample in DOWNSAMPLES]
    shared = _shared_entries(quality, reference, centre_offset_nm)
    shared |= dict(zip(BARCODE_TAGS[: len(barcodes)], map(text, barcodes), strict=True))

    def on_rows(plane: int, rows_done: int) -> None:
        if progress:
            progress((plane + rows_done / height_px) / len(planes_z_um))

    with atomic_write(Path(path)) as file:
        file.write(NDPI_HEAD)
        by_level: list[list[Entries]] = [[] for _ in levels]
        for plane, z_um in enumerate(planes_z_um):
            reduced = [ReducedLevel(level.encode, level.rows_at_once) for level in levels[1:]]
            size_px = (width_px, height_px)
            full = encode_plane(partial(render, plane), size_px, levels[0].encode, reduced, partial(on_rows, plane))
            for index, (level, downsample) in enumerate(zip(levels, DOWNSAMPLES, strict=True)):
                image = level.write(file, reduced[index - 1].finish() if index else full)
                scale = _scale_entries(mpp * downsample, nominal_magnification(mpp) / downsample)
                depth = {Tag.Z_OFFSET_NM: numbers(FieldType.SLONG, [round(z_um * 1000)])}
                by_level[index].append(shared | image | scale | depth)
        directories = [directory for planes in by_level for directory in planes]
        if macro is not None:
            level = _Level(macro.shape[1], macro.shape[0], None, quality)
            image = level.write(file, level.encode(np.ascontiguousarray(macro)))
            directories.append(shared | image | _scale_entries(GLASS_WIDTH_UM / level.width_px, MACRO_MAGNIFICATION))
        write_directories(file, NDPI_HEAD, directories)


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
        """Encodes each segment as a JPEG of its own. A restart resets the coder, so the data is the same."""
        height_px, width_px = self.rows_at_once, self.segment_width_px or self.width_px
        data_start = len(self._plain_header().data)
        return [
            encode_jpeg(rows[y : y + height_px, x : x + width_px], self.quality)[data_start : -len(END_OF_IMAGE)]
            for y in range(0, len(rows), height_px)
            for x in range(0, self.width_px, width_px)
        ]

    def write(self, file: BinaryIO, segments: Iterable[bytes]) -> Entries:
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
        listed = np.array(starts) if self.segment_width_px else None
        return image_entries((self.width_px, self.height_px), offset, length, listed)

    def _plain_header(self) -> JpegHeader:
        return JpegHeader.parse(encode_jpeg(np.zeros((BLOCK_PX, BLOCK_PX, 3), np.uint8), self.quality))


def image_entries(size_px: tuple[int, int], offset: int, length: int, starts: Integers | None) -> Entries:
    """Returns the tags of one JPEG in the file. `starts` are its restart segments' offsets, from `offset`."""
    entries = {
        Tag.WIDTH: long(size_px[0]),
        Tag.HEIGHT: long(size_px[1]),
        Tag.BITS_PER_SAMPLE: shorts(8, 8, 8),
        Tag.COMPRESSION: shorts(COMPRESSION.JPEG),
        Tag.PHOTOMETRIC: shorts(PHOTOMETRIC.YCBCR),
        Tag.MAKE: text("Hamamatsu"),
        Tag.SAMPLES_PER_PIXEL: shorts(3),
        Tag.ROWS_PER_STRIP: long(size_px[1]),
        Tag.STRIP_OFFSETS: long(offset),
        Tag.STRIP_BYTES: long(length),
        Tag.SOFTWARE: text("cytotriage"),
        Tag.SUBSAMPLING: shorts(1, 1),
        Tag.NDPI_FLAG: shorts(1),
    }
    if starts is not None:
        entries[Tag.MCU_STARTS] = numbers(FieldType.LONG, starts & LOW_WORD)
        if length > LOW_WORD:
            entries[Tag.MCU_STARTS_HIGH] = numbers(FieldType.LONG, starts >> 32)
    return entries


def _shared_entries(quality: int, reference: str, centre_offset_nm: tuple[int, int]) -> Entries:
    entries = {
        Tag.MODEL: text("Simulated"),
        Tag.X_OFFSET_NM: numbers(FieldType.SLONG, centre_offset_nm[:1]),
        Tag.Y_OFFSET_NM: numbers(FieldType.SLONG, centre_offset_nm[1:]),
        Tag.CAPTURE_MODE: long(0),
        Tag.JPEG_QUALITY: long(quality),
    }
    if reference:
        entries[Tag.REFERENCE] = text(reference)
    return entries


def _scale_entries(mpp: float, magnification: float) -> Entries:
    return resolution_entries(mpp, mpp) | {Tag.MAGNIFICATION: numbers(FieldType.FLOAT, [magnification])}
