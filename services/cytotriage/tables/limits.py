"""Limits on a table's size."""

from cytotriage.common.errors import Refusal, refusal

MAX_BYTES = 512 << 20
"""Applies to the file, and again to its unpacked content."""
MAX_ROWS = 10_000_000
MAX_COLUMNS = 16_384
MAX_SHEET_CELLS = 20_000_000
"""Applies to all the sheets of an xlsx together."""
HEADER_WITHIN_ROWS = 200


def require_at_most(limit: int, amount: int, unit: str, place: str) -> None:
    if amount > limit:
        raise refusal(place, f"it holds more than {limit:,} {unit}, which is the limit.", Refusal.TOO_LARGE)
