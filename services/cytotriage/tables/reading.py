"""From a file to a table."""

from array import array
from collections.abc import Iterable, Sequence
from itertools import dropwhile, islice
from os import PathLike
from pathlib import Path

from cytotriage.tables import limits
from cytotriage.tables.column import CELL_END
from cytotriage.tables.files import decode, read_bytes, unpack
from cytotriage.tables.grids import Grid, text_grids
from cytotriage.tables.header import Header, find_header
from cytotriage.tables.limits import refusal, require_at_most
from cytotriage.tables.table import Table

Needs = Sequence[str | Sequence[str]]

WORKBOOK_SIGNATURES = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_ROWS_AT_A_TIME = 256  # few enough to stay in the processor's cache and not to wake the garbage collector


def read_table(
    path: str | PathLike[str], needs: Needs, *, sheet: str | None = None, decimal_mark: str | None = None
) -> Table:
    """As `parse_table`, from a path."""
    return parse_table(read_bytes(Path(path)), str(path), needs, sheet=sheet, decimal_mark=decimal_mark)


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
    """The content decides the format; `name` is only for messages.

    `needs` lists the columns that the table must have, each as a name or as a list of synonyms. They find the header.
    """
    if not needs or isinstance(needs, str) or decimal_mark not in (None, ".", ","):
        raise ValueError("`needs` must list at least one column, and `decimal_mark` must be '.' or ','")
    content = unpack(content, name, max_bytes or limits.MAX_BYTES)
    grids: Iterable[Grid]
    if content.startswith(WORKBOOK_SIGNATURES):
        from cytotriage.tables.workbooks import sheet_grids

        grids = sheet_grids(content, name, sheet)
    else:
        grids = text_grids(decode(content, name), name)
    header = find_header(grids, [(need,) if isinstance(need, str) else need for need in needs], name)
    return table_under(header, decimal_mark, max_rows or limits.MAX_ROWS)


def table_under(header: Header, decimal_mark: str | None, max_rows: int) -> Table:
    grid, (lines, columns) = header.grid, _body(header, max_rows)
    return Table(grid.place, header.names, header.line, lines, columns, grid.may_group_by_point, decimal_mark)


def _body(header: Header, max_rows: int) -> tuple[Sequence[int], list[str]]:
    place, width = header.grid.place, len(header.names)
    require_at_most(limits.MAX_COLUMNS, width, "columns", place)
    lines = array("L")
    pieces: list[list[str]] = [[] for _ in range(width)]
    below = dropwhile(lambda numbered: numbered[0] <= header.line, header.grid.rows())
    while batch := list(islice(below, _ROWS_AT_A_TIME)):
        filled = [each for each in batch if (row := each[1]) and (row[0].strip() or "".join(row).strip())]
        rows = [each if len(each) == width else _fitted(each, width, f"{place}, line {line}") for line, each in filled]
        lines.fromlist([line for line, _ in filled])
        require_at_most(max_rows, len(lines), "rows", place)
        require_at_most(limits.MAX_BYTES, len(lines) * width, "cells", place)  # short rows grow as they are filled
        for piece, cells in zip(pieces, zip(*rows, strict=True), strict=False):
            piece.append(CELL_END.join(cells))
    return lines, [CELL_END.join(piece) for piece in pieces]


def _fitted(row: list[str], width: int, place: str) -> list[str]:
    """Many programs leave out a row's last empty cells, or add some."""
    if "".join(row[width:]).strip():
        cause = f"it has {len(row)} cells, but the header has {width}. Put a cell that holds the separator in quotes."
        raise refusal(place, cause)
    return row[:width] + [""] * (width - len(row))
