"""Reads a diagnostic test's results from a column, and chooses the cut-offs between positive and negative."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from cytotriage.common.arrays import Flags, Indices, Values
from cytotriage.common.errors import require
from cytotriage.study import vocabulary
from cytotriage.study.columns import binary_reader, by_row, first_unlike_yes_or_no
from cytotriage.study.plan import StudyPlan
from cytotriage.study.vocabulary import missing_reason
from cytotriage.tables import Column

Kind = Literal["binary", "cytology", "numeric"]
_LARGEST_SCORE = 1e100  # so that sums of squares stay finite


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

    def of(self, rows: Indices | Flags) -> "Marker":
        return replace(self, values=self.values[rows])

    def is_positive(self, cutoff: float) -> Flags:
        return self.values <= cutoff if self.lower_is_positive else self.values >= cutoff

    def rule(self, cutoff: float) -> str:
        if self.kind == "numeric":
            return f"{'<=' if self.lower_is_positive else '>='}{cutoff:.15g}"
        return f">={list(vocabulary.CYTOLOGY)[int(cutoff)]}" if self.kind == "cytology" else ""


def read_marker(column: Column, name: str, plan: StudyPlan) -> Marker:
    unusual = first_unlike_yes_or_no(column)
    kind: Kind
    if unusual is None:
        texts = column.texts
        values = by_row(column, column.parse_texts(binary_reader(texts)))
        has_area = all(text[0].isdigit() for text in texts if not missing_reason(text))
        kind = "numeric" if has_area and (name in plan.cutoffs or name in plan.lower_is_positive) else "binary"
    elif vocabulary.cytology(unusual) is not None:
        kind, has_area, values = "cytology", False, by_row(column, column.parse_texts(_cytology_rank))
    elif not any(map(str.isdigit, unusual)) and not column.texts[0][:1].isdigit():
        cause = "is not a result such as 0 or 1, positive or negative, a Bethesda category or a number."
        raise column.refusal(column.cells.index(unusual), cause)
    else:
        kind, has_area, values = "numeric", True, by_row(column, column.texts_as_numbers(also_missing=missing_reason))
        if (too_large := np.abs(values) > _LARGEST_SCORE).any():
            raise column.refusal(int(too_large.argmax()), "is too large a number.")
    absent = {row: column.texts[column.codes[row]] for row in np.flatnonzero(np.isnan(values)).tolist()}
    reasons = {text: missing_reason(text) or "missing" for text in set(absent.values())}
    return Marker(name, kind, values, {row: reasons[text] for row, text in absent.items()}, has_area)


def with_cutoffs(marker: Marker, plan: StudyPlan) -> Marker:
    """Returns the marker with its cut-offs set.

    By default, cytology is positive at ASC-US or worse, and a count at 1 or more. A score has no default cut-off.
    """
    name, is_reversed = marker.name, marker.name in plan.lower_is_positive
    given = plan.cutoffs.get(name, plan.cutoffs.get("", ()) if marker.kind == "numeric" else ())
    require(
        marker.kind == "numeric" or not is_reversed,
        f"{name!r} is not a number, so it has no direction. Leave it out of --lower-is-positive.",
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
