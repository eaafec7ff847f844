"""A column's cells, as text or as what they mean."""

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
from cytotriage.tables.words import MISSING, is_missing, unmarked

Meaning = TypeVar("Meaning")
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
        """As written, without surrounding space."""
        return list(map(str.strip, self._split()))

    @property
    def texts(self) -> list[str]:
        """The cells without most of their repeats, in the order of their first rows."""
        return self._coded[0]

    @property
    def codes(self) -> Sequence[int]:
        """Each row's position in `texts`. NumPy takes it without a copy."""
        return self._coded[1]

    def identifiers(self) -> list[str]:
        """Each row's `fold`, and empty where it is missing. On the whole column at once, which is much faster."""
        if "#" in self.packed or "+" in self.packed:
            self.parse_texts(damage.intact)
        missing = {word.upper() for word in MISSING}
        keys = map(str.strip, capitals(self.packed).split(CELL_END) if self.lines else [])
        return ["" if key in missing else unmarked(key) for key in keys]

    def only(self, is_kept: Sequence[bool]) -> "Column":
        packed = CELL_END.join(compress(self._split(), is_kept))
        return replace(self, lines=list(compress(self.lines, is_kept)), packed=packed)

    def parse(self, meaning_of: Callable[[str], Meaning]) -> list[Meaning]:
        """For each row. A ValueError of `meaning_of` becomes the cause of a refusal."""
        return list(map(self.parse_texts(meaning_of).__getitem__, self.codes))

    def numbers(self, *, also_missing: Callable[[str], object] = is_missing) -> list[float]:
        """For each row: NaN where a cell is missing, or holds a word of the caller's such as `Undetermined`."""
        return list(map(self.texts_as_numbers(also_missing=also_missing).__getitem__, self.codes))

    def parse_texts(self, meaning_of: Callable[[str], Meaning]) -> list[Meaning]:
        meanings = []
        for text in self.texts:
            try:
                meanings.append(meaning_of(text))
            except ValueError as error:
                raise self.refusal(self.cells.index(text), str(error)) from error
        return meanings

    def texts_as_numbers(self, *, also_missing: Callable[[str], object] = is_missing) -> list[float]:
        texts = list(map(unmarked, self.texts)) if "'" in self.packed or '="' in self.packed else self.texts
        mark = self._mark(texts)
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
        """`cause` continues a sentence that starts with the cell's text."""
        place = f"{self.place}, line {self.lines[row]}, column {quoted(self.name)}"
        return refusal(place, f"{quoted(self.cells[row])} {damage.error_cause(self.cells[row]) or cause}")

    def heading(self, meaning_of: Callable[[str], Meaning]) -> Meaning:
        """As `parse`, for the column's name."""
        try:
            return meaning_of(self.name)
        except ValueError as error:
            raise refusal(self.place, f"the heading {quoted(self.name)} {error}") from error

    def _mark(self, texts: Sequence[str]) -> str:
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
        if len(set(islice(self._split(), _SAMPLE_ROWS))) > _SAMPLE_ROWS / 2:  # too few repeat to pay for a dictionary
            return self.cells, array("l", range(len(self.lines)))
        positions: dict[str, int] = defaultdict(count().__next__)
        codes = array("l", list(map(positions.__getitem__, self._split())))
        return list(map(str.strip, positions)), codes

    def _split(self) -> Iterator[str]:
        """A piece at a time, so that a long column's cells are used while they are in the processor's cache."""
        pieces = (piece[1].split(CELL_END) for piece in _PIECE.finditer(self.packed + CELL_END))
        return chain.from_iterable(pieces if self.lines else ())
