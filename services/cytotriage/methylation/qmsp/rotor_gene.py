"""A Rotor-Gene's export, which has a table for each colour channel, as one table with a row for each reaction."""

import re
from dataclasses import replace
from itertools import islice

from cytotriage.tables.grids import RawRows, Rows
from cytotriage.tables.limits import HEADER_WITHIN_ROWS
from cytotriage.tables.words import squeeze

_CHANNEL = re.compile(r"\s*Quantita\w+ (?:analysis of|data for) Cycling (?:A\.)?(.+?)(?: \(.*\))?\s*", re.IGNORECASE)
_ADDED_HEADINGS = ["well", "dye", "sample type", "quantity", "amp status"]
_PLAIN_COMMENTS = "", "NEG(NTC)"  # others, such as `NEG (Multi Ct)`, mean that the software rejected a curve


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
        elif channel and not keys and squeeze(row[0]) == "NO":
            keys = list(map(squeeze, row))
            if not first_keys:
                first_keys = keys
                yield line, [*row, *_ADDED_HEADINGS]
        elif keys and row[0].strip().isdecimal():
            cells = dict(zip(keys, row, strict=False))
            quantity = next((cell for key, cell in cells.items() if key.startswith("GIVENCONC")), "")
            status = "" if squeeze(cells.get("CTCOMMENT", "")) in _PLAIN_COMMENTS else "Inconclusive"
            own = [cells.get(key, "") for key in first_keys]
            yield line, [*own, row[0], channel, cells.get("TYPE", ""), quantity, status, *row[len(keys) :]]
        elif keys and row[0].strip():
            channel, keys = "", []
