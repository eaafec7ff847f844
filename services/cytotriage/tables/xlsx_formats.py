"""The numbers of an xlsx that a format turns into names, such as `007`. Calamine does not read formats."""

import io
import warnings
from collections import defaultdict
from contextlib import closing
from xml.etree import ElementTree

from cytotriage.tables.sheets import naming_format

_FormattedCells = dict[int, dict[int, str]]
"""The displayed text of cells, by row and then by column, both counted from 0."""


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
