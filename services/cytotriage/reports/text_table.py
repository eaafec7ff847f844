"""A table of formatted text, which a page or a terminal can show."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import zip_longest

Cell = tuple[str, ...]
"""A value, and the smaller lines under it."""


@dataclass(frozen=True)
class TextTable:
    header: list[str]
    rows: list[list[Cell]]
    """Each row's first cell is its heading."""


def text_table(header: Sequence[str], rows: Iterable[Iterable[str | Cell]]) -> TextTable:
    """Builds a table. A cell of one line may be given as a plain string."""
    return TextTable(list(header), [[(cell,) if isinstance(cell, str) else cell for cell in row] for row in rows])


def aligned(table: TextTable, title: str = "", *, without: Sequence[str] = (), most_rows: int | None = None) -> str:
    """Returns a table as aligned columns for a terminal, or no text if it has no rows."""
    if not table.rows:
        return ""
    rows = table.rows[:most_rows]
    lines = [tuple(table.header), *(line for row in rows for line in zip_longest(*row, fillvalue=""))]
    shown = [index for index, name in enumerate(table.header) if name not in without]
    widths = {index: max(len(line[index]) for line in lines) for index in shown}
    texts = ["  ".join(line[index].ljust(width) for index, width in widths.items()).rstrip() for line in lines]
    if more := len(table.rows) - len(rows):
        texts.append(f"and {more:,} more, which --out and --json list")
    return "\n".join(filter(None, [title, *texts]))
