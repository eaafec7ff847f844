"""Reads a diagnostic test's results from a column, and chooses the cut-offs between positive and negative."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from cytotriage.common.arrays import Flags, Indices, Values
from cytotriage.common.errors import require
from cytotriage.study import vocabulary
from cytotriage.study.columns import binary_reader, by_row, first_unlike_yes_or_no, read_numbers
from cytotriage.study.plan import StudyPlan
from cytotriage.study.recoding import parse_all
from cytotriage.study.vocabulary import missing_reason, yes_or_no
from cytotriage.tables import Column

Kind = Literal["binary", "cytology", "numeric"]
_LARGEST_SCORE = 1e100  # so that sums of squares stay finite
_TEXTS_SAMPLED = 400
_NUMBER = re.compile(r"\W*\d[\d\WeE]*")
_NOT_A_RESULT = "is not a result such as 0 or 1, positive or negative, a Bethesda category or a number."


@dataclass(frozen=True)
class Marker:
    name: str
    kind: Kind
    values: Values
    """NaN where there is no result."""
    absences: dict[int, str]
    """Why a result is missing, by row of the table."""
    has_area: bool = False
    """Whether the results are numbers, even just 0 and 1, so that the test has an ROC curve."""
    lower_is_positive: bool = False
    cutoffs: tuple[float, ...] = ()
    definition: str = ""
    """For a strategy that combines tests, its rule with every cut-off written out."""

    def of(self, rows: Indices | Flags) -> "Marker":
        return replace(self, values=self.values[rows])

    def is_positive(self, cutoff: float) -> Flags:
        return self.values <= cutoff if self.lower_is_positive else self.values >= cutoff

    def as_binary(self) -> Values:
        """Returns 1 or 0 at the main cut-off, and NaN where there is no result."""
        return np.where(np.isnan(self.values), np.nan, self.is_positive(self.cutoffs[0]))

    def rule(self, cutoff: float) -> str:
        if self.kind == "numeric":
            return f"{'<=' if self.lower_is_positive else '>='}{cutoff:.15g}"
        return f">={list(vocabulary.CYTOLOGY)[int(cutoff)]}" if self.kind == "cytology" else ""


def read_marker(column: Column, name: str, plan: StudyPlan) -> Marker:
    kind = _likely_kind(column)
    if kind == "binary":
        texts = column.texts
        values = by_row(column, parse_all(column, binary_reader(texts, _NOT_A_RESULT)))
        has_area = all(text[0].isdigit() for text in texts if not missing_reason(text))
        kind = "numeric" if has_area and (name in plan.cutoffs or name in plan.lower_is_positive) else "binary"
    elif kind == "cytology":
        has_area, values = False, by_row(column, parse_all(column, _cytology_rank))
    else:
        has_area, values = True, read_numbers(column, missing_reason)
        if (too_large := np.abs(values) > _LARGEST_SCORE).any():
            raise column.refusal(int(too_large.argmax()), "is too large a number.")
    absent = {row: column.texts[column.codes[row]] for row in np.flatnonzero(np.isnan(values)).tolist()}
    reasons = {text: missing_reason(text) or "missing" for text in set(absent.values())}
    return Marker(name, kind, values, {row: reasons[text] for row, text in absent.items()}, has_area)


def _likely_kind(column: Column) -> Kind:
    """Returns the kind that fits most of the column's texts, so that a refusal lists the few that do not."""
    if (unusual := first_unlike_yes_or_no(column)) is None:
        return "binary"
    texts = {unusual, *column.texts[:_TEXTS_SAMPLED]}
    binary = {text for text in texts if yes_or_no(text) is not None}
    fitting: dict[Kind, set[str]] = {
        "cytology": {text for text in texts if vocabulary.cytology(text) is not None},
        "numeric": {*filter(_NUMBER.fullmatch, texts)},
    }
    kinds = {kind: len(found) for kind, found in fitting.items() if found - binary}
    kinds["binary"] = len(binary)
    return max(kinds, key=kinds.__getitem__)


def with_cutoffs(marker: Marker, plan: StudyPlan) -> Marker:
    """Returns the marker with its cut-offs set.

    By default, cytology is positive at ASC-US or worse, and a count at 1 or more. A score has no default cut-off.
    """
    given = plan.cutoffs.get(marker.name, plan.cutoffs.get("", ()) if marker.kind == "numeric" else ())
    return at_cutoffs(marker, given, is_reversed=marker.name in plan.lower_is_positive)


def at_cutoffs(marker: Marker, given: Sequence[float | str], *, is_reversed: bool) -> Marker:
    name = marker.name
    require(
        marker.kind == "numeric" or not is_reversed,
        f"{name!r} is not a number, so it has no direction. It takes neither --lower-is-positive nor <=.",
    )
    require(marker.kind != "binary" or not given, f"{name!r} is already positive or negative, so it takes no cut-off.")
    known = marker.values[~np.isnan(marker.values)]
    is_count = not is_reversed and (known == 0).any() and (known >= 0).all() and (known == known.round()).all()
    default = [1.0] if marker.kind != "numeric" or is_count else []
    cutoffs = [_cutoff(str(each), marker) for each in given] or default
    return replace(marker, lower_is_positive=is_reversed, cutoffs=tuple(dict.fromkeys(cutoffs)))


def _cytology_rank(text: str) -> float:
    if missing_reason(text):
        return math.nan
    if (rank := vocabulary.cytology(text)) is None:
        raise ValueError(f"is not one of {', '.join(vocabulary.CYTOLOGY)}.")
    return rank


def _cutoff(text: str, marker: Marker) -> float:
    try:
        cutoff = _cytology_rank(text.removesuffix("+")) if marker.kind == "cytology" else float(text)
    except ValueError:
        cutoff = math.nan
    example = "a category such as HSIL" if marker.kind == "cytology" else "one number, such as 2 or 0.5"
    require(math.isfinite(cutoff), f"The cut-off {text!r} of {marker.name!r} must be {example}.")
    return float(cutoff)
