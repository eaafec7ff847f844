"""De-identifies a tile's compressed stream: drops comments, application segments and any bytes after its end."""

import re
import struct

from cytotriage.common.errors import Refusal, RefusedError
from cytotriage.slides.decoding.jpeg import ADOBE_MARKER, END_OF_IMAGE, START_OF_IMAGE, START_OF_SCAN, segment_at
from cytotriage.slides.decoding.jpeg_2000 import START_OF_CODESTREAM, START_OF_DATA

END_OF_CODED_DATA = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")

# ITU-T T.81, table B.1: Huffman-coded frames, Huffman and quantisation tables, and the restart interval.
_JPEG_KEPT = frozenset({0xC0, 0xC1, 0xC2, 0xC4, 0xDB, 0xDD})
_JPEG_DROPPED = frozenset({*range(0xE0, 0xF0), 0xFE})
# This and Adobe's marker tell a decoder the colour space, so they are written afresh.
_JFIF = b"\xff\xe0\x00\x10JFIF\x00\x01\x01\x00\x00\x01\x00\x01\x00\x00"


# ITU-T T.800, table A.2. Kept: sizes, coding styles, quantisation, regions, progressions and packet headers.
_JPEG_2000_KEPT = frozenset({0x50, 0x51, 0x52, 0x53, 0x5C, 0x5D, 0x5E, 0x5F, 0x60, 0x61})
# Comments; and optional lists of lengths and of the components' registration, which decoding does not use.
_JPEG_2000_DROPPED = frozenset({0x55, 0x57, 0x58, 0x63, 0x64})
_START_OF_TILE = b"\xff\x90\x00\x0a"
_TILE_HEAD = struct.Struct(">4sHI2s")


def cannot_deidentify(feature: str) -> RefusedError:
    message = f"The slide uses {feature}, from which no copy is known to be free of identifiers."
    return RefusedError(Refusal.UNSUPPORTED, f"{message} Scan it as NDPI or SVS.")


def deidentify_jpeg(stream: bytes) -> bytes:
    """Returns a JPEG, or its tables or header alone, without metadata. Raises ValueError if it is damaged."""
    if not stream.startswith(START_OF_IMAGE):
        raise ValueError("no JPEG start marker")
    kept, position = [START_OF_IMAGE], len(START_OF_IMAGE)
    while position < len(stream) and not stream.startswith(END_OF_IMAGE, position):
        if stream.startswith(b"\xff\xff", position):  # padding
            position += 1
            continue
        segment = segment_at(stream, position)
        marker, content = segment[1], segment[4:]
        if marker == START_OF_SCAN:
            found = END_OF_CODED_DATA.search(stream, position + len(segment))
            kept.append(segment := stream[position : found.start() if found else None])
        elif marker in _JPEG_KEPT:
            kept.append(segment)
        elif marker == _JFIF[1] and content.startswith(b"JFIF\0") and len(segment) >= len(_JFIF):
            kept.append(_JFIF)
        elif marker == ADOBE_MARKER[1] and content.startswith(b"Adobe") and len(segment) > len(ADOBE_MARKER):
            kept += ADOBE_MARKER, segment[len(ADOBE_MARKER) :][:1]
        elif marker not in _JPEG_DROPPED:
            raise cannot_deidentify(f"the JPEG marker FF{marker:02X}")
        position += len(segment)
    return b"".join([*kept, stream[position : position + len(END_OF_IMAGE)]])


def deidentify_jpeg_2000(stream: bytes) -> bytes:
    """Returns a JPEG 2000 codestream without metadata. Raises ValueError if it is damaged."""
    if stream.startswith(b"jP", 4):
        raise cannot_deidentify("JPEG 2000 tiles that are wrapped as JP2 files")
    if not stream.startswith(START_OF_CODESTREAM):
        raise ValueError("no JPEG 2000 start marker")
    header, position = _jpeg_2000_header(stream, len(START_OF_CODESTREAM), _START_OF_TILE)
    kept = [START_OF_CODESTREAM, header]
    while stream.startswith(_START_OF_TILE, position) and position + _TILE_HEAD.size < len(stream):
        _, index, length, part = _TILE_HEAD.unpack_from(stream, position)
        header, start = _jpeg_2000_header(stream, position + _TILE_HEAD.size, START_OF_DATA)
        position = position + length if length else stream.index(END_OF_IMAGE, start)
        if position <= start:
            raise ValueError("a tile-part ends within its header")
        content = header + stream[start:position]
        kept += _TILE_HEAD.pack(_START_OF_TILE, index, _TILE_HEAD.size + len(content), part), content
    if not stream.startswith(END_OF_IMAGE, position):
        raise ValueError("no JPEG 2000 end marker")
    return b"".join([*kept, END_OF_IMAGE])


def _jpeg_2000_header(stream: bytes, position: int, until: bytes) -> tuple[bytes, int]:
    kept = []
    while not stream.startswith(until, position):
        segment = segment_at(stream, position)
        if segment[1] in _JPEG_2000_KEPT:
            kept.append(segment)
        elif segment[1] not in _JPEG_2000_DROPPED:
            raise cannot_deidentify(f"the JPEG 2000 marker FF{segment[1]:02X}")
        position += len(segment)
    return b"".join(kept), position
