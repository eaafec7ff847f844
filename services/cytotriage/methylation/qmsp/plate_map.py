"""Reads a plate map, which says what is in each well, for exports that do not."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from cytotriage.common.errors import refusal
from cytotriage.common.phrases import quoted
from cytotriage.methylation.qmsp.plate import MAX_PLATE_BYTES, Role, Well
from cytotriage.methylation.qmsp.sheets import HEADINGS, column_for, result_grids, table_of
from cytotriage.methylation.qmsp.spellings import marker_key, read_position
from cytotriage.methylation.qmsp.well_tables import label, marker_label, parse_or_blank, quantities_of, role_of
from cytotriage.tables import Table, fold
from cytotriage.tables.files import unpack
from cytotriage.tables.header import find_header

_PLACEHOLDER = re.compile(r"Sample \d+|")
_FIRST_COLUMN = ("1", "01")


@dataclass(frozen=True)
class _Entry:
    sample: str
    marker: str = ""
    role: Role | None = None
    quantity: float | None = None


@dataclass(frozen=True)
class PlateMap:
    name: str
    entries: dict[tuple[str, str], _Entry]
    """The entries by position and dye. An empty dye stands for all of a well's dyes."""

    def applied_to(self, wells: Sequence[Well]) -> list[Well]:
        if not {well.position for well in wells} & {position for position, _ in self.entries}:
            example = quoted(next((well.position for well in wells if well.position), "nothing"))
            raise refusal(self.name, f"none of its wells is in the export, which calls one {example}.")
        mapped = [self._mapped(well) for well in wells]
        markers: dict[tuple[str, str], str] = {}
        for before, well in zip(wells, mapped, strict=True):
            if well.marker and markers.setdefault((well.position, well.marker), before.marker) != before.marker:
                raise refusal(
                    self.name, f"well {well.position} has several dyes. Add a column `dye`, and a row for each."
                )
        return mapped

    def _mapped(self, well: Well) -> Well:
        entry = self.entries.get((well.position, fold(well.dye))) or self.entries.get((well.position, "")) or _Entry("")
        sample = "" if _PLACEHOLDER.fullmatch(well.sample) and (entry.sample or not well.marker) else well.sample
        # If the export names both sample and marker, a map that disagrees with it is probably for another plate.
        if sample and well.marker not in ("", well.dye):
            for kind, own, mapped, key in (
                ("sample", sample, entry.sample, fold),
                ("marker", well.marker, entry.marker, marker_key),
            ):
                if mapped and key(mapped) != key(own):
                    raise refusal(self.name, f"it and the export give well {well.position} a different {kind}.")
        return replace(
            well,
            sample=entry.sample or sample,
            marker=entry.marker or well.marker,
            role=entry.role or well.role,
            quantity=entry.quantity or well.quantity,
        )


def parse_plate_map(content: bytes, name: str) -> PlateMap:
    """Parses a row for each well, or a grid of sample names with row letters and columns numbered from 1."""
    grids = result_grids(unpack(content, name, MAX_PLATE_BYTES), name, None)
    table = table_of(find_header(grids, [(*HEADINGS["well"], *_FIRST_COLUMN)], name), None)
    return PlateMap(name, _from_grid(table) if table.find(*_FIRST_COLUMN) else _from_rows(table))


def _from_rows(table: Table) -> dict[tuple[str, str], _Entry]:
    find, each = partial(column_for, table, mapping={}), partial(parse_or_blank, rows=len(table))
    if not (find("sample") or find("marker")):
        raise refusal(table.place, "a plate map needs a column `sample` or `marker`.")
    wells, roles = table.column(*HEADINGS["well"]), each(find("role"), partial(role_of, find("role")))
    keys = zip(wells.parse(_position), each(find("dye"), fold), strict=True)
    labels = each(find("sample"), label), each(find("marker"), marker_label)
    entries: dict[tuple[str, str], _Entry] = {}
    rows = map(_Entry, *labels, roles, quantities_of(find("quantity"), roles, None))
    for row, (key, entry) in enumerate(zip(keys, rows, strict=True)):
        if entries.setdefault(key, entry) != entry:
            raise wells.refusal(row, "is listed twice. For a multiplexed well, add a column `dye`.")
    return entries


def _from_grid(table: Table) -> dict[tuple[str, str], _Entry]:
    corner = next(index for index, heading in enumerate(table.header) if heading in _FIRST_COLUMN) - 1
    letters = replace(table.column_at(corner), name="row")
    rows = letters.parse(lambda letter: _position(f"{letter}1").removesuffix("1"))
    if len(set(rows)) < len(rows):
        raise refusal(table.place, "a row's letter comes twice. A grid holds one plate's sample names.")
    return {
        (f"{row}{int(number)}", ""): _Entry(sample)
        for number in filter(str.isdecimal, table.header)
        for row, sample in zip(rows, table.column(number).parse(label), strict=True)
    }


def _position(text: str) -> str:
    if not (position := read_position(text)):
        raise ValueError("is not a well's position, such as A1.")
    return position
