"""Reads xlsx workbooks. Calamine reads the values, and openpyxl the number formats, which calamine ignores."""

import io
import re
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from xml.etree import ElementTree

from python_calamine import CalamineWorkbook, SheetVisibleEnum

from cytotriage.common.errors import Refusal, RefusedError, refusal
from cytotriage.tables import limits
from cytotriage.tables.damage import UNCALCULATED
from cytotriage.tables.limits import require_at_most
from cytotriage.tables.packages import WORKBOOK, hidden_lines, parts_of
from cytotriage.tables.sheets import Sheet, Workbook, damage_error, naming_format

_STYLES = "xl/styles.xml"
_FILLED_CELL = re.compile(rb"""\sr=["']([A-Za-z]{1,7})(\d{1,10})["'][^<>]*(?<!/)>\s*<(?!(?:\w+:)?c\s|/)""")
_UNCALCULATED_CELL = re.compile(
    rb"""<(?P<prefix>(?:\w+:)?)c(?P<attributes>\s(?![^<>]*\bt=["'](?:str|inlineStr))[^<>]*)(?<!/)>\s*"""
    rb"<(?P=prefix)f\b[^<>]*(?:/>|>[^<]*</(?P=prefix)f>)\s*"  # a formula
    rb"(?:<(?P=prefix)v(?: ?/>|></(?P=prefix)v>))?\s*</(?P=prefix)c>"  # and no value, or an empty one
)
_FORMULA_START = re.compile(rb"[<:]f[ >]")
_TYPE = re.compile(rb"""\st=["']\w*["']""")
_FormattedCells = dict[int, dict[int, str]]
"""The displayed text of cells, by row and then by column, both counted from 0."""


def open_xlsx(content: bytes, name: str) -> Workbook:
    with _refusing_damage(name):
        content = _checked_and_repaired(content, name)
        book, package = CalamineWorkbook.from_filelike(io.BytesIO(content)), zipfile.ZipFile(io.BytesIO(content))
        has_names = _STYLES in package.namelist() and has_naming_format(package.read(_STYLES))

    def hidden(title: str) -> set[int]:
        with _refusing_damage(name):
            return hidden_lines(package, title)

    def sheet(title: str) -> Sheet:
        with _refusing_damage(name):
            found = book.get_sheet_by_name(title, load_merged_cells=True)
            if not (found.start and found.end):
                return Sheet(list, [])
            names = formatted_names(content, title, *found.end) if has_names else {}
        first_column = found.start[1]  # its rows start there
        merges = [(top + 1, bottom + 1, left - first_column) for (top, left), (bottom, _) in found.merged_cell_ranges]
        return Sheet(
            lambda: _with_names(found.iter_rows(preserve_errors=True), names, first_column),
            merges,
            partial(hidden, title),
        )

    return Workbook({each.name: each.visible == SheetVisibleEnum.Visible for each in book.sheets_metadata}, sheet)


def _with_names(
    rows: Iterable[Sequence[object]], names: _FormattedCells, first_column: int
) -> Iterator[Sequence[object]]:
    for y, row in enumerate(rows):
        yield [names[y].get(x, cell) for x, cell in enumerate(row, first_column)] if y in names else row


@contextmanager
def _refusing_damage(name: str) -> Iterator[None]:
    try:
        yield
    except RefusedError:
        raise
    except BaseException as error:
        # Openpyxl may raise anything on a damaged file. Calamine's panic is not an Exception, and cannot be imported.
        if isinstance(error, Exception) or type(error).__name__ == "PanicException":
            raise damage_error(name, error) from error
        raise


def _checked_and_repaired(content: bytes, name: str) -> bytes:
    """Checks the limits, gives the archive's files their usual names, and marks formulas that have no saved result.

    Both libraries read such a formula as an empty cell.
    """
    package = zipfile.ZipFile(io.BytesIO(content))
    if WORKBOOK not in (parts := parts_of(package)):
        raise refusal(name, "it is an archive, but not xlsx. Save the table as xlsx or CSV.", Refusal.UNSUPPORTED)
    require_at_most(limits.MAX_BYTES, sum(part.file_size for part in package.infolist()), "bytes when unpacked", name)
    changed, cells = {}, 0
    for path, part in parts.items():
        xml = package.read(part)
        # Calamine holds the whole rectangle around a sheet's cells, so one stray cell could take all the memory.
        cells += _cells_spanned(xml)
        require_at_most(limits.MAX_SHEET_CELLS, cells, "cells up to its sheets' last rows and columns", name)
        has_formulas = b"sheetData" in xml and _FORMULA_START.search(xml)
        if has_formulas and (marked := _UNCALCULATED_CELL.sub(_marked_cell, xml)) != xml:
            changed[path] = marked
    if not changed and all(path == part.orig_filename for path, part in parts.items()):
        return content
    with zipfile.ZipFile(file := io.BytesIO(), "w") as copy:
        for path, part in parts.items():
            copy.writestr(path, changed.pop(path, b"") or package.read(part))
    return file.getvalue()


def _cells_spanned(xml: bytes) -> int:
    letters, height = {b""}, 0
    for cell in _FILLED_CELL.finditer(xml):
        letters.add(cell[1])
        height = max(height, int(cell[2]))
    return height * max(_column_number(each.upper()) for each in letters)


def _column_number(letters: bytes) -> int:
    return _column_number(letters[:-1]) * 26 + letters[-1] - ord("@") if letters else 0


def _marked_cell(cell: re.Match[bytes]) -> bytes:
    prefix, attributes = cell["prefix"], _TYPE.sub(b"", cell["attributes"])
    return b'<%bc%b t="str"><%bv>%b</%bv></%bc>' % (prefix, attributes, prefix, UNCALCULATED.encode(), prefix, prefix)


def has_naming_format(styles_xml: bytes) -> bool:
    """Returns whether a workbook has a format that turns numbers into names, such as `007`.

    Few have one. The others need not be read by openpyxl, which triples the time.
    """
    formats = ElementTree.fromstring(styles_xml).iterfind("{*}numFmts/{*}numFmt")
    return any(naming_format(each.get("formatCode", "")) for each in formats)


def formatted_names(content: bytes, title: str, last_row: int, last_column: int) -> _FormattedCells:
    """Returns the names that a sheet's number formats make. The caller gives the size, which sheets often misstate."""
    import openpyxl

    names: _FormattedCells = defaultdict(dict)
    with (
        warnings.catch_warnings(action="ignore"),  # it warns of each feature that it could not save again
        closing(openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True, keep_links=False)) as book,
    ):
        for y, row in enumerate(book[title].iter_rows(max_row=last_row + 1, max_col=last_column + 1)):
            for x, cell in enumerate(row):
                shown = type(cell.value) in (int, float) and naming_format(cell.number_format)
                if shown and (name := shown(float(cell.value))):
                    names[y][x] = name
    return names
