"""Reads orders (ORM^O01, OML^O21 and OML^O33) and updates of a patient (ADT^A08)."""

import hashlib
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import tzinfo
from itertools import takewhile

from cytotriage.lis.order_details import coded_text
from cytotriage.lis.order_notes import is_void, notes_and_results
from cytotriage.lis.orders import (
    PATIENT_FIELDS,
    EchoedFields,
    Field,
    Hl7ErrorCode,
    MessageError,
    OrderRequest,
    PatientUpdate,
    has_value,
    part,
    patient_numbers,
    require,
    require_one_specimen,
)
from cytotriage.lis.profile import SPECIMENS, TESTS, Profile
from cytotriage.lis.wire import Segment, moment_of, read_message
from cytotriage.runtime.storage.manifest import normal_accession

_ORDER_TYPES, _UPDATE_TYPE = ("ORM^O01", "ORM^", "OML^O21", "OML^O33"), "ADT^A08"
_NEW, _CHANGED, _CANCELLED = ("NW", "SN", "NA", "CH"), ("XO", "XX", "SC"), ("CA", "OC", "DC", "OD")
_REPORTED = "F", "C"
_URGENT = {"S": True, "A": True, "R": False}
_SPECIMEN_WORDS = {
    "atrophic": "atrophic",
    "cervical": "(endo|ecto)?cervi(x|cal)|cvx",
    "anal": r"anal(?!\.)|anus|anorectal",  # with a full stop, "anal." is short for analysis
}
_NEGATED_OR_UNCERTAIN = re.compile(r"(?i)\b(no|non|not|without|exclude|rule out|r/o|possibl[ey]|query)\b|\?")
_ECHOED = (*PATIENT_FIELDS, *(f"OBR-{n}" for n in (2, 3, 4, 7, 16, 18, 20)), *(f"SPM-{n}" for n in (2, 4, 17)))
# The standard allows each of these OBR fields in the ORC segment instead, under this number.
_ORC_EQUIVALENTS = {"OBR-2": 2, "OBR-3": 3, "OBR-16": 12}
_GROUP_STARTS = "SPM", "SAC", "ORC"
_MAX_ORDERS = 200
_ABSENT = Segment("", {})


@dataclass
class _OrderGroup:
    """One order, with the segments that belong to it."""

    patient: Segment
    control: Segment
    others: list[Segment]
    """The order's timing, specimen, observation and note segments."""
    detail: Segment = _ABSENT

    def named(self, name: str) -> list[Segment]:
        return [each for each in self.others if each.name == name]

    @property
    def is_order(self) -> bool:
        """False for an earlier result, and for the parent of a reflex order."""
        return self.control.text(1) not in ("PR", "PA") and self.detail.text(25) not in _REPORTED

    def accessions(self, profile: Profile) -> set[str]:
        segment, _, place = (where := profile.accession_field).partition("-")
        if segment == "SPM":
            return {each.text(2, int(place[-1])) for each in self.named("SPM")}
        return {
            self.detail.text(int(place))
            or (self.control.text(_ORC_EQUIVALENTS[where]) if where in _ORC_EQUIVALENTS else "")
        }


def split_file(content: bytes) -> list[bytes]:
    """Splits a file into its messages, dropping batch segments and MLLP frames."""
    text = re.sub(rb"^\xef\xbb\xbf|[\x0b\x1c\x1a]", b"", content)
    text = re.sub(rb"(?<![^\r\n])[FB][HT]S\b[^\r\n]*", b"", text)
    return [each for each in re.split(rb"[\r\n](?=MSH\W)", text) if each.strip()]


def looks_whole(content: bytes) -> bool:
    """Returns whether a file is fully written. One cut within a field could give accession C123 for C1234."""
    opened, closed = (len(re.findall(rb"(?<![^\r\n])[FB]%bS\W" % end, content)) for end in (b"H", b"T"))
    return opened <= closed and content.endswith((b"\r", b"\n", b"\x1c", b"\x1a"))


def fingerprint(content: bytes) -> str:
    """Returns a hash that is the same for a resent message, whatever its time. Senders reuse control ids."""
    header, *rest = [*filter(None, content.strip().splitlines())] or [b""]
    fields = header.split(header[3:4] or b"|")
    return hashlib.sha256(b"\r".join([*fields[:6], *fields[7:], *rest])).hexdigest()


def message_type(header: Segment) -> str:
    return f"{header.text(9)}^{header.text(9, 2)}"


def is_patient_update(header: Segment) -> bool:
    return message_type(header) == _UPDATE_TYPE


def read_patient_update(content: bytes, profile: Profile, zone: tzinfo | None) -> PatientUpdate:
    sent_at, patient, _ = _read(content, profile, zone)
    fields = {name: value for name in PATIENT_FIELDS if (value := patient.fields.get(int(name[4:])))}
    require(patient_numbers(fields), Hl7ErrorCode.REQUIRED_FIELD_MISSING, "PID-3 is empty.")
    return PatientUpdate(sent_at, fields)


