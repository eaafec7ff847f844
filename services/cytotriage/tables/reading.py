"""Reads a file into a `Table`: finds the format and the header, then collects the data rows."""

import re
from array import array
from collections.abc import Sequence
from itertools import islice

from cytotriage.common.errors import refusal
from cytotriage.tables import limits
from cytotriage.tables.column import CELL_END
from cytotriage.tables.files import decode, unpack
from cytotriage.tables.frames import TableSource, source_bytes, source_name
from cytotriage.tables.grids import text_grids
from cytotriage.tables.header import Header, find_header
from cytotriage.tables.limits import require_at_most
from cytotriage.tables.non_data_rows import NonDataRows, warn_of_skipped
from cytotriage.tables.table import Table
from cytotriage.tables.workbooks import WORKBOOK_SIGNATURES, sheet_grids

Needs = Sequence[str | Sequence[str]]

_INVISIBLE = re.compile(r"[\u00ad\u200b\u200e\u200f\u202a-\u202e\u2060\ufeff]")
_ROWS_AT_A_TIME = 256  # few enough to stay in the processor's cache and not to trigger garbage collection


def read_table(path: TableSource, needs: Needs, *, sheet: str | None = None, decimal_mark: str | None = None) -> Table:
    """Reads the table in a file or a data frame. See `parse_table` for the arguments."""
    return parse_table(source_bytes(path), source_name(path), needs, sheet=sheet, decimal_mark=decimal_mark)


def parse_table(
    content: bytes,
    name: str,
    needs: Needs,
    *,
    sheet: str | None = None,
    decimal_mark: str | None = None,
    max_rows: int | None = None,
    max_bytes: int | None = None,
) -> Table:
    """Parses a file's content as a table. The content decides the format; `name` is only for messages.

    `needs` lists the required columns, each as a name or a list of synonyms. The header is the first row with all.
    """
    if not needs or isinstance(needs, str) or decimal_mark not in (None, ".", ","):
        raise ValueError("`needs` must list at least one column, and `decimal_mark` must be '.' or ','")
    content = unpack(content, name, max_bytes or limits.MAX_BYTES)
    is_workbook = content.startswith(WORKBOOK_SIGNATURES)
    grids = sheet_grids(content, name, sheet) if is_workbook else text_grids(decode(content, name), name)
    header = find_header(grids, [(need,) if isinstance(need, str) else need for need in needs], name)
    return table_under(header, decimal_mark, max_rows or limits.MAX_ROWS)


def table_under(header: Header, decimal_mark: str | None, max_rows: int) -> Table:
    """Collects the data rows below a header. Blank rows, repeated headers and totals are skipped."""
    grid, width = header.grid, len(header.names)
    require_at_most(limits.MAX_COLUMNS, width, "columns", grid.place)
    lines, non_data, skipped = array("L"), NonDataRows(header), list[int]()
    pieces: list[list[str]] = [[] for _ in range(width)]
    below = grid.rows_below(header.line)
    while batch := list(islice(below, _ROWS_AT_A_TIME)):
        rows = {
            line: row if len(row) == width else _fit_to_width(row, width, f"{grid.place}, line {line}")
            for line, row in batch
            if row[0].strip() or "".join(row).strip()
        }
        columns = list(zip(*rows.values(), strict=True))
        if rows and non_data.may_be_among(columns):
            skipped += (found := [line for line, row in rows.items() if non_data.includes(row, line)])
            for line in found:
                del rows[line]
            columns = list(zip(*rows.values(), strict=True))
        lines.fromlist(list(rows))
        require_at_most(max_rows, len(lines) + len(skipped), "rows", grid.place)
        require_at_most(limits.MAX_BYTES, len(lines) * width, "cells", grid.place)  # short rows grow as they are filled
        for piece, cells in zip(pieces, columns, strict=False):
            piece.append(CELL_END.join(cells))
    warn_of_skipped(skipped, "line")
    packed = [_without_invisible(CELL_END.join(piece)) for piece in pieces]
    return Table(
        grid.place,
        header.names,
        header.line,
        lines,
        packed,
        grid.may_group_by_point,
        decimal_mark,
        skipped,
        grid.hidden_lines,
    )


def _without_invisible(text: str) -> str:
    """Removes the zero-width characters that come along when a name is copied from a web page."""
    return text if text.isascii() else _INVISIBLE.sub("", text)


def _fit_to_width(row: list[str], width: int, place: str) -> list[str]:
    """Pads or trims a row to the header's width. Many programs leave out a row's last empty cells, or add some."""
    if "".join(row[width:]).strip():
        cause = f"it has {len(row)} cells, but the header has {width}. Put a cell that holds the separator in quotes."
        raise refusal(place, cause)
    return row[:width] + [""] * (width - len(row))
