"""Writes new NDPI and TIFF files around a slide's compressed pixels. Only numbers are copied from the old headers."""

import math
from collections.abc import Callable
from typing import BinaryIO, TypeAlias

import numpy as np
from tifffile import COMPRESSION, PHOTOMETRIC

from cytotriage.slides.decoding.codecs import JpegTiles
from cytotriage.slides.decoding.jpeg import BLOCK_PX, END_OF_IMAGE, JpegHeader
from cytotriage.slides.decoding.jpeg_2000 import Jpeg2000Tiles
from cytotriage.slides.decoding.segment_level import SegmentLevel
from cytotriage.slides.decoding.segmented_slide import SlideLayout
from cytotriage.slides.deidentification.profiles import deidentify_profile
from cytotriage.slides.deidentification.streams import (
    END_OF_CODED_DATA,
    cannot_deidentify,
    deidentify_jpeg,
    deidentify_jpeg_2000,
)
from cytotriage.slides.formats.ndpi import read_jpeg_header
from cytotriage.slides.formats.pyramid import stored_parts
from cytotriage.slides.formats.tiff_directories import Directory, largest
from cytotriage.slides.formats.tiff_levels import JPEG_2000
from cytotriage.slides.formats.tiff_tags import APERIO_SUBFILE_TYPES, FieldType, Tag
from cytotriage.slides.photographs import PHOTOGRAPH_WORD
from cytotriage.slides.refusals import corrupt
from cytotriage.slides.source import CHUNK_BYTES, Integers, SlideBytes
from cytotriage.slides.writers.directories import (
    BIGTIFF_HEAD,
    NDPI_HEAD,
    Entries,
    TagEntry,
    long,
    numbers,
    resolution_entries,
    shorts,
    text,
    write_directories,
)
from cytotriage.slides.writers.ndpi import image_entries
from cytotriage.slides.writers.pyramid import nominal_magnification
from cytotriage.slides.writers.svs import LIBRARY

OnBytes: TypeAlias = Callable[[int], None]
Deidentify: TypeAlias = Callable[[bytes], bytes]

_SIZES = (Tag.WIDTH, Tag.HEIGHT, Tag.ROWS_PER_STRIP, Tag.TILE_WIDTH, Tag.TILE_HEIGHT, Tag.IMAGE_DEPTH)
_CODING = {
    Tag.BITS_PER_SAMPLE: 3,
    Tag.COMPRESSION: 1,
    Tag.PHOTOMETRIC: 1,
    Tag.SAMPLES_PER_PIXEL: 1,
    Tag.PLANAR_CONFIGURATION: 1,
    Tag.SUBSAMPLING: 2,
}
"""The tags that describe the compression, and how many numbers each has."""


def copy_ndpi(layout: SlideLayout, pixel_um: tuple[float, float], file: BinaryIO, on_bytes: OnBytes) -> None:
    file.write(NDPI_HEAD)
    full, directories = largest(layout.directories), []
    for directory, (_, level) in zip(layout.directories, layout.images, strict=True):
        magnification = directory.numbers(Tag.MAGNIFICATION)[:1]
        if not (magnification > 0).any():
            raise cannot_deidentify("an NDPI image that is not marked as a scan")
        (start,), (length,) = (each.tolist() for each in directory.segments)
        header = read_jpeg_header(layout.data, start, length)
        offset, data_start = file.tell(), start + len(header.data)
        header_length = file.write(_deidentified(deidentify_jpeg, header.data))
        _copy_coded_data(layout.data, data_start, start + length, file, on_bytes)
        starts = stored_parts(level)[0].offsets.ravel() - data_start + header_length
        is_segmented = starts[0] == header_length
        directories.append(
            image_entries(directory.size_px, offset, file.tell() - offset, starts if is_segmented else None)
            | appearance(layout, directory.size_px, full.size_px, pixel_um)
            | {
                Tag.SUBSAMPLING: _subsampling(header),
                Tag.MAGNIFICATION: numbers(FieldType.FLOAT, magnification),
                Tag.Z_OFFSET_NM: numbers(FieldType.SLONG, [directory.integer(Tag.Z_OFFSET_NM)]),
            }
        )
    write_directories(file, NDPI_HEAD, directories)


def _copy_coded_data(data: SlideBytes, start: int, end: int, file: BinaryIO, on_bytes: OnBytes) -> None:
    """Copies up to the first marker that is not a restart. An NDPI image has one scan, so no pixels follow that."""
    for position in range(start, end, CHUNK_BYTES):
        # One byte more, for a marker that straddles two chunks.
        chunk = data.read_at(position, min(CHUNK_BYTES + 1, end - position))
        found = END_OF_CODED_DATA.search(chunk)
        file.write(chunk[: found.start() if found else CHUNK_BYTES])
        on_bytes(file.tell())
        if found:
            break
    file.write(END_OF_IMAGE)


