"""Tests whether selected CpGs are enriched in kinds of genomic region, or in the user's sets of genes or CpGs."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array
from scipy.stats import binom, false_discovery_control, hypergeom

from cytotriage.common.arrays import Flags, Indices, Values

Kind = Literal["island", "gene_region", "cpg_set", "gene_set"]
Groups = Mapping[str, Sequence[int]]
"""The positions of each group's members."""


@dataclass(frozen=True)
class Enrichment:
    kind: Kind
    group: str
    selection: str
    size: int
    """The number of members in the background: genes for a gene set, and otherwise CpGs."""
    observed: int
    expected: float
    p: float
    """Two-sided for a region. For a set, the one-sided p-value of at least the observed count."""
    q: float
    """Benjamini and Hochberg's q-value, among the groups of this kind and selection."""


def grouped(labels: Iterable[Iterable[str]]) -> dict[str, list[int]]:
    """Groups the CpGs' positions by label. A CpG may have any number of labels."""
    groups = defaultdict(list)
    for position, each in enumerate(labels):
        for label in set(each):
            groups[label].append(position)
    return dict(sorted(groups.items()))


def among_cpgs(kind: Kind, groups: Groups, selections: Mapping[str, Flags]) -> list[Enrichment]:
    """Tests each group of CpGs against the whole background, by Fisher's exact test."""
    found = []
    for name, is_chosen in selections.items():
        members, total, chosen = _members(groups, len(is_chosen)), len(is_chosen), int(is_chosen.sum())
        sizes, observed = np.diff(members.indptr), members @ is_chosen.astype(float)
        p = hypergeom.sf(observed - 1, total, sizes, chosen)
        if kind != "cpg_set":
            p = 2 * np.minimum(p, hypergeom.cdf(observed, total, sizes, chosen))
        found += _results(kind, groups, name, observed, sizes * (chosen / total), p)
    return found


def among_genes(sets: Mapping[str, Sequence[str]], genes: Groups, selections: Mapping[str, Flags]) -> list[Enrichment]:
    """Tests each gene set. A gene counts as one hit if any of its CpGs is selected.

    A gene with many probes is hit more often by chance, so its expected rate is that of genes with as many probes.
    """
    groups = positions(sets, list(genes))
    members, found = _members(groups, len(genes)), []
    sizes: Indices = np.unique(np.round(2 * np.log2([len(each) for each in genes.values()])), return_inverse=True)[1]
    for name, is_chosen in selections.items():
        is_hit = (_members(genes, len(is_chosen)) @ is_chosen.astype(float) > 0).astype(float)
        probabilities = (np.bincount(sizes, is_hit) / np.bincount(sizes))[sizes]
        counts, observed, expected = np.diff(members.indptr), members @ is_hit, np.asarray(members @ probabilities)
        p = binom.sf(observed - 1, counts, np.minimum(expected / counts, 1))
        found += _results("gene_set", groups, name, observed, expected, p)
    return found


def positions(sets: Mapping[str, Sequence[str]], background: Sequence[str]) -> dict[str, list[int]]:
    """Returns the positions of each set's members in the background. A set that has none there is left out."""
    place = {name: position for position, name in enumerate(background)}
    found = {name: sorted({place[each] for each in members if each in place}) for name, members in sets.items()}
    return {name: members for name, members in found.items() if members}


def _members(groups: Groups, count: int) -> "csr_array[np.float64]":
    columns = np.concatenate([np.zeros(0, np.intp), *map(np.asarray, groups.values())])
    starts = np.cumsum([0, *map(len, groups.values())])
    return csr_array((np.ones(len(columns)), columns, starts), shape=(len(groups), count))


def _results(
    kind: Kind, groups: Groups, selection: str, observed: Values, expected: Values, tails: ArrayLike
) -> list[Enrichment]:
    p = np.asarray(tails, float).clip(0, 1)
    columns = groups.items(), observed.tolist(), expected.tolist(), p.tolist(), false_discovery_control(p).tolist()
    return [
        Enrichment(kind, name, selection, len(members), round(count), *rest)
        for (name, members), count, *rest in zip(*columns, strict=True)
    ]
