"""Writes a FHIR R4 DiagnosticReport, with its patient, specimen and observations as contained resources."""

import re
from base64 import b64encode
from datetime import date, datetime, tzinfo
from typing import Any, TypeAlias

from cytotriage.lis.contents import Observation, ReportContents
from cytotriage.lis.orders import EchoedFields, Field, birth_date, part
from cytotriage.lis.profile import HL7_TERMS, Code, Profile

Json: TypeAlias = dict[str, Any]

_GENDERS = {"F": "female", "M": "male", "O": "other", "A": "other", "N": "other", "U": "unknown"}
_NAME_USES = {"D": "usual", "L": "official", "M": "maiden", "N": "nickname", "S": "anonymous", "TEMP": "temp"}
_NAME_USES |= {"NOUSE": "old", "BAD": "old"}
_UNIVERSAL_ID_SCHEMES = {"ISO": "urn:oid:", "UUID": "urn:uuid:", "URI": ""}


def diagnostic_report(
    result: ReportContents, profile: Profile, superseded_by: str | None, zone: tzinfo | None = None
) -> Json:
    report, sections, order = result.report, result.sections(), result.any_order
    issued = result.released.isoformat(timespec="seconds")
    collected = _date_time(result.collected, zone)
    person = profile.signer(result.signer)
    signer = [{"display": " ".join(person[2:0:-1]) or report.signatures[-1].signer_full_name or person[0]}]
    subject, specimen = {"reference": "#patient"} if order else None, {"reference": "#specimen"}

    def status(is_correction: bool) -> str:
        # R4 has no status for a version that was replaced, and it must never be taken for the current one.
        return "entered-in-error" if superseded_by else "corrected" if is_correction else "final"

    shared = {"resourceType": "Observation", "subject": subject, "specimen": specimen, "issued": issued}
    shared |= {"effectiveDateTime": collected}
    observations = [
        shared | {"status": status(section.is_correction), "performer": signer} | _observation(each, profile)
        for section in sections
        for each in section.observations
        if each.value is not None
    ]
    conclusion = [f"Superseded by DiagnosticReport/{superseded_by}."] if superseded_by else []
    for section in sections:
        call = section.observations and section.observations[0].value
        answer = profile.codes.of(str(call)) if call else Code("withdrawn" if section.observations else "not done")
        title = profile.codes.of(section.test)
        beside = (each.note for each in section.observations if each.note)
        conclusion += [f"{title.text or title.code}: {answer.text or answer.code}", *beside, *section.notes[:-1]]
    sample = {
        "resourceType": "Specimen",
        "id": "specimen",
        "accessionIdentifier": _identifier(report.accession, "ACSN"),
        "type": _concept(_ordered(order, "SPM-4") or profile.codes.of(result.specimen_type), profile),
        "subject": subject,
        "collection": {"collectedDateTime": collected},
    }
    placer_numbers = dict.fromkeys(part(each.get("OBR-2")) for each in result.orders.values())
    resource = {
        "resourceType": "DiagnosticReport",
        "id": report.id,
        "contained": [order and _patient(order, profile), sample, *observations],
        "identifier": [_identifier(report.accession, "ACSN")],
        "basedOn": [{"type": "ServiceRequest", "identifier": _identifier(n, "PLAC")} for n in placer_numbers if n],
        "status": status(report.number > 1),
        "category": [{"coding": [{"system": f"{HL7_TERMS}/v2-0074", "code": "LAB"}]}],
        "code": _concept(profile.codes.of(sections[0].test), profile),
        "subject": subject,
        "effectiveDateTime": collected,
        "issued": issued,
        "resultsInterpreter": signer,
        "specimen": [specimen],
        "result": [{"reference": f"#{each['id']}"} for each in observations],
        "conclusion": "\n".join([*conclusion, report.notice]),
        "conclusionCode": [] if superseded_by else [observations[0]["valueCodeableConcept"]],
        "presentedForm": [_attachment(result.pdf, issued)] if result.pdf and not superseded_by else [],
    }
    return _pruned(resource)  # type: ignore[no-any-return]


