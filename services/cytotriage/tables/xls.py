"""Excel's older format, through xlrd, which gives each cell's number format."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import time

import xlrd

from cytotriage.tables.sheets import Book, Sheet, damaged, locked, naming_format

_LOCKED_XLSX = "EncryptedPackage".encode("utf-16-le")  # which Excel wraps as it does an xls


def open_xls(content: bytes, name: str) -> Book:
    if _LOCKED_XLSX in content:
        raise locked(name)
    with _refusing_damage(name):
        _require_ends(xlrd.compdoc.CompDoc(content, io.StringIO()))
        book = xlrd.open_workbook(file_contents=content, formatting_info=True, ragged_rows=True, logfile=io.StringIO())

    def sheet(title: str) -> Sheet:
        with _refusing_damage(name):
            found = book.sheet_by_name(title)
            rows = [[_value(cell, book) for cell in row] for row in found.get_rows()]
        hidden = {row + 1 for row, shown in found.rowinfo_map.items() if shown.hidden or not shown.height}
        merges = [(top + 1, below, left) for top, below, left, _ in found.merged_cells]
        return Sheet(lambda: rows, merges, lambda: hidden)

    return Book({each.name: not each.visibility for each in book.sheets()}, sheet)


@contextmanager
def _refusing_damage(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # xlrd lets whatever a damaged record causes through
        raise locked(name) if "encrypted" in str(error) else damaged(name, error) from error


def _require_ends(container: xlrd.compdoc.CompDoc) -> None:
    """Xlrd would follow a small workbook's chain of sectors in a circle until the memory is full."""
    for entry in container.dirlist:
        if entry.name.lower() in ("workbook", "book") and entry.tot_size < container.min_size_std_stream:
            links, sector = dict(enumerate(container.SSAT)), entry.first_SID
            while sector >= 0:
                if (sector := links.pop(sector, None)) is None:
                    raise ValueError("its sectors form no chain")


def _value(cell: xlrd.sheet.Cell, book: xlrd.Book) -> object:
    match cell.ctype:
        case xlrd.XL_CELL_NUMBER:
            number_format = book.format_map.get(book.xf_list[cell.xf_index].format_key)
            shown = number_format and naming_format(number_format.format_str or "")
            return (shown and shown(float(cell.value))) or cell.value
        case xlrd.XL_CELL_DATE if 0 <= cell.value < 2_958_466:  # the year 9999
            moment = xlrd.xldate_as_datetime(cell.value, book.datemode)
            return moment.time() if cell.value < 1 else moment.date() if moment.time() == time() else moment
        case xlrd.XL_CELL_BOOLEAN:
            return bool(cell.value)
        case xlrd.XL_CELL_ERROR:
            return xlrd.error_text_from_code[cell.value]
    return cell.value
