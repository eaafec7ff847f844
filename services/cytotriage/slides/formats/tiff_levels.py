"""Turns a TIFF's directories into levels that can be decoded, for every vendor's layout."""

import logging
from collections.abc import Sequence
from functools import cached_property
from typing import IO, cast

import numpy as np
import tifffile
from tifffile import COMPRESSION, PHOTOMETRIC, PLANARCONFIG

from cytotriage.common.arrays import Rgb
from cytotriage.slides.decoding.codecs import Codec, JpegTiles, OtherTiles
from cytotriage.slides.decoding.grid import Block, SegmentGrid
from cytotriage.slides.decoding.jpeg_2000 import Jpeg2000Tiles
from cytotriage.slides.decoding.segment_level import LOST, SegmentLevel, SeparateColoursLevel
from cytotriage.slides.decoding.tall_tiles import MIN_TALL_TILE_PX, TallTileLevel
from cytotriage.slides.formats.pyramid import StoredLevel
from cytotriage.slides.formats.tiff_directories import Directory, require_no_lost_plane, require_no_overlap
from cytotriage.slides.formats.tiff_tags import Tag
from cytotriage.slides.limits import MAX_PLANES, require_at_most
from cytotriage.slides.photographs import Photograph, read_whole
from cytotriage.slides.refusals import corrupt, unsupported
from cytotriage.slides.source import MetadataStream

# tifffile's messages quote header fields. The faults that matter are refused here with messages of our own.
logging.getLogger("tifffile").disabled = True

# De-identification tools unlink the label and the macro image, and leave their bytes behind.
_UNLINKED_LABEL_BYTES = 4 << 20
_COLOUR_TEST_TILES, _GLASS_PERCENTILE = 4, 90
_NEUTRAL_CHROMA, _MAX_GLASS_CHROMA, _MIN_GLASS_LUMA = 128, 20, 170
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


class TiffLevels:
    """Reads the levels of one file, whose full-resolution image is `full`."""

    def __init__(self, full: Directory) -> None:
        self._full = full

    def layers(self, directory: Directory, size_px: tuple[int, int] | None = None) -> Sequence[StoredLevel]:
        """Returns one level for each plane that the directory stacks. `size_px` cuts off the image's padding."""
        require_rgb(directory)
        parts, depth = self._parts(directory, size_px), directory.integer(Tag.IMAGE_DEPTH, 1)
        if len(parts) == depth:
            return parts
        return [SeparateColoursLevel(parts[layer::depth]) for layer in range(depth)]

    def from_channels(self, channels: Sequence[Directory]) -> StoredLevel:
        """Returns the level whose red, green and blue are a grey directory each."""
        parts = [part for channel in channels for part in self._parts(channel)]
        if len(parts) != 3 or len({part.grid for part in parts}) > 1:
            raise unsupported("colour channels that differ in their layout")
        return SeparateColoursLevel(parts)

    def photograph(self, directory: Directory) -> Photograph:
        return Photograph(directory.size_px, lambda: read_whole(self.layers(directory)[0]))

    def _parts(self, directory: Directory, size_px: tuple[int, int] | None = None) -> list[SegmentLevel]:
        is_ycbcr_33004 = directory.integer(Tag.COMPRESSION) == COMPRESSION.JPEG_2000_LOSSY and self._is_ycbcr
        is_tall = directory.size_px != self._full.size_px and directory.integer(Tag.TILE_HEIGHT) >= MIN_TALL_TILE_PX
        kind = TallTileLevel if is_tall else SegmentLevel
        return _read_parts(directory, size_px or directory.size_px, kind, is_ycbcr_33004=is_ycbcr_33004)

    @cached_property
    def _is_ycbcr(self) -> bool:
        """Tells libvips's compression 33004, which is YCbCr, from Bio-Formats', which is RGB.

        Their headers are alike. But glass is bright in all of R, G and B, and only in the first of Y, Cb and Cr.
        """
        level = _read_parts(self._full, self._full.size_px, SegmentLevel, is_ycbcr_33004=False)[0]
        for index in np.argsort(-level.lengths, axis=None, kind="stable")[:_COLOUR_TEST_TILES].tolist():
            (tile,) = level.cut([level.grid.box(Block(*divmod(index, level.grid.columns)))], 1)
            if tile.damaged is None:
                first = tile.pixels[..., 0]
                luma, *chroma = np.median(tile.pixels[first >= np.percentile(first, _GLASS_PERCENTILE)], axis=0)
                is_neutral = all(abs(value - _NEUTRAL_CHROMA) <= _MAX_GLASS_CHROMA for value in chroma)
                return bool(is_neutral and luma >= _MIN_GLASS_LUMA)
        return False


