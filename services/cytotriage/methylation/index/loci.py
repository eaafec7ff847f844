"""Where each CpG lies, by the annotation columns of Illumina's manifest."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from cytotriage.methylation.arrays.manifest_table import read_manifest_table
from cytotriage.tables import fold, is_missing
from cytotriage.tables.words import squeeze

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
    """The manifest's columns `island`, `gene_region` and `gene`, where it has them."""

    def labels(self, column: str, cpgs: list[str]) -> list[list[str]]:
        """Returns a list of labels for each CpG, since a CpG may lie in several genes."""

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
    needs = "IlmnID and Relation_to_UCSC_CpG_Island or UCSC_RefGene_Name"
    table = read_manifest_table(path, [*KINDS, "gene"], bool, needs)
    return Loci({probe: row for row, probe in enumerate(table.probes)}, table.cells.to_pydict())
