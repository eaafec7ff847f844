"""The workbook and sheet types that the xlsx and xls readers return, and how cells become text."""

import re
from collections.abc import Callable, Iterable, Sequence, Set
from dataclasses import dataclass
from datetime import date, time
from functools import lru_cache

from cytotriage.common.errors import Refusal, RefusedError, refusal

Merge = tuple[int, int, int]
"""A merged range's first line, last line and first column."""

_FORMAT_PART = re.compile(r'"([^"]*)"|\\(.)|([-/(): ])|([0#])|\[[^\]<>=]*\]|[_*].|(;.*)|(.)', re.DOTALL)


@dataclass(frozen=True)
class Sheet:
    rows: Callable[[], Iterable[Sequence[object]]]
    """Returns every row, from the sheet's first line."""
    merges: Sequence[Merge]
    hidden_lines: Callable[[], Set[int]] = set


@dataclass(frozen=True)
class Workbook:
    is_visible: dict[str, bool]
    """Whether each sheet is visible, by its title."""
    sheet: Callable[[str], Sheet]


def password_error(name: str) -> RefusedError:
    return refusal(name, "it has a password. Save a copy without one.", Refusal.UNSUPPORTED)


def damage_error(name: str, error: BaseException) -> RefusedError:
    return refusal(name, f"the workbook is damaged or cut short ({error}).", Refusal.CORRUPT)


def as_text(cell: object) -> str:
    if isinstance(cell, float):
        return str(int(cell)) if cell.is_integer() and abs(cell) < 1e15 else f"{cell:.15g}"  # Excel keeps 15 digits
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, date | time):
        return cell.isoformat()
    return str(getattr(cell, "value", cell))  # an error cell keeps its text in `value`


@lru_cache(maxsize=1024)
def naming_format(code: str) -> Callable[[float], str | None] | None:
    """Returns a formatter if this number format turns a whole number into a name, as `000` and `"C26-"0000` do.

    Other formats only round a quantity or add its unit, so the stored number is the better value.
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
        surplus = len(figures) - len(digits) + 1  # extra digits go in the first place
        places = [figures[:surplus].strip(), *map(str.strip, figures[surplus:]), ""]
        return "".join(literal + place for literal, place in zip(literals, places, strict=True))

    return shown
