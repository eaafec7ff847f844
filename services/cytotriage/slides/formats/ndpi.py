"""Reads Hamamatsu NDPI. Each level of each plane is one JPEG, cut by restart markers into segments one block high."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import numpy as np

from cytotriage.slides.decoding.codecs import JpegRestartSegments, JpegTiles, find_markers
from cytotriage.slides.decoding.grid import SegmentGrid, divide_up
from cytotriage.slides.decoding.jpeg import FIRST_RESTART, MAX_DECODABLE_SIDE_PX, RESTART_CYCLE, JpegHeader
from cytotriage.slides.decoding.segment_level import SegmentLevel
from cytotriage.slides.decoding.segmented_slide import SlideLayout
from cytotriage.slides.formats.areas import Footprint, require_one_area
from cytotriage.slides.formats.tiff_directories import Directory, largest, require_no_lost_plane
from cytotriage.slides.formats.tiff_tags import BARCODE_TAGS, MACRO_MAGNIFICATION, Tag
from cytotriage.slides.limits import MAX_SEGMENTS, require_at_most
from cytotriage.slides.photographs import Photograph, read_whole
from cytotriage.slides.refusals import corrupt, unsupported
from cytotriage.slides.slide import Label
from cytotriage.slides.source import CHUNK_BYTES, Integers, SlideBytes

_JPEG, _JPEG_XR = 7, 22610  # TIFF's compression codes
_FIRST_16_BIT_CAPTURE_MODE = 6
_USUAL_HEADER_BYTES, _MAX_HEADER_BYTES = 1 << 10, 64 << 10
# One coded byte and a marker.
_LEAST_SEGMENT_BYTES = 3


def read_ndpi_layout(directories: Sequence[Directory]) -> SlideLayout:
    scans = [directory for directory in directories if _is_scan(directory)]
    if not scans:
        raise corrupt("it holds no scanned image")
    images, segment_count = [], 0
    for scan in scans:
        if scan.integer(Tag.CAPTURE_MODE) >= _FIRST_16_BIT_CAPTURE_MODE:
            raise unsupported("16-bit pixels")
        level = _read_level(scan)
        segment_count += level.grid.count
        require_at_most(segment_count, MAX_SEGMENTS, "segments")
        images.append((scan.integer(Tag.Z_OFFSET_NM) / 1000, level))
    require_no_lost_plane(directories)
    full = largest(scans)
    return SlideLayout(
        "ndpi",
        full.data,
        images,
        full.mpp,
        centre_offset_nm=_centre_offset_nm(full),
        icc_profile=full.raw(Tag.ICC_PROFILE) or None,
        read_label=partial(_read_label, directories),
        find_label_photograph=partial(_find_macro, directories),
        directories=scans,
        is_one_area=require_one_area([*map(_footprint, scans)]),
    )


def _centre_offset_nm(scan: Directory) -> tuple[int, int] | None:
    return (scan.integer(Tag.X_OFFSET_NM), scan.integer(Tag.Y_OFFSET_NM)) if Tag.X_OFFSET_NM in scan.fields else None


def _footprint(scan: Directory) -> Footprint:
    centre_nm = _centre_offset_nm(scan)
    return Footprint(scan.size_px, scan.mpp, (centre_nm[0] / 1000, centre_nm[1] / 1000) if centre_nm else None)


def _read_label(directories: Sequence[Directory]) -> Label:
    def texts(tags: Sequence[Tag]) -> tuple[str, ...]:
        return tuple(sorted({directory.text(tag) for directory in directories for tag in tags} - {""}))

    return Label(texts(BARCODE_TAGS), texts([Tag.REFERENCE]))


def _find_macro(directories: Sequence[Directory]) -> Photograph | None:
    macro = next((each for each in directories if MACRO_MAGNIFICATION in each.numbers(Tag.MAGNIFICATION)), None)
    if macro is None:
        return None
    return Photograph(macro.size_px, lambda: read_whole(_read_level(macro)), is_hamamatsu_macro=True)


def _is_scan(directory: Directory) -> bool:
    """Returns False for the macro image and the map of scanned areas, whose magnifications are -1 and -2."""
    return directory.numbers(Tag.MAGNIFICATION).tolist() not in ([-1], [-2])


def _read_level(directory: Directory) -> SegmentLevel:
    compression = directory.integer(Tag.COMPRESSION)
    if compression != _JPEG:
        raise unsupported("JPEG XR compression" if compression == _JPEG_XR else f"NDPI compression {compression}")
    data, (width_px, height_px) = directory.data, directory.size_px
    (offset,), (length,) = (numbers.tolist() for numbers in directory.segments)
    header = read_jpeg_header(data, offset, length)

    segment_width_px = header.restart_interval * header.mcu_width_px
    is_segmented = segment_width_px and divide_up(width_px, header.mcu_width_px) % header.restart_interval == 0
    # Scanners round the size of a small, unsegmented level one way in TIFF and another in JPEG. The JPEG is right.
    for side_px, jpeg_side_px in (width_px, header.width_px), (height_px, header.height_px):
        if side_px <= MAX_DECODABLE_SIDE_PX and abs(side_px - jpeg_side_px) > (0 if is_segmented else 1):
            raise corrupt("a level's JPEG differs in size from its directory")
    if not is_segmented:
        grid = SegmentGrid(header.width_px, header.height_px, header.width_px, header.height_px)
        return SegmentLevel(data, JpegTiles(grid), *directory.segments)

    grid = SegmentGrid(width_px, height_px, segment_width_px, header.mcu_height_px)
    starts = _listed_starts(directory)
    lengths = np.diff(starts, append=length)
    if len(starts) != grid.count or starts[0] != len(header.data) or lengths.min() < _LEAST_SEGMENT_BYTES:
        starts = _scan_for_starts(data, offset, len(header.data), length, grid.count)
        lengths = np.diff(starts, append=length)
    return SegmentLevel(data, JpegRestartSegments(grid, header), offset + starts, lengths)


def read_jpeg_header(data: SlideBytes, offset: int, length: int) -> JpegHeader:
    for header_bytes in _USUAL_HEADER_BYTES, _MAX_HEADER_BYTES:
        with suppress(ValueError):
            return JpegHeader.parse(data.read_at(offset, min(length, header_bytes)))
    raise corrupt("a level's JPEG header is unreadable")


def _listed_starts(directory: Directory) -> Integers:
    """Returns the listed segment offsets. Not every file has their high 32 bits, so each step back is a carry."""
    low = directory.integers(Tag.MCU_STARTS)
    return low + (np.cumsum(np.diff(low, prepend=0) < 0) << 32)


def _scan_for_starts(data: SlideBytes, offset: int, header_length: int, length: int, count: int) -> Integers:
    """Finds the segments by their restart markers, for a file whose list of offsets is missing or wrong."""
    starts, found = [np.array([header_length])], 1
    for position in range(header_length, length, CHUNK_BYTES):
        # One byte more, for a marker that straddles two chunks.
        chunk = data.read_at(offset + position, min(CHUNK_BYTES + 1, length - position))
        markers = find_markers(chunk)
        codes = np.frombuffer(chunk, np.uint8)[markers + 1]
        starts.append(position + 2 + markers[(codes >= FIRST_RESTART) & (codes < FIRST_RESTART + RESTART_CYCLE)])
        found += len(starts[-1])
        if found > count:
            break
    if found != count:
        raise corrupt("a level's restart markers do not match its size, and its list of them is missing or wrong")
    return np.concatenate(starts)
