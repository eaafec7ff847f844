"""De-identifies an ICC profile (ICC.1:2010): keeps its colour tables, and drops its names, dates and private tags."""

import math
import struct

import numpy as np

from cytotriage.slides.colour import to_srgb
from cytotriage.slides.deidentification.streams import cannot_deidentify

_HEADER_BYTES = 128
# Version; class, colour space and connection space; signature; rendering intent and illuminant.
_HEADER_FIELDS = (slice(8, 10), slice(12, 24), slice(36, 40), slice(64, 80))
_TAG = struct.Struct(">4sII")
_KEPT = frozenset(b"rXYZ gXYZ bXYZ rTRC gTRC bTRC wtpt bkpt chad A2B0 A2B1 A2B2".split())
_CURVE_PARAMETERS = (1, 3, 4, 5, 7)
_MATRIX_BYTES = 48
_CHANNELS = 3
_NAME = "Scanner"


def deidentify_profile(profile: bytes | None) -> bytes | None:
    """Returns the profile without identifiers, or None if no viewer could apply it."""
    colours = np.indices((16, 16, 16), np.uint8).transpose(1, 2, 3, 0).reshape(64, 64, 3) * np.uint8(17)
    if not profile or (shown := to_srgb(colours, profile)) is colours:
        return None
    try:
        rebuilt = _rebuilt(profile)
    except (struct.error, IndexError, ValueError):
        rebuilt = None
    if not np.array_equal(to_srgb(colours, rebuilt), shown):
        raise cannot_deidentify("a colour profile with tables of an unknown kind")
    return rebuilt


def _rebuilt(profile: bytes) -> bytes:
    tags = _required_texts(is_version_2=profile[8] < 4)
    for index in range(struct.unpack_from(">I", profile, _HEADER_BYTES)[0]):
        name, offset, length = _TAG.unpack_from(profile, _HEADER_BYTES + 4 + index * _TAG.size)
        if name in _KEPT and name not in tags:
            tags[name] = _trimmed_tag(profile[offset : offset + length])
    table, contents = struct.pack(">I", len(tags)), b""
    start = _HEADER_BYTES + len(table) + len(tags) * _TAG.size
    for name, content in tags.items():
        table += _TAG.pack(name, start + len(contents), len(content))
        contents += _aligned(content)
    header = bytearray(struct.pack(">I", start + len(contents)).ljust(_HEADER_BYTES, b"\0"))
    for field in _HEADER_FIELDS:
        header[field] = profile[field]
    return bytes(header) + table + contents


def _required_texts(*, is_version_2: bool) -> dict[bytes, bytes]:
    if is_version_2:
        name = _NAME.encode() + b"\0"
        return {b"desc": struct.pack(">4s4xI", b"desc", len(name)) + name + bytes(78), b"cprt": b"text" + bytes(5)}
    name = _NAME.encode("utf-16-be")
    content = struct.pack(">4s4xII4sII", b"mluc", 1, 12, b"enUS", len(name), 28) + name
    return {b"desc": content, b"cprt": content}


def _trimmed_tag(tag: bytes) -> bytes:
    """Returns only the bytes that the tag's type defines, since a tag may be declared longer."""
    kind = tag[:4]
    if kind == b"mAB ":
        return _trimmed_stages(tag)
    if kind in (b"XYZ ", b"sf32"):
        length = 20 if kind == b"XYZ " else 44
    elif kind == b"curv":
        length = 12 + 2 * int.from_bytes(tag[8:12])
    elif kind == b"para":
        length = 12 + 4 * _CURVE_PARAMETERS[int.from_bytes(tag[8:10])]
    elif kind == b"mft1":
        length = 48 + _CHANNELS * (256 + tag[10] ** _CHANNELS + 256)
    elif kind == b"mft2":
        length = 52 + 2 * _CHANNELS * (sum(struct.unpack_from(">HH", tag, 48)) + tag[10] ** _CHANNELS)
    else:
        raise ValueError("a tag of another type")
    return kind + bytes(4) + tag[8:length]


def _trimmed_stages(tag: bytes) -> bytes:
    """Trims a lutAToB tag, which has up to five stages, each at an offset of its own."""

    def curves(rest: bytes) -> bytes:
        kept = b""
        for _ in range(_CHANNELS):
            kept += _aligned(_trimmed_tag(rest[len(kept) :]))
        return kept

    def matrix(rest: bytes) -> bytes:
        return rest[:_MATRIX_BYTES]

    def grid(rest: bytes) -> bytes:
        points, precision = struct.unpack_from(">3s13xB", rest)
        length = math.prod(points) * _CHANNELS * precision
        return _aligned(struct.pack(">3s13xB3x", points, precision) + rest[20 : 20 + length])

    head = struct.Struct(">4s4x2s2x5I")
    kind, channels, *offsets = head.unpack_from(tag)
    stages, moved = b"", []
    for offset, read in zip(offsets, (curves, matrix, curves, grid, curves), strict=True):
        moved.append(offset and head.size + len(stages))
        stages += read(tag[offset:]) if offset else b""
    return head.pack(kind, channels, *moved) + stages


def _aligned(content: bytes) -> bytes:
    return content + bytes(-len(content) % 4)
