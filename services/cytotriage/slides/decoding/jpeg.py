"""The parts of the JPEG syntax (ITU-T T.81, annex B) that are needed to cut streams apart and join them."""

import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, cycle

START_OF_IMAGE = b"\xff\xd8"
END_OF_IMAGE = b"\xff\xd9"
FIRST_RESTART = 0xD0
RESTART_CYCLE = 8
BLOCK_PX = 8
MAX_DECODABLE_SIDE_PX = 65_500
MAX_STATED_SIDE_PX = MAX_RESTART_INTERVAL = 65_535
START_OF_SCAN = 0xDA
ADOBE_MARKER = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00"
"""Adobe's marker segment without its last byte, which names the colour transform."""

_SEQUENTIAL_FRAMES = (0xC0, 0xC1)
_HUFFMAN_TABLES = 0xC4
_END_OF_BLOCK = 0
_RESTART_INTERVAL = 0xDD
_RESTART_MARKERS = [bytes((0xFF, FIRST_RESTART + step)) for step in range(RESTART_CYCLE)]


@dataclass(frozen=True)
class JpegHeader:
    """A sequential JPEG's bytes up to its entropy-coded data."""

    data: bytes
    size_position: int
    scan_position: int
    width_px: int
    height_px: int
    mcu_width_px: int
    mcu_height_px: int
    restart_interval: int
    zeros_code_flat_blocks: bool
    """True if zero bits code a flat block, as with tables optimised for a blank image. Otherwise they are damage."""

    @classmethod
    def parse(cls, stream: bytes) -> "JpegHeader":
        """Raises ValueError unless `stream` begins with a whole header."""
        if not stream.startswith(START_OF_IMAGE):
            raise ValueError("no JPEG start marker")
        position, size_position, restart_interval = len(START_OF_IMAGE), 0, 0
        first_ac_symbols: set[int] = set()
        try:
            while stream[position] == 0xFF:
                marker, length = struct.unpack_from(">BH", stream, position + 1)
                end = position + 1 if marker == 0xFF else position + 2 + length  # any marker may be padded with 0xFF
                if marker in _SEQUENTIAL_FRAMES:
                    size_position = position + 5
                    height_px, width_px, components = struct.unpack_from(">HHB", stream, size_position)
                    sampling = stream[position + 11 : end : 3] if components > 1 else b"\x11"
                elif marker == _HUFFMAN_TABLES:
                    first_ac_symbols |= _first_ac_symbols(stream[position + 4 : end])
                elif marker == _RESTART_INTERVAL:
                    (restart_interval,) = struct.unpack_from(">H", stream, position + 4)
                elif marker == START_OF_SCAN and size_position and end <= len(stream):
                    mcu_width_px = BLOCK_PX * max(factors >> 4 or 1 for factors in sampling)
                    mcu_height_px = BLOCK_PX * max(factors & 15 or 1 for factors in sampling)
                    sizes_px = width_px, height_px, mcu_width_px, mcu_height_px
                    zeros_are_flat = first_ac_symbols == {_END_OF_BLOCK}
                    return cls(stream[:end], size_position, position, *sizes_px, restart_interval, zeros_are_flat)
                position = end
        except (IndexError, struct.error) as error:
            raise ValueError("incomplete JPEG header") from error
        raise ValueError("not a sequential JPEG")

    def sized(self, width_px: int, height_px: int) -> bytes:
        """Returns the header's bytes with another size. A side too long for the field is 0, as in NDPI."""
        sides = (side if side <= MAX_STATED_SIDE_PX else 0 for side in (height_px, width_px))
        return self.data[: self.size_position] + struct.pack(">HH", *sides) + self.data[self.size_position + 4 :]

    def restarting(self, interval_mcus: int) -> "JpegHeader":
        definition = struct.pack(">BBHH", 0xFF, _RESTART_INTERVAL, 4, interval_mcus)
        return self.parse(self.data[: self.scan_position] + definition + self.data[self.scan_position :])


def join_intervals(header: bytes, intervals: Sequence[memoryview]) -> bytes:
    """Returns the JPEG that has this header and these restart intervals, which are given without markers."""
    marked: Iterator[memoryview | bytes] = chain.from_iterable(zip(intervals[:-1], cycle(_RESTART_MARKERS)))
    return b"".join([header, *marked, intervals[-1], END_OF_IMAGE])


def _first_ac_symbols(tables: bytes) -> set[int]:
    """Returns each AC table's symbol whose code is all zeros. A table is its class, 16 counts, then its symbols."""
    symbols, position = set(), 0
    while position < len(tables):
        if tables[position] >> 4:
            symbols.add(tables[position + 17])
        position += 17 + sum(tables[position + 1 : position + 17])
    return symbols


def segment_at(stream: bytes, position: int) -> bytes:
    """Returns the JPEG or JPEG 2000 marker segment at `position`: its marker, length and content."""
    end = position + 2 + int.from_bytes(stream[position + 2 : position + 4])
    if not position + 4 <= end <= len(stream) or stream[position] != 0xFF:
        raise ValueError("a marker segment is missing or cut short")
    return stream[position:end]
