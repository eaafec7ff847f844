"""Reads Illumina's IDAT files, version 3. Each holds one colour's mean intensity for every bead type."""

import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cytotriage.common.errors import Refusal, refusal
from cytotriage.tables.files import read_bytes, unpack

_MAX_BYTES = 128 << 20  # an EPICv2 file has 14 MB
_COUNT, _ADDRESSES, _MEANS, _BEADS, _BARCODE, _CHIP, _POSITION = 1000, 102, 104, 107, 402, 403, 404
_KINDS = {_ADDRESSES: "<i4", _MEANS: "<u2", _BEADS: "u1"}
# A run of zero intensities means damage: beads always give some light, and few bead types are missing.
_DARK_RUN = b"\1" * 32


@dataclass(frozen=True, eq=False)
class Idat:
    addresses: NDArray[np.int32]
    means: NDArray[np.uint16]
    beads: NDArray[np.uint8]
    barcode: str
    chip: str
    position: str


def read_idat(path: Path) -> Idat:
    """Reads one IDAT file. It may be gzipped, as those from GEO are."""
    content = unpack(read_bytes(path), str(path), _MAX_BYTES)
    if not content.startswith(b"IDAT"):
        raise refusal(str(path), "it is not an IDAT file.", Refusal.UNSUPPORTED)
    try:
        version, fields = struct.unpack_from("<qi", content, 4)
        if version != 3:
            raise refusal(str(path), "it is not of IDAT version 3, as a methylation array's is.", Refusal.UNSUPPORTED)
        offsets = dict(struct.iter_unpack("<HQ", content[16 : 16 + 10 * fields]))
        (count,) = struct.unpack_from("<I", content, offsets[_COUNT])
        addresses, means, beads = (_array(content, offsets, code, count) for code in _KINDS)
        texts = [_text(content, offsets[code]) if code in offsets else "" for code in (_BARCODE, _CHIP, _POSITION)]
    except (IndexError, KeyError, OverflowError, ValueError, struct.error) as error:
        raise refusal(str(path), "the IDAT file is damaged or cut short.", Refusal.TRUNCATED) from error
    if not count:
        raise refusal(str(path), "the IDAT file holds no beads.", Refusal.EMPTY_FILE)
    if _DARK_RUN in (means == 0).tobytes():
        raise refusal(str(path), "part of the IDAT file is zeroed. Copy it again.", Refusal.CORRUPT)
    return Idat(addresses, means, beads, *texts)


def read_pair(green_path: Path, red_path: Path) -> tuple[Idat, Idat]:
    green, red = read_idat(green_path), read_idat(red_path)
    is_same_place = (green.barcode, green.position) == (red.barcode, red.position)
    if not (is_same_place and np.array_equal(green.addresses, red.addresses)):
        raise refusal(str(green_path), f"it and {red_path.name} come from different arrays.")
    if np.array_equal(green.means, red.means):
        raise refusal(str(green_path), f"it and {red_path.name} hold the same colour.")
    return green, red


def _array(content: bytes, offsets: dict[int, int], code: int, count: int) -> NDArray[Any]:
    """Reads a field's array, which must end where the next field starts, or stray bytes would pass for intensities."""
    end = min((offset for offset in offsets.values() if offset > offsets[code]), default=len(content))
    array = np.frombuffer(content, _KINDS[code], count, offsets[code])
    if offsets[code] + array.nbytes != end:
        raise ValueError
    return array


def _text(content: bytes, offset: int) -> str:
    """Reads a string that is prefixed with its length. For these short strings, the length is one byte."""
    return content[offset + 1 : offset + 1 + content[offset]].decode(errors="replace")
