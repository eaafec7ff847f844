"""An order as the laboratory system gave it, whatever message carried it."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple, TypeAlias

from cytotriage.common.errors import CytotriageError
from cytotriage.common.identifiers import capitals

Field: TypeAlias = list[list[list[str]]]
"""Repetitions of components of subcomponents, as plain text."""
EchoedFields: TypeAlias = dict[str, Field]
"""The fields of an order that are sent back with the result, by names such as `PID-3`."""

PATIENT_FIELDS = ("PID-3", "PID-5", "PID-7", "PID-8")
_SECOND_SPECIMEN = (
    "The accession is already ordered for another specimen. "
    "Give each specimen its own accession, or change or cancel the first order."
)


class Hl7ErrorCode(Enum):
    """An error code of HL7's table 0357. Codes 200 to 203 are errors in the header."""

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
    """A message was rejected. The text names fields and never quotes them, so it is safe to log."""

    def __init__(self, fault: Hl7ErrorCode, text: str) -> None:
        super().__init__(text)
        self.fault = fault


def require(condition: object, fault: Hl7ErrorCode, text: str) -> None:
    if not condition:
        raise MessageError(fault, text)


@dataclass(frozen=True)
class OrderRequest:
    """A new order, a change or a cancellation. Only a cancellation may lack an accession, test or patient."""

    accession: str
    test: str | None
    placer_number: str
    is_change: bool
    is_cancellation: bool
    sent_at: float
    genotypes: list[str]
    is_urgent: bool | None
    is_self_collected: bool | None
    echo: EchoedFields
    specimen: str | None = None
    """Cervical, atrophic or anal. It is empty if the order describes some other specimen, and None if it has none."""
    specimen_words: str = ""
    notes: list[str] = dataclasses.field(default_factory=list)
    other_results: list[dict[str, str]] = dataclasses.field(default_factory=list)
    """Each has the fields of a `cytotriage.v1.OtherResult`."""


class PatientUpdate(NamedTuple):
    sent_at: float
    fields: EchoedFields
    """The PATIENT_FIELDS that were sent. A field without a value is to be cleared."""


class _Identifier(NamedTuple):
    number: str
    authority: str = ""
    universal_id: str = ""
    """The assigning authority's universal id, such as its OID."""

    def matches(self, other: "_Identifier") -> bool:
        """Compares numbers and authorities. Authorities are compared by universal id if both have one, else by name."""
        if self.number != other.number:
            return False
        if self.universal_id and other.universal_id:
            return self.universal_id == other.universal_id
        return self.authority == other.authority if self.authority else self == other


def part(field: Field | None, component: int = 1) -> str:
    """Returns one component of a field's first repetition, or an empty string."""
    return field[0][component - 1][0] if field and len(field[0]) >= component else ""


def has_value(field: Field | None) -> bool:
    return any(text for repetition in field or [] for component in repetition for text in component)


def require_one_specimen(requests: Sequence[OrderRequest]) -> None:
    """Refuses orders of one accession and test that differ in their specimen's kind or identifier.

    The last would replace the others, and the first specimen's slide would be judged and reported as the last's.
    """
    kinds = {each.specimen for each in requests if each.specimen}
    identifiers = {part(each.echo.get("SPM-2")) or part(each.echo.get("SPM-2"), 2) for each in requests} - {""}
    require(len(kinds) < 2 and len(identifiers) < 2, Hl7ErrorCode.DUPLICATE_KEY_IDENTIFIER, _SECOND_SPECIMEN)


def patient_numbers(echo: EchoedFields) -> list[str]:
    return [each.number for each in _identifiers(echo)]


def has_same_identifiers(one: EchoedFields, other: EchoedFields) -> bool:
    """Returns whether either has all the identifiers of the other."""

    def is_within(some: set[_Identifier], more: set[_Identifier]) -> bool:
        return bool(some) and all(any(map(each.matches, more)) for each in some)

    mine, theirs = _identifiers(one), _identifiers(other)
    return is_within(mine, theirs) or is_within(theirs, mine)


def is_same_patient(one: EchoedFields, other: EchoedFields) -> bool:
    """Compares two patients. Identifiers may be added or left out, and name or birth date changed, but not both."""
    return has_same_identifiers(one, other) and not all(
        mine and theirs and mine != theirs
        for mine, theirs in zip(_name_and_birth_date(one), _name_and_birth_date(other), strict=True)
    )


def patient_in_words(echo: EchoedFields) -> str:
    name = ", ".join(filter(None, (part(echo.get("PID-5"), place) for place in (1, 2))))
    assigned = ((number, " ".join(authority).strip()) for number, *authority in sorted(_identifiers(echo)))
    numbers = (f"{number} ({authority})" if authority else number for number, authority in assigned)
    born = birth_date(echo)
    return " · ".join(filter(None, [name, *numbers, born and f"born {born}"]))


def collection_time(echo: EchoedFields) -> str:
    """Returns the collection time as the order wrote it, or an empty string."""
    return part(echo.get("OBR-7")) or part(echo.get("SPM-17"))


def birth_date(echo: EchoedFields) -> str:
    digits = part(echo.get("PID-7"))[:8]
    return "-".join(filter(None, (digits[:4], digits[4:6], digits[6:])))


def _identifiers(echo: EchoedFields) -> set[_Identifier]:
    given = (each for each in echo.get("PID-3", []) if part([each]))
    return {_Identifier(part([each]), *(each[3][:2] if len(each) > 3 else ())) for each in given}


def _name_and_birth_date(echo: EchoedFields) -> tuple[str, str]:
    return capitals(part(echo.get("PID-5")) + part(echo.get("PID-5"), 2)), birth_date(echo)