def copy_tiff(layout: SlideLayout, pixel_um: tuple[float, float], file: BinaryIO, on_bytes: OnBytes) -> None:
    """Copies a TIFF as BigTIFF: in Aperio's layout if the slide was SVS, and otherwise as a plain pyramid."""
    if layout.format == "ome-tiff" and len({z_um for z_um, _ in layout.images}) > 1:
        raise cannot_deidentify("OME-TIFF with several focal planes")
    if layout.directories[0].integer(Tag.SAMPLES_PER_PIXEL, 1) == 1:
        raise cannot_deidentify("OME-TIFF with separate channels")
    file.write(BIGTIFF_HEAD)
    full, directories = largest(layout.directories), []
    levels = [each for each in layout.directories if each.size_px == full.size_px or _is_lower_level(each, full)]
    for directory in sorted(levels, key=lambda each: -math.prod(each.size_px)):
        entries = copy_image(directory, file, on_bytes) | appearance(layout, directory.size_px, full.size_px, pixel_um)
        if layout.format == "svs":
            entries[Tag.DESCRIPTION] = _aperio_description(directory.size_px, pixel_um)
        else:
            entries[Tag.SUBFILE_TYPE] = long(int(directory.size_px != full.size_px))
        directories.append(entries)
    write_directories(file, BIGTIFF_HEAD, directories)


def copy_dicom(layout: SlideLayout, pixel_um: tuple[float, float], file: BinaryIO, on_bytes: OnBytes) -> None:
    """Copies a DICOM series as Aperio's BigTIFF, whose tiles are compressed in the same way as DICOM's frames."""
    if len({z_um for z_um, _ in layout.images}) > 1:
        raise cannot_deidentify("DICOM with several focal planes")
    file.write(BIGTIFF_HEAD)
    levels = sorted((stored_parts(level)[0] for _, level in layout.images), key=lambda each: -each.grid.width_px)
    full_px, directories = levels[0].extent()[2:], []
    for level in levels:
        size_px, (deidentify, entries) = level.extent()[2:], _dicom_coding(layout.data, level)
        offsets, lengths = _copy_streams(
            layout.data, level.offsets.ravel(), level.lengths.ravel(), deidentify, file, on_bytes
        )
        directories.append(
            entries
            | appearance(layout, size_px, full_px, pixel_um)
            | {
                Tag.WIDTH: long(size_px[0]),
                Tag.HEIGHT: long(size_px[1]),
                Tag.BITS_PER_SAMPLE: shorts(8, 8, 8),
                Tag.SAMPLES_PER_PIXEL: shorts(3),
                Tag.DESCRIPTION: _aperio_description(size_px, pixel_um),
                Tag.TILE_WIDTH: long(level.grid.segment_width_px),
                Tag.TILE_HEIGHT: long(level.grid.segment_height_px),
                Tag.TILE_OFFSETS: offsets,
                Tag.TILE_BYTES: lengths,
            }
        )
    write_directories(file, BIGTIFF_HEAD, directories)


def _dicom_coding(data: SlideBytes, level: SegmentLevel) -> tuple[Deidentify, Entries]:
    codec, as_rgb = level.codec, {Tag.PHOTOMETRIC: shorts(PHOTOMETRIC.RGB)}
    if isinstance(codec, Jpeg2000Tiles):
        compression = COMPRESSION.APERIO_JP2000_YCBC if codec.coded_as_ycbcr else COMPRESSION.APERIO_JP2000_RGB
        return deidentify_jpeg_2000, as_rgb | {Tag.COMPRESSION: shorts(compression)}
    if not isinstance(codec, JpegTiles):
        raise cannot_deidentify("uncompressed DICOM")
    header = read_jpeg_header(data, *level.busiest_range)
    try:
        is_rgb = codec.is_rgb(header.data)
    except ValueError:
        raise corrupt("a level's JPEG header is unreadable") from None
    as_ycbcr = {Tag.PHOTOMETRIC: shorts(PHOTOMETRIC.YCBCR), Tag.SUBSAMPLING: _subsampling(header)}
    return deidentify_jpeg, (as_rgb if is_rgb else as_ycbcr) | {Tag.COMPRESSION: shorts(COMPRESSION.JPEG)}


