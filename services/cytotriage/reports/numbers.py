"""Formats the numbers in reports: percentages, p-values, and estimates with their intervals."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Literal

from cytotriage.reports.text_table import Cell

if TYPE_CHECKING:  # it loads NumPy, which listing results does not need
    from cytotriage.study.estimates import Estimate

NOT_ESTIMABLE = "not estimable"

Format = Callable[[float], str]


def percent(share: float, style: Literal["column", "rate", "area"] = "column") -> str:
    """Formats a fraction as a percentage to one decimal. Only exactly none reads as 0, and only all as 100.

    `column` has no sign, for a table whose heading has it: `<0.1`, `12.0`, `>99.9`.
    `rate` is for the quality report: `0.1%`, `12.0%`, `99.9%`.
    `area` is for a part of a slide: `under 0.1%`, `12%`, `99.9%`.
    """
    if style == "column":
        return "<0.1" if 0 < share < 0.0005 else ">99.9" if 0.9995 <= share < 1 else f"{100 * share:.1f}"
    clamped = min(max(share, 0.001), 0.999) if 0 < share < 1 else share
    if style == "rate":
        return f"{clamped:.1%}"
    return "under 0.1%" if 0 < share < 0.001 else f"{min(clamped, 1):.1%}".replace(".0%", "%")


def tenths(value: float) -> str:
    return f"{value:z,.1f}"


def hundredths(value: float) -> str:
    return f"{value:z.2f}"


def thousandths(value: float) -> str:
    return f"{value:z.3f}"


def beside_cutoff(score: float, cutoff: float | None) -> str:
    """Gives three decimals, or as many more as it takes for rounding not to move the score across the cut-off."""
    digits = next((n for n in range(3, 17) if cutoff is None or (round(score, n) >= cutoff) == (score >= cutoff)), 17)
    return f"{score:z.{digits}f}"


def whole(value: float) -> str:
    return f"{value:,.0f}"


def format_for(extremes: Sequence[float]) -> Format:
    """Returns one format for a whole table, given its extreme values. Whole numbers show no decimal."""
    if all(each.is_integer() for each in extremes):
        return lambda value: tenths(value).removesuffix(".0")
    decimals = max(1, 2 - math.floor(math.log10(max(map(abs, extremes)))))
    return lambda value: f"{value:z,.{decimals}f}"


def p_value(p: float | None) -> str:
    if p is None:
        return NOT_ESTIMABLE
    return "<0.001" if p < 0.001 else f"{p:.3f}" if p < 0.1 else f"{p:.2f}"


def p_phrase(p: float | None) -> str:
    return f"P {NOT_ESTIMABLE}" if p is None else "P < 0.001" if p < 0.001 else f"P = {p_value(p)}"


def point_estimate(estimate: Estimate, form: Format) -> str:
    return NOT_ESTIMABLE if estimate.estimate is None else form(estimate.estimate)


def interval(estimate: Estimate, form: Format) -> str:
    if estimate.complete:
        return " to ".join(map(form, estimate.complete[1:]))
    return "" if estimate.estimate is None else "no interval"


def estimate_cell(estimate: Estimate, form: Format) -> Cell:
    """Returns a table cell with the estimate above its interval."""
    return point_estimate(estimate, form), interval(estimate, form)


def in_one_line(estimate: Estimate, form: Format) -> str:
    return point_estimate(estimate, form) + (f" ({interval(estimate, form)})" if estimate.complete else "")
