"""Writes an accuracy study as HTML, JSON, CSV and SVG, replacing an earlier study in the same folder."""

import json
from collections.abc import Iterable, Iterator
from os import PathLike
from pathlib import Path
from typing import Any

from cytotriage.common.phrases import printable
from cytotriage.reports.drawing import MAX_PANELS
from cytotriage.reports.spreadsheet import csv_text, flatten
from cytotriage.reports.study import study_text
from cytotriage.reports.study.study_figures import figures
from cytotriage.reports.study.study_text import ACCURACY, EFFICIENCY, has_curve
from cytotriage.reports.writing import render_page, replace_files
from cytotriage.study.result import Study

PAGE_FILE = "study-report.html"
Row = dict[str, Any]


def write_study_report(study: Study, folder: str | PathLike[str], *, title: str | None = None) -> Path:
    """Writes the study's files, and returns the path of the HTML page."""
    drawn, out = figures(study), Path(folder)
    page = render_page(
        "study/study.html", study=study, figures=drawn, title=title, text=study_text, max_panels=MAX_PANELS
    )
    files = {
        PAGE_FILE: page,
        "study-report.json": json.dumps(study.to_json(), indent=1) + "\n",
        **{f"study-report-{name}.csv": text for name, text in spreadsheets(study).items()},
        **{f"study-report-{name}.svg": text for name, text in drawn.items()},
    }
    replace_files(out, files)
    return out / PAGE_FILE


def spreadsheets(study: Study) -> dict[str, str | None]:
    """Returns each CSV by name, or None if it has no rows. Numbers are unrounded, and shares are fractions."""
    populations = [study.overall, *study.subgroups]
    sheets = {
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
    }
    return {name: _csv(rows) for name, rows in sheets.items()} | {"notes": _notes_csv(study)}


def _by_test(study: Study, *measures: str) -> Iterator[Row]:
    for population in study.overall, *study.subgroups:
        size = study.plan.programme_size if population is study.overall else None
        for name, strategy in population.tests.items():
            content = strategy.to_json(study.risk_thresholds, size)
            kept = {key: content[key] for key in ("rule", "patients", "cases", *measures) if key in content}
            basis = {"endpoint": study.endpoint, "correction": study.correction}
            yield {"population": population.name, "test": name} | basis | kept


def _csv(nested_rows: Iterable[Row]) -> str | None:
    return csv_text(rows) if (rows := list(map(flatten, nested_rows))) else None


def _notes_csv(study: Study) -> str | None:
    """Returns a row for each line of input that a note refers to."""
    places = [({"note": note.code, "file": printable(note.file)}, note.lines) for note in study.notes if note.lines]
    rows = (place | {"line": line} for place, lines in places for line in lines)
    return csv_text(rows, ("note", "file", "line")) if places else None
