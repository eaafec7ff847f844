"""Reads staining runs from a spreadsheet that has a row for each slide."""

import re

from cytotriage.cases.orders import sheets
from cytotriage.cases.staining.runs import MAX_SLIDES, RunList
from cytotriage.common.errors import require
from cytotriage.common.phrases import printable
from cytotriage.runtime.storage.manifest import MAX_ACCESSION_LENGTH, normal_accession
from cytotriage.tables import fold, is_missing, parse_table
from cytotriage.tables.column import Column
from cytotriage.tables.damage import require_intact

_RUN = [f"{noun}{number}" for noun in ("staining run", "run", "batch") for number in (*sheets.NUMBER, " name")]
_LOT = [f"{noun}{number}" for noun in ("reagent lot", "lot", "kit lot") for number in sheets.NUMBER]
_SLIDE = [*sheets.ACCESSION, "slide", "slide id"]
_CONTROL = ("control", "is control", "control slide", "control barcode")
_MARKS = sheets.YES_OR_NO | {"CONTROL": True, "": False}


def read_runs(content: bytes, file_name: str) -> tuple[dict[str, RunList], list[str]]:
    """Returns each run's listing by name, and notes on how the file was read."""
    name = printable(file_name[:255]) or "The file"
    table = parse_table(content, name, [_RUN, _SLIDE], max_rows=MAX_SLIDES, max_bytes=sheets.MAX_BYTES)
    table.require_no_hidden_rows()
    run_column, slides = table.column(*_RUN), table.column(*_SLIDE)
    lot_column, control_column = table.find(*_LOT), table.find(*_CONTROL)
    lots = lot_column.parse(_optional_name) if lot_column else [""] * len(table)
    marks = _controls(control_column) if control_column else [False] * len(table)
    listings: dict[str, RunList] = {}
    rows = zip(run_column.parse(_name), slides.parse(sheets.read_accession), lots, marks, strict=True)
    for row, (run, accession, lot, mark) in enumerate(rows):
        listing = listings.setdefault(run, RunList())
        if lot_column and lot and listing.reagent_lot not in ("", lot):
            raise lot_column.refusal(row, f"differs from the run's lot above, {listing.reagent_lot}.")
        listing.reagent_lot = listing.reagent_lot or lot
        listing.add(accession, is_control=mark in (True, accession))
        if isinstance(mark, str):
            listing.add(mark, is_control=True)
    require(listings, f"{name} has a header, but no slide below it.")
    columns = {"Runs": run_column, "Slides": slides, "Reagent lots": lot_column, "Controls": control_column}
    return listings, [sheets.column_note(*each) for each in columns.items()]


def _controls(column: Column) -> list[bool | str]:
    """Reads the control column, which either marks the rows that are controls or gives each row's control barcode."""
    are_marks = any(fold(text) in _MARKS and _MARKS[fold(text)] for text in column.texts)

    def meaning_of(text: str) -> bool | str:
        if is_missing(text) or fold(text) in _MARKS:
            return _MARKS.get(fold(text), False)
        if are_marks or not re.search(r"\d", text):  # such as "passed"
            raise ValueError("is not clear. Mark the controls with yes, or give a barcode with a digit in every row.")
        return sheets.read_accession(text)

    return column.parse(meaning_of)


def _name(text: str) -> str:
    if is_missing(text) or not (name := normal_accession(fold(require_intact(text)))):
        raise ValueError(
            f"is not a name. Each row needs its run, and a name has up to {MAX_ACCESSION_LENGTH} characters."
        )
    return name


def _optional_name(text: str) -> str:
    return "" if is_missing(text) else _name(text)
