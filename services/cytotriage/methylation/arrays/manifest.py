"""Reads Illumina's CSV manifest, which says what each bead of an array measures. A large one is read in blocks."""

import csv
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from cytotriage.common.arrays import Flags
from cytotriage.common.errors import refusal
from cytotriage.common.phrases import quoted
from cytotriage.methylation.arrays.beta_tables import blocks, streams
from cytotriage.methylation.arrays.beta_tables.blocks import split_rows
from cytotriage.methylation.arrays.probes import probe_id
from cytotriage.tables import limits, read_table
from cytotriage.tables.files import open_input
from cytotriage.tables.limits import require_at_most
from cytotriage.tables.words import name_key

_MAX_BYTES = 8 << 30
_COLUMNS = {
    "probe": ("ILMNID", "NAME", "TARGETID", "PROBEID", "PROBE"),
    "a": ("ADDRESSAID", "ADDRESSA"),
    "b": ("ADDRESSBID", "ADDRESSB"),
    "colour": ("COLORCHANNEL", "COLOR"),
    "chromosome": ("CHR", "CHROMOSOME", "CHROM", "SEQNAMES"),
    "position": ("MAPINFO", "POSITION", "POS"),
    "island": ("RELATIONTOUCSCCPGISLAND", "RELATIONTOISLAND"),
    "gene_region": ("UCSCREFGENEGROUP",),
    "gene": ("UCSCREFGENENAME",),
}
_IN_EVERY_ROW = "probe", "a", "b"
_CONTROLS = re.compile(rb'(?i)\[Controls\]"?')
# R writes 100000 as 1e+05, and loses nothing. A spreadsheet's 1.2E+07 has been rounded.
_WHOLE_NUMBER = r"\d{1,10}(\.0)?|\d{1,3}(,\d{3}){1,2}|\d(\.\d+)?(?-i:e)\+0\d"
Addresses = NDArray[np.int64]
_CONTROL_KINDS = {
    "NEGATIVE": "negative",
    **dict.fromkeys(("NORMC", "NORMG", "NORMALIZATIONGREEN"), "green"),
    **dict.fromkeys(("NORMA", "NORMT", "NORMALIZATIONRED"), "red"),
}


@dataclass(frozen=True, eq=False)
class ManifestTable:
    """Chosen columns of a manifest. EPICv2's replicate probes have a row each, under one name."""

    place: str
    probes: list[str]
    cells: pa.Table
    """The wanted columns that the manifest has, as text."""
    controls: Iterable[Sequence[str]]
    """The rows below `[Controls]`."""

    def matches(self, column: str, pattern: str) -> Flags:
        padded = rf'^[\s"]*(?:{pattern})[\s"]*$'
        return np.asarray(pc.match_substring_regex(self.cells[column], padded, ignore_case=True))

    def whole_numbers(self, column: str, kind: str) -> NDArray[np.int64]:
        """Returns a column as integers, with 0 for an empty cell."""
        cells, is_number = self.cells[column], self.matches(column, _WHOLE_NUMBER)
        if (is_invalid := ~is_number & ~self.matches(column, "|n/?a|nan|null")).any():
            raise refusal(self.place, f"{quoted(cells[int(is_invalid.argmax())].as_py())} is not {kind}.")
        plain = pc.replace_substring(pc.utf8_trim(cells, ' \t"'), ",", "")
        return np.asarray(pc.if_else(is_number, plain, "0").cast(pa.float64()), np.int64)


def read_manifest_table(
    path: Path, wanted: Sequence[str], is_header: Callable[[Set[str]], bool], needs: str
) -> ManifestTable:
    """Reads the `wanted` columns below the first line that `is_header` accepts. `needs` names them in the error."""
    place = str(path)
    with open_input(path) as file, streams.refuse_if_damaged(place):
        stream = streams.as_lines(streams.unpacked(file, place), place)
        if not (header := _header(stream, place, wanted, is_header)):
            raise refusal(place, f"it has no header with {needs}. Give the manifest's CSV file, not its .bpm.")
        parts, tail = [], b""
        while text := stream.read(streams.BLOCK_BYTES) + streams.read_line(stream, place):
            require_at_most(_MAX_BYTES, stream.tell(), "bytes", place)
            if section := _CONTROLS.search(text):
                text = text[: text.rfind(b"\n", 0, section.start()) + 1]
                tail = section.string[section.end() :] + streams.whole(stream, place)
            if text.strip():
                parts.append(_rows(streams.as_utf_8(text, place), *header, place))
    table = pa.concat_tables(parts) if parts else pa.table({"probe": []})
    require_at_most(blocks.MAX_PROBES, len(table), "probes", place)
    names = list(map(probe_id, table["probe"].to_pylist()))
    if not (probes := [name for name in names if name]):
        raise refusal(place, "it lists no probes. Give the array's complete CSV manifest.")
    cells = table.drop_columns("probe").filter(pa.array([name is not None for name in names]))
    controls = csv.reader(tail.decode(errors="replace").splitlines(), delimiter=header[0])
    return ManifestTable(place, probes, cells, controls)


