"""One column of a table, read as text, identifiers or numbers."""

import math
import re
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, compress, count, filterfalse, islice
from typing import TypeVar

from cytotriage.common.errors import RefusedError, refusal
from cytotriage.common.identifiers import capitals
from cytotriage.common.phrases import quoted
from cytotriage.tables import damage, numbers
from cytotriage.tables.words import MISSING, is_missing, without_text_marker

Parsed = TypeVar("Parsed")
CELL_END = "\0"
_SAMPLE_ROWS = 20_000
_PIECE = re.compile(r"(.{0,32768}[^\0]*)\0", re.DOTALL)
_DASHES = {"-", "--", "\u2013", "\u2014"}


@dataclass(frozen=True)
class Column:
    place: str
    name: str
    lines: Sequence[int] = field(repr=False)
    packed: str = field(repr=False)
    may_group_by_point: Callable[[str], bool] = field(repr=False)
    decimal_mark: str | None

    @cached_property
    def cells(self) -> list[str]:
        """Each row's text, without surrounding space."""
        return list(map(str.strip, self._split()))

    @property
    def texts(self) -> list[str]:
        """The column's different texts, in order of first appearance. Some repeats may remain."""
        return self._coded[0]

    @property
    def codes(self) -> Sequence[int]:
        """Each row's position in `texts`, in an array that NumPy can use without a copy."""
        return self._coded[1]

    def identifiers(self) -> list[str]:
        """Returns each cell as `fold` would, or empty if it is missing. Folding all at once is much faster."""
        if "#" in self.packed or "+" in self.packed:
            self.parse_texts(damage.require_intact)
        missing = {word.upper() for word in MISSING}
        keys = map(str.strip, capitals(self.packed).split(CELL_END) if self.lines else [])
        return ["" if key in missing else without_text_marker(key) for key in keys]

    def only(self, is_kept: Sequence[bool]) -> "Column":
        packed = CELL_END.join(compress(self._split(), is_kept))
        return replace(self, lines=list(compress(self.lines, is_kept)), packed=packed)

    def parse(self, parser: Callable[[str], Parsed]) -> list[Parsed]:
        """Returns each row's parsed value. A ValueError from `parser` becomes a refusal that names the cell."""
        return list(map(self.parse_texts(parser).__getitem__, self.codes))

    def numbers(self, *, also_missing: Callable[[str], object] = is_missing) -> list[float]:
        """Returns each row's number, or NaN if the cell is missing or `also_missing` accepts its text."""
        return list(map(self.texts_as_numbers(also_missing=also_missing).__getitem__, self.codes))

    def parse_texts(self, parser: Callable[[str], Parsed]) -> list[Parsed]:
        values = []
        for text in self.texts:
            try:
                values.append(parser(text))
            except ValueError as error:
                raise self.refusal(self.cells.index(text), str(error)) from error
        return values

    def texts_as_numbers(self, *, also_missing: Callable[[str], object] = is_missing) -> list[float]:
        texts = list(map(without_text_marker, self.texts)) if "'" in self.packed or '="' in self.packed else self.texts
        mark = self._decimal_mark_of(texts)
        absent = dict.fromkeys(filterfalse(numbers.PATTERNS[mark].fullmatch, texts), "nan")
        for text in absent:
            if not (is_missing(text) or text in _DASHES or also_missing(text)):
                style = f" with {mark!r} as its decimal mark" if numbers.evident_mark([text]) else ""
                raise self.refusal(self.codes.index(texts.index(text)), f"is not a number{style}.")
        plain = CELL_END.join(map(absent.get, texts, texts) if absent else texts).translate(numbers.TO_PYTHON[mark])
        values = list(map(float, plain.split(CELL_END))) if texts else []
        if any(map(math.isinf, values)):
            raise self.refusal(self.codes.index([*map(math.isinf, values)].index(True)), "is too large a number.")
        return values

    def refusal(self, row: int, cause: str) -> RefusedError:
        """Returns the error for one cell. `cause` continues a sentence that starts with the cell's text."""
        place = f"{self.place}, line {self.lines[row]}, column {quoted(self.name)}"
        return refusal(place, f"{quoted(self.cells[row])} {damage.error_cause(self.cells[row]) or cause}")

    def heading(self, parser: Callable[[str], Parsed]) -> Parsed:
        """Parses the column's name, as `parse` does its cells."""
        try:
            return parser(self.name)
        except ValueError as error:
            raise refusal(self.place, f"the heading {quoted(self.name)} {error}") from error

    def _decimal_mark_of(self, texts: Sequence[str]) -> str:
        if mark := self.decimal_mark or numbers.evident_mark(texts):
            return mark
        for code, text in enumerate(texts):
            if (mark := numbers.ambiguous_mark(text)) and (mark == "," or self.may_group_by_point(text)):
                advice = "Save plain numbers with a decimal point as CSV, or name the mark with --decimal."
                raise self.refusal(
                    self.codes.index(code), f"may have a decimal mark or a thousands separator. {advice}"
                )
        return "."

    @cached_property
    def _coded(self) -> tuple[list[str], Sequence[int]]:
        if len(set(islice(self._split(), _SAMPLE_ROWS))) > _SAMPLE_ROWS / 2:  # too few repeats for a dictionary to help
            return self.cells, array("l", range(len(self.lines)))
        positions: dict[str, int] = defaultdict(count().__next__)
        codes = array("l", list(map(positions.__getitem__, self._split())))
        return list(map(str.strip, positions)), codes

    def _split(self) -> Iterator[str]:
        """Yields the cells a piece at a time, so that they are used while still in the processor's cache."""
        pieces = (piece[1].split(CELL_END) for piece in _PIECE.finditer(self.packed + CELL_END))
        return chain.from_iterable(pieces if self.lines else ())
