"""Reads xls workbooks with xlrd, which also gives each cell's number format."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import time

import xlrd

from cytotriage.tables.sheets import Sheet, Workbook, damage_error, naming_format, password_error

_LOCKED_XLSX = "EncryptedPackage".encode("utf-16-le")  # Excel stores an encrypted xlsx in an xls container


def open_xls(content: bytes, name: str) -> Workbook:
    if _LOCKED_XLSX in content:
        raise password_error(name)
    with _refusing_damage(name):
        _require_no_sector_loop(xlrd.compdoc.CompDoc(content, io.StringIO()))
        book = xlrd.open_workbook(file_contents=content, formatting_info=True, ragged_rows=True, logfile=io.StringIO())

    def sheet(title: str) -> Sheet:
        with _refusing_damage(name):
            found = book.sheet_by_name(title)
            rows = [[_value(cell, book) for cell in row] for row in found.get_rows()]
        hidden = {row + 1 for row, shown in found.rowinfo_map.items() if shown.hidden or not shown.height}
        merges = [(top + 1, below, left) for top, below, left, _ in found.merged_cells]
        return Sheet(lambda: rows, merges, lambda: hidden)

    return Workbook({each.name: not each.visibility for each in book.sheets()}, sheet)


@contextmanager
def _refusing_damage(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # xlrd may raise anything on a damaged record
        raise password_error(name) if "encrypted" in str(error) else damage_error(name, error) from error


def _require_no_sector_loop(container: xlrd.compdoc.CompDoc) -> None:
    """Refuses a small workbook whose chain of sectors loops. Xlrd would follow it until the memory is full."""
    for entry in container.dirlist:
        if entry.name.lower() in ("workbook", "book") and entry.tot_size < container.min_size_std_stream:
            next_sector, sector = dict(enumerate(container.SSAT)), entry.first_SID
            while sector >= 0:
                if (sector := next_sector.pop(sector, None)) is None:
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
