"""Decoders for segments (tiles, strips or restart intervals), each with a cheap test for likely damage."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import numpy as np
import simplejpeg

from cytotriage.common.arrays import Mask, Rgb
from cytotriage.slides.decoding.grid import Block, SegmentGrid, column_runs, divide_up, row_runs
from cytotriage.slides.decoding.jpeg import (
    ADOBE_MARKER,
    BLOCK_PX,
    END_OF_IMAGE,
    FIRST_RESTART,
    MAX_DECODABLE_SIDE_PX,
    MAX_RESTART_INTERVAL,
    RESTART_CYCLE,
    START_OF_IMAGE,
    JpegHeader,
    join_intervals,
)
from cytotriage.slides.source import Integers

# How many pixels are decoded at once: few enough to stay in the processor's cache, enough to hide a call's cost.
JOINED_PIXELS = 1 << 20
_DCT_REDUCTIONS = (1, 2, 4, 8)
# Decoded at half size or less, these take no colour from the rows above or below, so stacking tiles changes no pixel.
_STACKABLE_SAMPLINGS = ("444", "422", "420", "Gray")
# An Adobe marker with transform 0 tells libjpeg that the components are R, G and B, unless a JFIF marker says not.
_CODED_AS_RGB = ADOBE_MARKER + b"\0"
# libjpeg accepts a zeroed quantisation table in silence, and gives flat grey.
_ZERO_QUANTISER = re.compile(rb"\xff\xdb..[\x00-\x03][^\x00]{0,63}\x00", re.DOTALL)
_JPEG_TABLES_WITHIN_BYTES = 512
# Longer than the code of one block, so such a run of zeros does not occur by chance.
_ZEROED_BLOCKS = bytes(32)
ZEROED_SECTOR = bytes(512)


class Chunk:
    """Consecutive bytes of a file, with the ranges of the whole segments among them."""

    def __init__(self, data: bytes, starts: Integers, ends: Integers) -> None:
        self._data = data
        self._bytes = np.frombuffer(data, np.uint8)
        self.starts, self.ends = starts, ends

    def pair_at(self, positions: Integers) -> Integers:
        """Returns the big-endian 16-bit number at each position."""
        high, low = (self._bytes.take(positions + step, mode="clip").astype(np.int64) for step in (0, 1))
        return high << 8 | low

    def is_framed(self, start_marker: bytes) -> Mask:
        """Whether each segment has its start and end markers. DICOM may add a byte, to make the length even."""
        end = int.from_bytes(END_OF_IMAGE)
        ends_well: Mask = (self.pair_at(self.ends - 2) == end) | (self.pair_at(self.ends - 3) == end)
        starts_well: Mask = self.pair_at(self.starts) == int.from_bytes(start_marker)
        return starts_well & ends_well

    def count_markers(self) -> Integers:
        return self._count_per_segment(find_markers(self._data))

    def has_zero_run(self) -> Mask:
        """Flags segments with a run of zeros: always from 23 bytes, never under 16, which Huffman tables can hold."""
        is_zero = np.frombuffer(self._data, np.uint64, len(self._data) // 8) == 0
        return self._count_per_segment(np.flatnonzero(is_zero[:-1] & is_zero[1:]) * 8) > 0

    def _count_per_segment(self, positions: Integers) -> Integers:
        return np.searchsorted(positions, self.ends) - np.searchsorted(positions, self.starts)


def find_markers(data: bytes) -> Integers:
    """Returns the position of every 0xFF that is not followed by a stuffed zero."""
    values = np.frombuffer(data, np.uint8)
    positions = np.flatnonzero(values[:-1] == 0xFF)
    return positions.compress(values[positions + 1])


class Codec(ABC):
    reductions: Sequence[int] = (1,)
    decodes_in_place = False
    """Whether `decode` leaves exactly the block's pixels in its buffer."""

    def __init__(self, grid: SegmentGrid) -> None:
        self.grid = grid

    @property
    def checking_reduction(self) -> int:
        """The reduction for damage checks: the cheapest that still reads every coded bit."""
        return max(self.reductions)

    def plan(self, needed: Mask, reduction: int) -> list[Block]:
        """Covers the needed segments with blocks that `decode` can take. `needed` holds whole rows of the grid."""
        return [Block(row, column) for row, column in np.argwhere(needed).tolist()]

    @abstractmethod
    def decode(self, segments: Sequence[bytes], block: Block, reduction: int, buffer: Rgb) -> Rgb:
        """Returns the block's pixels, possibly in `buffer`. Raises ValueError if they are damaged.

        It may also raise that for several segments that cannot be decoded together. They are then given one by one.
        """

    def suspects(self, chunk: Chunk, indices: Integers) -> Mask:
        """Flags the segments that may be damaged, and must be decoded to find out."""
        return np.ones(len(indices), bool)

    def blurs_colour(self, read_segment: Callable[[], bytes]) -> bool:
        """Returns whether colour is stored at a lower resolution than brightness."""
        return False


