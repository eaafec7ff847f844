"""Reads ORM^O01, OML^O21 and OML^O33."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import tzinfo

from cytotriage.cloud.manifest import normal_accession
from cytotriage.lis.orders import PATIENT_FIELDS, Fault, MessageError, Request, part, require
from cytotriage.lis.profile import Profile
from cytotriage.lis.wire import Segment, moment_of, read_message

_TYPES = ("ORM^O01", "ORM^", "OML^O21", "OML^O33")
_NEW, _CHANGED, _CANCELLED = ("NW", "SN", "NA"), ("XO", "XX", "SC"), ("CA", "OC", "DC", "OD")
_URGENT = {"S": True, "A": True, "R": False}
_ECHOED = (*PATIENT_FIELDS, "OBR-2", "OBR-3", "OBR-4", "OBR-7", "OBR-16", "OBR-18", "OBR-20", "SPM-2", "SPM-4")
# The standard lets each of these stand in either segment.
_TWINS = {"OBR-2": 2, "OBR-3": 3, "OBR-16": 12}
_MAX_ORDERS = 200
_ABSENT = Segment("", {})


@dataclass
class _Group:
    patient: Segment
    control: Segment
    specimens: list[Segment]
    detail: Segment = _ABSENT
    others: list[Segment] = field(default_factory=list)


def split_file(content: bytes) -> list[bytes]:
    """Into its messages, without the segments of a batch or the frames of MLLP."""
    text = re.sub(rb"^\xef\xbb\xbf|[\x0b\x1c\x1a]", b"", content)
    text = re.sub(rb"(?<![^\r\n])[FB][HT]S\b[^\r\n]*", b"", text)
    return [each for each in re.split(rb"[\r\n](?=MSH\W)", text) if each.strip()]


def looks_whole(content: bytes) -> bool:
    """A writer that stalls within a field could leave another patient's accession: C123 of C1234."""
    opened, closed = (len(re.findall(rb"(?<![^\r\n])[FB]%bS\W" % end, content)) for end in (b"H", b"T"))
    return opened <= closed and content.endswith((b"\r", b"\n", b"\x1c", b"\x1a"))


def fingerprint(content: bytes) -> str:
    """The same for a repeat, which may bear a new time. The control id alone would not do: senders reuse them."""
    header, *rest = [*filter(None, content.strip().splitlines())] or [b""]
    fields = header.split(header[3:4] or b"|")
    return hashlib.sha256(b"\r".join([*fields[:6], *fields[7:], *rest])).hexdigest()


def read_requests(content: bytes, profile: Profile, zone: tzinfo | None) -> list[Request]:
    """Those for a test that is done here."""
    header, *segments = read_message(content, profile.character_set)
    kind = f"{header.text(9)}^{header.text(9, 2)}"
    require(kind in _TYPES, Fault.UNSUPPORTED_MESSAGE_TYPE, "MSH-9 must be ORM^O01, OML^O21 or OML^O33.")
    require(header.text(10), Fault.REQUIRED_FIELD_MISSING, "MSH-10 has no control id.")
    is_meant = header.text(11) == profile.processing_id
    require(is_meant, Fault.UNSUPPORTED_PROCESSING_ID, f"MSH-11 must be {profile.processing_id}.")
    require(header.text(12).startswith("2."), Fault.UNSUPPORTED_VERSION_ID, "MSH-12 must be a version such as 2.5.1.")
    if (sent_at := moment_of(header.text(7), zone)) is None:
        raise MessageError(Fault.DATA_TYPE_ERROR, "MSH-7 must be a time such as 20260131093000+0100.")
    groups = list(_groups(segments, specimen_leads=kind == "OML^O33"))
    require(groups, Fault.SEGMENT_SEQUENCE_ERROR, "The message has no ORC segment, or only earlier results.")
    require(len(groups) <= _MAX_ORDERS, Fault.DATA_TYPE_ERROR, f"The message has over {_MAX_ORDERS} orders.")
    requests = [request for group in groups if (request := _request(group, profile, sent_at))]
    require(requests, Fault.TABLE_VALUE_NOT_FOUND, "No OBR-4 is the profile's code of dual_stain or methylation.")
    return requests


