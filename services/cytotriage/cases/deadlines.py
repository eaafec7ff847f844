"""Leases, claims and pauses that end on time even if the clock is set back."""

from typing import Any

# Leaves room for a renewal after `now` was read, and for machines whose clocks differ a little.
_MARGIN = 2


def has_passed(deadline: Any, now: Any, longest_s: float) -> Any:
    """Takes numbers or columns. A deadline further ahead than any that is set came from a clock that ran fast."""
    return (deadline <= now) | (deadline > now + _MARGIN * longest_s)
