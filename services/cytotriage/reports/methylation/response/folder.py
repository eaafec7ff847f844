"""Builds the report of `methylation discover response`."""

from collections.abc import Mapping

from cytotriage.methylation.model import Model
from cytotriage.methylation.response.discovery import ResponseDiscovery
from cytotriage.methylation.response.models import NAMES
from cytotriage.reports.methylation.folder import Report, spreadsheet
from cytotriage.reports.methylation.response import records, tables
from cytotriage.reports.methylation.response.page import discovery_page
from cytotriage.reports.text_table import aligned


def response_report(discovery: ResponseDiscovery, models: Mapping[str, Model]) -> Report:
    is_simulated = discovery.study.patients.is_simulated
    sheets = {
        "regions": spreadsheet(records.regions(discovery), records.REGION_COLUMNS, is_simulated),
        "scores": spreadsheet(records.scores(discovery, models), records.SCORE_COLUMNS, is_simulated)
        if models
        else None,
    }
    files = {f"response-{name}-model.json": models.get(name) for name in NAMES}
    paragraphs = [
        "\n".join(tables.verdict(discovery)),
        aligned(tables.performance_table(discovery), without=["No test, %"]),
    ]
    record = records.discovery_json(discovery, models)
    return Report("response", discovery_page(discovery, models), record, sheets, files, paragraphs)
