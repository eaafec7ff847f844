"""Workbooks, from writers that share no code with the reader."""

import io
import zipfile
from typing import NamedTuple

import openpyxl
import xlwt
from openpyxl.utils import range_boundaries


class Shown(NamedTuple):
    value: object
    number_format: str


def xlsx(hidden=None, merged=(), hidden_rows=(2,), **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        sheet.sheet_state = "hidden" if title == hidden else "visible"
        for y, row in enumerate(rows, 1):
            for x, cell in row.items() if isinstance(row, dict) else enumerate(row, 1):
                if isinstance(cell, Shown):
                    sheet.cell(y, x, cell.value).number_format = cell.number_format
                elif cell is not None:
                    sheet.cell(y, x, cell)
        for line in hidden_rows:
            sheet.row_dimensions[line].hidden = True
        for cells in merged:
            sheet.merge_cells(cells)
    return _saved(book)


def xls(rows, merged=(), hidden_rows=()):
    book = xlwt.Workbook()
    sheet = book.add_sheet("Data", cell_overwrite_ok=True)
    for y, row in enumerate(rows):
        for x, cell in enumerate(row):
            value, number_format = cell if isinstance(cell, Shown) else (cell, "General")
            sheet.write(y, x, value, xlwt.easyxf(num_format_str=number_format))
    for line in hidden_rows:
        sheet.row(line - 1).hidden = True
    for left, top, right, bottom in map(range_boundaries, merged):
        sheet.merge(top - 1, bottom - 1, left - 1, right - 1)
    return _saved(book)


def rewritten(content, change):
    """An xlsx with `change(name, xml)` applied to each of its parts."""
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(file := io.BytesIO(), "w") as new:
        for name in old.namelist():
            new.writestr(name, change(name, old.read(name)))
    return file.getvalue()


def _saved(book):
    book.save(file := io.BytesIO())
    return file.getvalue()
