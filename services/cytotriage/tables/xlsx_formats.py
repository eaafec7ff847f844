"""The numbers of an xlsx that a format turns into names, such as `007`. Calamine does not read formats."""

import io
import warnings
from collections import defaultdict
from contextlib import closing
from xml.etree import ElementTree

from cytotriage.tables.sheets import naming_format

Names = dict[int, dict[int, str]]
"""By row and then by column, both from 0."""


def has_naming_format(styles_xml: bytes) -> bool:
    """Few workbooks have one. The others are spared openpyxl, which triples the time."""
    formats = ElementTree.fromstring(styles_xml).iterfind("{*}numFmts/{*}numFmt")
    return any(naming_format(each.get("formatCode", "")) for each in formats)


def formatted_names(content: bytes, title: str, last_row: int, last_column: int) -> Names:
    """Reads up to that cell, since a sheet's own statement of its size is often wrong."""
    import openpyxl

    names: Names = defaultdict(dict)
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
