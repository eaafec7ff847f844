"""The study's table with its results joined, for analysis in another program. Unlike the report, it has identifiers."""

import math
import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count

from cytotriage.common.arrays import Values
from cytotriage.common.errors import RefusedError
from cytotriage.common.tabular import Tabular
from cytotriage.study.columns import by_row
from cytotriage.study.joining.join import JoinedResults
from cytotriage.study.markers import Marker
from cytotriage.study.recoding import Recoding
from cytotriage.tables import Column
from cytotriage.tables.words import name_key

_MAX_NAME = 32  # Stata's limit
_PLAIN_NUMBER = re.compile(r"-?\d+(?:\.\d+)?(?:e[-+]\d+)?", re.ASCII)
_NOT_A_QUANTITY = re.compile(r"(?:^|\0)\s*(?:0\d|\d{16})")  # an identifier would lose its zeros or its last digits

NamedColumns = Iterator[tuple[str, Sequence[object]]]


@dataclass(frozen=True, repr=False, eq=False)
class MergedTable(Tabular):
    """A row for each row of the study's table, with names that R and Stata accept."""

    recoding: Recoding
    identifiers: Collection[str]
    """The `name_key` of each column that stays text even if it looks like numbers."""
    outcomes: Values
    left_out: Mapping[str, Sequence[int]]
    markers: Sequence[Marker]
    joined: JoinedResults

    def to_columns(self) -> dict[str, Sequence[object]]:
        return dict(self._columns)

    def __getstate__(self) -> dict[str, object]:
        return {"_columns": self._columns}  # a parsed table cannot be pickled

    @cached_property
    def _columns(self) -> dict[str, Sequence[object]]:
        columns: dict[str, Sequence[object]] = {}
        for heading, values in (*self._derived_columns(), *self._source_columns()):
            columns[next(name for name in _variable_names(heading) if name not in columns)] = values
        return columns

    def _derived_columns(self) -> NamedColumns:
        lines = self.recoding.table.lines
        reasons = {row: reason for reason, rows in self.left_out.items() for row in rows}
        yield "source_line", [*lines]
        yield "is_included", [int(row not in reasons) for row in range(len(lines))]
        yield "left_out", [*map(reasons.get, range(len(lines)))]
        yield "is_case", _numbers(self.outcomes)
        for join in self.joined.joins:
            unmatched = {each.line: each.reason for each in join.unmatched_rows}
            yield f"{join.kind.split()[0]}_join", [unmatched.get(line, "matched") for line in lines]
        for name in self.joined.tests:
            yield name, _numbers(self.joined.marker(name).values)
        for marker in self.markers:
            if marker.kind == "numeric" and marker.name not in self.joined.tests:
                yield f"{marker.name} value", _numbers(marker.values)
            if marker.cutoffs:
                yield f"{marker.name} positive", _numbers(marker.as_binary())
            yield f"{marker.name} missing", [*map(marker.absences.get, range(len(lines)))]

    def _source_columns(self) -> NamedColumns:
        tests = {name_key(marker.name) for marker in self.markers if marker.kind == "numeric"}
        for column, original in zip(self.recoding.table.columns(), self.recoding.source.columns(), strict=True):
            if column.name or any(column.texts):
                cells, numbers = self._read(column)
                yield column.name, cells
                if numbers and name_key(column.name) not in tests:
                    yield f"{column.name} value", numbers
            if column.packed != original.packed:
                yield f"{column.name} original", self._read(original)[0]

    def _read(self, column: Column) -> tuple[Sequence[object], Sequence[object] | None]:
        """Returns a column's cells, and also its numbers if they are spelled differently.

        Only plain numbers take the place of their text, since `16,18` may be two genotypes and `2E3` a block's name.
        """
        if name_key(column.name) in self.identifiers or _NOT_A_QUANTITY.search(column.packed):
            return _texts(column), None
        try:
            by_text = column.texts_as_numbers()
        except RefusedError:
            return _texts(column), None
        is_plain = all(
            math.isnan(number) or (_PLAIN_NUMBER.fullmatch(text) and float(text) == number)
            for text, number in zip(column.texts, by_text, strict=True)
        )
        numbers = _numbers(by_row(column, by_text))
        return (numbers, None) if is_plain else (_texts(column), numbers)


def _texts(column: Column) -> list[object]:
    return [cell or None for cell in column.cells]


def _numbers(values: Values) -> list[object]:
    return [None if math.isnan(each) else int(each) if each.is_integer() else each for each in values.tolist()]


def _variable_names(heading: str) -> Iterator[str]:
    """Yields a heading as a variable's name, and then with numbers that tell it from others."""
    letters = "".join(each for each in unicodedata.normalize("NFKD", heading) if not unicodedata.combining(each))
    name = re.sub(r"[\W_]+", "_", letters.lower()).strip("_")
    name = name if name[:1].isalpha() else f"v{name}"
    first, _, last = name.rpartition("_")
    if len(name) > _MAX_NAME and len(last) < _MAX_NAME // 2:  # the last word tells `positive` from `missing`
        name = f"{first[: _MAX_NAME - len(last) - 1].rstrip('_')}_{last}"
    yield name[:_MAX_NAME]
    yield from (f"{name[: _MAX_NAME - len(str(number)) - 1]}_{number}" for number in count(2))
