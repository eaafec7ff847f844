"""Reads what `cytotriage results` and `analyze` wrote, as CSV or as JSON."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cytotriage.common.calls import CALLS, Call
from cytotriage.common.errors import refusal
from cytotriage.study.plan import ResultSource, StoredScans
from cytotriage.study.vocabulary import yes_or_no
from cytotriage.tables import MAX_BYTES, Table, files, parse_table

COUNTS = ("ds_cells", "positive_tiles")
_CALLS = ("", *CALLS)
_CALL_FIELDS = ("call", "case_call", "signed_call")
_TEXTS = ("file", "scan", "state", "accession", *_CALL_FIELDS, "earlier_calls", "conflicting_accessions")
_EXCLUDING_FLAGS = ("is_control", "is_dismissed")
_JSON_START = re.compile(rb"[\s\0\xef\xbb\xbf\xfe\xff]*\{")
_SPACE = re.compile(r"\s*")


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


def read_scans(source: ResultSource) -> list[ResultRow]:
    name, scans = str(source), []
    for line, record in enumerate(source.records, 1) if isinstance(source, StoredScans) else _file_records(name):
        try:
            if not any(map(record.get, _EXCLUDING_FLAGS)):  # even if its file's name holds a patient's accession
                scans.append(_scan(record, name, line))
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            cause = f"this is not a result of `cytotriage results` or `analyze` ({error})."
            raise refusal(f"{name}, line {line}", cause) from error
    return scans


def _file_records(name: str) -> Iterator[tuple[int, Any]]:
    content = files.unpack(files.read_bytes(Path(name)), name, MAX_BYTES)
    if _JSON_START.match(content):
        return _json_records(files.decode(content, name), name)
    return _table_records(parse_table(content, name, ["call", ("accession", "file")]))


def _json_records(text: str, name: str) -> Iterator[tuple[int, Any]]:
    """Yields each JSON object with its line number. An object may span many lines, as in a `.result.json`."""
    decoder, text = json.JSONDecoder(), text.rstrip()
    start, end, line = 0, 0, 1
    while end < len(text):
        space = _SPACE.match(text, end)
        assert space
        line, start = line + text.count("\n", start, space.end()), space.end()
        try:
            record, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            raise refusal(f"{name}, line {line}", "its JSON is damaged or cut short.") from error
        yield line, record


def _table_records(table: Table) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yields each row of a CSV table with its line number, in the form that the JSON has."""
    columns: dict[str, list[Any]] = {name: found.cells for name in _TEXTS if (found := table.find(name))}
    columns |= {name: found.numbers() for name in COUNTS if (found := table.find(name))}
    for name in _EXCLUDING_FLAGS:
        if found := table.find(name):
            columns[name] = found.parse(yes_or_no)
    if found := table.find("error"):
        columns["error"] = [reason and {"reason": reason} for reason in found.cells]
    if found := table.find("model_digest"):
        columns["model"] = [digest and {"digest": digest} for digest in found.cells]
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
    model = record.get("model") or {}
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
        model={key: str(model[key]) for key in ("digest", "name", "trained_on", "validated_on") if key in model},
    )
