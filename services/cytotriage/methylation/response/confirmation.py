"""Confirms the regions found by sequencing against the array probes that lie inside them."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import stats

from cytotriage.common.arrays import Flags, Indices, Values
from cytotriage.methylation.measurements import m_values
from cytotriage.methylation.response.classifier import CLIP
from cytotriage.methylation.response.counts import BinCounts

MAX_P, MAX_MISSING = 0.2, 0.2
Places = Mapping[str, tuple[str, int]]
"""For each probe, its chromosome's `chromosome_key` and its CpG's position from 1."""


@dataclass(frozen=True)
class ProbeCheck:
    probe: str
    bin: int
    correlation: float | None
    """Spearman's correlation of the betas with the region's reads. None if they are constant or often missing."""
    beta_difference: float | None = None
    """The responders' mean beta minus the non-responders'."""
    p: float | None = None
    has_same_direction: bool = False
    is_confirmed: bool = False
    rpkm: Values = field(default_factory=lambda: np.zeros(0), repr=False)
    betas: Values = field(default_factory=lambda: np.zeros(0), repr=False)


def probes_by_bin(bins: BinCounts, rows: Indices, places: Places) -> dict[int, list[str]]:
    probes = np.array(list(places))
    chromosomes, positions = (np.array([place[part] for place in places.values()]) for part in (0, 1))
    found = {}
    for row in rows.tolist():
        near = np.flatnonzero((positions > bins.starts[row]) & (positions <= bins.ends[row]))
        found[row] = sorted(probes[near[chromosomes[near] == bins.chromosome(row)]].tolist())
    return found


def check_probe(probe: str, row: int, rpkm: Values, betas: Values, responded: Flags, change: float) -> ProbeCheck:
    """Compares a probe's M-values between the outcomes by Welch's test. `change` is its region's log fold change."""
    known = ~np.isnan(betas)
    groups = [betas[known & (responded == outcome)] for outcome in (True, False)]
    if (
        1 - known.mean() > MAX_MISSING
        or min(map(len, groups)) < 2
        or not (np.ptp(betas[known]) and np.ptp(rpkm[known]))
    ):
        return ProbeCheck(probe, row, None)
    with warnings.catch_warnings(action="ignore"):  # a group may be wholly beyond the clip
        p = float(
            np.nan_to_num(stats.ttest_ind(*(m_values(each, CLIP) for each in groups), equal_var=False).pvalue, nan=1)
        )
    correlation = float(stats.spearmanr(rpkm[known], betas[known]).statistic)
    difference = float(groups[0].mean() - groups[1].mean())
    return ProbeCheck(probe, row, correlation, difference, p, bool(difference * change > 0), rpkm=rpkm, betas=betas)


def confirmed(checks: Sequence[ProbeCheck], min_correlation: float | None) -> list[ProbeCheck]:
    """Marks the probes that confirm their region. `min_correlation` defaults to the probes' median, as in the paper."""
    if min_correlation is None:
        min_correlation = max(0.0, float(np.median([each.correlation for each in checks if each.correlation] or [0])))
    return [
        replace(each, is_confirmed=each.has_same_direction and each.correlation >= min_correlation and each.p < MAX_P)
        if each.correlation is not None and each.p is not None
        else each
        for each in checks
    ]
