"""Reads a set's slides, and their readings on glass, from a table. Finds the stored scan that each row means."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import select
from sqlalchemy.orm import Session

from cytotriage.cases.db.case_tables import Case, Scan, ScanState
from cytotriage.cases.orders import sheets
from cytotriage.cases.scans import lifecycle
from cytotriage.common.calls import CALLS, Call
from cytotriage.common.errors import RefusedError, refusal, require
from cytotriage.common.phrases import counted, first_few, printable
from cytotriage.study.vocabulary import missing_reason, yes_or_no
from cytotriage.tables import fold, parse_table

MAX_SLIDES = 1000
_PROBLEMS_SHOWN = 10
_SLIDE = [*sheets.ACCESSION, "slide", "slide id", "scan", "scan id"]
_GLASS = ["glass", *(f"glass {noun}" for noun in ("call", "reading", "result")), "reading on glass", "key"]
_GLASS += ["reference", "manual", "dual stain", "reading", "result", "call"]
_UNSATISFACTORY = re.compile("U|INADEQUATE|INSUFFICIENT")
_SCAN_ID = re.compile("[0-9A-F]{8,32}")


class ListedScan(NamedTuple):
    name: str
    """An accession, or the start of a scan's id."""
    glass_call: str | None = None


def read_slide_table(content: bytes, file_name: str, *, with_glass: bool) -> tuple[list[ListedScan], list[str]]:
    """Returns a table's slides, and notes on how it was read."""
    name, needs = printable(file_name[:255]) or "The file", [_SLIDE, _GLASS] if with_glass else [_SLIDE]
    table = parse_table(content, name, needs, max_rows=MAX_SLIDES, max_bytes=sheets.MAX_BYTES)
    table.require_no_hidden_rows()
    require(len(table), f"{name} has a header, but no slide below it.")
    slides = table.column(*_SLIDE)
    names, notes = slides.parse(sheets.read_accession), [sheets.column_note("Slides", slides)]
    for row, each in enumerate(names):
        if (first := names.index(each)) < row:
            raise slides.refusal(row, f"is also on line {table.lines[first]}. List each slide once.")
    if not with_glass:
        return [*map(ListedScan, names)], notes
    glass = table.column(*_GLASS)
    if glass.name == "call" and table.find("model_digest"):
        raise refusal(name, "its column 'call' holds the machine's calls. Add your own as a column named 'glass'.")
    calls = glass.parse(_glass_call)
    counts = ", ".join(f"{calls.count(call)} {call}" for call in CALLS)
    return [*map(ListedScan, names, calls)], [*notes, f"{sheets.column_note('Key', glass)} It has {counts}."]


def _glass_call(text: str) -> str:
    if missing_reason(text) == Call.UNSATISFACTORY or _UNSATISFACTORY.fullmatch(fold(text)):
        return Call.UNSATISFACTORY
    if (is_positive := fold(text) == "P" or yes_or_no(text)) is None or fold(text) in ("CASE", "CONTROL"):
        raise ValueError("is not a call. Each slide needs positive, negative or unsatisfactory.")
    return Call.POSITIVE if is_positive else Call.NEGATIVE


def find_scans(session: Session, listed: Sequence[ListedScan]) -> list[Scan]:
    """Returns the scan of each row, locked against erasure and expiry. One refusal names all that cannot be used."""
    require(0 < len(listed) <= MAX_SLIDES, f"A set has from 1 to {MAX_SLIDES:,} slides.")
    found: dict[str, Scan] = {}
    problems = []
    for name, _ in listed:
        try:
            scan = _scan_named(session, name)
            require(scan.id not in found, "is listed twice")
            found[scan.id] = scan
        except RefusedError as error:
            problems.append(f"{name} {error}")
    locked = select(Scan).where(Scan.id.in_(found)).order_by(Scan.id).with_for_update()
    session.scalars(locked.execution_options(populate_existing=True)).all()
    if not problems:
        pairs = zip(listed, found.values(), strict=True)
        problems = [f"{each.name} {fault}" for each, scan in pairs if (fault := _fault_of(scan))]
    require_no_problems(problems)
    return [*found.values()]


def require_no_problems(problems: Sequence[str]) -> None:
    shown = first_few(problems, _PROBLEMS_SHOWN)
    require(not problems, f"No set was made, since {counted(len(problems), 'slide')} cannot be used: {shown}.")


def _scan_named(session: Session, name: str) -> Scan:
    is_current = (Scan.state != ScanState.DUPLICATE) & Scan.superseded_by.is_(None)
    of_case = select(Scan).join(Case).where(Case.accession == name, is_current).order_by(Scan.scanned_at)
    scans = session.scalars(of_case).all()
    if not scans and _SCAN_ID.fullmatch(name):
        try:
            return lifecycle.get_scan(session, name)
        except RefusedError:
            pass  # an accession may look like an id
    require(scans, "has no scan")
    usable = [scan for scan in scans if not _fault_of(scan)] or scans[-1:]
    # Its scans may be of different glass, and only a person knows which one the key describes.
    require(len(usable) == 1, f"has several scans (list one instead: {' or '.join(x.id[:8] for x in usable)})")
    return usable[0]


def _fault_of(scan: Scan) -> str | None:
    if scan.images_removed_at:
        return "has no images any more"
    if scan.superseded_by:
        return f"is superseded by scan {scan.superseded_by[:8]}"
    return None if scan.state == ScanState.ANALYSED else f"is not analysed ({scan.state})"
