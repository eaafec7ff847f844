"""Reads and writes HL7 v2 messages as bytes. python-hl7 splits them; character sets and escapes are handled here.

python-hl7's escapes are wrong beyond ASCII. On an unknown escape, it drops text and logs the field.
"""

import codecs
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, tzinfo
from typing import Any, TypeAlias, cast

import hl7

from cytotriage.lis.orders import Field, Hl7ErrorCode, MessageError, part, require

MAX_MESSAGE_BYTES = 8 << 20
_MAX_READ_CHARACTERS = 100_000
_MAX_TEXT_CHARACTERS = 2000
_NOTES_LEFT_OUT = "The order's notes are too long to show. See them in the laboratory system."
_READ = ("MSH", "PID", "ORC", "OBR", "TQ1", "SPM", "SAC", "OBX", "NTE", "DG1", "MSA", "ERR")
_HEADER = re.compile(rb"MSH([^\w\s])([^\w\s]{4})[^\w\s]?\1[^\r\n]{0,2000}")
# A sender may leave a typed line break in a note. What follows it is not a segment.
_BROKEN_NOTE = re.compile(r"(?<=[\r\n])NTE(\W)[^\r\n]*+(?:\n(?![ \t]*[A-Z\d]{3}\1)[^\r\n]*+)++")
_BLANK = hl7.parse("MSH|^~\\&|")

Value: TypeAlias = str | Sequence[str] | Field | None
"""Text, the components of a field, or a whole field."""
Fields: TypeAlias = Mapping[int, Value]


@dataclass(frozen=True)
class Segment:
    name: str
    fields: Mapping[int, Field]
    """The fields that are not empty, by number."""

    def text(self, number: int, component: int = 1) -> str:
        return part(self.fields.get(number), component)


def read_header(content: bytes) -> Segment:
    """Parses the MSH segment as Latin-1, so that an acknowledgement repeats its fields byte for byte."""
    match = _HEADER.match(content.removeprefix(codecs.BOM_UTF8).lstrip())
    if not match or len({*match[1], *match[2]}) < 5 or not match[0][:9].isascii():
        raise MessageError(Hl7ErrorCode.SEGMENT_SEQUENCE_ERROR, "The message does not begin with an MSH segment.")
    return _parse(match[0].decode("latin-1"), "latin-1")[0]


def read_message(content: bytes, default_character_set: str, errors: str = "strict") -> list[Segment]:
    """Parses a message, keeping only the segments that this package uses."""
    require(
        len(content) <= MAX_MESSAGE_BYTES,
        Hl7ErrorCode.DATA_TYPE_ERROR,
        f"The message is over {MAX_MESSAGE_BYTES >> 20} MiB.",
    )
    codec = codec_of(read_header(content).text(18)) or codec_of(default_character_set) or "ascii"
    try:
        decoded = content.removeprefix(codecs.BOM_UTF8).decode(codec, errors).strip()
    except UnicodeDecodeError:
        fix = "Name its character set in MSH-18, or as character_set in the profile."
        raise MessageError(Hl7ErrorCode.DATA_TYPE_ERROR, f"The message is not in {codec}. {fix}") from None
    lines = re.split("[\r\n]+", _BROKEN_NOTE.sub(lambda note: note[0].replace("\n", " "), decoded))
    starts = tuple(name + lines[0][3] for name in _READ)
    read = [line for line in map(str.lstrip, lines) if line.startswith(starts)]
    required = [line for line in read if not _is_optional(line)]
    too_long = f"The message has over {_MAX_READ_CHARACTERS:,} characters of orders."
    require(len("\r".join(required)) <= _MAX_READ_CHARACTERS, Hl7ErrorCode.DATA_TYPE_ERROR, too_long)
    text = "\r".join(map(_shortened, read))
    if len(text) > _MAX_READ_CHARACTERS:  # an order is not refused for the length of its notes
        note = lines[0][3].join(("NTE", "", "", _NOTES_LEFT_OUT))
        text = "\r".join([required[0], note, *required[1:]])
    return _parse(text, codec)


