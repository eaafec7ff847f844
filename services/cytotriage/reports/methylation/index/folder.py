"""Builds the report of `methylation discover index`, with the figures of the WID-LO paper."""

from cytotriage.common.phrases import printable
from cytotriage.methylation.index.discovery import IndexDiscovery
from cytotriage.reports.methylation.folder import Report
from cytotriage.reports.methylation.index import records, tables
from cytotriage.reports.methylation.index.page import discovery_page
from cytotriage.reports.text_table import aligned


def index_report(discovery: IndexDiscovery) -> Report:
    sets = [("Validation", discovery.validation), *discovery.tissues.items()]
    paragraphs = [
        printable(tables.ranking_sentence(discovery.search, discovery.labels)) if discovery.search else "",
        "\n".join(map(printable, tables.verdict(discovery))),
        *(aligned(tables.accuracy_table(each, discovery.labels), printable(name)) for name, each in sets),
    ]
    record, sheets = records.discovery_json(discovery), records.spreadsheets(discovery)
    models = {"index-model.json": None if discovery.runs_backwards else discovery.model}
    return Report("index", discovery_page(discovery), record, sheets, models, paragraphs)
