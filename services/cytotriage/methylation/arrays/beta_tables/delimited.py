"""Lines of text as columns, through Arrow."""

from collections.abc import Mapping

import pyarrow as pa
from pyarrow import csv as arrow_csv

from cytotriage.methylation.arrays.beta_tables.blocks import MISSING_CELLS

_NULLS = [spell(word) for word in MISSING_CELLS for spell in (str.lower, str.upper, str.title)] + ["NaN"]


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