def read_requests(content: bytes, profile: Profile, zone: tzinfo | None) -> list[OrderRequest]:
    """Returns the message's orders for a test that is done here."""
    sent_at, patient, segments = _read(content, profile, zone)
    groups = _groups(patient, segments)
    require(len(groups) <= _MAX_ORDERS, Hl7ErrorCode.DATA_TYPE_ERROR, f"The message has over {_MAX_ORDERS} orders.")
    orders, context = [each for each in groups if each.is_order], [each for each in groups if not each.is_order]
    require(orders, Hl7ErrorCode.SEGMENT_SEQUENCE_ERROR, "The message has no ORC segment, or only earlier results.")
    of_patient = [*takewhile(lambda each: each.name not in _GROUP_STARTS, segments)]
    requests = [request for group in orders if (request := _request(group, context, of_patient, profile, sent_at))]
    unknown_test = "No OBR-4 is a test done here. The profile gives the test codes."
    require(requests, Hl7ErrorCode.TABLE_VALUE_NOT_FOUND, unknown_test)
    wanted = [each for each in requests if not each.is_cancellation]
    for key in {(each.accession, each.test) for each in wanted}:
        require_one_specimen([each for each in wanted if (each.accession, each.test) == key])
    return requests


def _read(content: bytes, profile: Profile, zone: tzinfo | None) -> tuple[float, Segment, list[Segment]]:
    """Checks the header. Returns when the message was sent, its one patient, and the segments after the header."""
    header, *segments = read_message(content, profile.character_set)
    is_known = message_type(header) in (*_ORDER_TYPES, _UPDATE_TYPE)
    require(is_known, Hl7ErrorCode.UNSUPPORTED_MESSAGE_TYPE, "MSH-9 must be ORM^O01, OML^O21, OML^O33 or ADT^A08.")
    require(header.text(10), Hl7ErrorCode.REQUIRED_FIELD_MISSING, "MSH-10 has no control id.")
    is_for_this_system = header.text(11) == profile.processing_id
    require(is_for_this_system, Hl7ErrorCode.UNSUPPORTED_PROCESSING_ID, f"MSH-11 must be {profile.processing_id}.")
    require(
        header.text(12).startswith("2."), Hl7ErrorCode.UNSUPPORTED_VERSION_ID, "MSH-12 must be a version such as 2.5.1."
    )
    if (sent_at := moment_of(header.text(7), zone)) is None:
        raise MessageError(Hl7ErrorCode.DATA_TYPE_ERROR, "MSH-7 must be a time such as 20260131093000+0100.")
    require(
        all(each.name != "MSH" for each in segments), Hl7ErrorCode.SEGMENT_SEQUENCE_ERROR, "Send one message at a time."
    )
    patients = [each for each in segments if each.name == "PID"] or [_ABSENT]
    is_one = all(each.fields.get(3) == patients[0].fields.get(3) for each in patients)
    require(is_one, Hl7ErrorCode.SEGMENT_SEQUENCE_ERROR, "The message names more than one patient.")
    return sent_at, patients[0], segments


def _groups(patient: Segment, segments: Sequence[Segment]) -> list[_OrderGroup]:
    """Splits a message into its orders.

    A specimen either follows its order, or comes before its orders: an SPM in OML^O33, a container (SAC) in OML^O21 of
    2.4. The observations between such a specimen and the next ORC belong to all of that specimen's orders.
    A prior result among those orders may be of any earlier sample, so it does not get the specimen.
    """
    first = next((each.name for each in segments if each.name in _GROUP_STARTS), None)
    groups: list[_OrderGroup] = []
    specimen: list[Segment] = []
    members: list[Segment] = []
    for segment in segments:
        if segment.name == "ORC":
            is_prior = segment.text(1) == "PR"
            groups.append(_OrderGroup(patient, segment, members := [] if is_prior else [*specimen]))
        elif segment.name == first:
            members = specimen = [segment]
        elif segment.name == "OBR" and groups:
            require(
                members is not specimen, Hl7ErrorCode.SEGMENT_SEQUENCE_ERROR, "A specimen's first order has no ORC."
            )
            if groups[-1].detail is not _ABSENT:
                is_prior = groups[-1].control.text(1) == "PR" or segment.text(25) in _REPORTED
                groups.append(_OrderGroup(patient, groups[-1].control, members := [] if is_prior else [*specimen]))
            groups[-1].detail = segment
        else:
            members.append(segment)
    return groups


