"""Writes results as a CSV table, with a row for each slide."""

from collections.abc import Iterable, Iterator
from typing import Any

from cytotriage.reports.spreadsheet import csv_header, csv_lines, csv_text

_RESULT_COLUMNS = ("file", "call", "borderline", "ds_cells", "positive_tiles", "mpp", "exhaustive", "software_version")
_QUALITY_COLUMNS = ("squamous_cells", "coverage", "out_of_focus_fraction", "obscured_fraction", "background_stain")
_COLUMNS = (
    *_RESULT_COLUMNS[:5],
    "reasons",
    "thick_groups",
    "unread_areas",
    *_QUALITY_COLUMNS,
    "unstained_fraction",
    "error",
    "error_message",
    *_RESULT_COLUMNS[5:],
    "slide_sha256",
    "model_digest",
    "report",
)
_CARD_FIELDS = ("name", "trained_on", "validated_on")
RESULTS_COLUMNS = (
    *(*_COLUMNS, "accession", "conflicting_accessions"),
    *(f"model_{name}" for name in _CARD_FIELDS),
    "is_replaced",
)
_SCAN_COLUMNS = (
    *("scan", "state", "accession", "case_call", "earlier_calls", "held", "conflicting_accessions", "duplicate_of"),
    *("scanner", "scanned_at", "received_at", "finished_at"),
    *("staining_run", "reagent_lot", "control_status", "is_control", "is_dismissed", "signed_call"),
)


def table_row(result: dict[str, Any], report: str) -> dict[str, Any]:
    """Returns the row for a slide's JSON. `report` is the name of its HTML report."""
    conflicts = " ".join(result.get("conflicting_accessions", ()))
    names = {"file": result["file"], "accession": result.get("accession"), "conflicting_accessions": conflicts}
    if "error" in result:
        return {**names, "error": result["error"]["reason"], "error_message": result["error"]["message"]}
    qc = result["qc"]
    return {
        **names,
        **{name: result[name] for name in _RESULT_COLUMNS},
        **{name: round(qc[name], 6) for name in _QUALITY_COLUMNS},
        "reasons": " ".join(result["reasons"]),
        "thick_groups": len(result["thick_groups"]),
        # Blank for a result of an earlier release, which did not look. A zero would say that it found none.
        "unread_areas": len(result["unread_areas"]) if "unread_areas" in result else None,
        "unstained_fraction": round(qc["unstained_fraction"], 6) if "unstained_fraction" in qc else None,
        "slide_sha256": result["slide"]["sha256"],
        "model_digest": result["model"]["digest"],
        "report": report,
        "is_replaced": result.get("is_replaced", False),
        **{f"model_{name}": result["model"].get(name) for name in _CARD_FIELDS},
    }


def scans_csv(scans: Iterable[dict[str, Any]]) -> Iterator[str]:
    """Yields the CSV line by line, for scans in the form of `cytotriage results --json`."""
    columns = (*_SCAN_COLUMNS[:3], *_COLUMNS[:-1], *_SCAN_COLUMNS[3:])
    rows = (
        (table_row(scan, "") if "call" in scan or "error" in scan else {"file": scan["file"]})
        | {name: " ".join(cell) if isinstance(cell := scan.get(name), list) else cell for name in _SCAN_COLUMNS}
        for scan in scans
    )
    yield csv_header(columns)
    yield from (csv_lines([map(row.get, columns)]) for row in rows)


def results_csv(rows: Iterable[dict[str, Any]]) -> str:
    return csv_text(rows, RESULTS_COLUMNS)
