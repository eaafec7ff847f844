"""Leases, claims and pauses that end on time even if the clock is set back."""

from typing import Any

# Leaves room for a renewal after `now` was read, and for machines whose clocks differ a little.
_MARGIN = 2


def has_passed(deadline: Any, now: Any, longest_s: float) -> Any:
    """Whether a deadline is over, as numbers or as columns. `longest_s` is the furthest ahead that one is ever set.

    A deadline far beyond that came from a clock that ran fast, and counts as over.
    """
    return (deadline <= now) | (deadline > now + _MARGIN * longest_s)
