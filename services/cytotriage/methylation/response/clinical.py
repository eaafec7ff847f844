"""Tests whether a score predicts response beyond the clinical covariates, and whether it predicts survival.

Both tests use held-out scores. A score fitted to the same patients would restate their response.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy import stats
from scipy.optimize import brentq
from scipy.special import expit

from cytotriage.common.arrays import Flags, Indices, Values
from cytotriage.methylation.fitting.firth import Effect, firth
from cytotriage.methylation.response.patients import Patients
from cytotriage.study.estimates import Estimate

_LARGEST_LOG_RATIO = 15.0
SCORE = "score, per SD"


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


@dataclass(frozen=True)
class Adjustment:
    covariates: Sequence[str]
    patients: int
    effects: Mapping[str, Effect]
    """The odds ratios for response, with the score's first."""


@dataclass(frozen=True)
class Clinical:
    adjustments: Sequence[Adjustment]
    """The score's effect unadjusted, adjusted for each covariate alone, and adjusted for all of them."""
    survival: Mapping[str, Survival]
    """For each column of times, the predicted responders compared with the other patients."""


def clinical(patients: Patients, rows: Indices, logits: Values) -> Clinical:
    names = list(patients.covariates)
    sets = [[], *([name] for name in names), *([names] if len(names) > 1 else [])]
    survival = {}
    for name, (times, events) in patients.survival.items():
        known = ~np.isnan(times + events)[rows]
        if len(set(is_predicted := logits[known] >= 0)) == 2:
            survival[name] = compare_survival(times[rows[known]], events[rows[known]] == 1, is_predicted)
    return Clinical([_adjusted(patients, rows, logits / (logits.std() or 1), each) for each in sets], survival)


def _adjusted(patients: Patients, rows: Indices, scores: Values, covariates: list[str]) -> Adjustment:
    terms = {term: values[rows] for name in covariates for term, values in patients.covariates[name].items()}
    is_complete = ~np.isnan([scores, *terms.values()]).any(axis=0)
    # A level that none of these patients has would make the whole model inestimable.
    terms = {SCORE: scores} | {term: values for term, values in terms.items() if len(set(values[is_complete])) > 1}
    effects = firth(np.column_stack(list(terms.values()))[is_complete], patients.responded[rows[is_complete]])
    return Adjustment(covariates, int(is_complete.sum()), dict(zip(terms, effects, strict=False)))
