"""Where each CpG lies, by the annotation columns of Illumina's manifest."""

import csv
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import BinaryIO

from cytotriage.errors import Refusal
from cytotriage.methylation.arrays import blocks, streams
from cytotriage.methylation.arrays.manifest import PROBE_NAMES, header_lines
from cytotriage.methylation.arrays.probes import probe_id
from cytotriage.tables import fold, is_missing
from cytotriage.tables.files import opened
from cytotriage.tables.limits import refusal, require_at_most
from cytotriage.tables.words import squeeze

_COLUMNS = {
    "probe": PROBE_NAMES,
    "island": ("RELATIONTOUCSCCPGISLAND", "RELATIONTOISLAND"),
    "gene_region": ("UCSCREFGENEGROUP",),
    "gene": ("UCSCREFGENENAME",),
}
# Each kind's spellings on the 450k, EPIC and EPICv2 arrays, in the order in which the kinds are shown.
KINDS = {
    "island": {"Island": "ISLAND", "Shore": "[NS]?SHORE", "Shelf": "[NS]?SHELF", "Open sea": "|OPENSEA"},
    "gene_region": {"TSS1500": "TSS1500", "TSS200": "TSS200", "5'UTR": "5'?UTR", "First exon": "1STEXON|EXON1"}
    | {"Body": r"BODY|EXONBND|EXON\d+", "3'UTR": "3'?UTR", "No gene": ""},
}


@dataclass(frozen=True)
class Loci:
    row_of: dict[str, int]
    cells: dict[str, list[str]]
    """Those of `island`, `gene_region` and `gene` that the manifest has."""

    def labels(self, column: str, cpgs: list[str]) -> list[list[str]]:
        """For each CpG, which may lie in several genes."""

        @cache
        def labels_of(cell: str) -> list[str]:
            parts = [part for part in re.split("[;,]", cell) if not is_missing(part.strip())]
            if column not in KINDS:
                return list(map(fold, parts))
            known = KINDS[column].items()
            return [
                next((name for name, pattern in known if re.fullmatch(pattern, squeeze(part))), part)
                for part in parts or [""]
            ]

        return [labels_of(self.cells[column][self.row_of[cpg]]) for cpg in cpgs]


def read_loci(path: Path) -> Loci:
    place = str(path)
    with opened(path) as file, streams.refusing_damage(place):
        try:
            return _loci(streams.as_lines(streams.unpacked(file, place), place), place)
        except csv.Error as error:
            raise refusal(place, f"it is not a manifest's CSV file ({error}).", Refusal.CORRUPT) from error


def _loci(stream: BinaryIO, place: str) -> Loci:
    headers = header_lines(stream, place, _COLUMNS)
    if not (header := next((each for each in headers if each[2].keys() > {"probe"}), None)):
        raise refusal(place, "it has no header with IlmnID and Relation_to_UCSC_CpG_Island or UCSC_RefGene_Name.")
    separator, _, positions = header
    first = positions.pop("probe")
    lines = (line.decode(errors="replace") for line in iter(lambda: streams.read_line(stream, place), b""))
    loci = Loci({}, {key: [] for key in positions})
    for row in csv.reader(lines, delimiter=separator):
        if len(row) > first and (probe := probe_id(row[first])) and probe not in loci.row_of:
            loci.row_of[probe] = len(loci.row_of)
            require_at_most(blocks.MAX_PROBES, len(loci.row_of), "probes", place)
            for key, position in positions.items():
                loci.cells[key].append(row[position] if position < len(row) else "")
    if not loci.row_of:
        raise refusal(place, "it lists no probes.")
    return loci
