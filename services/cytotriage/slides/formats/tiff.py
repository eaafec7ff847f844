"""Reads Aperio SVS, OME-TIFF and plain TIFF, tiled or in strips."""

import logging
import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial
from typing import IO, cast

import numpy as np
import tifffile
from tifffile import COMPRESSION, PHOTOMETRIC, PLANARCONFIG

from cytotriage.common.arrays import Rgb
from cytotriage.slides.decoding.codecs import Codec, JpegTiles, OtherTiles
from cytotriage.slides.decoding.grid import SegmentGrid
from cytotriage.slides.decoding.jpeg_2000 import Jpeg2000Tiles
from cytotriage.slides.decoding.segment_level import LOST, SegmentLevel, SeparateColoursLevel
from cytotriage.slides.decoding.segmented_slide import SlideLayout
from cytotriage.slides.formats.ome import OmeImage, is_ome, parse_ome
from cytotriage.slides.formats.pyramid import StoredLevel
from cytotriage.slides.formats.tiff_directories import (
    Directory,
    largest,
    require_no_lost_plane,
    require_no_overlap,
    with_children,
)
from cytotriage.slides.formats.tiff_tags import APERIO_SUBFILE_TYPES, Tag
from cytotriage.slides.limits import MAX_PLANES, require_at_most
from cytotriage.slides.photographs import Photograph, is_photograph, read_whole
from cytotriage.slides.refusals import corrupt, several_images, truncated, unsupported
from cytotriage.slides.scaling import level_downsample
from cytotriage.slides.slide import Box, Label
from cytotriage.slides.source import MetadataStream, SlideBytes

# tifffile's messages quote header fields. The faults that matter are refused here with messages of our own.
logging.getLogger("tifffile").disabled = True

_APERIO_MPP = re.compile(rb"\|\s*MPP\s*=\s*(\d*[.,]?\d+(?:[eE][-+]?\d+)?)")
_APERIO_BARCODE = re.compile(r"\|\s*Barcode\s*=\s*([^|\s][^|]*)")
# De-identification tools unlink the label and the macro image, and leave their bytes behind.
_UNLINKED_LABEL_BYTES = 4 << 20
JPEG_2000 = (
    COMPRESSION.APERIO_JP2000_YCBC,
    COMPRESSION.JPEG_2000_LOSSY,
    COMPRESSION.APERIO_JP2000_RGB,
    COMPRESSION.JPEG2000,
)
_CHECKSUMMED = (COMPRESSION.ADOBE_DEFLATE, COMPRESSION.DEFLATE, COMPRESSION.PNG)
_UNCHECKED = (
    COMPRESSION.LZW,
    COMPRESSION.PACKBITS,
    COMPRESSION.LZMA,
    COMPRESSION.ZSTD,
    COMPRESSION.WEBP,
    COMPRESSION.JPEGXL,
)


