"""A search's report, put together."""

from cytotriage.methylation.panel.discovery import PanelDiscovery
from cytotriage.reports.methylation.folder import Report
from cytotriage.reports.methylation.panel import records, tables
from cytotriage.reports.methylation.panel.page import discovery_page
from cytotriage.reports.methylation.panel.tree import tree_paragraphs
from cytotriage.reports.text_table import aligned


def panel_report(found: PanelDiscovery) -> Report:
    paragraphs = [
        *tree_paragraphs(found.cohort, found.search.best.candidate.classifier.tree),
        "\n".join(tables.verdict(found)),
        aligned(tables.accuracy_table(found), "With 95% intervals"),
    ]
    record, sheets = records.discovery_json(found), {"panels": records.panels_csv(found)}
    return Report("panel", discovery_page(found), record, sheets, {"panel-model.json": found.model}, paragraphs)
