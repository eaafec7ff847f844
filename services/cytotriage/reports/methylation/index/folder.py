"""A discovery's files. They replace those of an earlier one in the same folder."""

import json
from pathlib import Path

from cytotriage.methylation.index.discovery import Discovery
from cytotriage.methylation.model_files import model_json
from cytotriage.reports.methylation.index.page import discovery_page
from cytotriage.reports.methylation.index.records import discovery_json, spreadsheets
from cytotriage.reports.writing import replace_files

PAGE_FILE, MODEL_FILE, CHECKPOINTS = "index-report.html", "index-model.json", "index-checkpoints"


def write_index_report(found: Discovery, out: Path) -> None:
    files = {
        PAGE_FILE: discovery_page(found).html(),
        "index-report.json": json.dumps(discovery_json(found), indent=1, allow_nan=False) + "\n",
        MODEL_FILE: model_json(found.model),
    }
    replace_files(out, files | {f"index-report-{name}.csv": text for name, text in spreadsheets(found).items()})
