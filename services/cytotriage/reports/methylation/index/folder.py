"""An index's report, put together."""

from cytotriage.common.phrases import printable
from cytotriage.methylation.index.discovery import IndexDiscovery
from cytotriage.reports.methylation.folder import Report
from cytotriage.reports.methylation.index import records, tables
from cytotriage.reports.methylation.index.page import discovery_page
from cytotriage.reports.text_table import aligned


def index_report(found: IndexDiscovery) -> Report:
    sets = [("Validation", found.validation), *found.tissues.items()]
    paragraphs = [
        printable(tables.ranking_sentence(found.search, found.labels)) if found.search else "",
        "\n".join(map(printable, tables.verdict(found))),
        *(aligned(tables.accuracy_table(each, found.labels), printable(name)) for name, each in sets),
    ]
    record, sheets = records.discovery_json(found), records.spreadsheets(found)
    models = {"index-model.json": None if found.runs_backwards else found.model}
    return Report("index", discovery_page(found), record, sheets, models, paragraphs)
