"""A discovery's report, put together."""

from collections.abc import Mapping

from cytotriage.methylation.model import Model
from cytotriage.methylation.response.discovery import ResponseDiscovery
from cytotriage.methylation.response.models import NAMES
from cytotriage.reports.methylation.folder import Report, spreadsheet
from cytotriage.reports.methylation.response import records, tables
from cytotriage.reports.methylation.response.page import discovery_page
from cytotriage.reports.text_table import aligned


def response_report(found: ResponseDiscovery, models: Mapping[str, Model]) -> Report:
    is_simulated = found.study.patients.is_simulated
    sheets = {
        "regions": spreadsheet(records.regions(found), records.REGION_COLUMNS, is_simulated),
        "scores": spreadsheet(records.scores(found, models), records.SCORE_COLUMNS, is_simulated) if models else None,
    }
    files = {f"response-{name}-model.json": models.get(name) for name in NAMES}
    paragraphs = ["\n".join(tables.verdict(found)), aligned(tables.performance_table(found), without=["No test, %"])]
    record = records.discovery_json(found, models)
    return Report("response", discovery_page(found, models), record, sheets, files, paragraphs)
