"""Builds the report of `methylation discover panel`."""

from cytotriage.methylation.panel.discovery import PanelDiscovery
from cytotriage.reports.methylation import panel_text
from cytotriage.reports.methylation.folder import Report
from cytotriage.reports.methylation.panel.page import discovery_page
from cytotriage.reports.methylation.panel.tree import tree_paragraphs
from cytotriage.reports.text_table import aligned


def panel_report(discovery: PanelDiscovery) -> Report:
    paragraphs = [
        *tree_paragraphs(discovery.cohort, discovery.search.best.candidate.classifier.tree),
        "\n".join(panel_text.verdict(discovery)),
        aligned(panel_text.accuracy_table(discovery), "With 95% intervals"),
    ]
    record, sheets = panel_text.discovery_json(discovery), {"panels": panel_text.panels_csv(discovery)}
    return Report("panel", discovery_page(discovery), record, sheets, {"panel-model.json": discovery.model}, paragraphs)
