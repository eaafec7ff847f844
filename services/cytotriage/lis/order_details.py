"""Turns an order's HL7 fields into the details that people read."""

import re

from cytotriage.lis.orders import EchoedFields, Field, OrderRequest, birth_date, collection_time, part
from cytotriage.v1.orders_pb2 import OrderDetails, OtherResult, Patient, RecordNumber

_TIME = re.compile(r"(\d{4})(\d\d)?(\d\d)?(?:(\d\d)(\d\d)[\d.]*([+-]\d{4})?)?")


def details_of(request: OrderRequest) -> OrderDetails:
    return OrderDetails(
        patient=patient_of(request.echo),
        clinician=_clinician(request.echo.get("OBR-16")),
        specimen=request.specimen_words or coded_text(request.echo.get("SPM-4")) or request.specimen,
        collected=iso_time(collection_time(request.echo)),
        clinical_notes="\n".join(request.notes),
        other_results=[OtherResult(**each) for each in request.other_results],
    )


def patient_of(echo: EchoedFields) -> Patient:
    numbers = (
        RecordNumber(number=part([each]), authority=each[3][0] if len(each) > 3 else "")
        for each in echo.get("PID-3", [])
        if part([each])
    )
    return Patient(
        family_name=part(name := echo.get("PID-5")),
        given_name=f"{part(name, 2)} {part(name, 3)}".strip(),
        record_numbers=numbers,
        birth_date=birth_date(echo),
        sex=part(echo.get("PID-8")),
    )


def coded_text(field: Field | None) -> str:
    """Returns a coded field's text, or else its original text, its alternate text or its code."""
    return next(filter(None, (part(field, place) for place in (2, 9, 5, 1, 4))), "")


def iso_time(hl7_time: str) -> str:
    """Rewrites an HL7 time in ISO 8601, to the minute. It is empty if the text is no time."""
    if not (match := _TIME.match(hl7_time)):
        return ""
    year, month, day, hour, minute, offset = match.groups()
    date = "-".join(filter(None, (year, month, day)))
    return date + (f"T{hour}:{minute}" if hour else "") + (f"{offset[:3]}:{offset[3:]}" if offset else "")


def _clinician(field: Field | None) -> str:
    """Returns the prefix, the given names, the family name and the suffix, or else the id."""
    return " ".join(filter(None, (part(field, place) for place in (6, 3, 4, 2, 5)))) or part(field)
