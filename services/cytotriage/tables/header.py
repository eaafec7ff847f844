"""Finds a table's header. The required columns decide which separator, sheet and row hold it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice

from cytotriage.common.errors import Refusal, RefusedError, refusal
from cytotriage.common.phrases import first_few, quoted
from cytotriage.tables import limits
from cytotriage.tables.grids import RawRows
from cytotriage.tables.words import name_key

_MAX_NAMES_SHOWN, _MAX_SYNONYMS_SHOWN = 30, 4


class NoHeaderError(RefusedError):
    """No row has the required columns, so the file may be a table of another kind."""


@dataclass(frozen=True)
class Header:
    grid: RawRows
    line: int
    names: list[str]
    absent: list[Sequence[str]]
    needed: list[int]
    """The positions of the required columns that were found."""


def find_header(grids: Iterable[RawRows], needs: Sequence[Sequence[str]], name: str) -> Header:
    headers = [header for grid in grids if (header := _likeliest_header(grid, needs))]
    if not headers:
        raise refusal(name, "it holds no rows.", Refusal.EMPTY_FILE)
    best = min(headers, key=lambda header: (len(header.absent), -len(header.names)))
    if best.absent:
        cause = no_such_column(best.absent[0], best.names)
        raise NoHeaderError(Refusal.BAD_INPUT, f"{best.grid.place}, line {best.line}: {cause}")
    sheets = [quoted(header.grid.sheet) for header in headers if header.grid.sheet and not header.absent]
    if len(sheets) > 1:
        advice = "Hide all but one, or choose it with --sheet where there is that option."
        raise refusal(name, f"the sheets {' and '.join(sheets)} each have these columns. {advice}")
    return best


def no_such_column(synonyms: Sequence[str], names: Sequence[str]) -> str:
    shown = first_few([*filter(None, names)], _MAX_NAMES_SHOWN, quoted)
    wanted = " or ".join(map(quoted, synonyms[:_MAX_SYNONYMS_SHOWN])) + " or the like" * (
        len(synonyms) > _MAX_SYNONYMS_SHOWN
    )
    return f"there is no column {wanted}. The header has {shown}."


def _likeliest_header(grid: RawRows, needs: Sequence[Sequence[str]]) -> Header | None:
    """Returns the first row that has every required column, or else the closest one, for the error message."""
    near_misses, need_keys = [], [list(map(name_key, need)) for need in needs]
    filled_rows = ((line, row) for line, row in grid.first_rows() if "".join(row).strip())
    for line, row in islice(filled_rows, limits.HEADER_WITHIN_ROWS):
        names = [cell.strip() for cell in row]
        names[0] = names[0].lstrip("#\ufeff ") or names[0]
        positions = {name_key(name): position for position, name in enumerate(names)}
        found = [next((positions[key] for key in synonyms if key in positions), None) for synonyms in need_keys]
        absent = [need for need, position in zip(needs, found, strict=True) if position is None]
        header = Header(grid, line, names, absent, [position for position in found if position is not None])
        if not header.absent:
            return header
        near_misses.append(header)
    return min(near_misses, key=lambda each: (len(each.absent), -sum(map(bool, each.names))), default=None)
