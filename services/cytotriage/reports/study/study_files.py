"""Writes an accuracy study as HTML, JSON, CSV and SVG, replacing an earlier study in the same folder."""

import json
from collections.abc import Mapping
from os import PathLike
from pathlib import Path

from cytotriage.reports.drawing import MAX_PANELS
from cytotriage.reports.study import study_text
from cytotriage.reports.study.study_figures import figures
from cytotriage.reports.study.study_tables import manuscript_page, spreadsheets
from cytotriage.reports.writing import render_page, replace_files
from cytotriage.study.result import Study

PAGE_FILE = "study-report.html"


def write_study_report(study: Study, folder: str | PathLike[str], *, title: str | None = None) -> Path:
    """Writes the study's files, and returns the path of the HTML page."""
    drawn, out = figures(study), Path(folder)
    files = {
        PAGE_FILE: study_page(study, drawn, title),
        "study-report-table-2.html": manuscript_page(study),
        "study-report.json": json.dumps(study.to_json(), indent=1) + "\n",
        **{f"study-report-{name}.csv": text for name, text in spreadsheets(study).items()},
        **{f"study-report-{name}.svg": text for name, text in drawn.items()},
    }
    replace_files(out, files)
    return out / PAGE_FILE


def study_page(study: Study, drawn: Mapping[str, str | None], title: str | None = None, *, inline: bool = False) -> str:
    return render_page(
        "study/study.html",
        study=study,
        figures=drawn,
        title=title,
        text=study_text,
        max_panels=MAX_PANELS,
        inline="study" * inline,
    )
