"""A parsed table, whose columns are looked up by name."""

from collections import defaultdict
from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass, field
from functools import cached_property

from cytotriage.common.errors import RefusedError, refusal
from cytotriage.common.phrases import first_few, quoted
from cytotriage.tables.column import Column
from cytotriage.tables.header import no_such_column
from cytotriage.tables.words import name_key

_MAX_LINES_SHOWN = 10


@dataclass(frozen=True)
class Table:
    place: str
    """The file's name, and the sheet's, for messages."""
    header: Sequence[str]
    header_line: int
    lines: Sequence[int] = field(repr=False)
    """The line of the file on which each row starts, counted from 1."""
    packed_columns: Sequence[str] = field(repr=False)
    """One string for each column, which takes a tenth of the memory of one for each cell."""
    may_group_by_point: Callable[[str], bool] = field(repr=False)
    decimal_mark: str | None = None
    skipped_lines: Sequence[int] = ()
    """The lines that held a repeated header, a ruled line or totals."""
    hidden_lines: Callable[[], Set[int]] = field(default=set, repr=False)

    def __len__(self) -> int:
        return len(self.lines)

    def require_no_hidden_rows(self) -> None:
        """Refuses a sheet with hidden rows, since whoever filtered it may not want them to count."""
        if hidden := sorted({*self.hidden_lines()}.intersection(self.lines)):
            cause = f"a filter or a person has hidden these rows: {first_few(hidden, _MAX_LINES_SHOWN)}."
            raise refusal(self.place, f"{cause} Show them if they count. If not, copy the visible rows to a new file.")

    def find(self, *synonyms: str) -> Column | None:
        """Returns the column with the first of these names that the table has, ignoring letter case and spacing."""
        for synonym in synonyms:
            alike = self._positions.get(name_key(synonym), [])
            found = [index for index in alike if self.header[index] == synonym] or alike
            if len(found) > 1:
                positions = " and ".join(str(index + 1) for index in found)
                raise self._header_refusal(f"columns {positions} are each named {quoted(synonym)}. Rename all but one.")
            if found:
                return self.column_at(found[0])
        return None

    def column(self, *synonyms: str) -> Column:
        if (column := self.find(*synonyms)) is None:
            raise self._header_refusal(no_such_column(synonyms, self.header))
        return column

    def column_at(self, position: int) -> Column:
        name, packed = self.header[position], self.packed_columns[position]
        return Column(self.place, name, self.lines, packed, self.may_group_by_point, self.decimal_mark)

    def columns(self) -> list[Column]:
        """Returns every column, including those whose names are empty or repeated."""
        return list(map(self.column_at, range(len(self.header))))

    @cached_property
    def _positions(self) -> dict[str, list[int]]:
        positions = defaultdict(list)
        for position, name in enumerate(self.header):
            positions[name_key(name)].append(position)
        return positions

    def _header_refusal(self, cause: str) -> RefusedError:
        return refusal(f"{self.place}, line {self.header_line}", cause)
