"""Lists every value of a table that is not understood, and replaces values as a recode table says."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from cytotriage.common.errors import Refusal, RefusedError
from cytotriage.common.phrases import counted, first_few, quoted
from cytotriage.study.notes import Note
from cytotriage.tables import Column, Table, damage, fold, read_table
from cytotriage.tables.column import CELL_END
from cytotriage.tables.frames import TableSource
from cytotriage.tables.words import name_key, without_text_marker

RecodeSource: TypeAlias = TableSource | Mapping[str, Mapping[str, str]]
"""A recode table, or the new values by column and value."""
_MAX_LISTED = 60
_EMPTY = "(empty)"
_AT_RISK = re.compile(r"0\d|\d{12}|\d+[^\d]")


class Recode(NamedTuple):
    """A row of a recode table. The fields are its headings."""

    column: str
    value: str
    new_value: str

    def as_row(self) -> dict[str, str]:
        """Returns the cells. An apostrophe keeps a spreadsheet from saving `1-2` as a date, or `007` as 7."""
        cells = self._replace(value=self.value or _EMPTY)._asdict()
        return {name: f"'{text}" if _AT_RISK.match(text) else text for name, text in cells.items()}


@dataclass(frozen=True)
class UnknownValue:
    column: str
    value: str
    rows: int
    first_line: int
    problem: str
    """It continues a sentence that starts with the value."""
    is_new_value: bool = False
    """Whether it came from the recode table, and must be corrected there."""

    def __str__(self) -> str:
        value = quoted(self.value) + f" ({self.rows:,} rows)" * (self.rows > 1)
        origin = " It is a new value of the recode table: correct it there." * self.is_new_value
        return f"line {self.first_line}, column {quoted(self.column)}: {value} {self.problem}{origin}"


class UnknownValuesError(RefusedError):
    """A table holds values that are not understood. `recodes` are those that were given already."""

    values: Sequence[UnknownValue]
    recodes: Sequence[Recode]

    @classmethod
    def of(cls, place: str, values: Sequence[UnknownValue], recodes: Sequence[Recode] = ()) -> Self:
        lines = [f"{place}: {len(values):,} values are not understood.", *map(str, values[:_MAX_LISTED])]
        lines += [f"and {len(values) - _MAX_LISTED:,} more"] * (len(values) > _MAX_LISTED)
        error = cls(Refusal.BAD_INPUT, "\n  ".join(lines) if len(values) > 1 else f"{place}, {values[0]}")
        error.values, error.recodes = values, recodes
        return error


def parse_all(column: Column, parser: Callable[[str], float]) -> list[float]:
    """Parses each of a column's texts. Its refusal lists all for which `parser` raises ValueError."""
    values, problems = [], {}
    for text in column.texts:
        try:
            values.append(parser(text))
        except ValueError as error:
            problems[text] = str(error)
    require_known(column, problems)
    return values


def require_known(column: Column, problems: Mapping[str, str]) -> None:
    """Refuses a column if any of its texts has a problem. Texts that differ only in letter case are listed once."""
    if not problems:
        return
    rows: dict[str, list[int]] = defaultdict(list)
    keys = {text: fold(text) for text in problems}
    for row, text in enumerate(column.cells):
        if text in keys:
            rows[keys[text]].append(row)
    firsts = ((column.cells[each[0]], len(each), column.lines[each[0]]) for each in rows.values())
    values = [UnknownValue(column.name, *first, damage.error_cause(first[0]) or problems[first[0]]) for first in firsts]
    raise UnknownValuesError.of(column.place, values)


class Recoding:
    """A table with some values replaced. It also gathers the unknown values of all the columns that are read."""

    def __init__(self, source: Table, recodes: RecodeSource | None) -> None:
        self.source, self.recodes = source, [] if recodes is None else _read_recodes(recodes)
        self._unknown: dict[tuple[str, str], UnknownValue] = {}
        self._new_values: dict[str, dict[str, str]] = defaultdict(dict)
        for each in self.recodes:
            name = source.column(each.column).name
            if self._new_values[name].setdefault(fold(each.value), each.new_value) != each.new_value:
                message = f"The recode table gives {quoted(each.value)} in {quoted(name)} two new values. Keep one."
                raise RefusedError(Refusal.BAD_INPUT, message)
        packed = [self._recoded(column) for column in source.columns()]
        self.table = replace(source, packed_columns=packed)

    @contextmanager
    def gathering(self) -> Iterator[None]:
        """Keeps the unknown values of a column for `require_understood`, so that the next column is read too."""
        try:
            yield
        except UnknownValuesError as error:
            for each in error.values:
                is_new = fold(each.value) in map(fold, self._new_values.get(each.column, {}).values())
                self._unknown.setdefault((each.column, fold(each.value)), replace(each, is_new_value=is_new))

    def require_understood(self) -> None:
        if self._unknown:
            raise UnknownValuesError.of(self.source.place, [*self._unknown.values()], self.recodes)

    def notes(self, categories: Collection[str]) -> Iterator[Note]:
        """Says what was replaced. It quotes only the columns in `categories`, since others may identify a patient."""
        for name, new_values in self._new_values.items():
            column = self.source.column(name)
            codes, keys = np.asarray(column.codes), [*map(fold, column.texts)]
            rows = np.flatnonzero(np.array([key in new_values for key in keys])[codes]).tolist()
            spellings = {keys[codes[row]]: column.texts[codes[row]] for row in reversed(rows)}
            changes = [f"{quoted(text)} as {quoted(new_values[key])}" for key, text in sorted(spellings.items())]
            is_shown = name_key(name) in map(name_key, categories)
            shown = f" It read {first_few(changes, _MAX_LISTED)}." * is_shown
            if rows:
                message = f"The recode table changed {name!r} in {counted(len(rows), 'row')}.{shown}"
                yield Note("recoded", message, column.place, [column.lines[row] for row in rows])
            if unused := [*map(quoted, sorted(new_values.keys() - keys))]:
                which = f": {first_few(unused, _MAX_LISTED)}" * is_shown
                message = f"The recode table has {counted(len(unused), 'value')} that {name!r} does not hold{which}."
                yield Note("unused_recodes", message)

    def _recoded(self, column: Column) -> str:
        if not (new_values := self._new_values.get(column.name)):
            return column.packed
        return CELL_END.join(column.parse(lambda text: new_values.get(fold(text), text)))


def _read_recodes(source: RecodeSource) -> list[Recode]:
    """Returns the rows that have been filled in."""
    if isinstance(source, Mapping):
        recodes = [Recode(name, str(old), str(new)) for name, values in source.items() for old, new in values.items()]
    else:
        table = read_table(source, Recode._fields)
        columns = (map(without_text_marker, table.column(name).cells) for name in Recode._fields)
        recodes = []
        for row, each in enumerate(map(Recode._make, zip(*columns, strict=True))):
            if each.new_value and not each.value:  # a cell that was cleared by accident must not invent results
                raise table.column("value").refusal(row, f"is no value. Write {_EMPTY} to replace empty cells.")
            recodes.append(each._replace(value="") if each.value.lower() == _EMPTY else each)
    return [each for each in recodes if each.new_value]