def require_rgb(directory: Directory) -> None:
    _require_8_bits(directory)
    if (samples := directory.integer(Tag.SAMPLES_PER_PIXEL, 1)) != 3:
        raise unsupported("greyscale or separate channels" if samples == 1 else f"{samples} channels")


def _require_8_bits(directory: Directory) -> None:
    if (bits := directory.integer(Tag.BITS_PER_SAMPLE, 1)) != 8:
        raise unsupported(f"{bits}-bit pixels")


def require_sound_tables(directories: Sequence[Directory], scans: Sequence[Directory]) -> None:
    """Refuses a file whose directories leave room for a lost plane, or whose uncompressed tiles overlap."""
    require_no_lost_plane(directories, _UNLINKED_LABEL_BYTES)
    if any(scan.integer(Tag.COMPRESSION, COMPRESSION.NONE) == COMPRESSION.NONE for scan in scans):
        require_no_overlap(directories)


def _read_parts(
    directory: Directory, size_px: tuple[int, int], kind: type[SegmentLevel], *, is_ycbcr_33004: bool
) -> list[SegmentLevel]:
    """Returns the directory's sets of segments: one for each layer, of each colour that is stored apart."""
    _require_8_bits(directory)
    with MetadataStream(directory.data, 0, directory.data.size) as stream:
        # The flags stop tifffile from loading all pages by other formats' rules.
        file = tifffile.TiffFile(
            cast(IO[bytes], stream), is_ndpi=False, is_lsm=False, is_scanimage=False, is_philips=False
        )
        file.filehandle.seek(directory.offset)
        page = tifffile.TiffPage(file, 0)
        if page.tiledepth != 1:
            raise unsupported("tiles that span several focal planes")
        require_at_most(page.imagedepth, MAX_PLANES, "focal planes")
        segment_px = (page.tilewidth, page.tilelength) if page.is_tiled else (page.imagewidth, page.rowsperstrip)
        stored = SegmentGrid(*directory.size_px, *map(int, segment_px))
        grid = SegmentGrid(*map(min, directory.size_px, size_px), *map(int, segment_px))
        codec = _choose_codec(grid, page, is_ycbcr_33004=is_ycbcr_33004)
    offsets, lengths = directory.segments
    # An empty tile has neither an offset nor a length. One without the other is a zeroed table.
    tables = np.array([offsets, np.where((offsets == 0) != (lengths == 0), LOST, lengths)])
    count = page.imagedepth * (page.samplesperpixel if page.planarconfig == PLANARCONFIG.SEPARATE else 1)
    if len(offsets) != count * stored.count:
        raise corrupt("its list of tiles does not match its size")
    tables = tables.reshape(2, count, stored.rows, stored.columns)[..., : grid.rows, : grid.columns]
    return [kind(directory.data, codec, *tables[:, part].reshape(2, -1)) for part in range(count)]


def _choose_codec(grid: SegmentGrid, page: tifffile.TiffPage, *, is_ycbcr_33004: bool) -> Codec:
    is_rgb = page.photometric in (PHOTOMETRIC.RGB, PHOTOMETRIC.MINISBLACK)
    if is_rgb or (page.photometric == PHOTOMETRIC.YCBCR and page.planarconfig == PLANARCONFIG.CONTIG):
        if page.compression == COMPRESSION.JPEG:
            return JpegTiles(grid, tables=page.jpegtables, coded_as_rgb=is_rgb)
        if page.compression in JPEG_2000:
            is_ycbcr = is_ycbcr_33004 or page.compression == COMPRESSION.APERIO_JP2000_YCBC
            return Jpeg2000Tiles(grid, coded_as_ycbcr=is_ycbcr)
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
