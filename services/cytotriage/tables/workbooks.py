"""Turns a workbook's sheets into rows of text."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import islice

from cytotriage.common.errors import refusal
from cytotriage.common.phrases import quoted
from cytotriage.tables.grids import RawRows, Rows
from cytotriage.tables.numbers import ambiguous_mark
from cytotriage.tables.sheets import Sheet, Workbook, as_text
from cytotriage.tables.words import name_key

_XLSX, _XLS = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
WORKBOOK_SIGNATURES = _XLSX, _XLS


def sheet_grids(content: bytes, name: str, sheet: str | None) -> Iterator[RawRows]:
    """Yields the rows of each visible sheet, or only those of the sheet that is named."""
    book = _open(content, name)
    if sheet is None:
        titles = [title for title, is_visible in book.is_visible.items() if is_visible]
    elif not (titles := [title for title in book.is_visible if name_key(title) == name_key(sheet)]):
        raise refusal(name, f"it has no sheet {quoted(sheet)}, only {', '.join(map(quoted, book.is_visible))}.")
    for title in [sheet] if sheet and sheet in titles else titles:
        ambiguous: set[str] = set()
        found = book.sheet(title)
        rows = partial(_rows, found, ambiguous)
        yield RawRows(f"{name}, sheet {quoted(title)}", rows, rows, ambiguous.__contains__, title, found.hidden_lines)


def _open(content: bytes, name: str) -> Workbook:
    if content.startswith(_XLS):
        from cytotriage.tables.xls import open_xls

        return open_xls(content, name)
    from cytotriage.tables.xlsx import open_xlsx

    return open_xlsx(content, name)


def _rows(sheet: Sheet, ambiguous: set[str], header_line: int = 0) -> Rows:
    """Yields a sheet's rows as text. Below a header, a merged cell is repeated in each non-empty row that it spans.

    Text cells such as `1.234` are added to `ambiguous`. A cell that is stored as a number is never ambiguous.
    """
    merges_from = defaultdict(list)
    for first, last, position in sheet.merges if header_line else ():
        if last > first:
            merges_from[first].append((position, last))
    merged: dict[int, tuple[str, int]] = {}
    for line, row in islice(enumerate(sheet.rows(), 1), header_line, None):
        if row.count("") == len(row):
            continue
        ambiguous.update(cell.strip() for cell in row if isinstance(cell, str) and ambiguous_mark(cell.strip()))
        texts = [cell.replace("\0", "") if isinstance(cell, str) else as_text(cell) for cell in row]
        if line in merges_from:
            merged |= {at: (texts[at], last) for at, last in merges_from[line] if 0 <= at < len(texts)}
        for at, (text, last) in merged.items():
            if line <= last:
                texts += [""] * (at + 1 - len(texts))
                texts[at] = text
        yield line, texts
