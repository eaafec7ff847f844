"""The three calls, and the rules that give one to a slide and to a case."""

from collections.abc import Sequence
from enum import StrEnum


class Call(StrEnum):
    POSITIVE = "positive"
    NEGATIVE = "negative"
    UNSATISFACTORY = "unsatisfactory"


CALLS = tuple(Call)


def slide_call(call: Call, reasons: Sequence[str]) -> Call:
    """Turns a negative into unsatisfactory if there is any reason against it. No other call ever changes."""
    return Call.UNSATISFACTORY if call == Call.NEGATIVE and reasons else call


def case_call(scan_calls: Sequence[str | None], *, is_outstanding: bool) -> str | None:
    """Returns positive if any scan is positive, and otherwise the last scan's call.

    `is_outstanding` means that some scan may yet turn out positive. The case then has no other call.
    """
    if Call.POSITIVE in scan_calls:
        return Call.POSITIVE
    return None if is_outstanding or not scan_calls else scan_calls[-1]