class JpegTiles(Codec):
    """Decodes tiles that are each a JPEG stream. Their tables may be stored once, in the container."""

    def __init__(self, grid: SegmentGrid, *, tables: bytes | None = None, coded_as_rgb: bool = False) -> None:
        super().__init__(grid)
        self._prefix = START_OF_IMAGE + _CODED_AS_RGB * coded_as_rgb + (tables or b"")[2:-2]
        self.reductions = fitting_reductions(grid, _DCT_REDUCTIONS)

    def plan(self, needed: Mask, reduction: int) -> list[Block]:
        if reduction == 1:
            return super().plan(needed, reduction)
        # A reduced tile is so quick to decode that a call for each would add a third to the time.
        tiles = JOINED_PIXELS * reduction**2 // self.grid.segment_pixels
        tiles = max(1, min(tiles, MAX_DECODABLE_SIDE_PX // self.grid.segment_height_px))
        return [block for run in row_runs(needed) for block in run.split(1, tiles)]

    def decode(self, segments: Sequence[bytes], block: Block, reduction: int, buffer: Rgb) -> Rgb:
        if len(segments) > 1:
            return self._decode_row(segments, reduction, buffer)
        (tile,) = segments
        if not tile.startswith(START_OF_IMAGE):
            raise ValueError("no JPEG start marker")
        stream = self._prefix + tile[2:]
        height_px, width_px, *_ = simplejpeg.decode_jpeg_header(stream)
        require_tile_size(self.grid, block, width_px, height_px)
        return _decode_jpeg(stream, width_px, height_px, reduction, buffer)

    def _decode_row(self, tiles: Sequence[bytes], reduction: int, buffer: Rgb) -> Rgb:
        """Decodes tiles that share a header as one JPEG, in which they are restart intervals one above the other."""
        header = JpegHeader.parse(self._prefix + tiles[0][2:])
        width_px, height_px = self.grid.segment_width_px, self.grid.segment_height_px
        mcus = (width_px // header.mcu_width_px) * (height_px // header.mcu_height_px)
        if (
            (header.width_px, header.height_px) != (width_px, height_px)
            or width_px % header.mcu_width_px
            or height_px % header.mcu_height_px
            or header.restart_interval
            or mcus > MAX_RESTART_INTERVAL
            or simplejpeg.decode_jpeg_header(self._prefix + tiles[0][2:])[3] not in _STACKABLE_SAMPLINGS
        ):
            raise ValueError("tiles that cannot be stacked")
        own_header = START_OF_IMAGE + header.data[len(self._prefix) :]
        # DICOM may add a byte, to make the length even.
        ends = [tile.rfind(END_OF_IMAGE, -3) for tile in tiles]
        if min(ends) < 0 or not all(tile.startswith(own_header) for tile in tiles):
            raise ValueError("tiles that are framed differently")
        intervals = [memoryview(tile)[len(own_header) : end] for tile, end in zip(tiles, ends, strict=True)]
        stream = join_intervals(header.restarting(mcus).sized(width_px, height_px * len(tiles)), intervals)
        stack = _decode_jpeg(stream, width_px, height_px * len(tiles), reduction, buffer)
        return np.concatenate(stack.reshape(len(tiles), -1, *stack.shape[1:]), axis=1)

    def is_rgb(self, tile: bytes) -> bool:
        """Returns whether the tile decodes as RGB. Its markers overrule the container, which is often wrong."""
        return bool(simplejpeg.decode_jpeg_header(self._prefix + tile[2:])[2] == "RGB")

    def blurs_colour(self, read_segment: Callable[[], bytes]) -> bool:
        try:
            return simplejpeg.decode_jpeg_header(self._prefix + read_segment()[2:])[3] not in ("444", "Gray")
        except ValueError:
            return True

    def suspects(self, chunk: Chunk, indices: Integers) -> Mask:
        # An encoder puts the same number of markers in every tile. One typical tile is decoded, to confirm that number.
        markers = chunk.count_markers()
        usual = np.argsort(markers)[len(markers) // 2]
        suspect: Mask = ~chunk.is_framed(START_OF_IMAGE) | (markers != markers[usual]) | chunk.has_zero_run()
        suspect[usual] = True
        return suspect


class JpegRestartSegments(Codec):
    """Decodes one JPEG that is cut at its restart markers. Any rectangle of segments makes a valid JPEG."""

    reductions = _DCT_REDUCTIONS
    decodes_in_place = True

    def __init__(self, grid: SegmentGrid, header: JpegHeader) -> None:
        super().__init__(grid)
        self._header = header
        # The second byte of the marker that ends each segment.
        cycle = np.arange(FIRST_RESTART, FIRST_RESTART + RESTART_CYCLE, dtype=np.uint8)
        codes = np.tile(cycle, divide_up(grid.count, RESTART_CYCLE))[: grid.count]
        self._closing_codes = codes.reshape(grid.rows, grid.columns)
        self._closing_codes[-1, -1] = END_OF_IMAGE[1]

    def plan(self, needed: Mask, reduction: int) -> list[Block]:
        whole_rows = needed.all() and self.grid.width_px <= MAX_DECODABLE_SIDE_PX
        blocks = []
        for run in [Block(0, 0, *needed.shape)] if whole_rows else column_runs(needed):
            rows = JOINED_PIXELS // (self.grid.segment_pixels * run.columns)
            blocks += run.split(max(1, min(rows, MAX_DECODABLE_SIDE_PX // self.grid.segment_height_px)), run.columns)
        return blocks

    def decode(self, segments: Sequence[bytes], block: Block, reduction: int, buffer: Rgb) -> Rgb:
        closing = b"".join([segment[-2:] for segment in segments])
        if (closing[::2], closing[1::2]) != (b"\xff" * len(segments), self._closing_codes[block.slices].tobytes()):
            raise ValueError("restart markers out of sequence")
        _, _, width_px, height_px = self.grid.box(block)
        intervals = [memoryview(segment)[:-2] for segment in segments]
        stream = join_intervals(self._header.sized(width_px, height_px), intervals)
        return _decode_jpeg(stream, width_px, height_px, reduction, buffer)

    def blurs_colour(self, read_segment: Callable[[], bytes]) -> bool:
        return max(self._header.mcu_width_px, self._header.mcu_height_px) > BLOCK_PX

    def suspects(self, chunk: Chunk, indices: Integers) -> Mask:
        ends_well = chunk.pair_at(chunk.ends - 2) == 0xFF00 + self._closing_codes.ravel()[indices].astype(int)
        suspect: Mask = ~ends_well | (chunk.count_markers() != 1) | chunk.has_zero_run()
        # Decoding one segment checks the header that all segments share.
        suspect[0] = True
        return suspect


def _decode_jpeg(stream: bytes, width_px: int, height_px: int, reduction: int, buffer: Rgb) -> Rgb:
    if _ZERO_QUANTISER.search(stream, 0, _JPEG_TABLES_WITHIN_BYTES):
        raise ValueError("zero in a quantisation table")
    if _ZEROED_BLOCKS in stream and _has_zeroed_data(stream):
        raise ValueError("zeroed data")
    least_width_px, least_height_px = (divide_up(side, reduction) * (reduction > 1) for side in (width_px, height_px))
    pixels: Rgb = simplejpeg.decode_jpeg(
        stream, min_width=least_width_px, min_height=least_height_px, buffer=buffer, strict=True
    )
    return pixels


def _has_zeroed_data(stream: bytes) -> bool:
    """Looks for zeroed data, which strict decoding misses: zeros often decode to the right number of blocks."""
    try:
        header = JpegHeader.parse(stream)
    except ValueError:
        # Progressive and arithmetic coding can hold zeros, and the decoder reports a broken header.
        return False
    return not header.zeros_code_flat_blocks and _ZEROED_BLOCKS in stream[len(header.data) : stream.rfind(END_OF_IMAGE)]


def fitting_reductions(grid: SegmentGrid, factors: Sequence[int]) -> list[int]:
    """Returns the reduction factors after which tiles still meet on whole pixels."""
    sides_px = grid.segment_width_px * (grid.columns > 1), grid.segment_height_px * (grid.rows > 1)
    return [factor for factor in factors if not any(side % factor for side in sides_px)]


def require_tile_size(grid: SegmentGrid, block: Block, width_px: int, height_px: int) -> None:
    """Checks a tile's size. Writers either pad the tiles at the image's edge or cut them short."""
    box = grid.box(block)
    if not (box.width <= width_px <= grid.segment_width_px and box.height <= height_px <= grid.segment_height_px):
        raise ValueError("a tile of the wrong size")


class OtherTiles(Codec):
    """Decodes any other compression with the container's decoder, which takes a segment's bytes and index."""

    def __init__(
        self, grid: SegmentGrid, decode: Callable[[bytes, int], Rgb], *, compressed: bool, checksummed: bool = False
    ) -> None:
        super().__init__(grid)
        self._decode = decode
        self._compressed, self._checksummed = compressed, checksummed

    def decode(self, segments: Sequence[bytes], block: Block, reduction: int, buffer: Rgb) -> Rgb:
        # Without a checksum, a decoder may take zeros for data.
        if self._compressed and not self._checksummed and ZEROED_SECTOR in segments[0]:
            raise ValueError("zeroed bytes")
        try:
            pixels = self._decode(segments[0], block.row * self.grid.columns + block.column)
        except Exception as error:  # Each compression library has its own errors.
            raise ValueError("an undecodable tile") from error
        pixels = as_rgb(pixels)
        require_tile_size(self.grid, block, pixels.shape[1], pixels.shape[0])
        box = self.grid.box(block)
        # Raw pixels have no structure to check, but a bright-field scan has no long run of pure black.
        if not self._compressed and ZEROED_SECTOR in pixels[: box.height, : box.width].tobytes():
            raise ValueError("zeroed pixels")
        return pixels


def as_rgb(pixels: Rgb) -> Rgb:
    """Returns a tile with three channels. A grey tile, one colour of a planar level, is repeated in all three."""
    if pixels.dtype != np.uint8 or pixels.shape[2:] not in ((), (1,), (3,)):
        raise ValueError("a tile that is not 8-bit RGB")
    return pixels if pixels.shape[2:] == (3,) else np.dstack([pixels] * 3)
