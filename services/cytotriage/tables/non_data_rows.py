"""Recognises rows that hold no data: a repeated header, a ruled line, totals or a page's footer."""

import logging
import re
from collections.abc import Sequence

from cytotriage.common.errors import refusal
from cytotriage.common.phrases import first_few
from cytotriage.tables.column import CELL_END
from cytotriage.tables.header import Header
from cytotriage.tables.words import name_key

log = logging.getLogger(__name__)

_MAX_LISTED = 10
_THINGS = "(?:cases|samples|slides|patients|rows|records)"
_LABEL = (
    rf"(?:(?:grand |sub-?)?totals?|count)(?: (?:of )?{_THINGS}| for [^\0]*)?(?: ?[:=][^\0]*| \d+ {_THINGS})?"
    rf"|(?:sum|summe|gesamt|mean|average):?|\(\d+ rows?(?: affected)?\)|\d+ rows? selected\.?"
    r"|page \d+(?: ?(?:of|/) ?\d+)?|printed(?::| on | at | by | \d)[^\0]*|end of (?:report|list)\.?"
)
_RULE = r":?[-=_*`~]{3}[-=_*`~+: ]*"
_SUMMARY, _RULE_CELL = re.compile(_LABEL, re.IGNORECASE), re.compile(_RULE)
_SUSPECT = re.compile(rf"\0(?=[-=_*`~:(acegmpst]|\d+ r)(?:{_LABEL}|{_RULE})\s*\0", re.IGNORECASE)
_LETTER = re.compile(r"[^\W\d_]")
_NUMBER = re.compile(r"(?:^|[:=] ?)[-+]?\d|^#")  # `12 cases`, `n=12` or `#DIV/0!`, but not CIN3 or EPB41L3


def is_summary(text: str) -> bool:
    """Returns whether a text labels a summary. `Total` does, but `Total RNA`, `Count 1` and `SUM149` do not."""
    return _SUMMARY.fullmatch(text) is not None


def warn_of_skipped(numbers: Sequence[int], unit: str) -> None:
    """Logs which rows were skipped, since a real sample may be called `Mean`.

    The warning names neither the sample nor the file, since it may reach a service's log.
    """
    if numbers:
        listed = first_few(numbers, _MAX_LISTED)
        log.warning("Passed over in a table, as a header, a rule or totals: %s %s.", unit, listed)


class NonDataRows:
    def __init__(self, header: Header) -> None:
        self._place, self._keys = header.grid.place, _keys(header.names)
        self._watched = {0, *header.needed[:2]}
        spell = str, str.lower, str.upper, str.title, "\ufeff{}".format, '\ufeff"{}"'.format
        self._headings = {spelling(name) for name in header.names if name for spelling in spell}

    def may_be_among(self, columns: Sequence[Sequence[str]]) -> bool:
        """Checks a few columns of many rows at once, so that few rows need the slower `includes`."""
        return any(
            _SUSPECT.search(f"\0{CELL_END.join(cells)}\0") or not self._headings.isdisjoint(map(str.strip, cells))
            for cells in ({*columns[at]} for at in self._watched)
        )

    def includes(self, row: Sequence[str], line: int) -> bool:
        if not self.may_be_among([(cell,) for cell in row]):
            return False
        if (keys := _keys(row)) == self._keys:
            return True
        if sorted(keys) == sorted(self._keys):
            cause = "a second header has the columns in another order. Give each table as a file of its own."
            raise refusal(f"{self._place}, line {line}", cause)
        filled = [text for cell in row if (text := cell.strip())]
        words = [text for text in filled if _LETTER.search(text)]
        if not words:
            return all(map(_RULE_CELL.fullmatch, filled))
        return is_summary(words[0]) and all(_NUMBER.search(text) or is_summary(text) for text in words[1:])


def _keys(cells: Sequence[str]) -> list[str]:
    return [name_key(cell.strip('#\ufeff" ')) for cell in cells]
