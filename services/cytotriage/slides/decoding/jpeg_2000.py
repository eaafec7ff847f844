"""Decodes JPEG 2000 tiles (ITU-T T.800), at full or half size."""

import struct
from collections.abc import Callable, Sequence

import numpy as np

from cytotriage.common.arrays import Mask, Rgb
from cytotriage.slides.decoding.codecs import ZEROED_SECTOR, Chunk, Codec, as_rgb, fitting_reductions, require_tile_size
from cytotriage.slides.decoding.grid import Block, SegmentGrid, divide_up
from cytotriage.slides.decoding.jpeg import END_OF_IMAGE, segment_at
from cytotriage.slides.source import Integers

START_OF_CODESTREAM, START_OF_DATA = b"\xff\x4f", b"\xff\x93"
_START = START_OF_CODESTREAM + b"\xff\x51"
_JP2_FILE_START = b"\0\0"
# From the codestream's start: the image's corners, its own tiles' size and origin, and its components (A.5.1).
_SIZES = struct.Struct(">8s8IH")
_CHROMA_STEP_POSITION = _SIZES.size + 4
_MAX_INNER_TILES = 4096
# A coding style's flags, order of packets, layers and resolutions below the finest (A.6.1).
_CODING_STYLE, _STYLE = 0x52, struct.Struct(">4xBBHxB")
_OTHER_STYLES = (0x53, 0x5F)
_BY_LAYER, _BY_RESOLUTION = 0, (1, 2)
# The half-size wavelet image is centred on the even pixels. This cubic filter shifts it by half a full-size pixel,
# so that it lines up with an image made by averaging pairs of pixels.
_RECENTRING = np.array([0, -0.105, 0.879, 0.261, -0.035], np.float32)


class Jpeg2000Tiles(Codec):
    """Decodes JPEG 2000. The decoder accepts almost any bytes, so only markers and runs of zeros show damage."""

    checking_reduction = 1

    def __init__(self, grid: SegmentGrid, *, coded_as_ycbcr: bool = False) -> None:
        super().__init__(grid)
        self.coded_as_ycbcr = coded_as_ycbcr
        self.reductions = fitting_reductions(grid, (1, 2))

    def decode(self, segments: Sequence[bytes], block: Block, reduction: int, buffer: Rgb) -> Rgb:
        (tile,) = segments
        if END_OF_IMAGE not in tile[-3:] or ZEROED_SECTOR in tile:
            raise ValueError("an incomplete JPEG 2000 stream")
        try:
            self._check_header_sizes(tile, block)
            if reduction == 1:
                return self._decode(tile)
            import cv2  # imported here, because the scanner's PC checks tiles and has no OpenCV

            if halved := _without_finest_resolution(tile):
                return cv2.sepFilter2D(
                    self._decode(halved), -1, _RECENTRING, _RECENTRING, borderType=cv2.BORDER_REPLICATE
                )
            pixels = self._decode(tile)
            return cv2.resize(
                pixels, [divide_up(side, 2) for side in pixels.shape[1::-1]], interpolation=cv2.INTER_AREA
            )
        except (struct.error, RuntimeError) as error:
            raise ValueError("an undecodable JPEG 2000 stream") from error

    def blurs_colour(self, read_segment: Callable[[], bytes]) -> bool:
        tile = read_segment()
        steps_at = tile.find(_START) + _CHROMA_STEP_POSITION
        return tile[steps_at : steps_at + 2] != b"\1\1"

    def suspects(self, chunk: Chunk, indices: Integers) -> Mask:
        framed = chunk.is_framed(START_OF_CODESTREAM) | chunk.is_framed(_JP2_FILE_START)
        suspect: Mask = ~framed | chunk.has_zero_run()
        suspect[0] = True
        return suspect

    def _check_header_sizes(self, tile: bytes, block: Block) -> None:
        """Checks the header's sizes, since the decoder would allocate all the memory that they ask for."""
        _, right, bottom, left, top, across, down, *_, components = _SIZES.unpack_from(tile, tile.index(_START))
        require_tile_size(self.grid, block, right - left, bottom - top)
        if components > 3 or (right - left) * (bottom - top) > _MAX_INNER_TILES * across * down:
            raise ValueError("a JPEG 2000 header that makes no sense")

    def _decode(self, stream: bytes) -> Rgb:
        import imagecodecs

        pixels = as_rgb(imagecodecs.jpeg2k_decode(stream))
        # imagecodecs converts to RGB by itself where chroma is subsampled, or a JP2 box names the colour space.
        if self.coded_as_ycbcr and stream.startswith(_START) and stream[_CHROMA_STEP_POSITION] == 1:
            return _from_ycbcr(pixels)
        return pixels


def _without_finest_resolution(stream: bytes) -> bytes | None:
    """Returns the stream at half size, which decodes up to twice as fast. imagecodecs has no option for that.

    The header is rewritten to declare one resolution fewer, so the decoder ignores the last packets. Returns None
    unless those packets belong to the finest resolution.
    """
    if not stream.startswith(_START):
        return None
    head, right, bottom, left, top, across, down, *origin, components = _SIZES.unpack_from(stream)
    position, styles = len(START_OF_CODESTREAM), []
    while not stream.startswith(START_OF_DATA, position):
        segment = segment_at(stream, position)
        if segment[1] in (_CODING_STYLE, *_OTHER_STYLES):
            styles.append((position, segment))
        position += len(segment)
    if (
        left
        or top
        or any(origin)
        or across < right
        or down < bottom
        or [each[1] for _, each in styles] != [_CODING_STYLE]
    ):
        return None
    ((position, style),) = styles
    flags, order, layers, lower_resolutions = _STYLE.unpack_from(style)
    if not lower_resolutions or not (order in _BY_RESOLUTION or (order, layers) == (_BY_LAYER, 1)):
        return None
    # If the lowest flag is set, the segment ends with one precinct size for each resolution.
    fewer = bytearray(style[: len(style) - (flags & 1)])
    fewer[2:4], fewer[_STYLE.size - 1] = (len(fewer) - 2).to_bytes(2), lower_resolutions - 1
    half_px = divide_up(right, 2), divide_up(bottom, 2)
    sizes = _SIZES.pack(head, *half_px, 0, 0, *half_px, 0, 0, components)
    return b"".join([sizes, stream[_SIZES.size : position], fewer, stream[position + len(style) :]])


def _from_ycbcr(pixels: Rgb) -> Rgb:
    """Converts YCbCr to RGB by ITU-T T.871. It uses NumPy, because it runs on the scanner's PC, which has no OpenCV."""
    weights = np.array([[1, 1, 1], [0, -0.344136, 1.772], [1.402, -0.714136, 0]], np.float32)
    planes = weights.T @ pixels.reshape(-1, 3).T + (0.5 - 128 * weights[1:].sum(axis=0))[:, None]
    converted: Rgb = np.dstack([*planes.clip(0, 255).astype(np.uint8)]).reshape(pixels.shape)
    return converted
