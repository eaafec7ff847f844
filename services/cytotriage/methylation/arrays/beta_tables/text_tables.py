"""Reads beta tables from text. They run to gigabytes, so they are read in blocks, not by `cytotriage.tables`."""

import csv
import re
from collections.abc import Iterator, Sequence, Set
from itertools import chain
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cytotriage.common.errors import Refusal, refusal
from cytotriage.common.phrases import quoted
from cytotriage.methylation.arrays.beta_tables import blocks
from cytotriage.methylation.arrays.beta_tables.blocks import Blocks, as_numbers, cell_place, split_long_row, split_rows
from cytotriage.methylation.arrays.beta_tables.columns import (
    BetaColumns,
    Betas,
    classify_columns,
    is_probe_heading,
    require_distinct,
    sample_column,
)
from cytotriage.methylation.arrays.beta_tables.streams import BLOCK_BYTES, as_utf_8, read_line
from cytotriage.methylation.arrays.probes import PROBE_IN_BYTES, probe_id
from cytotriage.tables.limits import require_at_most
from cytotriage.tables.non_data_rows import is_summary, warn_of_skipped
from cytotriage.tables.words import without_text_marker

_MAX_LINES_ABOVE = 2000
_MAX_LINES_OF_SAMPLES = 1_100_000  # a spreadsheet may save all of its 1,048,576 rows, however empty
_FIRST_BLOCK_BYTES = 1 << 18
_SEPARATORS = "\t;,| "
_NUMBER = re.compile(r"[+\-\u2212]?[\d.,]+(?:[eE][+-]?\d+)?%?")
_NUMBER_LIST = re.compile(r"[\d.]+(?:;[\d.]+)+")
_MAYBE_THOUSANDS = r"^\s*[1-9]\d{0,2}MARK\d{3}\s*$"
_DECIMAL = r"MARK(\d{1,2}|\d{4,})\s*$|(^\s*0|\d{4})MARK"
_BETA = re.compile(r"0[.,]\d+")
_ROWS_TO_INSPECT = 100
_SERIES_BEGIN, _SERIES_END = b"!series_matrix_table_begin", b"!series_matrix_table_end"


def text_blocks(stream: BinaryIO, place: str, wanted: Set[str] | None, max_bytes: int) -> Blocks:
    """Reads a table in blocks. The first line with a probe ID as a cell is either its header or its first row."""

    def read(size: int = 0) -> bytes:
        """Reads `size` bytes, and then to the end of the line."""
        text = stream.read(size) + read_line(stream, place)
        require_at_most(max_bytes, stream.tell(), "bytes when unpacked", place)
        return text

    above: list[bytes] = []
    is_series = False
    for _ in range(_MAX_LINES_ABOVE):
        line = read().removeprefix(b"\xef\xbb\xbf")
        is_series |= line.startswith(_SERIES_BEGIN)
        if not line.strip(b'\r\n\t;,| "') or line.lstrip(b'"').startswith(b"!"):
            continue
        if PROBE_IN_BYTES.search(line) and (split := _split(line, place)):
            separator, cells = split
            probes = list(map(probe_id, cells))
            first = next(position for position, probe in enumerate(probes) if probe)
            cpgs = {probe for probe in probes if probe and not probe.startswith("rs")}  # a row may list its SNPs
            if len(cpgs) > 1 or not _is_row(cells, probes, first, has_header=bool(above)):
                return _samples_in_rows(iter(read, b""), place, separator, cells, probes, wanted)
            start = line + read(_FIRST_BLOCK_BYTES)
            header = _blank_annotation_headings(_header(above, separator, cells, first, place), start, separator, place)
            columns = classify_columns(header, first, place)
            texts = chain([start], iter(lambda: read(BLOCK_BYTES), b""))
            rows = _ProbeRowParser(place, separator, header, first, columns)
            return Blocks(columns.samples, rows.blocks(texts, wanted, is_series), columns.has_signals)
        above.append(line)
    if is_series:
        raise refusal(place, "this series matrix holds no betas. Use the series' supplementary table or IDAT files.")
    raise refusal(place, blocks.NO_PROBES)


def _cells(line: bytes, separator: str, place: str) -> list[str]:
    text = as_utf_8(line, place).decode()
    try:
        return [cell.strip() for cell in next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])]
    except csv.Error:
        return []


def _split(line: bytes, place: str) -> tuple[str, list[str]] | None:
    for separator in _SEPARATORS:
        if separator.encode() in line and any(map(probe_id, cells := _cells(line, separator, place))):
            # A title that mentions a probe must not be taken for a row of a space-separated table.
            is_prose = (
                separator == " " and sum(not (probe_id(c) or _NUMBER.fullmatch(c) or c == "NA") for c in cells) > 1
            )
            return None if is_prose else (separator, cells)
    return None


