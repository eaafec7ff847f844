"""HL7 acknowledgements: writes them for orders, and reads them for results."""

import re
import secrets
import textwrap
from datetime import UTC, datetime, tzinfo
from typing import NamedTuple

from cytotriage.lis.order_messages import message_type
from cytotriage.lis.orders import MessageError
from cytotriage.lis.profile import Profile
from cytotriage.lis.wire import Fields, Segment, Value, read_header, read_message, stamp, write_message

_MAX_ANSWER_LENGTH = 1000
_OLD_FIELD_LENGTH = 80  # of MSA-3 and ERR-1, before version 2.5
_RESPONSES = {"OML^O21": ["ORL", "O22", "ORL_O22"], "OML^O33": ["ORL", "O34", "ORL_O34"]}


class Acknowledgement(NamedTuple):
    code: str
    control_id: str
    text: str
    """The receiver's own words, which may name a patient."""

    @property
    def is_accepted(self) -> bool:
        return self.code in ("AA", "CA")

    @property
    def is_final(self) -> bool:
        """Whether sending again is pointless. AR and CE are not final: they may mean that the receiver is down."""
        return self.code in ("AE", "CR")


def read_acknowledgement(content: bytes, profile: Profile) -> Acknowledgement | None:
    try:
        segments = read_message(content, profile.character_set, errors="replace")
    except MessageError:
        return None
    msa = next((each for each in segments if each.name == "MSA"), None)
    if not msa or msa.text(1) not in ("AA", "AE", "AR", "CA", "CE", "CR"):
        return None
    errors = (each for each in segments if each.name == "ERR")
    words = [
        msa.text(3),
        *(each.text(8) or each.text(7) or each.text(3, 2) or _old_error_text(each) for each in errors),
    ]
    return Acknowledgement(msa.text(1), msa.text(2), " ".join(dict.fromkeys(filter(None, words)))[:_MAX_ANSWER_LENGTH])


def _old_error_text(error: Segment) -> str:
    """Before version 2.5, the text is the second subcomponent of ERR-1.4."""
    return " ".join(text for each in error.fields.get(1, []) for coded in each[3:4] for text in coded[1:2])


def acknowledge(content: bytes, error: MessageError | None, profile: Profile, zone: tzinfo | None) -> list[bytes]:
    """Returns the accept acknowledgement if MSH-15 asks for it, and then the application's if MSH-16 does."""
    header = header_or_blank(content)
    accept_when = header.text(15) or "NE"
    application_when = header.text(16) or ("AL" if accept_when == "NE" else "NE")
    unwanted = ("NE", "SU" if error else "ER")
    modes = [mode for mode, when in (("C", accept_when), ("A", application_when)) if when not in unwanted]
    # A sender expects no application acknowledgement for a message that was not accepted.
    return [_write_acknowledgement(header, mode, error, profile, zone) for mode in (modes[:1] if error else modes)]


def _write_acknowledgement(
    header: Segment, mode: str, error: MessageError | None, profile: Profile, zone: tzinfo | None
) -> bytes:
    """`mode` is the first letter of MSA-1: C for the accept acknowledgement, and A for the application's."""
    given, version, is_rejected = header.fields.get, header.text(12), error and 200 <= error.fault.value <= 203
    kind = ["ACK", header.text(9, 2), "ACK"]
    if mode == "A" and not is_rejected:
        kind = _RESPONSES.get(message_type(header), kind)
    fields: dict[int, Value] = {3: given(5), 4: given(6), 5: given(3), 6: given(4), 7: stamp(datetime.now(UTC), zone)}
    fields[9] = kind[:2] if version in ("2.1", "2.2", "2.3") else kind  # 2.3.1 added the message structure
    fields |= {10: secrets.token_hex(10).upper(), 11: given(11) or profile.processing_id, 12: given(12) or "2.5.1"}
    if header.text(15) or header.text(16):
        fields |= {15: "NE", 16: "NE"}
    msa: Fields = {1: mode + ("A" if not error else "R" if is_rejected else "E"), 2: given(10)}
    segments: list[tuple[str, Fields]] = [("MSH", fields | {18: given(18)})]
    if not error:
        segments += [("MSA", msa)]
    elif re.match(r"2\.[1-4]\b", version):  # its ERR has only one field
        cause = _shortened(str(error), _OLD_FIELD_LENGTH)
        coded = [str(error.fault.value), _shortened(str(error), _OLD_FIELD_LENGTH - len("^^^100&&HL70357")), "HL70357"]
        segments += [("MSA", {**msa, 3: cause}), ("ERR", {1: [[[""], [""], [""], coded]]})]
    else:
        coded = [str(error.fault.value), error.fault.name.replace("_", " ").capitalize(), "HL70357"]
        segments += [("MSA", msa), ("ERR", {3: coded, 4: "E", 8: str(error)})]
    return write_message(segments, "latin-1")


def _shortened(text: str, length: int) -> str:
    """Shortens text at a word, so that it fits even when each delimiter is escaped as three characters."""
    return textwrap.shorten(text, length - 2 * sum(map(text.count, "|^~\\&")), placeholder="...")


def header_or_blank(content: bytes) -> Segment:
    try:
        return read_header(content)
    except MessageError:
        return Segment("MSH", {})
