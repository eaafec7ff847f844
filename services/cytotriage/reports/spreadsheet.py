"""Writes every CSV of the product, so that a spreadsheet never runs a user's text as a formula."""

import csv
import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import is_dataclass
from typing import Any

from cytotriage.common.phrases import printable


def csv_text(rows: Iterable[Mapping[str, Any]], columns: Sequence[str] | None = None) -> str:
    """Returns rows as CSV with a header. By default it has every column that any row has."""
    if columns is None:
        rows = list(rows)
        columns = list(dict.fromkeys(name for row in rows for name in row))
    return csv_header(columns) + csv_lines(map(row.get, columns) for row in rows)


def csv_header(columns: Sequence[str]) -> str:
    return "\ufeff" + csv_lines([columns])  # the byte order mark makes Excel read the names as UTF-8


def csv_lines(rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(map(_as_text, row) for row in rows)
    return text.getvalue()


def flatten(row: Mapping[str, Any]) -> dict[str, Any]:
    """Flattens nested values, so that an estimate becomes `ppv`, `ppv_low` and `ppv_high`. Lists are left out."""
    return dict(_cells(row, ""))


def _cells(row: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in row.items():
        if is_dataclass(value) or isinstance(value, dict):
            yield from _cells(value if isinstance(value, dict) else vars(value), f"{prefix}{key}_")
        elif not isinstance(value, list):
            yield (prefix + key).removesuffix("_estimate"), printable(value) if isinstance(value, str) else value


def _as_text(value: object) -> object:
    """Escapes text that a spreadsheet would run as a formula."""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value
