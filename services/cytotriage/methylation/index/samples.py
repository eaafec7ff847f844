"""Reads the sample table: each sample's outcome, age, immune fraction, covariates and set."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from cytotriage.common.arrays import Values
from cytotriage.common.errors import refusal
from cytotriage.common.phrases import quoted
from cytotriage.methylation.cohort_columns import covariate_terms, is_simulated, require_one_sample_each, unique_keys
from cytotriage.methylation.index.plan import IndexPlan
from cytotriage.study.columns import read_outcome
from cytotriage.study.vocabulary import histology, missing_reason, yes_or_no
from cytotriage.tables import Column, Table, fold, read_table

SAMPLE_NAMES = "sample", "sample id", "sample name", "basename", "geo accession", "id"
_AGE_NAMES = "age", "age (years)", "age years", "age at sampling"
_TYPE = re.compile(r"(?:COMMUNITY)?[ _-]*(?:TYPE)?[ _-]*([LO])[ _-]*(?:TYPE)?")
_TYPES = "L-type", "O-type"
_SETS = {"TRAIN": 0.0, "TRAINING": 0.0, "DISCOVERY": 0.0, "VALIDATION": 1.0, "TEST": 1.0, "TESTING": 1.0}
_MAX_AGE_YEARS = 120


@dataclass(frozen=True)
class Samples:
    """The sample table's columns. Each has a value for every row, with NaN where it is missing."""

    table: Table
    keys: list[str]
    """The names, as `tables.fold` gives them."""
    outcomes: Values
    labels: tuple[str, str]
    """The labels of the controls and of the cases."""
    ages: Values
    immune: Values
    is_validation: Values | None
    covariates: Mapping[str, Values]
    is_simulated: bool

    def keys_in(self, tissue: str) -> list[str]:
        """Returns each woman's sample name for a tissue, from the column named after it, or else the main names."""
        return unique_keys(column) if (column := self.table.find(tissue)) else self.keys


def read_samples(plan: IndexPlan) -> Samples:
    names, age_names = [plan.sample] if plan.sample else SAMPLE_NAMES, [plan.age] if plan.age else _AGE_NAMES
    named = [name for name in (plan.outcome, plan.immune, plan.split, *plan.covariates) if name]
    table = read_table(plan.samples, [names, age_names, *named], decimal_mark=plan.decimal_mark)
    table.require_no_hidden_rows()
    keys = unique_keys(table.column(*names))
    require_one_sample_each(table)
    unknown = np.full(len(table), np.nan)
    outcomes, labels = _outcomes(table.column(plan.outcome), plan.endpoint) if plan.outcome else (unknown, _TYPES)
    return Samples(
        table,
        keys,
        outcomes,
        labels,
        ages=_within(table.column(*age_names), _MAX_AGE_YEARS, "an age in years"),
        immune=_within(table.column(plan.immune), 1, "a fraction from 0 to 1") if plan.immune else unknown,
        is_validation=np.array(table.column(plan.split).parse(_set_of)) if plan.split else None,
        covariates={
            name: values for each in plan.covariates for name, values in covariate_terms(table.column(each)).items()
        },
        is_simulated=is_simulated(table),
    )


def _outcomes(column: Column, endpoint: str | None) -> tuple[Values, tuple[str, str]]:
    if any(histology(text) and yes_or_no(text) is None for text in column.texts):
        outcomes, label, _ = read_outcome(column, column.name, endpoint)
        return outcomes, (f"below {label.removesuffix('+')}", label)
    if endpoint:
        raise refusal(column.place, f"column {quoted(column.name)} holds no grades, so it takes no --endpoint.")
    # A column is all L/O or all yes/no, since a zero typed for the letter O would otherwise mean the opposite.
    has_types = any(_TYPE.fullmatch(fold(text)) for text in column.texts)

    def meaning(text: str) -> float:
        if missing_reason(text):
            return math.nan
        if has_types and (match := _TYPE.fullmatch(fold(text))):
            return match[1] == "O"
        if not has_types and (answer := yes_or_no(text)) is not None:
            return answer
        raise ValueError("is neither L nor O." if has_types else "is not L or O, 0 or 1, yes or no, or a grade.")

    labels = _TYPES if has_types else (f"{column.name}: no", f"{column.name}: yes")
    return np.array(column.parse(meaning), float), labels


def _within(column: Column, most: float, kind: str) -> Values:
    values = np.array(column.numbers())
    if (is_wrong := (values < 0) | (values > most)).any():
        raise column.refusal(int(is_wrong.argmax()), f"is not {kind}.")
    return values


def _set_of(text: str) -> float:
    if missing_reason(text):
        return math.nan
    if fold(text) not in _SETS:
        raise ValueError("is neither training nor validation.")
    return _SETS[fold(text)]
