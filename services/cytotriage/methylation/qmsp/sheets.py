"""Finds the table of results, and its columns, in an export that may have many sections or sheets."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice

from cytotriage.common.errors import RefusedError, refusal
from cytotriage.methylation.qmsp.plate import MAX_WELLS
from cytotriage.methylation.qmsp.spellings import SAMPLE_HEADINGS
from cytotriage.tables import Column, Table
from cytotriage.tables.files import decode
from cytotriage.tables.grids import RawRows, Rows, text_grids
from cytotriage.tables.header import Header
from cytotriage.tables.limits import HEADER_WITHIN_ROWS
from cytotriage.tables.reading import table_under
from cytotriage.tables.words import name_key
from cytotriage.tables.workbooks import WORKBOOK_SIGNATURES, sheet_grids

HEADINGS: Mapping[str, tuple[str, ...]] = {
    "well": ("well position", "position", "pos", "well"),
    "sample": SAMPLE_HEADINGS,
    "marker": ("target name", "target", "marker", "gene name", "gene", "detector name", "detector", "assay"),
    # Older Applied Biosystems software writes a Cyrillic letter for the t, or a question mark in its place.
    "ct": ("Ct", "Cq", "Cp", "Crt", "C\u0442", "C?", "C(t)", "Ct value", "Cq value"),
    "role": ("role", "task", "content", "sample type"),
    "omit": ("omit", "omitted", "excluded", "exclude"),
    "quantity": ("quantity", "starting quantity (SQ)", "standard"),
    "dye": ("reporter", "fluor", "dye"),
    "plate": ("plate", "plate id", "plate name", "run"),
}
_STANDARD_CURVE = "STANDARDCURVERESULT"
_SECTION = re.compile(r'^"?\[([A-Za-z][^\]\r\n]{0,60})\]"?[\t,; ]*\r?$', re.MULTILINE)
_CHANNEL = re.compile(r"\s*Quantita\w+ (?:analysis of|data for) Cycling (?:A\.)?(.+?)(?: \(.*\))?\s*", re.IGNORECASE)
_ADDED_HEADINGS = ["well", "dye", "sample type", "quantity", "amp status"]
_PLAIN_COMMENTS = "", "NEG(NTC)"  # others, such as `NEG (Multi Ct)`, mean that the software rejected a curve


def no_ct_values(place: str, cause: str) -> RefusedError:
    return refusal(place, f"it holds no Ct values. {cause}")


def result_grids(content: bytes, name: str, sheet: str | None) -> list[RawRows]:
    """Returns the sheet or section `Results` if there is one, and otherwise the whole file."""
    if not content.startswith(WORKBOOK_SIGNATURES):
        return text_grids(_results_section(decode(content, name), name), name)
    grids = []
    for grid in sheet_grids(content, name, sheet):
        if name_key(grid.sheet) == "RESULTS":
            return [grid]
        grids.append(grid)
    return grids


def standard_curve_grids(content: bytes, name: str) -> list[RawRows]:
    """Returns the sheet or section in which Design & Analysis 2 puts the standards' quantities, if there is one."""
    if content.startswith(WORKBOOK_SIGNATURES):
        return [grid for grid in sheet_grids(content, name, None) if name_key(grid.sheet) == _STANDARD_CURVE]
    section = next(_sections(decode(content, name), _STANDARD_CURVE), None)
    return text_grids(section, name) if section else []


def table_of(header: Header, decimal_mark: str | None) -> Table:
    """Returns the table under a header. QuantStudio can write a column twice, so a copy's heading is blanked."""
    table = table_under(header, decimal_mark, MAX_WELLS)
    columns = list(zip(table.header, table.packed_columns, strict=True))
    first = {column: index for index, column in reversed(list(enumerate(columns)))}
    return replace(table, header=[column[0] if first[column] == index else "" for index, column in enumerate(columns)])


def headings(field: str, mapping: Mapping[str, str]) -> Sequence[str]:
    return (mapping[field],) if field in mapping else HEADINGS[field]


def column_for(table: Table, field: str, mapping: Mapping[str, str]) -> Column | None:
    return table.column(mapping[field]) if field in mapping else table.find(*HEADINGS[field])


def _results_section(text: str, name: str) -> str:
    if not _SECTION.search(text):
        return text
    if not (results := list(islice(_sections(text, "RESULTS"), 2))):
        raise no_ct_values(name, "It has sections, but not [Results]. Export it again with that one.")
    if len(results) > 1:
        raise refusal(name, "it has several [Results] sections. Give each plate as a file of its own.")
    return results[0]


def _sections(text: str, title: str) -> Iterator[str]:
    """Yields the sections with this title, padded with empty lines so that errors give the file's line numbers."""
    for section in _SECTION.finditer(text):
        if name_key(section[1]) == title:
            start, later = section.end(), _SECTION.search(text, section.end())
            yield "\n" * text.count("\n", 0, start) + text[start : later.start() if later else None]


def with_channels_joined(grid: RawRows) -> RawRows:
    """Joins a Rotor-Gene export's tables, one for each colour channel. Any other grid is returned unchanged."""
    if not any(_CHANNEL.fullmatch(row[0]) for _, row in islice(grid.first_rows(), HEADER_WITHIN_ROWS)):
        return grid
    return replace(
        grid,
        first_rows=lambda: _joined_channels(grid.first_rows()),
        rows_below=lambda header_line: (each for each in _joined_channels(grid.rows_below(0)) if each[0] > header_line),
    )


def _joined_channels(rows: Rows) -> Rows:
    """Yields every channel's rows under the first table's header. A table ends where another analysis starts."""
    channel, first_keys, keys = "", list[str](), list[str]()
    for line, row in rows:
        if title := _CHANNEL.fullmatch(row[0]):
            channel, keys = title[1], []
        elif channel and not keys and name_key(row[0]) == "NO":
            keys = list(map(name_key, row))
            if not first_keys:
                first_keys = keys
                yield line, [*row, *_ADDED_HEADINGS]
        elif keys and row[0].strip().isdecimal():
            cells = dict(zip(keys, row, strict=False))
            quantity = next((cell for key, cell in cells.items() if key.startswith("GIVENCONC")), "")
            status = "" if name_key(cells.get("CTCOMMENT", "")) in _PLAIN_COMMENTS else "Inconclusive"
            own = [cells.get(key, "") for key in first_keys]
            yield line, [*own, row[0], channel, cells.get("TYPE", ""), quantity, status, *row[len(keys) :]]
        elif keys and row[0].strip():
            channel, keys = "", []
