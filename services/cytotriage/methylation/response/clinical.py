"""Tests whether a score predicts response beyond the clinical covariates, and whether it predicts survival.

Both tests use held-out scores. A score fitted to the same patients would restate their response.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from cytotriage.common.arrays import Indices, Values
from cytotriage.methylation.fitting.firth import Effect, firth
from cytotriage.methylation.response.patients import Patients
from cytotriage.methylation.response.survival import Survival, compare_survival

SCORE = "score, per SD"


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
