"""Pagination. A page token is the sort key of the last item, so that a deep page costs no more than the first."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from cytotriage.common.errors import Refusal, RefusedError

Row = TypeVar("Row")
_DEFAULT_SIZE, _MAX_SIZE = 50, 1000


def page_size(asked: int) -> int:
    return min(asked or _DEFAULT_SIZE, _MAX_SIZE)


def split_page(rows: Sequence[Row], size: int, key: Callable[[Row], tuple[object, ...]]) -> tuple[Sequence[Row], str]:
    """Returns a page and the next one's token. Fetch `size + 1` rows, so that no token leads to an empty page."""
    return rows[:size], token_of(key(rows[size - 1])) if len(rows) > size else ""


def token_of(key: tuple[object, ...]) -> str:
    return "_".join(map(str, key))


def read_token(token: str, *types: Callable[[str], object]) -> Any:
    """Returns the sort key in a page token, or None for the first page."""
    try:
        return tuple(kind(part) for kind, part in zip(types, token.split("_"), strict=True)) if token else None
    except ValueError:
        raise RefusedError(Refusal.BAD_INPUT, "The page token is not one that this method gave.") from None


def row_id(text: str) -> int:
    if not 0 <= (number := int(text)) < 2**63:
        raise ValueError("out of range")
    return number