def _is_value(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell)) or cell.lower() in blocks.MISSING_CELLS


def _is_row(cells: list[str], probes: list[str | None], first: int, *, has_header: bool) -> bool:
    """Whether a line with one probe is a row of values, and not the header of a table with one CpG."""
    others = [cell for cell, probe in zip(cells, probes, strict=True) if cell and not probe]
    return any(map(_is_value, others)) or (has_header and len(cells) > first + 1)


def _header(above: list[bytes], separator: str, first_row: list[str], id_position: int, place: str) -> list[str]:
    width = len(first_row)
    lines = [_cells(line, separator, place) for line in above]
    while len(lines) > 1 and len(lines[-2]) >= width - 1 > 0 and _holds_fractions(lines[-1][id_position + 1 :]):
        lines.pop()  # a control's row
    if not lines or all(map(_BETA.fullmatch, lines[-1][id_position + 1 :] or [""])):
        raise refusal(place, "it has no header. Put the samples' names above the first CpG.")
    names = lines[-1]
    if len(names) == width - 1 and not any(map(is_probe_heading, names[id_position : id_position + 1])):
        return ["", *names]  # R writes no name above the rows' names
    if any(first_row[len(names) :]) or any(names[width:]):
        cause = f"its first row has {width} cells, but the line above has {len(names)}."
        raise refusal(place, f"{cause} Name each sample, and put a cell that holds the separator in quotes.")
    return (names + [""] * width)[:width]


def _holds_fractions(cells: list[str]) -> bool:
    return all(map(_is_value, cells)) and not all(map(str.isdecimal, cells))


def _blank_annotation_headings(header: list[str], start: bytes, separator: str, place: str) -> list[str]:
    """Blanks the headings of annotation columns, whose first rows hold only words, or lists such as `1;38`."""
    rows = [_cells(line, separator, place) for line in start.split(b"\n", _ROWS_TO_INSPECT)[:_ROWS_TO_INSPECT]]
    columns = zip(*(row for row in rows if len(row) == len(header)), strict=True)
    return ["" if _is_annotation(cells) else name for name, cells in zip(header, columns, strict=True)]


def _is_annotation(cells: Sequence[str]) -> bool:
    has_only_words = not any(map(_NUMBER.fullmatch, cells)) and not all(map(_is_value, cells))
    return has_only_words or any(map(_NUMBER_LIST.fullmatch, cells))


class _ProbeRowParser:
    """Parses a table that has a row for each probe."""

    def __init__(self, place: str, separator: str, header: list[str], id_position: int, columns: BetaColumns) -> None:
        self._place, self._separator, self._header, self._columns = place, separator, header, columns
        self._id_position = id_position
        # In a semicolon-separated table, a signal such as 6.000 may mean six thousand, so it is read as text.
        self._cell_type = pa.string() if columns.has_signals and separator == ";" else pa.float32()
        self._decimal_marks: set[str] = set()

    def blocks(
        self, texts: Iterator[bytes], wanted: Set[str] | None, is_series: bool
    ) -> Iterator[tuple[list[str | None], Betas]]:
        """Yields the wanted probes. The first block is kept whole, since a few CpGs may not show the table's scale."""
        keys = {probe.lower().encode() for probe in wanted or ()}
        search, has_ended = PROBE_IN_BYTES.search, False
        for number, text in enumerate(texts):
            if is_series and _SERIES_END in text:
                text, has_ended = text.rpartition(_SERIES_END)[0].removesuffix(b'"'), True
            if wanted is not None and number:
                text = b"\n".join([each for each in text.split(b"\n") if (m := search(each)) and m[1].lower() in keys])
            if text and not text.isspace():
                yield self._parse(as_utf_8(text, self._place))
        if is_series and not has_ended:
            raise refusal(self._place, "the series matrix is cut short. Download it again.", Refusal.TRUNCATED)

    def _parse(self, text: bytes) -> tuple[list[str | None], Betas]:
        used = self._columns.used
        types = {self._id_position: pa.string()} | dict.fromkeys(used, self._cell_type)
        try:
            table, ragged_rows = split_rows(text, self._separator, len(self._header), types)
        except pa.ArrowInvalid:
            if self._cell_type == pa.string():
                raise
            self._cell_type = pa.string()  # slower, but it takes decimal commas and can name a bad cell
            return self._parse(text)
        for line in ragged_rows:
            if not line.lstrip('"').startswith("#") and (match := PROBE_IN_BYTES.search(line.encode())):
                cause = f"the row of {match[0].decode()} does not have {len(self._header)} cells, as the first has."
                raise refusal(self._place, f"{cause} Is the file cut short?")
        probes = list(map(probe_id, table.column(0).to_pylist()))
        if None in probes:
            table = table.filter(pa.array([probe is not None for probe in probes]))
            probes = [probe for probe in probes if probe]
        if self._columns.has_signals and self._cell_type == pa.string():
            self._require_no_thousands(table.columns[1 : 1 + 2 * len(self._columns.samples)], probes)
        cells = np.empty((len(used), len(probes)), np.float32)
        for row, position, column in zip(cells, used, table.columns[1:], strict=True):
            row[:] = as_numbers(column, cell_place(self._place, probes, self._header[position]))
        return probes, self._columns.betas(cells.T)

    def _require_no_thousands(self, signals: Sequence[pa.Array], probes: Sequence[str | None]) -> None:
        """Refuses a signal such as `6,000`, unless one such as `1234,5` shows that its mark is the decimal one."""
        for mark in sorted({".", ","} - self._decimal_marks):
            decimal, ambiguous = (pattern.replace("MARK", f"[{mark}]") for pattern in (_DECIMAL, _MAYBE_THOUSANDS))
            if any(pc.any(pc.match_substring_regex(column, decimal)).as_py() for column in signals):
                self._decimal_marks.add(mark)
                continue
            for position, column in zip(self._columns.used, signals, strict=False):
                if (row := pc.index(pc.match_substring_regex(column, ambiguous), True).as_py()) >= 0:
                    cause = f"{quoted(column[row].as_py())} may have a thousands separator. Save it without one."
                    raise refusal(cell_place(self._place, probes, self._header[position])(row), cause)


