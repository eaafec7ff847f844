"""Writes the answer to an order, and reads the answer to a result."""

import secrets
from datetime import UTC, datetime, tzinfo
from typing import NamedTuple

from cytotriage.lis.orders import MessageError
from cytotriage.lis.profile import Profile
from cytotriage.lis.wire import Fields, Segment, read_header, read_message, stamp, write_message

_MAX_ANSWER_LENGTH = 1000


class Answer(NamedTuple):
    code: str
    control_id: str
    text: str
    """The receiver's own words, which may name a patient."""

    @property
    def is_accepted(self) -> bool:
        return self.code in ("AA", "CA")

    @property
    def is_final(self) -> bool:
        """AR and CE also mean that the receiver is out of order just now."""
        return self.code in ("AE", "CR")


def read_answer(content: bytes, profile: Profile) -> Answer | None:
    try:
        segments = read_message(content, profile.character_set, errors="replace")
    except MessageError:
        return None
    verdict = next((each for each in segments if each.name == "MSA"), None)
    if not verdict or verdict.text(1) not in ("AA", "AE", "AR", "CA", "CE", "CR"):
        return None
    errors = (each for each in segments if each.name == "ERR")
    words = [verdict.text(3), *(each.text(8) or each.text(7) or each.text(3, 2) for each in errors)]
    return Answer(verdict.text(1), verdict.text(2), " ".join(dict.fromkeys(filter(None, words)))[:_MAX_ANSWER_LENGTH])


def acknowledge(content: bytes, error: MessageError | None, profile: Profile, zone: tzinfo | None) -> bytes:
    header = header_or_blank(content)
    given, is_refused = header.fields.get, error and 200 <= error.fault.value <= 203
    is_enhanced = header.text(15) not in ("", "NE")
    code = "AC"[is_enhanced] + ("A" if not error else "R" if is_refused else "E")
    reply: Fields = {3: given(5), 4: given(6), 5: given(3), 6: given(4), 7: stamp(datetime.now(UTC), zone)}
    rest: Fields = {9: ["ACK", header.text(9, 2), "ACK"], 10: secrets.token_hex(10).upper(), 18: given(18)}
    segments: list[tuple[str, Fields]] = [
        ("MSH", {**reply, **rest, 11: given(11) or profile.processing_id, 12: given(12) or "2.5.1"}),
        ("MSA", {1: code, 2: given(10)}),
    ]
    if error:
        fault = [str(error.fault.value), error.fault.name.replace("_", " ").capitalize(), "HL70357"]
        segments.append(("ERR", {3: fault, 4: "E", 8: str(error)}))
    return write_message(segments, "latin-1")


def header_or_blank(content: bytes) -> Segment:
    try:
        return read_header(content)
    except MessageError:
        return Segment("MSH", {})
