"""Survival of two groups: Kaplan-Meier curves, the log-rank test and Cox's hazard ratio."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy import stats
from scipy.optimize import brentq
from scipy.special import expit

from cytotriage.common.arrays import Flags, Values
from cytotriage.study.estimates import Estimate

_LARGEST_LOG_RATIO = 15.0


@dataclass(frozen=True)
class SurvivalCurve:
    patients: int
    events: int
    median: float | None
    """The median survival time. None if fewer than half have had the event."""
    times: Values = field(repr=False)
    surviving: Values = field(repr=False)
    """The fraction that survives, from each of `times` onwards."""
    censored: Values = field(repr=False)


@dataclass(frozen=True)
class Survival:
    curves: Sequence[SurvivalCurve]
    """The curve of the patients outside the group, and then of those in it."""
    hazard_ratio: Estimate
    """The group's hazard ratio. It cannot be estimated if one side had no events, or had all its events first."""
    log_rank_p: float | None


def compare_survival(times: Values, had_event: Flags, is_in_group: Flags) -> Survival:
    """Compares the survival of a group with that of the other patients. Each side must have a patient."""
    sides = [~is_in_group, is_in_group]
    data = [stats.CensoredData.right_censored(times[side], ~had_event[side]) for side in sides]
    curves = []
    for side, observed in zip(sides, data, strict=True):
        curve = stats.ecdf(observed).sf
        reached = [curve.quantiles[curve.probabilities <= 0.5 + slack] for slack in (1e-9, -1e-9)]
        middle = [each[0] for each in reached if len(each)]  # two times, where the curve rests at one half
        median, events = float(np.mean(middle)) if middle else None, int(had_event[side].sum())
        curves.append(
            SurvivalCurve(
                int(side.sum()), events, median, curve.quantiles, curve.probabilities, times[side & ~had_event]
            )
        )
    with np.errstate(all="ignore"):
        p = float(stats.logrank(data[0], data[1]).pvalue) if had_event.any() else np.nan
    return Survival(curves, _hazard_ratio(times, had_event, is_in_group), None if np.isnan(p) else p)


def _hazard_ratio(times: Values, had_event: Flags, is_in_group: Flags) -> Estimate:
    """Estimates Cox's hazard ratio, with Efron's handling of ties and Wald's interval."""
    at_risk = []
    for time in np.unique(times[had_event]):
        is_event = had_event & (times == time)
        remaining, leaving = (np.bincount(is_in_group[each], minlength=2) for each in (times >= time, is_event))
        at_risk += [remaining - leaving * gone / leaving.sum() for gone in range(leaving.sum())]
    with np.errstate(divide="ignore"):
        log_odds = np.diff(np.log(np.reshape(at_risk, (-1, 2))))

    def excess_events(log_ratio: float) -> float:
        return float((had_event & is_in_group).sum() - expit(log_ratio + log_odds).sum())

    if not excess_events(-_LARGEST_LOG_RATIO) > 0 > excess_events(_LARGEST_LOG_RATIO):
        return Estimate()
    log_ratio = brentq(excess_events, -_LARGEST_LOG_RATIO, _LARGEST_LOG_RATIO)
    shares = expit(log_ratio + log_odds)
    half_width = stats.norm.ppf(0.975) / np.sqrt((shares * (1 - shares)).sum())
    return Estimate(*np.exp([log_ratio, log_ratio - half_width, log_ratio + half_width]).tolist())
