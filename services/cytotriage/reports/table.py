"""Results as a spreadsheet, a row for each slide."""

import csv
import io
from collections.abc import Iterable
from typing import Any

_RESULT_COLUMNS = ("file", "call", "borderline", "ds_cells", "positive_tiles", "mpp", "exhaustive", "software_version")
_QUALITY_COLUMNS = ("squamous_cells", "coverage", "out_of_focus_fraction", "obscured_fraction", "background_stain")
_COLUMNS = (
    *_RESULT_COLUMNS[:5],
    "reasons",
    "thick_groups",
    *_QUALITY_COLUMNS,
    "error",
    "error_message",
    *_RESULT_COLUMNS[5:],
    "slide_sha256",
    "model_digest",
    "report",
)


def table_row(result: dict[str, Any], report: str) -> dict[str, Any]:
    """From a slide's JSON, and the name of its HTML report."""
    if "error" in result:
        return {"file": result["file"], "error": result["error"]["reason"], "error_message": result["error"]["message"]}
    return {
        **{name: result[name] for name in _RESULT_COLUMNS},
        **{name: round(result["qc"][name], 6) for name in _QUALITY_COLUMNS},
        "reasons": " ".join(result["reasons"]),
        "thick_groups": len(result["thick_groups"]),
        "slide_sha256": result["slide"]["sha256"],
        "model_digest": result["model"]["digest"],
        "report": report,
    }


def results_csv(rows: Iterable[dict[str, Any]]) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, _COLUMNS)
    writer.writeheader()
    writer.writerows({name: _as_text(value) for name, value in row.items()} for row in rows)
    return text.getvalue()


def _as_text(value: object) -> object:
    """Keeps a spreadsheet from running a file's name as a formula."""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value
