"""Writes an accuracy study as HTML, JSON, CSV and SVG, replacing an earlier study in the same folder."""

import json
from os import PathLike
from pathlib import Path

from cytotriage.reports.drawing import MAX_PANELS
from cytotriage.reports.study import tables, wording
from cytotriage.reports.study.figures import figures
from cytotriage.reports.study.spreadsheets import spreadsheets
from cytotriage.reports.writing import render_page, replace_files
from cytotriage.study.result import Study

PAGE_FILE = "study-report.html"


def write_study_report(study: Study, folder: str | PathLike[str], *, title: str | None = None) -> Path:
    """Writes the study's files, and returns the path of the HTML page."""
    drawn, out = figures(study), Path(folder)
    page = render_page(
        "study/study.html",
        study=study,
        figures=drawn,
        title=title,
        tables=tables,
        wording=wording,
        max_panels=MAX_PANELS,
    )
    files = {
        PAGE_FILE: page,
        "study-report.json": json.dumps(study.to_json(), indent=1) + "\n",
        **{f"study-report-{name}.csv": text for name, text in spreadsheets(study).items()},
        **{f"study-report-{name}.svg": text for name, text in drawn.items()},
    }
    replace_files(out, files)
    return out / PAGE_FILE