def _subsampling(header: JpegHeader) -> TagEntry:
    return shorts(header.mcu_width_px // BLOCK_PX, header.mcu_height_px // BLOCK_PX)


def _aperio_description(size_px: tuple[int, int], pixel_um: tuple[float, float]) -> TagEntry:
    mpp = sum(pixel_um) / 2
    return text(f"{LIBRARY}\r\n{size_px[0]}x{size_px[1]}|AppMag = {nominal_magnification(mpp)}|MPP = {mpp}")


def _is_lower_level(directory: Directory, full: Directory) -> bool:
    """Returns whether an image is a pyramid level. Stricter than the reader, which could take a label for one."""
    return (
        directory.is_tiled
        and all(directory.integer(tag) == full.integer(tag) for tag in (Tag.COMPRESSION, Tag.SAMPLES_PER_PIXEL))
        and directory.integer(Tag.SUBFILE_TYPE) != APERIO_SUBFILE_TYPES["macro"]
        and not PHOTOGRAPH_WORD.search(directory.text(Tag.DESCRIPTION).partition("|")[0])
    )


def copy_image(directory: Directory, file: BinaryIO, on_bytes: OnBytes) -> Entries:
    """Copies an image's tiles, and returns the tags that are needed to decode them."""
    entries = _copy_segments(directory, file, on_bytes)
    entries |= {tag: long(directory.integer(tag)) for tag in _SIZES if tag in directory.fields}
    for tag in _CODING.keys() & directory.fields.keys():
        entries[tag] = numbers(FieldType.SHORT, directory.integers(tag)[: _CODING[tag]])
    return entries


def _copy_segments(directory: Directory, file: BinaryIO, on_bytes: OnBytes) -> Entries:
    compression = directory.integer(Tag.COMPRESSION, COMPRESSION.NONE)
    if compression not in (COMPRESSION.JPEG, *JPEG_2000):
        raise cannot_deidentify(f"the TIFF compression {COMPRESSION(compression).name}")
    deidentify = deidentify_jpeg if compression == COMPRESSION.JPEG else deidentify_jpeg_2000
    tags = (Tag.TILE_OFFSETS, Tag.TILE_BYTES) if directory.is_tiled else (Tag.STRIP_OFFSETS, Tag.STRIP_BYTES)
    entries = dict(
        zip(tags, _copy_streams(directory.data, *directory.segments, deidentify, file, on_bytes), strict=True)
    )
    if compression == COMPRESSION.JPEG and (tables := directory.raw(Tag.JPEG_TABLES)):
        entries[Tag.JPEG_TABLES] = _opaque(_deidentified(deidentify_jpeg, tables))
    return entries


def _copy_streams(
    data: SlideBytes,
    old_offsets: Integers,
    old_lengths: Integers,
    deidentify: Deidentify,
    file: BinaryIO,
    on_bytes: OnBytes,
) -> tuple[TagEntry, TagEntry]:
    """Copies the tiles without their metadata, and returns the tags of their new offsets and lengths."""
    if (np.sign(old_offsets) != np.sign(old_lengths)).any():
        raise corrupt("some of its tiles are lost")
    offsets, lengths, stored = np.zeros_like(old_offsets), np.zeros_like(old_lengths), np.flatnonzero(old_lengths)
    for base, span, held in data.read_spans(old_offsets[stored], old_lengths[stored]):
        for index in stored[held].tolist():
            start, offsets[index] = old_offsets[index] - base, file.tell()
            lengths[index] = file.write(_deidentified(deidentify, span[start : start + old_lengths[index]]))
        on_bytes(file.tell())
    return numbers(FieldType.LONG8, offsets), numbers(FieldType.LONG, lengths)


def _deidentified(deidentify: Deidentify, stream: bytes) -> bytes:
    try:
        return deidentify(stream)
    except ValueError as error:
        raise corrupt(f"an image in it cannot be taken apart ({error})") from None


def appearance(
    layout: SlideLayout, size_px: tuple[int, int], full_px: tuple[int, int], pixel_um: tuple[float, float]
) -> Entries:
    """Returns the tags of the level's pixel size and, at full resolution, of the colour profile."""
    sides = zip(pixel_um, full_px, size_px, strict=True)
    entries = resolution_entries(*(um * whole / reduced for um, whole, reduced in sides))
    if size_px == full_px and (profile := deidentify_profile(layout.icc_profile)):
        entries[Tag.ICC_PROFILE] = _opaque(profile)
    return entries


def _opaque(content: bytes) -> TagEntry:
    return TagEntry(FieldType.UNDEFINED, len(content), content)
