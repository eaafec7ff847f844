"""Filters the tested bins down to the top list of differentially methylated regions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cytotriage.common.arrays import Flags, Indices, Values
from cytotriage.methylation.response.counts import BinCounts, chromosome_key

_ADDED_READS = 0.5


@dataclass(frozen=True)
class Filters:
    """The criteria for the top list. The defaults are the paper's."""

    fdr: float = 0.05
    fold_change: float = 2.5
    consistent_share: float = 0.5
    excluded_chromosomes: Sequence[str] = ("3", "11", "X", "Y")
    top: int = 50


@dataclass(frozen=True)
class ArmComparison:
    """The comparison of responders with non-responders in one arm, for each bin."""

    log2_fold_changes: Values
    """Above 0 where responders have more methylation."""
    p_values: Values
    q_values: Values


@dataclass(frozen=True)
class TopList:
    significant: Indices
    """The significant bins, the most significant first."""
    fates: Sequence[str]
    """For each significant bin, `top` or the first filter that it failed."""

    @property
    def bins(self) -> Indices:
        return self.significant[[fate == "top" for fate in self.fates]]


def top_list(
    bins: BinCounts,
    sizes: Values,
    groups: tuple[Indices, Indices],
    treated: ArmComparison,
    control: ArmComparison | None,
    filters: Filters,
) -> TopList:
    """Filters the significant bins. `groups` has the columns of the treated non-responders, and of the responders."""
    rows = np.flatnonzero((treated.q_values <= filters.fdr) & (treated.p_values < 1))
    rows = rows[np.argsort(treated.p_values[rows], kind="stable")]
    changes = treated.log2_fold_changes[rows]
    levels = bins.counts[rows] / sizes * sizes.mean() + _ADDED_READS
    excluded = np.isin(bins.chromosome_names, list(map(chromosome_key, filters.excluded_chromosomes)))
    failures = {
        "chromosome": excluded[bins.chromosomes[rows]],
        "effect_size": np.abs(changes) < np.log2(filters.fold_change),
        "consistency": _consistent_shares(levels, groups, changes > 0, filters.fold_change) < filters.consistent_share,
        "control_arm": _is_beside(bins, rows, np.flatnonzero(control.q_values <= filters.fdr) if control else rows[:0]),
    }
    failures["rank"] = (~np.any(list(failures.values()), axis=0)).cumsum() > filters.top
    return TopList(rows, np.select(list(failures.values()), list(failures), "top").tolist())


def _consistent_shares(levels: Values, groups: tuple[Indices, Indices], is_up: Flags, fold_change: float) -> Values:
    """Returns the larger of the two groups' fractions that lie `fold_change` beyond the other group's median."""
    logs = np.log(levels) * np.where(is_up, 1, -1)[:, None]
    lower, higher = logs[:, groups[0]], logs[:, groups[1]]
    above = higher - np.median(lower, axis=1, keepdims=True) >= np.log(fold_change)
    below = np.median(higher, axis=1, keepdims=True) - lower >= np.log(fold_change)
    return np.asarray(np.maximum(above.mean(axis=1), below.mean(axis=1)))


def _is_beside(bins: BinCounts, rows: Indices, others: Indices) -> Flags:
    """Whether each bin shares an edge with one of `others`, since a region may extend beyond its bin."""

    def edges(chosen: Indices) -> Indices:
        offsets = bins.chromosomes[chosen].astype(np.intp) << 32
        return np.stack([offsets + bins.starts[chosen], offsets + bins.ends[chosen]])

    return np.asarray(np.isin(edges(rows), edges(others)).any(axis=0))
