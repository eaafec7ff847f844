"""Gives results as pandas and Polars data frames. Neither library is a dependency."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any


class Tabular(ABC):
    """A result that is a table."""

    @abstractmethod
    def to_columns(self) -> Mapping[str, Sequence[object]]:
        """Returns each column's values by its name. A value that is absent is None."""

    def to_pandas(self) -> Any:
        import pandas

        return pandas.DataFrame(self.to_columns())

    def to_polars(self) -> Any:
        import polars

        return polars.DataFrame(self.to_columns(), strict=False)  # a column may mix whole numbers and fractions


def columns_of(rows: Iterable[Mapping[str, object]], names: Sequence[str] | None = None) -> dict[str, list[object]]:
    """Turns rows into columns. By default there is a column for every name that any row has."""
    rows = list(rows)
    names = names or list(dict.fromkeys(name for row in rows for name in row))
    return {name: [row.get(name) for row in rows] for name in names}
