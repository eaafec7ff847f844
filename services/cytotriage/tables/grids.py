"""Splits text into rows of cells, once for each possible separator. A workbook gives such rows for each sheet."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Set
from dataclasses import dataclass
from functools import partial

from cytotriage.common.errors import RefusedError, refusal

Rows = Iterator[tuple[int, list[str]]]
"""Each row's first line number, and its cells."""

_SEPARATORS = "\t;,|"  # a tab first, so that a single column keeps its decimal commas
_SAMPLE_CHARACTERS = 1 << 20
_DECIMAL_COMMA_CELL = re.compile(r'[\t|"]-?\d+,\d+[\t|"\r\n]')


@dataclass(frozen=True)
class RawRows:
    place: str
    first_rows: Callable[[], Rows]
    """Returns enough rows to find the header in, and tolerates bad quoting."""
    rows_below: Callable[[int], Rows]
    """Returns the rows below the header, given the header's line number."""
    may_group_by_point: Callable[[str], bool]
    """Returns whether the point in a cell such as `1.234` may be a thousands separator."""
    sheet: str = ""
    hidden_lines: Callable[[], Set[int]] = set


def text_grids(text: str, name: str) -> list[RawRows]:
    text = text.removesuffix("\x1a")  # the end mark of old Windows programs
    return [_text_grid(text, separator, name) for separator in _SEPARATORS]


def _text_grid(text: str, separator: str, name: str) -> RawRows:
    sample = text[:_SAMPLE_CHARACTERS]
    # Countries that write a decimal comma usually separate cells with semicolons.
    has_decimal_commas = separator == ";" or _DECIMAL_COMMA_CELL.search(sample) is not None
    first_rows = partial(_split, sample, separator, name, 0, strict=False)
    return RawRows(name, first_rows, partial(_split, text, separator, name, strict=True), lambda _: has_decimal_commas)


def _split(text: str, separator: str, name: str, header_line: int, *, strict: bool) -> Rows:
    # StringIO would take four bytes for each character.
    lines = io.TextIOWrapper(io.BytesIO(text.encode()), encoding="utf-8", newline="")
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    line, width = 1, 0
    try:
        for row in reader:
            if line == header_line:
                width = len(row)
            elif row and line > header_line:
                if width and reader.line_num > line and _is_several_rows(row, separator, width):
                    raise _stray_quotes(name, line, reader.line_num)
                yield line, row
            line = reader.line_num + 1
    except csv.Error as error:
        if strict:
            cause = f'a cell is too long, or a quotation mark (") does not end where its cell does ({error}).'
            raise refusal(f"{name}, line {line}", cause) from error


def _is_several_rows(row: list[str], separator: str, width: int) -> bool:
    """Returns whether a multi-line row is really several rows that stray quotation marks have joined.

    It is if it has enough cells for that many rows. The middle lines may lack their last cell, since many programs
    leave out an empty note. It also is if all its lines start alike, such as `P01,` and `P02,`.
    """
    lines = [line for line in re.split(r"[\r\n]+", separator.join(row)) if line.strip()]
    cells = sum(line.count(separator) + 1 for line in lines)
    starts = {re.sub(r"\d+", "0", "".join(line.partition(separator)[:2])) for line in lines}
    start_alike = len(starts) == 1 and "0" in (start := starts.pop()) and start.endswith(separator)
    return len(lines) > 1 and (start_alike or cells >= width * len(lines) - (len(lines) - 2))


def _stray_quotes(name: str, first_line: int, last_line: int) -> RefusedError:
    cause = f'a quotation mark (") here and one on line {last_line} make one cell of what look like several rows.'
    return refusal(f"{name}, line {first_line}", f"{cause} Remove both. If it is one cell, take out its line breaks.")
