"""Illumina's CSV manifests, which say what each bead measures. They run to a gigabyte, so they are read in blocks."""

import csv
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from cytotriage.methylation.arrays import blocks, streams
from cytotriage.methylation.arrays.delimited import split_rows
from cytotriage.methylation.arrays.probes import probe_id
from cytotriage.tables import limits, read_table
from cytotriage.tables.files import opened
from cytotriage.tables.limits import quoted, refusal, require_at_most
from cytotriage.tables.words import squeeze

Addresses = NDArray[np.int64]
Mask = NDArray[np.bool_]

_MAX_BYTES = 8 << 30
PROBE_NAMES = "ILMNID", "NAME", "TARGETID", "PROBEID"
_COLUMNS = {
    "probe": PROBE_NAMES,
    "a": ("ADDRESSAID", "ADDRESSA"),
    "b": ("ADDRESSBID", "ADDRESSB"),
    "colour": ("COLORCHANNEL", "COLOR"),
    "chromosome": ("CHR", "CHROMOSOME"),
}
_CONTROLS = re.compile(rb'(?i)\[Controls\]"?')
_CONTROL_KINDS = {
    "NEGATIVE": "negative",
    **dict.fromkeys(("NORMC", "NORMG", "NORMALIZATIONGREEN"), "green"),
    **dict.fromkeys(("NORMA", "NORMT", "NORMALIZATIONRED"), "red"),
}


@dataclass(frozen=True, eq=False)
class Manifest:
    """A row for each probe. EPICv2's replicates have a row each, under one name."""

    place: str
    probes: list[str]
    address_a: Addresses
    """Of type I's unmethylated bead, or of type II's only one."""
    address_b: Addresses
    """Of type I's methylated bead, and 0 for type II."""
    is_red: Mask
    """Type I, and read in the red channel."""
    is_on_y: Mask | None
    """None if the manifest names no chromosomes."""
    controls: dict[str, Addresses]
    """The `negative` ones, and the `green` and `red` ones that measure the dyes."""

    @property
    def is_type_ii(self) -> Mask:
        return np.asarray(self.address_b == 0)


def read_manifest(path: Path, controls_path: Path | None = None) -> Manifest:
    """`controls_path` is a table of `Address` and `Type`, for a manifest without its `[Controls]` section."""
    place = str(path)
    with opened(path) as file, streams.refusing_damage(place):
        stream = streams.as_lines(streams.unpacked(file, place), place)
        separator, width, positions = _header(stream, place)
        parts, tail = [], b""
        while text := stream.read(streams.BLOCK_BYTES) + streams.read_line(stream, place):
            require_at_most(_MAX_BYTES, stream.tell(), "bytes", place)
            if section := _CONTROLS.search(text):
                text = text[: text.rfind(b"\n", 0, section.start()) + 1]
                tail = section.string[section.end() :] + streams.whole(stream, place)
            if text.strip():
                parts.append(_rows(streams.as_utf_8(text, place), separator, width, positions, place))
    table = pa.concat_tables(parts) if parts else pa.table({"probe": []})
    require_at_most(blocks.MAX_PROBES, len(table), "probes", place)
    names = list(map(probe_id, table["probe"].to_pylist()))
    if not (probes := [name for name in names if name]):
        raise refusal(place, "it lists no probes.")
    table = table.filter(pa.array([name is not None for name in names]))
    address_a, address_b = (_addresses(table[name], place) for name in "ab")
    is_red, is_green = (_matches(table["colour"], colour) & (address_b > 0) for colour in ("r(ed)?", "g(rn|reen)?"))
    if (is_unclear := (address_a == 0) | ((address_b > 0) != (is_red | is_green))).any():
        raise refusal(place, f"{probes[is_unclear.argmax()]} lacks its address, or has two but no colour, Red or Grn.")
    is_on_y = _matches(table["chromosome"], "(chr)?(y|24)") if "chromosome" in positions else None
    controls: Iterable[Sequence[str]] = csv.reader(tail.decode(errors="replace").splitlines(), delimiter=separator)
    if controls_path:
        listed = read_table(controls_path, ["Address", "Type"])
        controls = zip(listed.column("Address").cells, listed.column("Type").cells, strict=True)
    return Manifest(place, probes, address_a, address_b, is_red, is_on_y, _controls(controls))


def header_lines(
    stream: BinaryIO, place: str, columns: Mapping[str, Sequence[str]]
) -> Iterator[tuple[str, int, dict[str, int]]]:
    """Each of the first lines as if it were the header: its separator, its width, and where it has these columns."""
    for _ in range(limits.HEADER_WITHIN_ROWS):
        line = streams.read_line(stream, place).decode(errors="replace")
        separator = max("\t;,|", key=line.count)
        names = [squeeze(name.replace('"', "")) for name in line.split(separator)]
        found = {key: [names.index(each) for each in known if each in names] for key, known in columns.items()}
        yield separator, len(names), {key: places[0] for key, places in found.items() if places}


def _header(stream: BinaryIO, place: str) -> tuple[str, int, dict[str, int]]:
    for separator, width, positions in header_lines(stream, place, _COLUMNS):
        if positions.keys() >= {"probe", "a", "b", "colour"}:
            return separator, width, positions
    needs = "IlmnID, AddressA_ID, AddressB_ID and Color_Channel"
    raise refusal(place, f"it has no header with {needs}. Give the manifest's CSV file, not its .bpm.")


def _rows(text: bytes, separator: str, width: int, positions: dict[str, int], place: str) -> pa.Table:
    table, odd_rows = split_rows(text, separator, width, dict.fromkeys(positions.values(), pa.string()))
    table = table.rename_columns(list(positions))
    # Some of Illumina's own rows leave out their last empty cells.
    rows = [row for row in csv.reader(odd_rows, delimiter=separator) if any(map(probe_id, row))]
    if short := [row for row in rows if len(row) <= max(positions[key] for key in ("probe", "a", "b"))]:
        raise refusal(place, f"the row that starts with {quoted(short[0][0])} is cut short.")
    cells = {key: [row[at] if at < len(row) else "" for row in rows] for key, at in positions.items()}
    return pa.concat_tables([table, pa.table(cells, table.schema)])


def _matches(cells: pa.ChunkedArray, pattern: str) -> Mask:
    return np.asarray(pc.match_substring_regex(cells, rf'^[\s"]*(?:{pattern})[\s"]*$', ignore_case=True))


def _addresses(cells: pa.ChunkedArray, place: str) -> Addresses:
    is_number = _matches(cells, r"\d{1,10}(\.0)?")
    if (is_odd := ~is_number & ~_matches(cells, "|na|nan")).any():
        raise refusal(place, f"{quoted(cells[int(is_odd.argmax())].as_py())} is not a bead's address.")
    return np.asarray(pc.if_else(is_number, pc.utf8_trim(cells, ' \t"'), "0").cast(pa.float64()), np.int64)


def _controls(rows: Iterable[Sequence[str]]) -> dict[str, Addresses]:
    found = defaultdict(list)
    for row in rows:
        if len(row) > 1 and re.fullmatch(r"\s*\d{1,10}\s*", row[0]):
            found[_CONTROL_KINDS.get(squeeze(row[1]))].append(int(row[0]))
    return {kind: np.array(found[kind], np.int64) for kind in _CONTROL_KINDS.values()}