def _request(
    group: _OrderGroup, context: Sequence[_OrderGroup], of_patient: Sequence[Segment], profile: Profile, sent_at: float
) -> OrderRequest | None:
    """Reads one order, or returns None for a test not done here. `context` holds parent orders and old results."""
    ordered, control = group.detail.fields.get(4), group.control.text(1)
    test = profile.meaning_of(ordered, TESTS)
    if has_value(ordered) and not test:
        return None
    controls = (*_NEW, *_CHANGED, *_CANCELLED)
    require(control in controls, Hl7ErrorCode.TABLE_VALUE_NOT_FOUND, f"ORC-1 must be one of {', '.join(controls)}.")
    is_cancellation = control in _CANCELLED or group.control.text(5) in ("CA", "DC")
    echo, where, named = _echo(group), profile.accession_field, group.accessions(profile)
    require(len(named) < 2, Hl7ErrorCode.DATA_TYPE_ERROR, f"One order has several accessions in {where}.")
    accession, placer_number = normal_accession("".join(named)), part(echo.get("OBR-2"))
    lacks_accession = f"{where} has no accession. If it is elsewhere, set accession_field in the profile."
    require(accession or (is_cancellation and placer_number), Hl7ErrorCode.REQUIRED_FIELD_MISSING, lacks_accession)
    if not is_cancellation:
        require(test, Hl7ErrorCode.REQUIRED_FIELD_MISSING, "OBR-4 names no test.")
        require(patient_numbers(echo), Hl7ErrorCode.REQUIRED_FIELD_MISSING, "PID-3 is empty.")
    kind = echo.get("SPM-4")
    of_same_sample = (each for each in context if each.accessions(profile) == named)
    genotypes = _genotypes([group], profile) or _genotypes(of_same_sample, profile)
    notes, results = notes_and_results(_ABSENT, of_patient)
    for each in group, *context:
        is_same_sample = each.accessions(profile) == named
        # The sample's own genotypes are shown as such. An earlier order's notes are not this one's.
        shown = [_ABSENT if is_same_sample and _is_genotype(one, profile) else one for one in each.others]
        its_notes, its_results = notes_and_results(each.detail, shown, is_earlier=not is_same_sample)
        notes += its_notes * is_same_sample
        results += its_results
    return OrderRequest(
        accession=accession,
        test=test,
        placer_number=placer_number and f"{placer_number}^{part(echo['OBR-2'], 2)}".rstrip("^"),
        is_change=control in _CHANGED,
        is_cancellation=is_cancellation,
        sent_at=sent_at,
        genotypes=genotypes,
        is_urgent=_urgency(group),
        is_self_collected=bool(profile.meaning_of(kind, ["self_collected"])) if kind else None,
        echo=echo,
        specimen=_specimen(group, profile),
        specimen_words=", ".join(dict.fromkeys(filter(None, map(coded_text, _specimen_fields(group))))),
        notes=notes,
        other_results=results,
    )


def _echo(group: _OrderGroup) -> EchoedFields:
    sources = {"PID": group.patient, "OBR": group.detail, "SPM": (group.named("SPM") or [_ABSENT])[0]}
    echo = {name: value for name in _ECHOED if has_value(value := sources[name[:3]].fields.get(int(name[4:]), []))}
    for name, number in _ORC_EQUIVALENTS.items():
        if (in_orc := group.control.fields.get(number)) and part(in_orc):
            agrees = name == "OBR-16" or part(echo.get(name)) in ("", part(in_orc))
            require(agrees, Hl7ErrorCode.DATA_TYPE_ERROR, f"ORC-{number} and {name} differ.")
            echo[name] = echo[name] if part(echo.get(name)) else in_orc
    return echo


def _genotypes(groups: Iterable[_OrderGroup], profile: Profile) -> list[str]:
    found = (each for group in groups for each in group.others if _is_genotype(each, profile) and not is_void(each))
    values = (part([value], 2) or part([value]) for each in found for value in each.fields.get(5, []))
    return list(dict.fromkeys(filter(None, values)))


def _is_genotype(segment: Segment, profile: Profile) -> bool:
    return segment.name == "OBX" and bool(profile.meaning_of(segment.fields.get(3), ["hpv_genotype"]))


def _specimen_fields(group: _OrderGroup) -> list[Field]:
    """Returns the specimen's type and site. Versions before 2.5 have them in OBR-15, each as subcomponents."""
    described = [each.fields.get(number) for each in group.named("SPM") for number in (4, 8)]
    described += [[[[text] for text in component]] for each in group.detail.fields.get(15, []) for component in each]
    return [each for each in described if each and has_value(each)]


def _specimen(group: _OrderGroup, profile: Profile) -> str | None:
    if not (described := _specimen_fields(group)):
        return None
    words = " ".join(part(each, place) for each in described for place in (1, 2, 4, 5, 9))
    found = {profile.meaning_of(each, SPECIMENS) for each in described}
    trusted = (
        ["cervical"] if _NEGATED_OR_UNCERTAIN.search(words) else _SPECIMEN_WORDS
    )  # "non-atrophic" must not lower the minimum
    found |= {name for name in trusted if re.search(rf"(?i)\b({_SPECIMEN_WORDS[name]})\b", words)}
    # If both sites are named, choose the cervix, which needs more cells to be adequate.
    return next((name for name in _SPECIMEN_WORDS if name in found), "")


def _urgency(group: _OrderGroup) -> bool | None:
    timings = [each.text(9) for each in group.named("TQ1")]
    given = [*timings, group.control.text(7, 6), group.detail.text(27, 6), group.detail.text(5)]
    return max((_URGENT[each] for each in given if each in _URGENT), default=None)