def read_tiff_layout(directories: Sequence[Directory]) -> SlideLayout:
    description = directories[0].description
    full = largest([directory for directory in directories if directory.is_tiled] or directories)
    _require_rgb(full)
    if is_ome(description):
        ome = parse_ome(description)
        name, mpp, pyramids = "ome-tiff", ome.mpp or full.mpp, _ome_pyramids(directories, ome)
        unnamed = [each for each in directories if each.size_px not in (ome.size_px, *ome.photograph_sizes_px)]
        unused = _other_images(unnamed, full)
    else:
        is_aperio = description.startswith(b"Aperio")
        # Aperio's second image is its thumbnail.
        listed = [each for index, each in enumerate(directories) if not (is_aperio and index == 1) or each.is_tiled]
        others = _other_images(listed, full)
        unused = [each for each in others if full.is_tiled and not each.is_tiled]
        levels = [each for each in others if each.is_tiled or not full.is_tiled]
        planes = [each for each in directories if each.size_px == full.size_px]
        name, mpp, pyramids = "tiff", full.mpp, _plain_pyramids([*planes, *levels])
        if is_aperio:
            stated = [float(number.replace(b",", b".")) for number in _APERIO_MPP.findall(description)]
            name, mpp = "svs", (stated[0], stated[0]) if stated else mpp

    images = _read_images(full.data, pyramids)
    require_no_lost_plane(directories, _UNLINKED_LABEL_BYTES)
    scans = [directory for _, pyramid in pyramids for directory in pyramid]
    if any(scan.integer(Tag.COMPRESSION, COMPRESSION.NONE) == COMPRESSION.NONE for scan in scans):
        require_no_overlap(directories)

    def read_label() -> Label:
        return Label(tuple(_APERIO_BARCODE.findall(directories[0].text(Tag.DESCRIPTION))) if name == "svs" else ())

    return SlideLayout(
        name,
        full.data,
        images,
        mpp,
        icc_profile=full.raw(Tag.ICC_PROFILE) or None,
        read_label=read_label,
        find_label_photograph=partial(_find_aperio_label, directories if name == "svs" else []),
        directories=scans,
        is_one_area=all(_is_aperio_level(scan, full) for scan in scans),
        unused_images=[level for _, level in _read_images(full.data, [(0, unused)])] if unused else [],
    )


def _read_images(data: SlideBytes, pyramids: list[tuple[float, list[Directory]]]) -> list[tuple[float, StoredLevel]]:
    images = []
    with MetadataStream(data, 0, data.size) as stream:
        # The flags stop tifffile from loading all pages by other formats' rules.
        file = tifffile.TiffFile(cast(IO[bytes], stream), is_ndpi=False, is_lsm=False, is_scanimage=False)
        for z_um, pyramid in pyramids:
            for directory in pyramid:
                file.filehandle.seek(directory.offset)
                layers = _read_layers(directory, tifffile.TiffPage(file, 0))
                images += [(z_um + depth, level) for depth, level in enumerate(layers)]
    return images


def _find_aperio_label(directories: Sequence[Directory]) -> Photograph | None:
    """Finds the label, or else the macro image. Some files mark them only by a subfile type that thumbnails share."""
    found = (
        directory
        for kind, subfile_type in APERIO_SUBFILE_TYPES.items()
        for index, directory in enumerate(directories)
        if directory.text(Tag.DESCRIPTION).partition("\n")[2].startswith(kind)
        or (index > 1 and not directory.is_tiled and directory.integer(Tag.SUBFILE_TYPE) == subfile_type)
    )
    if (label := next(found, None)) is None:
        return None
    return Photograph(label.size_px, lambda: read_whole(_read_images(label.data, [(0, [label])])[0][1]))


def _ome_pyramids(directories: Sequence[Directory], ome: OmeImage) -> list[tuple[float, list[Directory]]]:
    planes = [(index, directory) for index, directory in enumerate(directories) if directory.size_px == ome.size_px]
    if len(planes) < len(ome.planes_z_um):
        raise truncated(
            f"it holds {len(planes)} of its {len(ome.planes_z_um)} focal planes (others must not be in other files)"
        )
    if len(planes) > len(ome.planes_z_um):
        raise several_images()
    return [
        (ome.planes_z_um[ome.plane_of_directory.get(index, order)], with_children([directory]))
        for order, (index, directory) in enumerate(planes)
    ]


def _plain_pyramids(scans: Sequence[Directory]) -> list[tuple[float, list[Directory]]]:
    """Puts the nth image of each size in the nth plane. No depths are stated, so planes are put 1 µm apart."""
    planes: defaultdict[int, list[Directory]] = defaultdict(list)
    seen: Counter[tuple[int, int]] = Counter()
    for directory in scans:
        planes[seen[directory.size_px]] += with_children([directory])
        seen[directory.size_px] += 1
    if len(set(seen.values())) > 1:
        raise corrupt("its focal planes differ in their pyramid levels, so one may be missing")
    return [(float(index), pyramid) for index, pyramid in planes.items()]