def _attachment(pdf: bytes, issued: str) -> Json:
    return {"contentType": "application/pdf", "data": b64encode(pdf).decode(), "size": len(pdf), "creation": issued}


def _observation(observation: Observation, profile: Profile) -> Json:
    name, kind, value, flag, sub_id, note = observation
    values = {"CE": "valueCodeableConcept", "ST": "valueString", "NM": "valueQuantity"}
    given = (
        _concept(profile.codes.of(str(value)), profile) if kind == "CE" else {"value": value} if kind == "NM" else value
    )
    return {
        "id": f"{name}_{sub_id}".replace("_", "-").rstrip("-"),
        "code": _concept(profile.codes.of(name), profile),
        values[kind]: given,
        "note": [{"text": note}],
        "interpretation": flag
        and [{"coding": [{"system": f"{HL7_TERMS}/v3-ObservationInterpretation", "code": flag}]}],
    }


def _patient(order: EchoedFields, profile: Profile) -> Json:
    return {
        "resourceType": "Patient",
        "id": "patient",
        "identifier": [_patient_identifier([each], profile) for each in order["PID-3"] if part([each])],
        "name": [_name([each]) for each in order.get("PID-5", [])],
        "gender": _GENDERS.get(part(order.get("PID-8"))),
        "birthDate": _valid_date(birth_date(order)),
    }


def _patient_identifier(field: Field, profile: Profile) -> Json:
    authority, universal_id, id_type = [*(field[0][3] if len(field[0]) > 3 else ()), "", "", ""][:3]
    scheme = _UNIVERSAL_ID_SCHEMES.get(id_type)
    universal = scheme + universal_id if universal_id and scheme is not None else None
    typed = _identifier(part(field), kind) if (kind := part(field, 5)) else {"value": part(field)}
    return typed | {"system": profile.uri_of(authority) or universal, "assigner": {"display": authority}}


def _name(field: Field) -> Json:
    family, given, further, suffix, prefix, degree, use = (part(field, place) for place in range(1, 8))
    parts = {"family": family, "given": [given, further], "prefix": [prefix], "suffix": [suffix, degree]}
    return {"use": _NAME_USES.get(use), **parts}


def _date_time(text: str, zone: tzinfo | None) -> str | None:
    """Converts an HL7 time. FHIR requires an offset with a time of day, and the laboratory's zone is the default."""
    if not (match := re.fullmatch(r"(\d{4})(\d\d)?(\d\d)?((?:\d\d){1,3})?(?:\.\d+)?([+-]\d{4})?", text)):
        return None
    day, time_of_day, offset = "-".join(filter(None, match.groups()[:3])), match[4], match[5] or ""
    if not time_of_day:
        return _valid_date(day)
    try:
        moment = datetime.fromisoformat(f"{day}T{time_of_day}{offset}")
        return (moment if offset else moment.replace(tzinfo=zone).astimezone(zone)).isoformat()
    except (ValueError, OverflowError):
        return None


def _valid_date(text: str) -> str | None:
    """Returns the text if it is a valid date, which may lack its day, or both day and month."""
    try:
        date.fromisoformat(f"{text}-01-01"[:10])
    except ValueError:
        return None
    return text


def _ordered(order: EchoedFields, name: str) -> Code | None:
    return Code(*(part(order[name], place) for place in (1, 2, 3))) if part(order.get(name)) else None


def _concept(code: Code, profile: Profile) -> Json:
    return {"coding": [{"system": profile.uri_of(code.system), "code": code.code}], "text": code.text}


def _identifier(value: str, kind: str) -> Json:
    return {"type": {"coding": [{"system": f"{HL7_TERMS}/v2-0203", "code": kind}]}, "value": value}


def _pruned(node: Any) -> Any:
    """Removes what FHIR forbids: empty values, and control characters other than tabs and line ends."""
    if isinstance(node, dict):
        return {name: kept for name, value in node.items() if (kept := _pruned(value)) or kept == 0}
    if isinstance(node, list):
        return [kept for value in node if (kept := _pruned(value))]
    return re.sub(r"[\x00-\x08\x0b\x0c\x0e-\x1f]", " ", node) if isinstance(node, str) else node
