"""Writes the quality report as HTML, CSV and SVG, replacing an earlier report in the same folder."""

from pathlib import Path

from cytotriage.reports.quality import tables, wording
from cytotriage.reports.quality.figures import scanner_figure
from cytotriage.reports.quality.spreadsheets import spreadsheets
from cytotriage.reports.writing import render_page, replace_files
from cytotriage.study.programme.report import MAX_SCANNERS, QualityReport

PAGE_FILE = "quality-report.html"
# The files are numbered, since a scanner's name may not be a valid file name.
_FIGURE_FILES = [f"quality-report-scanner-{number + 1}.svg" for number in range(MAX_SCANNERS)]


def write_quality_report(report: QualityReport, out: Path) -> Path:
    """Writes the report's files, and returns the path of the HTML page."""
    scanners = zip(_FIGURE_FILES, report.scanners, strict=False)
    figures = {name: scanner_figure(name, scanner, report.weeks) for name, scanner in scanners}
    sheets = {f"quality-report-{name}.csv": text for name, text in spreadsheets(report).items()}
    page = render_page(
        "quality/quality.html", report=report, figures=[*figures.values()], tables=tables, wording=wording
    )
    files = {PAGE_FILE: page, **sheets, **figures}
    replace_files(out, {**dict.fromkeys(_FIGURE_FILES[len(figures) :]), **files})
    return out / PAGE_FILE
