"""Takes pandas and Polars data frames in place of files. Neither library is a dependency."""

import csv
import io
from os import PathLike
from pathlib import Path
from typing import Any, Protocol, TypeAlias

from cytotriage.common.errors import refusal
from cytotriage.tables.files import read_bytes

FRAME_NAME = "the data frame"
_NULLS = {"None", "nan", "<NA>", "NaT"}


class DataFrame(Protocol):
    """A pandas or Polars data frame."""

    @property
    def columns(self) -> Any: ...


TableSource: TypeAlias = str | PathLike[str] | DataFrame


def is_frame(source: object) -> bool:
    return hasattr(type(source), "columns")


def source_name(source: TableSource) -> str:
    """Returns the name of a table for messages and reports."""
    return FRAME_NAME if is_frame(source) else str(source)


def source_bytes(source: TableSource) -> bytes:
    """Returns a file's content, or a frame as CSV. So a frame is read by the same rules as a file."""
    if isinstance(source, str | PathLike):
        return read_bytes(Path(source))
    text = io.StringIO()
    texts = ([name, *map(_cell_text, _cells(column))] for name, column in frame_columns(source))
    csv.writer(text).writerows(zip(*texts, strict=True))
    return text.getvalue().encode("utf-8-sig", "backslashreplace")


def frame_columns(frame: Any) -> list[tuple[str, Any]]:
    """Returns each column's name and series. A pandas index comes first, unless it only numbers the rows."""
    if hasattr(frame, "get_columns"):
        return [(_cell_text(column.name), column) for column in frame.get_columns()]
    if not (is_frame(frame) and hasattr(frame, "reset_index")):
        raise refusal(type(frame).__name__, "a table is a file's path, or a pandas or Polars DataFrame.")
    levels = [frame.index.get_level_values(level) for level in range(frame.index.nlevels)]
    kept = [each for each in levels if each.name not in frame.columns and (each.name or each.dtype.kind != "i")]
    columns = [*((each.name, each.to_series()) for each in kept), *frame.items()]
    return [(_cell_text(name), column) for name, column in columns]


def _cells(column: Any) -> Any:
    """Returns a series' values. Single precision is kept, since as a Python float 0.7 would be 0.69999999."""
    return column.to_numpy() if str(column.dtype).lower() == "float32" else column.to_list()


def _cell_text(cell: object) -> str:
    if isinstance(cell, str):  # each row stays one line, so that a message's line number finds it
        return cell.replace("\n", " ").replace("\r", " ")
    # pandas turns a column of whole numbers, such as accessions, into floats if one of them is missing.
    text = str(cell).removesuffix(".0")
    return "" if text in _NULLS else text