def _samples_in_rows(
    lines: Iterator[bytes],
    place: str,
    separator: str,
    header: list[str],
    probes: list[str | None],
    wanted: Set[str] | None,
) -> Blocks:
    always_read = 2000  # the first columns show the table's scale
    kept = [at for at, probe in enumerate(probes) if probe and (wanted is None or at < always_read or probe in wanted)]
    positions, kept_probes = np.array(kept), [probes[at] for at in kept]
    others = [at for at, probe in enumerate(probes) if not probe]
    samples: list[str] = []
    rows: list[Betas] = []
    skipped: list[int] = []
    for count, line in enumerate(lines, 1):
        require_at_most(_MAX_LINES_OF_SAMPLES, count, "lines", place)
        if not line.strip(b'\r\n\t;,| "\x1a`') or (line[:1] == b"#" and separator.encode() not in line):
            continue
        cells = split_long_row(as_utf_8(line, place), separator)
        shift = int(len(cells) == len(header) + 1 and bool(probes[0]))  # R writes no name above the rows' names
        if not (shift or others):
            raise refusal(place, "it has no column of samples' names. Add one as the first column.")
        named_at = 0 if shift else others[sample_column([header[at] for at in others])]
        sample = cells[min(named_at, len(cells) - 1)].as_py().replace("\n", separator).strip(' "\u00a0\ufeff')
        if is_summary(sample) or (sample == header[named_at] and cells.to_pylist()[1:] == header[1:]):
            skipped.append(count)
            continue
        if len(cells) != len(header) + shift:
            cause = f"the row of {quoted(sample)} has {len(cells)} cells, but the header has {len(header)}."
            raise refusal(place, f"{cause} Is the file cut short?")
        if not sample:
            raise refusal(place, f"the sample in row {len(samples) + 1} below the header has no name.")
        samples.append(without_text_marker(sample))
        require_at_most(blocks.MAX_CELLS, len(samples) * len(kept), "values", place)
        require_at_most(blocks.MAX_SAMPLES, len(samples), "samples", place)
        values = cells.take(positions + shift)
        if b'"' in line and separator == ",":
            values = pc.replace_substring(values, "\n", ",")
        rows.append(as_numbers(values, lambda at: f"{place}, row {quoted(samples[-1])}, column {kept_probes[at]}"))
    warn_of_skipped(skipped, "row")
    if not samples:
        raise refusal(place, "it has a header of CpGs, but no samples.")
    require_distinct(samples, place)
    stacked = np.empty((len(rows), len(kept)), np.float32)
    while rows:
        last = rows.pop()
        stacked[len(rows)] = last
    return Blocks(samples, iter([(kept_probes, stacked.T)]))
