"""Finds a DICOM file's compressed frames: items after a table of their offsets, which may be empty (PS3.5, A.4)."""

import struct
from typing import BinaryIO, cast

import numpy as np
from pydicom.encaps import parse_basic_offsets, parse_fragments

from cytotriage.slides.decoding.segment_level import LOST
from cytotriage.slides.refusals import truncated, unsupported
from cytotriage.slides.source import CHUNK_BYTES, Integers, MetadataStream, SlideBytes

_ITEM = struct.Struct("<4sI")
_FRAME_TAG, _END_TAG = b"\xfe\xff\x00\xe0", b"\xfe\xff\xdd\xe0"


def locate_frames(
    data: SlideBytes, start: int, end: int, count: int, extended: bytes | None
) -> tuple[Integers, Integers]:
    """Their offsets and lengths. `extended` is the table of 64-bit offsets, if the header has one."""
    if start + _ITEM.size + 4 * count > end:
        raise truncated("image data lies past its end")
    with MetadataStream(data, start, end) as stream:
        listed = np.array(parse_basic_offsets(cast(BinaryIO, stream)), np.int64)
        if extended:
            listed = np.frombuffer(extended, "<i8")
        first = start + stream.tell()
        if len(listed) == count and listed[0] == 0 and _rises_within(listed, end - first):
            items = first + listed
        else:
            stream.buffer_bytes = CHUNK_BYTES  # each frame must be visited, to find the next
            try:
                items = start + np.array(parse_fragments(cast(BinaryIO, stream))[1], np.int64)
            except ValueError:
                raise truncated("its frames break off") from None
    if len(items) < count:
        raise truncated("it holds fewer frames than it declares")
    first_length, last_length = (_item_at(data, int(item), end)[1] for item in items[[0, -1]])
    lengths = np.append(np.diff(items) - _ITEM.size, last_length)
    following, _ = _item_at(data, int(items[-1]) + _ITEM.size + last_length, end)
    if len(items) > count or 0 < first_length < lengths[0] or following == _FRAME_TAG:
        raise unsupported("frames that are split into several fragments", "Export it with one fragment per frame.")
    if following != _END_TAG:
        raise truncated("its frames break off")
    return items + _ITEM.size, np.where(lengths > 0, lengths, LOST)


def _rises_within(offsets: Integers, size_bytes: int) -> bool:
    return bool(offsets.min() >= 0 and (np.diff(offsets, append=size_bytes) > _ITEM.size).all())


def _item_at(data: SlideBytes, offset: int, end: int) -> tuple[bytes, int]:
    if offset + _ITEM.size > end:
        raise truncated("image data lies past its end")
    tag, length = _ITEM.unpack(data.read_at(offset, _ITEM.size))
    return tag, length
