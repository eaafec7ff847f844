"""Reads what enrichment is tested against: the regions and genes in Illumina's manifest, and the user's sets."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from cytotriage.common.arrays import Flags
from cytotriage.common.errors import refusal
from cytotriage.common.phrases import counted, quoted
from cytotriage.methylation.arrays.manifest import read_manifest_table
from cytotriage.methylation.arrays.probes import probe_id
from cytotriage.methylation.index import enrichment
from cytotriage.methylation.index.plan import IndexPlan
from cytotriage.methylation.index.published import CPG_NAMES
from cytotriage.tables import MAX_BYTES, fold, is_missing, read_table
from cytotriage.tables.damage import require_not_date
from cytotriage.tables.files import decode, read_bytes, unpack
from cytotriage.tables.words import name_key

# Each kind's spellings on the 450k, EPIC and EPICv2 arrays, in the order in which the kinds are shown.
KINDS = {
    "island": {"Island": "ISLAND", "Shore": "[NS]?SHORE", "Shelf": "[NS]?SHELF", "Open sea": "|OPENSEA"},
    "gene_region": {"TSS1500": "TSS1500", "TSS200": "TSS200", "5'UTR": "5'?UTR", "First exon": "1STEXON|EXON1"}
    | {"Body": r"BODY|EXONBND|EXON\d+", "3'UTR": "3'?UTR", "No gene": ""},
}
Sets = dict[str, list[str]]
_SET_NAMES = "set", "gene set", "cpg set", "set name", "gs_name", "pathway", "term"
_MEMBER_NAMES = "member", "gene", "gene symbol", "symbol", *(name for name in CPG_NAMES if name != "term")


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
                next((name for name, pattern in known if re.fullmatch(pattern, name_key(part))), part)
                for part in parts or [""]
            ]

        return [labels_of(self.cells[column][self.row_of[cpg]]) for cpg in cpgs]


def read_loci(path: Path) -> Loci:
    needs = "IlmnID and Relation_to_UCSC_CpG_Island or UCSC_RefGene_Name"
    table = read_manifest_table(path, [*KINDS, "gene"], bool, needs)
    return Loci({probe: row for row, probe in enumerate(table.probes)}, table.cells.to_pydict())


@dataclass(frozen=True)
class Annotation:
    cpg_sets: Sets
    gene_sets: Sets
    loci: Loci | None

    def enrichments(
        self, cpgs: Sequence[str], selections: Mapping[str, Sequence[str]], notes: list[str]
    ) -> list[enrichment.Enrichment]:
        """Tests each selection of CpGs for enrichment. `cpgs` is the background from which the selections were made."""
        found = self._by_locus(self.loci, cpgs, selections, notes) if self.loci else []
        if self.cpg_sets:
            groups = enrichment.positions(self.cpg_sets, cpgs)
            found += enrichment.among_cpgs("cpg_set", groups, _flags(selections, cpgs))
        tested = {(each.kind, each.group) for each in found if each.kind.endswith("_set")}
        if empty := len(self.cpg_sets) + len(self.gene_sets) - len(tested):
            notes.append(f"Left out {counted(empty, 'set')} with no member among the CpGs or their genes.")
        return found

    def _by_locus(
        self, loci: Loci, cpgs: Sequence[str], selections: Mapping[str, Sequence[str]], notes: list[str]
    ) -> list[enrichment.Enrichment]:
        known, found = [cpg for cpg in cpgs if cpg in loci.row_of], []
        if absent := len(cpgs) - len(known):
            notes.append(f"The manifest lacks {absent:,} of {counted(len(cpgs), 'CpG')}, which enrichment leaves out.")
        flags = _flags(selections, known)
        for kind in "island", "gene_region":
            if kind in loci.cells:
                groups = enrichment.grouped(loci.labels(kind, known))
                ordered = {name: groups[name] for name in (*KINDS[kind], *groups) if name in groups}
                found += enrichment.among_cpgs(kind, ordered, flags)
        if self.gene_sets and (genes := enrichment.grouped(loci.labels("gene", known))):
            found += enrichment.among_genes(self.gene_sets, genes, flags)
        return found


def _flags(selections: Mapping[str, Sequence[str]], cpgs: Sequence[str]) -> dict[str, Flags]:
    places = enrichment.positions(selections, cpgs)
    return {name: np.bincount(each, minlength=len(cpgs)) > 0 for name, each in places.items()}


def read_annotation(plan: IndexPlan) -> Annotation:
    cpg_sets, gene_sets, loci = Sets(), Sets(), read_loci(plan.manifest) if plan.manifest else None
    for path in plan.sets:
        for name, members in _read_sets(path).items():
            cpgs = list(filter(None, map(probe_id, members)))
            if name in cpg_sets or name in gene_sets:
                raise refusal(str(path), f"an earlier file has a set {quoted(name)} too. Rename one.")
            if cpgs and len(cpgs) < len(members):
                raise refusal(str(path), f"the set {quoted(name)} mixes CpGs with other names. Split it in two.")
            if not (cpgs or (loci and "gene" in loci.cells)):
                raise refusal(str(path), f"the set {quoted(name)} lists genes. Give a --manifest that names genes.")
            (cpg_sets if cpgs else gene_sets)[name] = cpgs or list(map(fold, members))
    return Annotation(cpg_sets, gene_sets, loci)


def _read_sets(path: Path) -> Sets:
    """Reads sets from a GMT file, as MSigDB distributes them, or from a table with a row for each member."""
    sets: Sets = defaultdict(list)
    if ".gmt" in path.name.lower():
        lines = decode(unpack(read_bytes(path), str(path), MAX_BYTES), str(path)).splitlines()
        for number, line in enumerate(lines, 1):
            cells = [cell.strip() for cell in line.split("\t")]
            if members := list(filter(None, cells[2:])):
                sets[cells[0]] += members
            elif any(cells):
                raise refusal(f"{path}, line {number}", "GMT needs tabs between name, description and members.")
    else:
        table = read_table(path, [_SET_NAMES, _MEMBER_NAMES])
        spellings: dict[str, str] = {}
        members = table.column(*_MEMBER_NAMES).parse(require_not_date)
        for name, member in zip(table.column(*_SET_NAMES).cells, members, strict=True):
            if name and member:
                sets[spellings.setdefault(fold(name), name)].append(member)
    if not sets:
        raise refusal(str(path), "it holds no set. Add a row for each member of each set.")
    return sets
