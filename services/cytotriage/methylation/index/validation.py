"""Measures an index on the validation samples: AUCs, odds ratios and trends."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.stats import linregress

from cytotriage.common.arrays import Flags, Values
from cytotriage.methylation.fitting.firth import Effect, firth
from cytotriage.methylation.index.training import AGE_SPLIT_YEARS, IMMUNE_SPLIT
from cytotriage.study.accuracy import Accuracy, accuracy
from cytotriage.study.roc import Roc, roc

ALL = "All"
_FEWEST_FOR_A_FIT = 10


@dataclass(frozen=True)
class GroupAccuracy:
    group: str
    samples: int
    cases: int
    roc: Roc


@dataclass(frozen=True)
class ScoredSamples:
    """Samples with their index. An unknown immune fraction or covariate is NaN."""

    samples: list[str]
    index: Values
    is_case: Flags
    ages: Values
    immune: Values
    covariates: Mapping[str, Values]
    calls: Sequence[str | None]

    @property
    def call_accuracy(self) -> Accuracy:
        """The accuracy in the samples that have a call."""
        has_call = np.array([call is not None for call in self.calls], bool)
        return accuracy(self.is_case[has_call], np.array([call == "positive" for call in self.calls], bool)[has_call])

    @property
    def age_groups(self) -> dict[str, Flags]:
        return {
            ALL: np.ones(len(self.index), bool),
            f"Age < {AGE_SPLIT_YEARS}": self.ages < AGE_SPLIT_YEARS,
            f"Age ≥ {AGE_SPLIT_YEARS}": self.ages >= AGE_SPLIT_YEARS,
        }

    @cached_property
    def accuracies(self) -> list[GroupAccuracy]:
        """The accuracy in all the samples, and then in each subgroup that is not empty."""
        groups = self.age_groups | {
            f"Immune fraction < {IMMUNE_SPLIT}": self.immune < IMMUNE_SPLIT,
            f"Immune fraction ≥ {IMMUNE_SPLIT}": self.immune >= IMMUNE_SPLIT,
        }
        return [
            GroupAccuracy(
                name, int(rows.sum()), int(self.is_case[rows].sum()), roc(self.is_case[rows], self.index[rows])
            )
            for name, rows in groups.items()
            if rows.any() or name == ALL
        ]


@dataclass(frozen=True)
class OddsRatio:
    """The odds ratio for a rise in the index of one standard deviation, taken over all the validation samples."""

    group: str
    term: str
    """What was adjusted for. For an association, the covariate whose odds are modelled."""
    samples: int
    effect: Effect


@dataclass(frozen=True)
class Trend:
    against: str
    is_case: bool
    intercept: float
    slope: float
    p: float


def odds_ratios(scored: ScoredSamples) -> list[OddsRatio]:
    adjustments = {
        "Unadjusted": [],
        "Age": [scored.ages],
        "Immune fraction": [scored.immune],
        "Age and immune fraction": [scored.ages, scored.immune],
    }
    if scored.covariates:
        adjustments["These and all covariates"] = [scored.ages, scored.immune, *scored.covariates.values()]
    return [
        _odds_ratio(scored, group, term, scored.is_case.astype(float), others)
        for group, rows in scored.age_groups.items()
        for term, others in adjustments.items()
        if rows.any()
    ]


def associations(scored: ScoredSamples) -> list[OddsRatio]:
    return [
        _odds_ratio(scored, group, term, outcome, [])
        for group, rows in scored.age_groups.items()
        for term, outcome in _as_yes_or_no(scored.covariates)
        if rows.any()
    ]


def trends(scored: ScoredSamples) -> list[Trend]:
    found = []
    for against, values in ("immune_fraction", scored.immune), ("age", scored.ages):
        for is_case in False, True:
            rows = (scored.is_case == is_case) & ~np.isnan(values)
            if rows.sum() >= _FEWEST_FOR_A_FIT and np.ptp(values[rows]) and np.ptp(scored.index[rows]):
                line = linregress(values[rows], scored.index[rows])
                found.append(Trend(against, is_case, float(line.intercept), float(line.slope), float(line.pvalue)))
    return found


def _as_yes_or_no(covariates: Mapping[str, Values]) -> Iterator[tuple[str, Values]]:
    for name, values in covariates.items():
        known = values[~np.isnan(values)]
        if np.isin(known, (0, 1)).all():
            yield name, values
        else:
            median = np.median(known)
            yield f"{name} > {median:g}", np.where(np.isnan(values), np.nan, values > median)


def _odds_ratio(scored: ScoredSamples, group: str, term: str, outcome: Values, others: list[Values]) -> OddsRatio:
    predictors = np.column_stack([scored.index / (scored.index.std(ddof=1) or 1), *others])
    rows = scored.age_groups[group] & ~np.isnan(outcome) & ~np.isnan(predictors).any(axis=1)
    if rows.sum() < _FEWEST_FOR_A_FIT:
        return OddsRatio(group, term, int(rows.sum()), Effect())
    is_needed = np.ptp(predictors[rows], axis=0) > 0  # drops constant covariates, such as menopause in the young
    is_needed[0] = True
    return OddsRatio(group, term, int(rows.sum()), firth(predictors[np.ix_(rows, is_needed)], outcome[rows])[0])
