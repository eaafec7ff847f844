"""What a study tells its reader about the data. It gives line numbers, and never a patient's identifier."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Note:
    code: str
    message: str
    file: str = ""
    lines: Sequence[int] = field(default=(), repr=False)


@dataclass(frozen=True)
class NoResult:
    patients: int
    cases: int


@dataclass(frozen=True)
class Flow:
    """Who was left out, for the diagram of participants."""

    left_out: Mapping[str, int]
    """The number of rows that no test counts, by the code of their note."""
    no_result: Mapping[str, Mapping[str, NoResult]]
    """The patients whom one test does not count, by test and reason."""
