"""An order as the laboratory system gave it, whatever message carried it."""

from dataclasses import dataclass
from enum import Enum
from typing import TypeAlias

from cytotriage.errors import CytotriageError
from cytotriage.identifiers import capitals

Field: TypeAlias = list[list[list[str]]]
"""Repetitions of components of subcomponents, as plain text."""
Echo: TypeAlias = dict[str, Field]
"""The fields that go back with the result, by names such as `PID-3`."""

PATIENT_FIELDS = ("PID-3", "PID-5", "PID-7", "PID-8")


class Fault(Enum):
    """Of HL7's table 0357. From 200 to 203 the header is at fault."""

    SEGMENT_SEQUENCE_ERROR = 100
    REQUIRED_FIELD_MISSING = 101
    DATA_TYPE_ERROR = 102
    TABLE_VALUE_NOT_FOUND = 103
    UNSUPPORTED_MESSAGE_TYPE = 200
    UNSUPPORTED_PROCESSING_ID = 202
    UNSUPPORTED_VERSION_ID = 203
    UNKNOWN_KEY_IDENTIFIER = 204
    DUPLICATE_KEY_IDENTIFIER = 205


class MessageError(CytotriageError):
    """Its text names fields and never quotes them, so it may be logged."""

    def __init__(self, fault: Fault, text: str) -> None:
        super().__init__(text)
        self.fault = fault


def require(condition: object, fault: Fault, text: str) -> None:
    if not condition:
        raise MessageError(fault, text)


@dataclass(frozen=True)
class Request:
    """A new order, a change or a cancellation. Only the last may lack an accession, a test or a patient."""

    accession: str
    test: str | None
    placer_number: str
    is_change: bool
    is_cancellation: bool
    sent_at: float
    genotypes: list[str]
    is_urgent: bool | None
    is_self_collected: bool | None
    echo: Echo


def part(field: Field | None, component: int = 1) -> str:
    """Of its first repetition."""
    return field[0][component - 1][0] if field and len(field[0]) >= component else ""


def is_same_patient(one: Echo, other: Echo) -> bool:
    """A message may add or leave out identifiers, or mend a name or a birth date. Mending both is someone else."""
    ids = [_identifiers(each) for each in (one, other)]
    return bool(ids[0] and ids[1] and (ids[0] <= ids[1] or ids[1] <= ids[0])) and not all(
        mine and theirs and mine != theirs for mine, theirs in zip(_traits(one), _traits(other), strict=True)
    )


def patient_in_words(echo: Echo) -> str:
    name = ", ".join(filter(None, (part(echo.get("PID-5"), place) for place in (1, 2))))
    numbers = (f"{number} ({authority})" if authority else number for number, authority in sorted(_identifiers(echo)))
    born = birth_date(echo)
    return " · ".join(filter(None, [name, *numbers, born and f"born {born}"]))


def birth_date(echo: Echo) -> str:
    digits = part(echo.get("PID-7"))[:8]
    return "-".join(filter(None, (digits[:4], digits[4:6], digits[6:])))


def _identifiers(echo: Echo) -> set[tuple[str, str]]:
    """Each with its assigning authority."""
    return {
        (part([each]), "&".join(each[3]) if len(each) > 3 else "") for each in echo.get("PID-3", []) if part([each])
    }


def _traits(echo: Echo) -> tuple[str, str]:
    return capitals(part(echo.get("PID-5")) + part(echo.get("PID-5"), 2)), birth_date(echo)
