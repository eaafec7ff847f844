"""Formats names, counts and lists for error messages, notes and reports."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

_MAX_SHOWN_CHARACTERS = 60


def printable(name: Path | str) -> str:
    """Returns a name with its control characters and undecodable bytes escaped, so that it is safe to show."""
    text = str(name)
    return text if text.isprintable() else "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def quoted(text: str) -> str:
    """Returns a user's text for a message: quoted, shortened, and with its control characters escaped."""
    return repr(text if len(text) <= _MAX_SHOWN_CHARACTERS else f"{text[:_MAX_SHOWN_CHARACTERS]}…")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def first_few(items: Sequence[Any], most: int, show: Callable[[Any], str] = str) -> str:
    return ", ".join(map(show, items[:most])) + (f" and {len(items) - most:,} more" if len(items) > most else "")
