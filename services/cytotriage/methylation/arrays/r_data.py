"""Reads a matrix or a vector of names from an R data file, in which EpiDISH and probe lists are distributed.

The format is that of "R Internals", section 1.8. Only plain data is understood, and nothing in the file is run.
"""

import io
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cytotriage.common.errors import refusal
from cytotriage.methylation.arrays.beta_tables.blocks import MAX_PROBES, MAX_SAMPLES, Blocks
from cytotriage.methylation.arrays.beta_tables.columns import require_distinct
from cytotriage.methylation.arrays.probes import probe_id

R_SIGNATURES = b"RDX2\nX\n", b"RDX3\nX\n", b"X\n\0\0\0"
_SYMBOL, _PAIRS, _TEXT, _REAL, _TEXTS, _LIST, _NULL, _REFERENCE = 1, 2, 9, 14, 16, 19, 254, 255
_HAS_ATTRIBUTES, _HAS_TAG = 1 << 9, 1 << 10
_NUMBERS = {10: ">i4", 13: ">i4", _REAL: ">f8"}


@dataclass(frozen=True)
class _Vector:
    kind: int
    items: Any
    attributes: dict[str, "_Vector"] = field(default_factory=dict)


def r_names(content: bytes, place: str) -> list[str]:
    if (vector := _only_object(content, place)).kind != _TEXTS:
        raise refusal(place, "it holds no vector of probes' names. Save them as text, one a line.")
    return list(vector.items)


def r_matrix_blocks(content: bytes, place: str) -> Blocks:
    vector = _only_object(content, place)
    try:
        rows, columns = (list(map(str, each.items)) for each in vector.attributes["dimnames"].items)
        values = np.asarray(vector.items, np.float64).reshape(len(columns), len(rows)).T
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise refusal(place, "it holds no matrix with named rows and columns. Save it with write.csv.") from error
    if any(map(probe_id, columns)):
        rows, columns, values = columns, rows, values.T
    require_distinct(columns, place)
    with np.errstate(invalid="ignore", over="ignore"):  # R's NA is a signalling NaN
        return Blocks(columns, iter([(list(map(probe_id, rows)), values.astype(np.float32))]))


def _only_object(content: bytes, place: str) -> _Vector:
    is_workspace = content.startswith(b"RDX")
    try:
        found = _Reader(content[7 if is_workspace else 2 :]).file()
        (vector,) = found.values() if is_workspace else [found]
        if not isinstance(vector, _Vector):
            raise ValueError
    except (AttributeError, IndexError, RecursionError, TypeError, ValueError) as error:
        cause = "it is damaged, or holds something other than one plain matrix or vector. Save it with write.csv."
        raise refusal(place, cause) from error
    return vector


class _Reader:
    def __init__(self, content: bytes) -> None:
        self._stream = io.BytesIO(content)
        self._symbols: list[str] = []
        self._listed = 0

    def file(self) -> Any:
        version, _writer, _oldest_reader = self._integer(), self._integer(), self._integer()
        if version == 3:
            self._bytes(self._integer())  # the writer's encoding
        return self._item(self._integer())

    def _item(self, flags: int) -> Any:
        kind = flags & 0xFF
        if kind == _NULL:
            return None
        if kind == _REFERENCE:
            return self._symbols[(flags >> 8) - 1]
        if kind == _SYMBOL:
            self._symbols.append(self._item(self._integer()))
            return self._symbols[-1]
        if kind == _PAIRS and flags & _HAS_TAG and not flags & _HAS_ATTRIBUTES:
            name, value, rest = (self._item(self._integer()) for _ in range(3))
            return {name: value} | (rest or {})
        length = max(self._integer(), 0)
        if kind == _TEXT:
            return self._bytes(length).decode(errors="replace")
        items: Any
        if kind in _NUMBERS:
            items = np.frombuffer(self._bytes(length * np.dtype(_NUMBERS[kind]).itemsize), _NUMBERS[kind])
        elif kind in (_TEXTS, _LIST) and (listed := self._listed + length) <= MAX_PROBES + MAX_SAMPLES:
            self._listed = listed
            items = [self._item(self._integer()) for _ in range(length)]
        else:
            raise ValueError
        return _Vector(kind, items, self._item(self._integer()) if flags & _HAS_ATTRIBUTES else {})

    def _integer(self) -> int:
        return int.from_bytes(self._bytes(4), signed=True)

    def _bytes(self, count: int) -> bytes:
        if len(content := self._stream.read(count)) != count:
            raise ValueError
        return content
