"""Survival of two groups: Kaplan-Meier curves, the log-rank test and Cox's hazard ratio."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy import stats
from scipy.optimize import brentq
from scipy.special import expit

from cytotriage.study.estimates import Estimate, Flags, Values

_LARGEST_LOG_RATIO = 15.0


@dataclass(frozen=True)
class SurvivalCurve:
    patients: int
    events: int
    median: float | None
    """None until half have had the event."""
    times: Values = field(repr=False)
    surviving: Values = field(repr=False)
    """The share, from each of the times."""
    censored: Values = field(repr=False)


@dataclass(frozen=True)
class Survival:
    curves: Sequence[SurvivalCurve]
    """Of those outside the group, then those in it."""
    hazard_ratio: Estimate
    """Of the group. Not estimable where one side had all its events first, or none."""
    log_rank_p: float | None


def compare_survival(times: Values, happened: Flags, is_in_group: Flags) -> Survival:
    """Each side must have a patient."""
    sides = [~is_in_group, is_in_group]
    data = [stats.CensoredData.right_censored(times[side], ~happened[side]) for side in sides]
    curves = []
    for side, observed in zip(sides, data, strict=True):
        curve = stats.ecdf(observed).sf
        reached = [curve.quantiles[curve.probabilities <= 0.5 + slack] for slack in (1e-9, -1e-9)]
        middle = [each[0] for each in reached if len(each)]  # two times, where the curve rests at one half
        median, events = float(np.mean(middle)) if middle else None, int(happened[side].sum())
        curves.append(
            SurvivalCurve(
                int(side.sum()), events, median, curve.quantiles, curve.probabilities, times[side & ~happened]
            )
        )
    with np.errstate(all="ignore"):
        p = float(stats.logrank(data[0], data[1]).pvalue) if happened.any() else np.nan
    return Survival(curves, _hazard_ratio(times, happened, is_in_group), None if np.isnan(p) else p)


def _hazard_ratio(times: Values, happened: Flags, is_in_group: Flags) -> Estimate:
    """With Efron's handling of ties, and Wald's interval."""
    at_risk = []
    for time in np.unique(times[happened]):
        is_event = happened & (times == time)
        remaining, leaving = (np.bincount(is_in_group[each], minlength=2) for each in (times >= time, is_event))
        at_risk += [remaining - leaving * gone / leaving.sum() for gone in range(leaving.sum())]
    with np.errstate(divide="ignore"):
        log_odds = np.diff(np.log(np.reshape(at_risk, (-1, 2))))

    def excess_events(log_ratio: float) -> float:
        return float((happened & is_in_group).sum() - expit(log_ratio + log_odds).sum())

    if not excess_events(-_LARGEST_LOG_RATIO) > 0 > excess_events(_LARGEST_LOG_RATIO):
        return Estimate()
    log_ratio = brentq(excess_events, -_LARGEST_LOG_RATIO, _LARGEST_LOG_RATIO)
    shares = expit(log_ratio + log_odds)
    reach = stats.norm.ppf(0.975) / np.sqrt((shares * (1 - shares)).sum())
    return Estimate(*np.exp([log_ratio, log_ratio - reach, log_ratio + reach]).tolist())