def write_message(segments: Sequence[tuple[str, Fields]], codec: str) -> bytes:
    """Encodes a message. A character that the codec lacks is spelt out, such as U+0141."""
    written = []
    for name, fields in segments:
        segment = _BLANK.create_segment([_BLANK.create_field([name])])
        if name == "MSH":
            segment.extend(_BLANK[0][1:3])
        for number, value in fields.items():
            for repeat, components in enumerate(_as_field(value), 1):
                for component, subcomponents in enumerate(components, 1):
                    for subcomponent, text in enumerate(subcomponents, 1):
                        if text:
                            segment.assign_field(_escaped(text, codec), number, repeat, component, subcomponent)
        written.append(segment)
    return str(_BLANK.create_message(written)).encode(codec)


def codec_of(character_set: str) -> str | None:
    """Returns Python's codec for MSH-18. None if unknown or ASCII, which senders write for their usual set too."""
    if match := re.search(r"8859\W(15|[1-9])$", character_set):
        return f"iso8859-{match[1]}"
    return "utf-8" if re.search(r"UTF-?8|^UNICODE$", character_set.upper()) else None


def stamp(moment: datetime, zone: tzinfo | None) -> str:
    return f"{moment.astimezone(zone):%Y%m%d%H%M%S%z}"


def moment_of(text: str, zone: tzinfo | None) -> float | None:
    """Converts an HL7 time to a Unix time. A time without an offset is in the laboratory's zone."""
    try:
        moment = hl7.parse_datetime(text)
        return float(moment.replace(tzinfo=moment.tzinfo or zone).timestamp()) if moment else None
    except (ValueError, OverflowError):
        return None


def _is_optional(line: str) -> bool:
    return line[:3] in ("NTE", "DG1") or (line[:3] == "OBX" and len(line) >= _MAX_TEXT_CHARACTERS)


def _shortened(line: str) -> str:
    """Cuts the long fields of an observation or a note, which may be an attachment or a whole report."""
    if line[:3] not in ("OBX", "NTE"):
        return line
    fields = line.split(line[3])
    return line[3].join(f"{each[:_MAX_TEXT_CHARACTERS]}{'…' * (len(each) > _MAX_TEXT_CHARACTERS)}" for each in fields)


def _parse(text: str, codec: str) -> list[Segment]:
    message = hl7.parse(text)
    mark = re.escape(message.esc)
    escape = re.compile(rf"{mark}(?:[FSTRE]|X((?:[\dA-Fa-f]{{2}})+)){mark}")

    def unescaped(match: re.Match[str]) -> str:
        return bytes.fromhex(match[1]).decode(codec, "replace") if match[1] else message.unescape(match[0])

    def nested(node: Any, depth: int) -> Any:
        if depth:
            return [nested(child, depth - 1) for child in ([node] if isinstance(node, str) else node)]
        return "" if node == '""' else _without_controls(escape.sub(unescaped, node)).strip(" ")

    return [
        Segment(str(each[0]), {number: nested(field, 3) for number, field in enumerate(each) if str(field)})
        for each in message
    ]


def _as_field(value: Value) -> Field:
    if isinstance(value, str):
        return [[[value]]]
    return cast(Field, [[[text] for text in value]] if value and isinstance(value[0], str) else value or [])


def _escaped(text: str, codec: str) -> str:
    def written(char: str) -> str:
        if char.isascii():
            return str(_BLANK.escape(char))
        return char if char.encode(codec, "ignore") else f"U+{ord(char):04X}"

    text = _without_controls(text)
    return text.translate({ord(char): written(char) for char in {*text}})  # a PDF has too many to take one by one


def _without_controls(text: str) -> str:
    return re.sub(r"[\x00-\x1f\x7f]", " ", text)
