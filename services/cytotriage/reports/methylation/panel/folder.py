"""A search's files. They replace those of an earlier search in the same folder."""

import json
from pathlib import Path

from cytotriage.methylation.model_files import model_json
from cytotriage.methylation.panel.discovery import Discovery
from cytotriage.reports.methylation.panel.page import discovery_page
from cytotriage.reports.methylation.panel.records import discovery_json, panels_csv
from cytotriage.reports.writing import replace_files

PAGE_FILE, MODEL_FILE = "panel-report.html", "panel-model.json"


def write_panel_report(found: Discovery, out: Path) -> None:
    files = {
        PAGE_FILE: discovery_page(found).html(),
        "panel-report.json": json.dumps(discovery_json(found), indent=1, allow_nan=False) + "\n",
        "panel-report-panels.csv": panels_csv(found),
        MODEL_FILE: model_json(found.model) if found.model else None,
    }
    replace_files(out, files)
