"""Reads Illumina's CSV manifest, which says what each bead of an array measures. A large one is read in blocks."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cytotriage.common.errors import refusal
from cytotriage.methylation.arrays.manifest_table import Mask, read_manifest_table
from cytotriage.tables import read_table
from cytotriage.tables.words import squeeze

Addresses = NDArray[np.int64]

_CONTROL_KINDS = {
    "NEGATIVE": "negative",
    **dict.fromkeys(("NORMC", "NORMG", "NORMALIZATIONGREEN"), "green"),
    **dict.fromkeys(("NORMA", "NORMT", "NORMALIZATIONRED"), "red"),
}


@dataclass(frozen=True, eq=False)
class Manifest:
    """The beads of each probe, and the control beads. EPICv2's replicate probes have a row each, under one name."""

    place: str
    probes: list[str]
    address_a: Addresses
    """The address of a type I probe's unmethylated bead, or of a type II probe's only bead."""
    address_b: Addresses
    """The address of a type I probe's methylated bead, or 0 for type II."""
    is_red: Mask
    """Whether the probe is of type I and is read in the red channel."""
    is_on_y: Mask | None
    """None if the manifest names no chromosomes."""
    controls: dict[str, Addresses]
    """The addresses of the `negative` controls, and of the `green` and `red` controls that measure the dyes."""

    @property
    def is_type_ii(self) -> Mask:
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
            found[_CONTROL_KINDS.get(squeeze(row[1]))].append(int(row[0]))
    return {kind: np.array(found[kind], np.int64) for kind in _CONTROL_KINDS.values()}
