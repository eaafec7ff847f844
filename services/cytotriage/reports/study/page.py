"""The study's HTML report: one file, with no script and nothing to fetch."""

from collections.abc import Mapping

from cytotriage.reports import numbers
from cytotriage.reports.drawing import MAX_PANELS
from cytotriage.reports.study import tables, wording
from cytotriage.reports.writing import environment
from cytotriage.study.result import Study


def study_page(study: Study, figures: Mapping[str, str | None], title: str) -> str:
    return (
        environment("cytotriage.reports")
        .get_template("study/page.html")
        .render(
            study=study,
            figures=figures,
            title=title,
            tables=tables,
            wording=wording,
            numbers=numbers,
            max_panels=MAX_PANELS,
        )
    )