def _header(
    stream: BinaryIO, place: str, wanted: Sequence[str], is_header: Callable[[Set[str]], bool]
) -> tuple[str, int, dict[str, int]] | None:
    """Finds the header, and returns its separator, its width and the positions of the wanted columns."""
    for _ in range(limits.HEADER_WITHIN_ROWS):
        line = streams.read_line(stream, place).decode(errors="replace")
        separator = max("\t;,|", key=line.count)
        names = [name_key(name.replace('"', "")) for name in line.split(separator)]
        found = {key: [names.index(each) for each in _COLUMNS[key] if each in names] for key in ("probe", *wanted)}
        positions = {key: places[0] for key, places in found.items() if places}
        if "probe" in positions and is_header(positions.keys() - {"probe"}):
            return separator, len(names), positions
    return None


def _rows(text: bytes, separator: str, width: int, positions: Mapping[str, int], place: str) -> pa.Table:
    table, ragged_rows = split_rows(text, separator, width, dict.fromkeys(positions.values(), pa.string()))
    table = table.rename_columns(list(positions))
    # Some of Illumina's own rows leave out their last empty cells.
    rows = [row for row in csv.reader(ragged_rows, delimiter=separator) if any(map(probe_id, row))]
    if short := [row for row in rows if len(row) <= max(positions.get(key, 0) for key in _IN_EVERY_ROW)]:
        raise refusal(place, f"the row that starts with {quoted(short[0][0])} is cut short. Download it again.")
    cells = {key: [row[at] if at < len(row) else "" for row in rows] for key, at in positions.items()}
    return pa.concat_tables([table, pa.table(cells, table.schema)])


@dataclass(frozen=True, eq=False)
class Manifest:
    """The beads of each probe, and the control beads. EPICv2's replicate probes have a row each, under one name."""

    place: str
    probes: list[str]
    address_a: Addresses
    """The address of a type I probe's unmethylated bead, or of a type II probe's only bead."""
    address_b: Addresses
    """The address of a type I probe's methylated bead, or 0 for type II."""
    is_red: Flags
    """Whether the probe is of type I and is read in the red channel."""
    is_on_y: Flags | None
    """None if the manifest names no chromosomes."""
    controls: dict[str, Addresses]
    """The addresses of the `negative` controls, and of the `green` and `red` controls that measure the dyes."""

    @property
    def is_type_ii(self) -> Flags:
        return np.asarray(self.address_b == 0)


def read_manifest(path: Path, controls_path: Path | None = None) -> Manifest:
    """Reads a manifest. If it has no `[Controls]` section, `controls_path` is a table of `Address` and `Type`."""
    needs = "IlmnID, AddressA_ID, AddressB_ID and Color_Channel"
    table = read_manifest_table(path, ["a", "b", "colour", "chromosome"], {"a", "b", "colour"}.issubset, needs)
    address_a, address_b = (table.whole_numbers(name, "a bead's address") for name in "ab")
    is_red, is_green = (table.matches("colour", colour) & (address_b > 0) for colour in ("r(ed)?", "g(rn|reen)?"))
    if (is_unclear := (address_a == 0) | ((address_b > 0) != (is_red | is_green))).any():
        probe = table.probes[is_unclear.argmax()]
        raise refusal(table.place, f"{probe} lacks its address, or has two but no colour, Red or Grn.")
    is_on_y = table.matches("chromosome", "(chr)?(y|24)") if "chromosome" in table.cells.column_names else None
    controls = table.controls
    if controls_path:
        listed = read_table(controls_path, ["Address", "Type"])
        controls = zip(listed.column("Address").cells, listed.column("Type").cells, strict=True)
    return Manifest(table.place, table.probes, address_a, address_b, is_red, is_on_y, _controls(controls))


def _controls(rows: Iterable[Sequence[str]]) -> dict[str, Addresses]:
    found = defaultdict(list)
    for row in rows:
        if len(row) > 1 and re.fullmatch(r"\s*\d{1,10}\s*", row[0]):
            found[_CONTROL_KINDS.get(name_key(row[1]))].append(int(row[0]))
    return {kind: np.array(found[kind], np.int64) for kind in _CONTROL_KINDS.values()}
