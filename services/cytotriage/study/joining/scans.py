"""Reads what `cytotriage results` and `analyze` wrote about each scan."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from cytotriage.common.calls import CALLS, Call
from cytotriage.study.plan import COUNTS
from cytotriage.study.vocabulary import yes_or_no
from cytotriage.tables import Table

_CALLS = ("", *CALLS)
_CALL_FIELDS = ("call", "case_call", "signed_call")
_TEXTS = ("file", "scan", "state", "accession", *_CALL_FIELDS, "earlier_calls", "conflicting_accessions")
_CARD_FIELDS = ("digest", "name", "trained_on", "validated_on")
_EXCLUDING_FLAGS = ("is_control", "is_dismissed")


@dataclass(frozen=True)
class ResultRow:
    source: str
    line: int
    id: str
    file: str
    accession: str
    disputed_accessions: list[str]
    """The accessions that a held scan may belong to. Such a scan has no case yet."""
    state: str
    """The scan's call, or else `pending`, `failed`, `refused` or `duplicate`."""
    was_ever_positive: bool
    """Whether any analysis of this scan, or of another scan of its case, was positive."""
    case_call: str | None
    """The case's call. It is empty if the database withholds it, and None if the file is not from a database."""
    signed_call: str
    """The dual-stain call in the case's latest released report, or empty."""
    counts: dict[str, float]
    model: dict[str, str]
    is_replaced: bool
    """Whether `analyze` has since given another outcome for the same file."""


def result_rows(record: dict[str, Any], source: str, line: int) -> list[ResultRow]:
    """Returns nothing for a control or a dismissed scan, even if its file's name holds a patient's accession."""
    return [] if any(map(record.get, _EXCLUDING_FLAGS)) else [_scan(record, source, line)]


def model_card(model: dict[str, Any]) -> dict[str, str]:
    return {key: str(model[key]) for key in (*_CARD_FIELDS, "notice") if key in model}


def table_records(table: Table) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yields each row of a CSV table with its line number, in the form that the JSON has."""
    columns: dict[str, list[Any]] = {name: found.cells for name in _TEXTS if (found := table.find(name))}
    columns |= {name: found.numbers() for name in COUNTS if (found := table.find(name))}
    for name in *_EXCLUDING_FLAGS, "is_replaced":
        if found := table.find(name):
            columns[name] = found.parse(yes_or_no)
    if found := table.find("error"):
        columns["error"] = [reason and {"reason": reason} for reason in found.cells]
    if card := {name: found.cells for name in _CARD_FIELDS if (found := table.find(f"model_{name}"))}:
        rows = zip(*card.values(), strict=True)
        columns["model"] = [{name: cell for name, cell in zip(card, row, strict=True) if cell} for row in rows]
    if found := table.find("conflicting_accessions"):
        columns["conflicting_accessions"] = found.parse(_runs_of_words)
    for line, cells in zip(table.lines, zip(*columns.values(), strict=True), strict=True):
        yield line, dict(zip(columns, cells, strict=True))


def _runs_of_words(text: str) -> list[str]:
    """Returns every run of consecutive words. The CSV puts spaces between accessions, which may hold spaces too."""
    words = text.split(maxsplit=64)
    return [" ".join(words[start : end + 1]) for end in range(len(words)) for start in range(end + 1)]


def _scan(record: dict[str, Any], source: str, line: int) -> ResultRow:
    texts = {name: str(record.get(name) or "").strip() for name in _TEXTS}
    call, case_call, signed_call, state = (texts[name].lower() for name in (*_CALL_FIELDS, "state"))
    if signed_call.startswith("methylation_"):  # signed before the case had a slide
        signed_call = ""
    if not {call, case_call, signed_call} <= {*_CALLS} or not (texts["file"] or texts["accession"]):
        raise ValueError("it needs a file or an accession, and a call is positive, negative or unsatisfactory")
    if not call and state not in ("failed", "refused", "duplicate"):
        error = record.get("error")
        state = "pending" if not error else "failed" if error["reason"] == "failed" else "refused"
    is_from_database = "earlier_calls" in record or "case_call" in record
    return ResultRow(
        source=source,
        line=line,
        id=texts["scan"],
        file=texts["file"],
        accession=texts["accession"],
        disputed_accessions=list(map(str, record.get("conflicting_accessions") or ())),
        state=call or state,
        was_ever_positive=Call.POSITIVE in f"{call} {case_call} {texts['earlier_calls'].lower()}",
        case_call=case_call if is_from_database and texts["accession"] else None,
        signed_call=signed_call,
        counts={name: count for name in COUNTS if (count := float(record.get(name, "nan"))) >= 0},
        model=model_card(record.get("model") or {}),
        is_replaced=bool(record.get("is_replaced")),
    )