def _other_images(directories: Sequence[Directory], full: Directory) -> list[Directory]:
    """Returns the images that are neither planes nor photographs. Each must have the shape of a reduced copy."""
    others = [each for each in directories if each.size_px != full.size_px and not is_photograph(each, full)]
    for each in others:
        is_larger = math.prod(each.size_px) > math.prod(full.size_px)
        if is_larger or _downsample(each, full) is None:
            raise several_images()
    return others


def _is_aperio_level(directory: Directory, full: Directory) -> bool:
    """Returns whether Aperio's software wrote this level. It writes one area a file, shrunk by powers of two."""
    downsample = _downsample(directory, full)
    is_power_of_two = downsample is not None and math.log2(downsample).is_integer()
    return is_power_of_two and directory.description.startswith(b"Aperio")


def _downsample(directory: Directory, full: Directory) -> float | None:
    return level_downsample(Box(0, 0, *full.size_px), Box(0, 0, *directory.size_px))


def _require_rgb(directory: Directory) -> None:
    if (bits := directory.integer(Tag.BITS_PER_SAMPLE, 1)) != 8:
        raise unsupported(f"{bits}-bit pixels")
    if (samples := directory.integer(Tag.SAMPLES_PER_PIXEL, 1)) != 3:
        raise unsupported("greyscale or separate channels" if samples == 1 else f"{samples} channels")


def _read_layers(directory: Directory, page: tifffile.TiffPage) -> Sequence[StoredLevel]:
    """Returns one level for each plane in the directory. Aperio can stack planes as the layers of one image."""
    _require_rgb(directory)
    if page.tiledepth != 1:
        raise unsupported("tiles that span several focal planes")
    require_at_most(page.imagedepth, MAX_PLANES, "focal planes")
    segment_px = (page.tilewidth, page.tilelength) if page.is_tiled else (page.imagewidth, page.rowsperstrip)
    codec = _choose_codec(SegmentGrid(*directory.size_px, *map(int, segment_px)), page)
    offsets, lengths = directory.segments
    # An empty tile has neither an offset nor a length. One without the other is a zeroed table.
    lengths = np.where((offsets == 0) != (lengths == 0), LOST, lengths)
    colours = 3 if page.planarconfig == PLANARCONFIG.SEPARATE else 1
    count = colours * page.imagedepth
    tables = zip(np.split(offsets, count), np.split(lengths, count), strict=True)
    parts = [SegmentLevel(directory.data, codec, *table) for table in tables]
    if colours == 1:
        return parts
    return [SeparateColoursLevel(parts[depth :: page.imagedepth]) for depth in range(page.imagedepth)]


def _choose_codec(grid: SegmentGrid, page: tifffile.TiffPage) -> Codec:
    is_rgb = page.photometric == PHOTOMETRIC.RGB
    if is_rgb or (page.photometric == PHOTOMETRIC.YCBCR and page.planarconfig == PLANARCONFIG.CONTIG):
        if page.compression == COMPRESSION.JPEG:
            return JpegTiles(grid, tables=page.jpegtables, coded_as_rgb=is_rgb)
        if page.compression in JPEG_2000:
            return Jpeg2000Tiles(grid, coded_as_ycbcr=page.compression == COMPRESSION.APERIO_JP2000_YCBC)
    if page.compression in (COMPRESSION.JPEGXR, COMPRESSION.JPEGXR_NDPI):
        raise unsupported("JPEG XR compression")
    if not is_rgb:
        raise unsupported(f"TIFF colour space {int(page.photometric)}")
    if page.compression not in (COMPRESSION.NONE, *_CHECKSUMMED, *_UNCHECKED):
        raise unsupported(f"TIFF compression {int(page.compression)}")
    decode_segment = page.decode

    def decode(segment: bytes, index: int) -> Rgb:
        pixels: Rgb = np.asarray(decode_segment(segment, index)[0])[0]
        return pixels

    return OtherTiles(
        grid, decode, compressed=page.compression != COMPRESSION.NONE, checksummed=page.compression in _CHECKSUMMED
    )
