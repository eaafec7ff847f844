"""The study that the Python API returns, which shows itself in a notebook and gives its tables as data frames.

It lives here, and extends the class of `study`, because the science imports no report code.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

from cytotriage.common.phrases import counted
from cytotriage.common.tabular import Tabular, columns_of
from cytotriage.reports.spreadsheet import flatten
from cytotriage.reports.study import study_text
from cytotriage.reports.study.study_tables import Row, manuscript_page, table_rows
from cytotriage.study import analysis
from cytotriage.study.result import Study
from cytotriage.tables.frames import TableSource


def study_accuracy(table: TableSource, outcome: str, tests: Sequence[str] = (), **options: Any) -> "StudyReport":
    """Measures tests against an outcome, in a file or a data frame. `options` are the other fields of `StudyPlan`.

    Raises RefusedError if the table or the options cannot be used.
    """
    study = analysis.study_accuracy(table, outcome, tests, **options)
    return StudyReport(**{each.name: getattr(study, each.name) for each in fields(study)})


@dataclass(frozen=True, repr=False)
class SvgFigure:
    svg: str

    def __repr__(self) -> str:
        return "<SvgFigure: its text is .svg>"

    def _repr_svg_(self) -> str:
        return self.svg


@dataclass(frozen=True, repr=False)
class StudyTable(Tabular):
    rows: Sequence[Row]
    html: str | None = None

    def to_columns(self) -> dict[str, list[object]]:
        return columns_of(self.rows)

    def __repr__(self) -> str:
        return f"<StudyTable of {counted(len(self.rows), 'row')}: call to_pandas() or to_polars()>"

    def _repr_html_(self) -> str | None:
        return self.html


class StudyReport(Study, Tabular):
    """A study with its tables and figures. As a table, it has a row for each test, with Tables 1 and 2 side by side."""

    @cached_property
    def tables(self) -> dict[str, StudyTable]:
        """The tables that have rows, named as their CSV files are. `table-2` shows itself as for a manuscript."""
        tables = {name: [*map(flatten, rows)] for name, rows in table_rows(self).items()}
        pages = {"table-2": manuscript_page(self, inline=True)}
        return {name: StudyTable(rows, pages.get(name)) for name, rows in tables.items() if rows}

    @property
    def figures(self) -> dict[str, SvgFigure]:
        """The figures for which the study has data, named as their SVG files are."""
        return {name: SvgFigure(svg) for name, svg in self._drawn.items() if svg}

    @cached_property
    def _drawn(self) -> dict[str, str | None]:
        from cytotriage.reports.study.study_figures import figures  # Matplotlib takes a while to load

        return figures(self)

    def to_columns(self) -> dict[str, list[object]]:
        pairs = zip(self.tables["table-1"].rows, self.tables["table-2"].rows, strict=True)
        return columns_of(first | second for first, second in pairs)

    def __repr__(self) -> str:
        tests, notes = counted(len(self.overall.tests), "test"), counted(len(self.notes), "note")
        return f"<Study of {tests} for {self.endpoint!r}: {study_text.size(self.overall)}; {notes}>"

    def _repr_html_(self) -> str:
        from cytotriage.reports.study.study_files import study_page

        return study_page(self, self._drawn, inline=True)
