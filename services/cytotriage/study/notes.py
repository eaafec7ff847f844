"""A note to the study's reader about the data. It gives line numbers, and never a patient's identifier."""

from collections.abc import Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Note:
    code: str
    message: str
    file: str = ""
    lines: Sequence[int] = field(default=(), repr=False)