def _groups(segments: Sequence[Segment], *, specimen_leads: bool) -> Iterator[_Group]:
    names = [each.name for each in segments]
    require("MSH" not in names, Fault.SEGMENT_SEQUENCE_ERROR, "Send one message at a time.")
    patients = [each for each in segments if each.name == "PID"] or [_ABSENT]
    is_one = all(each.fields.get(3) == patients[0].fields.get(3) for each in patients)
    require(is_one, Fault.SEGMENT_SEQUENCE_ERROR, "The message names more than one patient.")
    groups: list[_Group] = []
    leading: list[Segment] = []
    for segment in segments:
        if segment.name == "SPM" and specimen_leads:
            leading = [segment]
        elif segment.name == "ORC":
            groups.append(_Group(patients[0], segment, [*leading]))
        elif not groups:
            continue
        elif segment.name == "OBR":
            if groups[-1].detail is not _ABSENT:
                groups.append(_Group(patients[0], groups[-1].control, [*leading]))
            groups[-1].detail = segment
        else:
            (groups[-1].specimens if segment.name == "SPM" else groups[-1].others).append(segment)
    # An order may bring earlier results with it, under their own accessions.
    return (each for each in groups if each.control.text(1) != "PR" and each.detail.text(25) not in ("F", "C"))


def _request(group: _Group, profile: Profile, sent_at: float) -> Request | None:
    ordered, control = group.detail.text(4), group.control.text(1)
    test = profile.codes.test_of(ordered) if ordered else None
    if ordered and not test:
        return None
    controls = (*_NEW, *_CHANGED, *_CANCELLED)
    require(control in controls, Fault.TABLE_VALUE_NOT_FOUND, f"ORC-1 must be one of {', '.join(controls)}.")
    is_cancellation = control in _CANCELLED or group.control.text(5) in ("CA", "DC")
    sources = {"PID": group.patient, "OBR": group.detail, "SPM": (group.specimens or [_ABSENT])[0]}
    echo = {name: value for name in _ECHOED if (value := sources[name[:3]].fields.get(int(name[4:])))}
    for name, number in _TWINS.items():
        if (twin := group.control.fields.get(number)) and part(twin):
            agrees = name == "OBR-16" or part(echo.get(name)) in ("", part(twin))
            require(agrees, Fault.DATA_TYPE_ERROR, f"ORC-{number} and {name} differ.")
            echo[name] = echo[name] if part(echo.get(name)) else twin
    where = profile.accession_field
    named = {each.text(2, int(where[-1])) for each in group.specimens} if "SPM" in where else {part(echo.get(where))}
    require(len(named) < 2, Fault.DATA_TYPE_ERROR, f"One order has several accessions in {where}.")
    accession, placer_number = normal_accession("".join(named)), part(echo.get("OBR-2"))
    lacks_accession = f"{where} has no accession. If it is elsewhere, set accession_field in the profile."
    require(accession or (is_cancellation and placer_number), Fault.REQUIRED_FIELD_MISSING, lacks_accession)
    if not is_cancellation:
        require(test, Fault.REQUIRED_FIELD_MISSING, "OBR-4 names no test.")
        require(any(part([each]) for each in echo.get("PID-3", [])), Fault.REQUIRED_FIELD_MISSING, "PID-3 is empty.")
    kind = part(echo.get("SPM-4"))
    return Request(
        accession=accession,
        test=test,
        placer_number=placer_number and f"{placer_number}^{part(echo['OBR-2'], 2)}".rstrip("^"),
        is_change=control in _CHANGED,
        is_cancellation=is_cancellation,
        sent_at=sent_at,
        genotypes=_genotypes(group, profile),
        is_urgent=_urgency(group),
        is_self_collected=kind.upper() == profile.codes.self_collected.code.upper() if kind else None,
        echo=echo,
    )


def _genotypes(group: _Group, profile: Profile) -> list[str]:
    code = profile.codes.hpv_genotype.code.upper()
    found = (each for each in group.others if each.name == "OBX" and each.text(3).upper() == code)
    values = (part([value], 2) or part([value]) for each in found for value in each.fields.get(5, []))
    return list(dict.fromkeys(filter(None, values)))


def _urgency(group: _Group) -> bool | None:
    timings = [each.text(9) for each in group.others if each.name == "TQ1"]
    given = [*timings, group.control.text(7, 6), group.detail.text(27, 6), group.detail.text(5)]
    return max((_URGENT[each] for each in given if each in _URGENT), default=None)
