"""The `doctor` command's checks. Each yields diagnoses, and none changes the set-up."""

from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple, TypeAlias


class Diagnosis(NamedTuple):
    grade: Literal["ok", "warning", "fault"]
    text: str
    """For a warning or a fault: what is wrong, then what to do."""


Diagnoses: TypeAlias = Iterator[Diagnosis]
Check: TypeAlias = Callable[[], Diagnoses]
