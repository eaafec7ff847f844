"""What the readers of xlsx and xls both give: cells as a person sees them."""

import re
from collections.abc import Callable, Iterable, Sequence, Set
from dataclasses import dataclass
from datetime import date, time
from functools import lru_cache

from cytotriage.common.errors import Refusal, RefusedError, refusal

Merge = tuple[int, int, int]
"""Its first and last line, and its first position in a row."""

_FORMAT_PART = re.compile(r'"([^"]*)"|\\(.)|([-/(): ])|([0#])|\[[^\]<>=]*\]|[_*].|(;.*)|(.)', re.DOTALL)


@dataclass(frozen=True)
class Sheet:
    rows: Callable[[], Iterable[Sequence[object]]]
    """From the first line on."""
    merges: Sequence[Merge]
    hidden_lines: Callable[[], Set[int]] = set


@dataclass(frozen=True)
class Book:
    is_visible: dict[str, bool]
    """By each sheet's title."""
    sheet: Callable[[str], Sheet]


def locked(name: str) -> RefusedError:
    return refusal(name, "it has a password. Save a copy without one.", Refusal.UNSUPPORTED)


def damaged(name: str, error: BaseException) -> RefusedError:
    return refusal(name, f"the workbook is damaged or cut short ({error}).", Refusal.CORRUPT)


def as_text(cell: object) -> str:
    if isinstance(cell, float):
        return str(int(cell)) if cell.is_integer() and abs(cell) < 1e15 else f"{cell:.15g}"  # Excel keeps 15 digits
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, date | time):
        return cell.isoformat()
    return str(getattr(cell, "value", cell))  # an error has its text there


@lru_cache(maxsize=1024)
def naming_format(code: str) -> Callable[[float], str | None] | None:
    """For a number format that makes a name of a whole number, as `000` and `"C26-"0000` do.

    Other formats round a quantity or add its unit, and the stored number is the better one.
    """
    literals, digits = [""], ""
    for in_quotes, escaped, sign, digit, _, other in _FORMAT_PART.findall(code):
        if other:
            return None
        literals[-1] += in_quotes + escaped + sign
        if digit:
            digits += digit
            literals.append("")
    if not (digits.count("0") > 1 or (digits and any(map(str.isalnum, literals[0])))):
        return None

    def shown(number: float) -> str | None:
        if not (number.is_integer() and 0 <= number < 1e15):
            return None
        figures = str(int(number)).zfill(len(digits.lstrip("#"))).rjust(len(digits))
        surplus = len(figures) - len(digits) + 1  # the first place takes it
        places = [figures[:surplus].strip(), *map(str.strip, figures[surplus:]), ""]
        return "".join(literal + place for literal, place in zip(literals, places, strict=True))

    return shown
