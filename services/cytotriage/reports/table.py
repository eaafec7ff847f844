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


def results_csv(results: Iterable[tuple[str, dict[str, Any]]]) -> str:
    """From each slide's report name and result JSON."""
    text = io.StringIO()
    writer = csv.DictWriter(text, _COLUMNS)
    writer.writeheader()
    for report, result in results:
        row = {name: result.get(name) for name in _RESULT_COLUMNS}
        if "error" in result:
            row |= {"error": result["error"]["reason"], "error_message": result["error"]["message"]}
        else:
            row |= {name: round(result["qc"][name], 6) for name in _QUALITY_COLUMNS}
            row |= {
                "reasons": " ".join(result["reasons"]),
                "thick_groups": len(result["thick_groups"]),
                "slide_sha256": result["slide"]["sha256"],
                "model_digest": result["model"]["digest"],
                "report": report,
            }
        writer.writerow({name: _as_text(value) for name, value in row.items()})
    return text.getvalue()


def _as_text(value: object) -> object:
    """Keeps a spreadsheet from running a file's name as a formula."""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value
