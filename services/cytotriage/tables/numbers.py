"""Recognises numbers written with a decimal point or a decimal comma."""

import re
from collections.abc import Iterable

_SPACES = " '\u2019\u00a0\u202f"
_OTHER_MARK = {".": ",", ",": "."}
_GROUPED_OR_DECIMAL = re.compile(r"[+\-\u2212]?[1-9]\d{0,2}([.,])\d{3}")

PATTERNS = {
    mark: re.compile(
        rf"[+\-\u2212]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{other}{_SPACES}]\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+)"
        r"(?:[eE][+-]?\d{1,3})?"
    )
    for mark, other in _OTHER_MARK.items()
}
"""The pattern of a number, for each decimal mark."""
TO_PYTHON = {
    mark: str.maketrans({mark: ".", "\u2212": "-"} | dict.fromkeys(other + _SPACES))
    for mark, other in _OTHER_MARK.items()
}


def evident_mark(texts: Iterable[str]) -> str | None:
    """Returns the decimal mark of the first text that can be read in only one way."""
    for text in texts:
        if "." in text or "," in text:
            marks = [mark for mark, pattern in PATTERNS.items() if pattern.fullmatch(text)]
            if len(marks) == 1:
                return marks[0]
    return None


def ambiguous_mark(text: str) -> str | None:
    """Returns the mark in a text such as `1,234` or `1.234`, where it may also be a thousands separator."""
    match = _GROUPED_OR_DECIMAL.fullmatch(text)
    return match[1] if match else None
