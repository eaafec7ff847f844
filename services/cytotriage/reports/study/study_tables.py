"""An accuracy study's tables: its results, the merged table, and the recode table to fill in."""

from collections.abc import Iterable, Iterator
from itertools import count
from pathlib import Path
from typing import Any

from cytotriage.common.phrases import printable
from cytotriage.reports.spreadsheet import csv_header, csv_lines, csv_text, flatten
from cytotriage.reports.study import study_text
from cytotriage.reports.study.study_text import ACCURACY, EFFICIENCY, has_curve
from cytotriage.reports.writing import render_page, replace_files
from cytotriage.study.recoding import Recode, UnknownValuesError
from cytotriage.study.result import Study

Row = dict[str, Any]


def merged_csv(study: Study) -> str:
    columns = study.merged.to_columns()
    return csv_header([*columns]) + csv_lines(zip(*columns.values(), strict=True))


def manuscript_page(study: Study, *, inline: bool = False) -> str | None:
    """Returns Table 2 as HTML for a manuscript, or None if no test has a cut-off."""
    if not study_text.reference(study.overall):
        return None
    return render_page("study/manuscript_table.html", study=study, text=study_text, inline="table" * inline)


def write_recode_table(error: UnknownValuesError, folder: Path) -> Path:
    """Writes the recodes so far and a row to fill in for each unknown value. It replaces no file that differs."""
    unknown = [
        vars(each) | Recode(each.column, each.value, "").as_row() for each in error.values if not each.is_new_value
    ]
    text = csv_text([*(each.as_row() for each in error.recodes), *unknown], (*Recode._fields, "rows", "problem"))
    paths = (folder / f"recode{f'-{number}' * (number > 1)}.csv" for number in count(1))
    path = next(path for path in paths if not path.exists() or path.read_bytes() == text.encode())
    replace_files(folder, {path.name: text})
    return path


def spreadsheets(study: Study) -> dict[str, str | None]:
    """Returns each CSV by name, or None if it has no rows."""
    tables = {name: [*map(flatten, rows)] for name, rows in table_rows(study).items()}
    return {name: csv_text(rows) if rows else None for name, rows in tables.items()} | {"notes": _notes_csv(study)}


def table_rows(study: Study) -> dict[str, Iterable[Row]]:
    """Returns the rows of each table, which `flatten` turns into cells. Numbers are unrounded; shares are fractions."""
    populations = [study.overall, *study.subgroups]
    return {
        "table-1": _by_test(study, *ACCURACY, "auc"),
        "table-2": _by_test(study, "counts", *EFFICIENCY, "projection"),
        "risk": _by_test(study, "prevalence", "positivity", "risk"),
        "comparisons": (
            {"population": population.name, "first": each.tests[0], "second": each.tests[1]} | each.to_json()
            for population in populations
            for each in population.comparisons
        ),
        "roc": (
            {"population": population.name, "test": name} | vars(point)
            for population in populations
            for name, strategy in population.tests.items()
            if name == strategy.column and has_curve(strategy) and strategy.roc
            for point in strategy.roc.curve
        ),
        "counts": (
            {"test": test, "by": by} | vars(spread) | {"anova_f": each.anova_f, "anova_p": each.anova_p}
            for (test, by), each in study.distributions.items()
            for spread in each.categories
        ),
        "join": (
            {"kind": join.kind, "side": side} | each._asdict()
            for join in study.joins
            for side, mismatches in (("table", join.unmatched_rows), ("results", join.unmatched_results))
            for each in mismatches
        ),
    }


def _by_test(study: Study, *measures: str) -> Iterator[Row]:
    for population in study.overall, *study.subgroups:
        size = study.plan.programme_size if population is study.overall else None
        for name, strategy in population.tests.items():
            content = strategy.to_json(study.risk_thresholds, size)
            kept = {key: content[key] for key in ("rule", "patients", "cases", *measures) if key in content}
            basis = {"endpoint": study.endpoint, "correction": study.correction}
            yield {"population": population.name, "test": name} | basis | kept | {"label": strategy.label}


def _notes_csv(study: Study) -> str | None:
    """Returns a row for each line of input that a note refers to."""
    places = [({"note": note.code, "file": printable(note.file)}, note.lines) for note in study.notes if note.lines]
    rows = (place | {"line": line} for place, lines in places for line in lines)
    return csv_text(rows, ("note", "file", "line")) if places else None
