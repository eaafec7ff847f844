"""The blocks that each format's reader returns, and the parsing of their text and numbers with Arrow."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from cytotriage.common.errors import refusal
from cytotriage.common.phrases import quoted
from cytotriage.methylation.arrays.beta_tables.columns import Betas
from cytotriage.tables.words import MISSING

MAX_CELLS = 2_000_000_000
MAX_PROBES = 5_000_000
MAX_SAMPLES = 50_000
NO_PROBES = "it is not a beta table: no row or column is named by a probe, such as cg00000029."
MISSING_CELLS = sorted(MISSING | {"-", "--", "\u2013", "\u2014", "none"})
_NULLS = [spell(word) for word in MISSING_CELLS for spell in (str.lower, str.upper, str.title)] + ["NaN"]


@dataclass(frozen=True)
class Blocks:
    samples: list[str]
    blocks: Iterator[tuple[list[str | None], Betas]]
    """For each block, the probes (None for a row that names none) and a matrix of probes by samples."""
    has_signals: bool = False


def as_numbers(cells: pa.Array, place_of: Callable[[int], str]) -> Betas:
    """Converts cells of any type to floats. A comma is a decimal mark, since a beta has no thousands separator."""
    try:
        return _floats(cells)
    except pa.ArrowNotImplementedError as error:
        raise refusal(place_of(0), f"it holds {cells.type}, not numbers.") from error
    except pa.ArrowInvalid:
        texts = pc.utf8_trim(cells.cast(pa.string()), " \t\"'\u00a0")
    texts = pc.if_else(pc.is_in(pc.utf8_lower(texts), pa.array(MISSING_CELLS)), None, texts)
    plain = pc.replace_substring(pc.replace_substring(texts, ",", "."), "\u2212", "-")
    try:
        return _floats(plain)
    except pa.ArrowInvalid as error:
        row = pc.index(pc.match_substring_regex(plain, r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"), False).as_py()
        text = texts[row].as_py() or ""
        cause = "is a percentage. Save the cells as plain numbers." if text.endswith("%") else "is not a number."
        raise refusal(place_of(row), f"{quoted(text)} {cause}") from error


def cell_place(place: str, probes: Sequence[str | None], column: str) -> Callable[[int], str]:
    return lambda row: f"{place}, row {probes[row]}, column {quoted(column)}"


def _floats(cells: pa.Array) -> Betas:
    if cells.type != pa.float32():
        cells = cells.cast(pa.float32(), safe=False)
    return np.asarray(cells.to_numpy(zero_copy_only=False))


def split_rows(text: bytes, separator: str, width: int, types: Mapping[int, pa.DataType]) -> tuple[pa.Table, list[str]]:
    """Returns the columns in `types`, and the rows that do not have `width` cells. A bad cell raises `ArrowInvalid`."""
    ragged_rows: list[str] = []

    def skip_row(row: arrow_csv.InvalidRow) -> str:
        ragged_rows.append(row.text)
        return "skip"

    def read(*, is_regular: bool) -> pa.Table:
        return arrow_csv.read_csv(
            source,
            arrow_csv.ReadOptions(
                column_names=list(map(str, range(width))), block_size=1 << 22, use_threads=is_regular
            ),
            arrow_csv.ParseOptions(delimiter=separator, invalid_row_handler=None if is_regular else skip_row),
            arrow_csv.ConvertOptions(
                include_columns=list(map(str, types)),
                column_types={str(position): kind for position, kind in types.items()},
                null_values=_NULLS,
            ),
        )

    source = _arrow_buffer(text)
    try:
        return read(is_regular=True), []
    except pa.ArrowInvalid:
        return read(is_regular=False), ragged_rows


def split_long_row(line: bytes, separator: str) -> pa.Array:
    """Parses one row as a column, since Arrow is slow with a million columns. A quoted separator becomes a newline."""
    column = line.rstrip(b"\r\n").replace(separator.encode(), b"\n") + b"\n"
    table = arrow_csv.read_csv(
        _arrow_buffer(column),
        arrow_csv.ReadOptions(column_names=["cell"], block_size=len(column) + 1, use_threads=False),
        arrow_csv.ParseOptions(delimiter="\x1f", newlines_in_values=True, ignore_empty_lines=False),
        arrow_csv.ConvertOptions(column_types={"cell": pa.string()}),
    )
    return table.column(0).combine_chunks()


def _arrow_buffer(text: bytes) -> pa.Buffer:
    """Copies text into Arrow's memory. Its threads abort the process if they free a Python object during exit."""
    sink = pa.BufferOutputStream()
    sink.write(text)
    return sink.getvalue()
