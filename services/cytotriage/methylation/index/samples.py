"""The table that says who each sample is from."""

import math
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from cytotriage.methylation.index.plan import Plan
from cytotriage.study.estimates import Values
from cytotriage.study.vocabulary import absence, yes_or_no
from cytotriage.tables import Column, Table, fold, read_table
from cytotriage.tables.limits import quoted, refusal

SAMPLE_NAMES = "sample", "sample id", "sample name", "basename", "geo accession", "id"
_AGE_NAMES = "age", "age (years)", "age years", "age at sampling"
_PATIENT_NAMES = "patient", "patient id", "participant", "participant id", "subject", "subject id"
_TYPE = re.compile(r"(?:COMMUNITY)?[ _-]*(?:TYPE)?[ _-]*([LO])[ _-]*(?:TYPE)?")
_SETS = {"TRAIN": 0.0, "TRAINING": 0.0, "DISCOVERY": 0.0, "VALIDATION": 1.0, "TEST": 1.0, "TESTING": 1.0}
_MAX_AGE_YEARS = 120
_MAX_LEVELS = 10


@dataclass(frozen=True)
class Samples:
    """A value for each row, which is NaN where it is missing."""

    table: Table
    keys: list[str]
    """The names, as `tables.fold` gives them."""
    outcomes: Values
    labels: tuple[str, str]
    """Of the others and of the cases."""
    ages: Values
    immune: Values
    is_validation: Values | None
    covariates: Mapping[str, Values]
    is_simulated: bool

    def keys_in(self, tissue: str) -> list[str]:
        """A column named after a tissue names each woman's sample of it. Without one, the names are the same."""
        return unique_keys(column) if (column := self.table.find(tissue)) else self.keys


def read_samples(plan: Plan) -> Samples:
    names, age_names = [plan.sample] if plan.sample else SAMPLE_NAMES, [plan.age] if plan.age else _AGE_NAMES
    named = [name for name in (plan.outcome, plan.immune, plan.split, *plan.covariates) if name]
    table = read_table(plan.samples, [names, age_names, *named], decimal_mark=plan.decimal_mark)
    keys = unique_keys(table.column(*names))
    if patients := table.find(*_PATIENT_NAMES):
        unique_keys(patients, "Keep one sample for each woman, or the validation would flatter the index.")
    unknown = np.full(len(table), np.nan)
    outcomes, labels = _outcomes(table.column(plan.outcome)) if plan.outcome else (unknown, ("L-type", "O-type"))
    simulated = table.find("simulated")
    return Samples(
        table,
        keys,
        outcomes,
        labels,
        ages=_within(table.column(*age_names), _MAX_AGE_YEARS, "an age in years"),
        immune=_within(table.column(plan.immune), 1, "a fraction from 0 to 1") if plan.immune else unknown,
        is_validation=np.array(table.column(plan.split).parse(_set_of)) if plan.split else None,
        covariates={name: values for each in plan.covariates for name, values in _coded(table.column(each)).items()},
        is_simulated=bool(simulated and any(simulated.parse(yes_or_no))),
    )


def unique_keys(column: Column, advice: str = "Give each sample one row.") -> list[str]:
    keys, seen = column.identifiers(), dict[str, int]()
    for row, key in enumerate(keys):
        if key and seen.setdefault(key, row) != row:
            raise column.refusal(row, f"is on line {column.lines[seen[key]]} too. {advice}")
    return keys


def _outcomes(column: Column) -> tuple[Values, tuple[str, str]]:
    # One vocabulary for the column, since a zero typed for the letter O would otherwise mean the opposite.
    has_types = any(_TYPE.fullmatch(fold(text)) for text in column.texts)

    def meaning(text: str) -> float:
        if absence(text):
            return math.nan
        if has_types and (match := _TYPE.fullmatch(fold(text))):
            return match[1] == "O"
        if not has_types and (answer := yes_or_no(text)) is not None:
            return answer
        raise ValueError("is neither L nor O." if has_types else "is not L or O, 0 or 1, or yes or no.")

    labels = ("L-type", "O-type") if has_types else (f"{column.name}: no", f"{column.name}: yes")
    return np.array(column.parse(meaning), float), labels


def _within(column: Column, most: float, kind: str) -> Values:
    values = np.array(column.numbers())
    if (is_wrong := (values < 0) | (values > most)).any():
        raise column.refusal(int(is_wrong.argmax()), f"is not {kind}.")
    return values


def _set_of(text: str) -> float:
    if absence(text):
        return math.nan
    if fold(text) not in _SETS:
        raise ValueError("is neither training nor validation.")
    return _SETS[fold(text)]


def _coded(column: Column) -> dict[str, Values]:
    """Yes or no and numbers give one variable; categories give one for each but the commonest."""
    known = [text for text in column.texts if not absence(text)]
    if all(yes_or_no(text) is not None for text in known):
        return {column.name: np.array(column.parse(yes_or_no), float)}
    if all(re.fullmatch(r"[-+\u2212]?[\d.,]+(e[-+]?\d+)?", text, re.I) for text in known):
        return {column.name: np.array(column.numbers(also_missing=absence))}
    keys = np.array(["" if absence(text) else fold(text) for text in column.cells])
    levels = sorted(Counter(filter(None, keys.tolist())).items(), key=lambda level: (-level[1], level[0]))
    if len(levels) > _MAX_LEVELS:
        cause = f"the covariate {quoted(column.name)} is neither all numbers nor up to {_MAX_LEVELS} categories."
        raise refusal(column.place, cause)
    return {
        f"{column.name}: {column.cells[(keys == key).argmax()]}": np.where(keys == "", np.nan, keys == key)
        for key, _ in levels[1:]
    }
