"""Reads the columns that sample tables share: names, patients, covariates and the flag for simulated data."""

import re
from collections import Counter
from collections.abc import Hashable, Sequence

import numpy as np

from cytotriage.common.arrays import Values
from cytotriage.common.errors import refusal
from cytotriage.common.phrases import quoted
from cytotriage.study.vocabulary import missing_reason, yes_or_no
from cytotriage.tables import Column, Table, fold

SIMULATED_COLUMN = "simulated"
_PATIENT_NAMES = "patient", "patient id", "participant", "participant id", "subject", "subject id"
_NUMBER = re.compile(r"[-+\u2212]?[\d.,]+(e[-+]?\d+)?", re.I)
_MAX_LEVELS = 12


def is_simulated(table: Table) -> bool:
    return bool((flag := table.find(SIMULATED_COLUMN)) and any(flag.parse(yes_or_no)))


def unique_keys(column: Column, advice: str = "Give each sample one row.") -> list[str]:
    require_unique(column, keys := column.identifiers(), advice)
    return keys


def require_unique(column: Column, keys: Sequence[Hashable], advice: str) -> None:
    """Refuses the first row whose key repeats an earlier row's. Empty keys may repeat."""
    first_row: dict[Hashable, int] = {}
    for row, key in enumerate(keys):
        if key and first_row.setdefault(key, row) != row:
            raise column.refusal(row, f"is on line {column.lines[first_row[key]]} too. {advice}")


def require_one_sample_each(table: Table) -> None:
    """Refuses two samples of one patient, since one could validate a model that was trained on the other."""
    if patients := table.find(*_PATIENT_NAMES):
        unique_keys(patients, "Keep one sample for each patient, or the validation would flatter the model.")


def covariate_terms(column: Column, *, naming_base: bool = False) -> dict[str, Values]:
    """Encodes a covariate: one term for yes/no or a number, or a term for each category but the commonest."""
    given = [text for text in column.cells if not missing_reason(text)]
    if all(yes_or_no(text) is not None for text in given):
        return {column.name: np.array(column.parse(yes_or_no), float)}
    if 2 * sum(_NUMBER.fullmatch(text) is not None for text in given) >= len(given):  # so that a typo is refused
        return {column.name: np.array(column.numbers(also_missing=missing_reason))}
    levels, spelling = Counter(map(fold, given)), {fold(text): text for text in sorted(given)}
    if len(levels) > _MAX_LEVELS:
        cause = f"it has {len(levels)} levels, and a covariate may have {_MAX_LEVELS}. Merge the rare ones."
        raise refusal(f"{column.place}, column {quoted(column.name)}", cause)
    base, *others = sorted(levels, key=lambda level: (-levels[level], level))
    against = f" vs {spelling[base]}" if naming_base else ""
    return {
        f"{column.name}: {spelling[level]}{against}": np.array(
            [None if missing_reason(text) else fold(text) == level for text in column.cells], float
        )
        for level in others
    }
