"""Reads a table's columns as outcomes, categories, genotypes and weights."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from cytotriage.common.arrays import Indices, Values
from cytotriage.common.errors import require
from cytotriage.study import vocabulary
from cytotriage.study.plan import MAX_CATEGORIES
from cytotriage.study.recoding import parse_all, require_known
from cytotriage.study.vocabulary import Grade, histology, missing_reason, yes_or_no
from cytotriage.tables import Column, fold, is_missing
from cytotriage.tables.numbers import evident_mark
from cytotriage.tables.words import without_text_marker

NOT_STATED = "Not stated"
_NOT_BINARY = "is not 0 or 1, yes or no, or positive or negative."
_NOT_AN_OUTCOME = "is not 0 or 1, yes or no, positive or negative, or a grade such as CIN1."
_MAX_SPELLINGS = 10 * MAX_CATEGORIES


@dataclass(frozen=True)
class Categories:
    name: str
    labels: list[str]
    codes: Indices
    """Each row's position among the labels, or -1 if it has none."""

    def of(self, rows: Indices) -> "Categories":
        return Categories(self.name, self.labels, self.codes[rows])


def by_row(column: Column, by_text: Sequence[float]) -> Values:
    return np.array(by_text, np.float64).take(np.asarray(column.codes, np.intp))


def binary_reader(texts: Sequence[str], problem: str = _NOT_BINARY) -> Callable[[str], float]:
    """Returns a parser that gives 1, 0, or NaN for no result. A dash is negative only in a column that has a plus."""
    has_plus = "+" in texts or "'+" in texts

    def read(text: str) -> float:
        if (answer := yes_or_no(text)) is not None:
            return float(answer)
        if missing_reason(text):
            return 0.0 if has_plus and vocabulary.is_dash(text) else math.nan
        raise ValueError(problem)

    return read


def first_unlike_yes_or_no(column: Column) -> str | None:
    return next((text for text in column.texts if yes_or_no(text) is None and not missing_reason(text)), None)


def read_outcome(column: Column, name: str, endpoint: str | None) -> tuple[Values, str, Categories]:
    """Returns the outcomes (1 for a case, 0, or NaN), the endpoint's name, and the diagnoses with the mildest first."""
    texts = list(islice(column.texts, _MAX_SPELLINGS))
    if not any(histology(text) and yes_or_no(text) is None for text in texts):
        cases = by_row(column, parse_all(column, binary_reader(texts, _NOT_AN_OUTCOME)))
        return cases, endpoint or name, Categories(name, ["No", "Yes"], np.nan_to_num(cases, nan=-1).astype(np.intp))
    is_anal = any("AIN" in grade.label for grade in map(histology, [*texts, endpoint or ""]) if grade)
    threshold = histology(endpoint or ("AIN2+" if is_anal else "CIN3+"))
    require(threshold and threshold.lowest, f"{endpoint!r} is not an endpoint such as CIN2+, CIN3+, AIN2+ or cancer.")
    assert threshold
    scale = "AIN" if is_anal else "CIN"
    label = "Cancer" if threshold.lowest == vocabulary.CANCER else f"{scale}{threshold.lowest}+"

    def is_case(text: str) -> float:
        if missing_reason(text):
            return math.nan
        if not (grade := histology(text)):
            raise ValueError("is not a grade such as normal, CIN1, AIN2, AIS or cancer.")
        if grade.lowest < threshold.lowest <= grade.highest:
            raise ValueError(f"may or may not be {label}. Grade it, mark it as missing, or choose another --endpoint.")
        return float(grade.lowest >= threshold.lowest)

    return by_row(column, parse_all(column, is_case)), label, read_categories(column, name)


def read_categories(column: Column, name: str) -> Categories:
    """Reads a column as categories. Grades get one spelling and their clinical order; other labels sort naturally."""
    texts = (text for text in column.texts if missing_reason(text) != "missing")
    spellings: dict[str, str] = {}
    for text in texts:
        spellings.setdefault(fold(text), text)
        if len(spellings) > _MAX_SPELLINGS:
            break
    grades = _grades([text for text in spellings if not missing_reason(text)])
    label_of = {
        key: grades[key].label if key in grades else (missing_reason(key) or "").capitalize() or text
        for key, text in spellings.items()
    }
    if all(yes_or_no(key) is not None for key in spellings):  # merge `Y` with `yes`, but not `control` with `negative`
        longest = {(key[0], yes_or_no(key)): spellings[key] for key in sorted(spellings, key=len)}
        label_of = {key: longest[key[0], yes_or_no(key)] for key in spellings}
    order = sorted(spellings, key=lambda key: (key not in grades, grades.get(key), _natural_order(key)))
    labels = list(dict.fromkeys(label_of[key] for key in order))
    problem = f"column {name!r} has more than {MAX_CATEGORIES} different values. Group them first."
    require(len(labels) <= MAX_CATEGORIES and len(spellings) <= _MAX_SPELLINGS, f"{column.place}: {problem}")
    codes = column.parse_texts(lambda text: labels.index(label_of[fold(text)]) if fold(text) in label_of else -1)
    return Categories(name, labels, by_row(column, codes).astype(np.intp))


def read_hpv16_or_18(column: Column) -> Values:
    if first_unlike_yes_or_no(column) is None:
        return by_row(column, column.parse_texts(binary_reader(column.texts)))

    def read(text: str) -> float:
        if missing_reason(text):
            return math.nan
        if (answer := vocabulary.lists_hpv16_or_18(text)) is None:
            raise ValueError(
                "does not say whether HPV16 or HPV18 was found. Write genotypes, as in '16, 31' or 'other'."
            )
        return float(answer)

    return by_row(column, parse_all(column, read))


def read_numbers(column: Column, is_absent: Callable[[str], object]) -> Values:
    """Returns each row's number, or NaN if `is_absent` accepts its text."""
    others: list[str] = []

    def gather(text: str) -> bool:
        others.append(text)
        return True

    values = column.texts_as_numbers(also_missing=gather)
    unknown = {text for text in others if not is_absent(text)}
    problems = {
        text: f"is not a number{' with the decimal mark of the others' if evident_mark([text]) else ''}."
        for text in (column.texts if unknown else ())
        if text in unknown or without_text_marker(text) in unknown
    }
    require_known(column, problems)
    return by_row(column, values)


def read_weights(column: Column) -> Values:
    weights = read_numbers(column, is_missing)
    if (weights <= 0).any():
        raise column.refusal(int((weights <= 0).argmax()), "is not a sampling weight. Weights must be above 0.")
    return weights


def _grades(texts: list[str]) -> dict[str, Grade]:
    """Returns the grade of each text, or nothing unless all the texts are on one scale."""
    if all(yes_or_no(text) is not None for text in texts):
        return {}
    labels = list(vocabulary.CYTOLOGY)
    smears = {
        text: Grade(rank, rank, labels[rank]) for text in texts if (rank := vocabulary.cytology(text)) is not None
    }
    tissues = {text: grade for text in texts if (grade := histology(text))}
    # AIS counts with CIN3, and is listed after it.
    tissues |= {
        text: grade._replace(highest=vocabulary.CANCER) for text, grade in tissues.items() if grade.label == "AIS"
    }
    return next((scale for scale in (tissues, smears) if len(scale) == len(texts)), {})


def _natural_order(text: str) -> tuple[bool, list[str]]:
    return not text.startswith(("<", "≤")), [
        re.sub(r"\d+", lambda digits: digits[0].zfill(20), part) for part in re.findall(r"\w+", text)
    ]
