"""Writes ORU^R01. The same report and orders always give the same bytes."""

from base64 import b64encode
from collections.abc import Iterator
from datetime import tzinfo

from cytotriage.common.errors import Refusal, require
from cytotriage.lis.contents import Observation, ReportContents, ResultSection, control_id
from cytotriage.lis.orders import PATIENT_FIELDS, EchoedFields, has_value, part
from cytotriage.lis.profile import TESTS, Profile
from cytotriage.lis.wire import Fields, Value, codec_of, stamp, write_message

_NULL = '""'
_NO_COLLECTION_TIME = "No collection time was given. The observation time is when the sample was first recorded here."
_OTHER_TEST = (
    "The result is held. The profile does not have its order's code for this test. "
    "Add the code to the profile, or have the right test ordered."
)


def write_result(result: ReportContents, profile: Profile, zone: tzinfo | None) -> bytes:
    released, order = stamp(result.released, zone), result.any_order
    ends = profile.sending_application, profile.sending_facility, profile.receiving_application
    header: dict[int, Value] = {n: end.split("^") for n, end in enumerate([*ends, profile.receiving_facility], 3)}
    header |= {7: released, 9: ["ORU", "R01", "ORU_R01"], 10: control_id(result.report.id)}
    header |= {11: profile.processing_id, 12: "2.5.1", 18: profile.character_set}
    segments: list[tuple[str, Fields]] = [("MSH", header)]
    if order:
        unnamed: Fields = {1: "1", 5: [*[""] * 6, "U"]}  # the field is required, and U means unspecified
        segments.append(("PID", {**unnamed, **_echoed(order, *PATIENT_FIELDS)}))
    for number, section in enumerate(result.sections(), 1):
        segments += _section(number, section, result, profile, zone)
    return write_message(segments, codec_of(profile.character_set) or "ascii")


def _section(
    number: int, section: ResultSection, result: ReportContents, profile: Profile, zone: tzinfo | None
) -> Iterator[tuple[str, Fields]]:
    order, accession = result.orders.get(section.test, {}), result.report.accession
    # The receiver files a result under the code that was ordered, and the profile may have changed since.
    require(not order or profile.meaning_of(order.get("OBR-4"), TESTS) == section.test, _OTHER_TEST, Refusal.NOT_READY)
    status, signer = "C" if section.is_correction else "F", profile.signer(result.signer)
    status, order_status = (status, "CM") if section.observations else ("X", "CA")
    segment, _, place = profile.accession_field.partition("-")
    request: dict[int, Value] = {1: str(number), 3: accession, 4: profile.codes.of(section.test), 25: status}
    request |= {7: result.collected or stamp(result.first_recorded, zone), 22: stamp(result.released, zone)}
    request |= {int(place): accession} if segment == "OBR" else {}
    request |= _echoed(result.any_order, "OBR-16")
    request |= _echoed(order, "OBR-2", "OBR-4", "OBR-16", "OBR-18", "OBR-20")
    request |= _echoed(order, *(name for name in ("OBR-3", "OBR-7") if part(order.get(name))))  # both are required
    yield "ORC", {1: "RE", 2: request.get(2), 3: request.get(3), 5: order_status, 12: request.get(16)}
    yield "OBR", request | {32: [[signer[:3]]]}
    notes = section.notes if result.collected else [*section.notes, _NO_COLLECTION_TIME]
    lines = (line.strip() for note in notes for line in note.splitlines())
    for index, line in enumerate(filter(None, lines), 1):
        yield "NTE", {1: str(index), 2: "L", 3: line}
    for index, each in enumerate(section.observations, 1):
        fields: Fields = {1: str(index), 2: each.kind, 3: profile.codes.of(each.name), 4: each.sub_id, 8: each.flag}
        yield "OBX", {**fields, 5: _value(each, profile), 11: "D" if each.value is None else status, 16: signer}
        if each.note:
            yield "NTE", {1: "1", 2: "L", 3: each.note}
    if number == 1 and profile.send_pdf and result.pdf:  # the first section is the test that was signed
        data = ["", "AP", "PDF", "Base64", b64encode(result.pdf).decode()]
        fields = {1: str(len(section.observations) + 1), 2: "ED", 3: profile.codes.pdf, 5: data}
        yield "OBX", {**fields, 11: status, 16: signer}
    specimen: Fields = {1: "1", 2: [accession, accession], 4: profile.codes.of(result.specimen_type)}
    yield "SPM", {**specimen, **_echoed(order or result.any_order, "SPM-2", "SPM-4", "SPM-17")}


def _value(observation: Observation, profile: Profile) -> Value:
    if observation.value is None:
        return _NULL
    if isinstance(observation.value, str):
        return profile.codes.of(observation.value) if observation.kind == "CE" else observation.value
    return f"{observation.value:f}".rstrip("0").rstrip(".")  # NM has no exponent


def _echoed(order: EchoedFields, *names: str) -> dict[int, Value]:
    return {int(name[4:]): order[name] for name in names if has_value(order.get(name))}
