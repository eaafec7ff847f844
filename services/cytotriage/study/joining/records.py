"""Reads files of results, as CSV or as JSON, and tells those of slides from those of methylation."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from cytotriage.common.errors import refusal
from cytotriage.study.joining import scans, scores
from cytotriage.study.joining.scans import ResultRow
from cytotriage.study.joining.scores import ScoreRow
from cytotriage.study.plan import ResultSource, StoredScans
from cytotriage.tables import MAX_BYTES, files, parse_table
from cytotriage.tables.frames import source_bytes, source_name

_JSON_START = re.compile(rb"[\s\0\xef\xbb\xbf\xfe\xff]*\{")
_SPACE = re.compile(r"\s*")


def read_results(sources: Sequence[ResultSource]) -> tuple[list[ResultRow], list[ScoreRow]]:
    of_slides: list[ResultRow] = []
    of_methylation: list[ScoreRow] = []
    for source in sources:
        name = str(source) if isinstance(source, StoredScans) else source_name(source)
        for line, record in _records(source, name):
            try:
                if "results" in record:
                    of_methylation += scores.score_rows(record, name, line)
                else:
                    of_slides += scans.result_rows(record, name, line)
            except (AttributeError, KeyError, TypeError, ValueError) as error:
                cause = f"this is not a result of `cytotriage results`, `analyze` or `methylation score` ({error})."
                raise refusal(f"{name}, line {line}", cause) from error
    return of_slides, of_methylation


def _records(source: ResultSource, name: str) -> Iterator[tuple[int, Any]]:
    """Yields each result with its line number, in the form that the JSON has."""
    if isinstance(source, StoredScans):
        return enumerate(source.records, 1)
    content = files.unpack(source_bytes(source), name, MAX_BYTES)
    if _JSON_START.match(content):
        return _json_records(files.decode(content, name), name)
    table = parse_table(content, name, ["call", ("accession", "file", "sample")])
    return scans.table_records(table) if table.find("accession", "file") else scores.table_records(table)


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
