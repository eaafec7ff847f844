"""Reads Illumina's sample sheets, and finds each sample's pair of IDAT files."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from cytotriage.common.errors import Refusal, refusal
from cytotriage.common.phrases import quoted
from cytotriage.methylation.arrays.beta_tables.blocks import MAX_SAMPLES
from cytotriage.tables import Column, fold, read_table
from cytotriage.tables.damage import require_intact
from cytotriage.tables.limits import require_at_most
from cytotriage.tables.words import name_key, without_text_marker

_NAME = "Sample_Name", "Sample_ID", "Sample", "geo_accession", "Accession"
_CHIP = "Sentrix_ID", "SentrixBarcode_A", "Sentrix_Barcode", "Slide"
_POSITION = "Sentrix_Position", "SentrixPosition_A", "Array"
_BASENAME = "Basename"
_IDAT = re.compile(r"(?P<stem>[^.].*)_(?P<colour>grn|red)\.idat(?:\.gz)?", re.I)


@dataclass(frozen=True)
class SampleSheet:
    place: str
    samples: list[str]
    arrays: list[str]
    """Each sample's array, such as `5723646052_R02C02`, which ends its files' names. Empty if the sheet has none."""
    variables: list[Column]
    """The columns that may explain differences between samples: chip, position, plate, date, age and so on."""

    def rows_of(self, names: Sequence[str]) -> list[int]:
        """Returns the sheet's row for each name, which may be a sample's name or its array."""
        row_of = {fold(key): row for keys in (self.arrays, self.samples) for row, key in enumerate(keys)}
        if absent := [name for name in names if fold(name) not in row_of]:
            raise refusal(self.place, f"it lacks {len(absent):,} of the table's samples, such as {quoted(absent[0])}.")
        return [row_of[fold(name)] for name in names]


@dataclass(frozen=True)
class IdatPair:
    sample: str
    green: Path
    red: Path


def read_sample_sheet(path: Path) -> SampleSheet:
    table = read_table(path, [(*_NAME, *_CHIP, _BASENAME)])
    table.require_no_hidden_rows()
    require_at_most(MAX_SAMPLES, len(table), "samples", table.place)
    name, chip, position, basename = (table.find(*each) for each in (_NAME, _CHIP, _POSITION, [_BASENAME]))
    arrays = [re.split(r"[/\\]", cell)[-1] for cell in basename.cells] if basename else []
    if chip and position and not any(arrays):
        arrays = [each and at and f"{each}_{at}" for each, at in zip(chip.parse(_barcode), position.cells, strict=True)]
    names = list(map(without_text_marker, name.parse(require_intact))) if name else arrays
    if arrays:
        if repeated := [array for array, count in Counter(map(fold, arrays)).items() if array and count > 1]:
            raise refusal(table.place, f"more than one row has the array {quoted(repeated[0])}. Keep only one.")
        counts = Counter(map(fold, names))  # technical replicates share a name
        names = [f"{n}_{a}" if n and counts[fold(n)] > 1 else n or a for n, a in zip(names, arrays, strict=True)]
    if not names or not all(names) or len(set(map(fold, names))) < len(names):
        cause = "each row needs a Sample_Name of its own, or a Sentrix_ID and a Sentrix_Position."
        raise refusal(table.place, cause)
    skipped = {"", *map(name_key, (*_NAME, _BASENAME))}
    variables = [table.column(each) for each in table.header if name_key(each) not in skipped]
    return SampleSheet(table.place, names, arrays, variables)


def find_pairs(folder: Path, sheet: SampleSheet | None) -> tuple[list[IdatPair], int]:
    """Finds the sheet's IDAT pairs (or all, without a sheet) under a folder, and counts the arrays that it omits."""
    files: dict[str, dict[str, list[Path]]] = defaultdict(lambda: {"grn": [], "red": []})
    for path in sorted(folder.rglob("*")):
        if match := _IDAT.fullmatch(path.name):
            files[match["stem"]][match["colour"].lower()].append(path)
    if not files:
        raise refusal(str(folder), "it holds no files named like 5723646052_R02C02_Grn.idat.", Refusal.NOT_FOUND)
    if sheet and not all(sheet.arrays or [""]):
        sample = quoted(sheet.samples[(sheet.arrays or [""]).index("")])
        raise refusal(sheet.place, f"{sample} has no Sentrix_ID and Sentrix_Position, or Basename, to find files by.")
    stems = defaultdict(list)
    for stem in files:
        for end in {fold(stem), fold("_".join(stem.split("_")[-2:]))}:  # GEO puts its accession first
            stems[end].append(stem)
    pairs = []
    for sample, array in zip(sheet.samples, sheet.arrays, strict=True) if sheet else zip(files, files, strict=True):
        green, red = ([path for stem in stems[fold(array)] for path in files[stem][each]] for each in ("grn", "red"))
        for paths, colour in (green, "Grn"), (red, "Red"):
            if len({str(path).removesuffix(".gz") for path in paths}) != 1:
                amount = "more than one" if paths else "no"
                raise refusal(str(folder), f"it holds {amount} file {quoted(f'{array}_{colour}.idat')}.")
        pairs.append(IdatPair(sample, green[0], red[0]))
    return pairs, len(files) - len(pairs)


def _barcode(text: str) -> str:
    return without_text_marker(require_intact(text)).removesuffix(".0")
