"""A discovery's files, which replace those of an earlier one in the same folder, and its summary for a terminal."""

import json
from collections.abc import Mapping
from pathlib import Path

from cytotriage.methylation.model import SIMULATED_NOTICE, Model
from cytotriage.methylation.model_files import model_json
from cytotriage.methylation.response.discovery import Discovery
from cytotriage.methylation.response.models import NAMES
from cytotriage.reports.methylation.response import records, tables
from cytotriage.reports.methylation.response.page import discovery_page
from cytotriage.reports.methylation.spreadsheet import spreadsheet
from cytotriage.reports.text_table import aligned
from cytotriage.reports.writing import replace_files

PAGE_FILE = "response-report.html"
MODEL_FILES = {name: f"response-{name}-model.json" for name in NAMES}


def write_response_report(found: Discovery, models: Mapping[str, Model], out: Path) -> None:
    is_simulated = found.study.patients.is_simulated
    files = {
        PAGE_FILE: discovery_page(found, models).html(),
        "response-report.json": json.dumps(records.discovery_json(found, models), indent=1, allow_nan=False) + "\n",
        "response-report-regions.csv": spreadsheet(records.regions(found), records.REGION_COLUMNS, is_simulated),
        "response-report-scores.csv": spreadsheet(records.scores(found, models), records.SCORE_COLUMNS, is_simulated)
        if models
        else None,
    }
    replace_files(
        out, files | {file: model_json(models[name]) if name in models else None for name, file in MODEL_FILES.items()}
    )


def summary(found: Discovery) -> str:
    paragraphs = [
        SIMULATED_NOTICE * found.study.patients.is_simulated,
        "\n".join(tables.verdict(found)),
        aligned(tables.performance_table(found), without=["No test, %"]),
        "For research use.",
    ]
    return "\n\n".join(filter(None, paragraphs))
