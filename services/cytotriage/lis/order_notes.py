"""Reads an order's clinical notes, and the other results that come with it."""

import re
from collections.abc import Iterable

from cytotriage.lis.order_details import coded_text, iso_time
from cytotriage.lis.orders import Field
from cytotriage.lis.wire import Segment

_CODED = "CE", "CWE", "CNE", "CF"
_ATTACHED = "ED", "RP"
_STATUS_WORDS = {"P": "preliminary", "R": "not verified", "C": "corrected"}
# The formatting commands of HL7's type FT, such as a line break.
_FORMATTING = re.compile(r"\\(?:\.[a-z]{2}[ +-]?\d*|[HN])\\")


def is_void(observation: Segment) -> bool:
    """Returns whether an observation is deleted, wrong or not obtained."""
    return observation.text(11) in ("D", "W", "X")


def notes_and_results(
    detail: Segment, segments: Iterable[Segment], *, is_earlier: bool = False
) -> tuple[list[str], list[dict[str, str]]]:
    """Reads an OBR segment and those after it. A note that follows an observation is part of that result."""
    notes = [_text(detail.fields.get(13)), *(coded_text([each]) for each in detail.fields.get(31, []))]
    observed: list[tuple[Segment, list[str]]] = []
    comments = notes
    for segment in segments:
        if segment.name == "NTE":
            comments.append(_text(segment.fields.get(3)))
        elif segment.name == "OBX":
            observed.append((segment, comments := []))
        else:
            comments = notes
            if segment.name == "DG1":
                notes.append(segment.text(3, 2) or segment.text(4) or segment.text(3))
    results = [
        {
            "name": coded_text(observation.fields.get(3)) + " (earlier sample)" * is_earlier,
            "value": value,
            "date": iso_time(observation.text(14) or (detail.text(7) if is_earlier else ""))[:10],
        }
        for observation, said in observed
        if not is_void(observation) and (value := "; ".join(filter(None, [_value(observation), *said])))
    ]
    return [*filter(None, notes)], results


def _value(observation: Segment) -> str:
    kind, given = observation.text(2), observation.fields.get(5, [])
    if kind in _ATTACHED:
        return "An attachment, which is not shown here"
    value = ", ".join(filter(None, (coded_text([each]) if kind in _CODED else _text([each]) for each in given)))
    status = _STATUS_WORDS.get(observation.text(11))
    return value and " ".join(filter(None, (value, observation.text(6), status and f"({status})")))


def _text(field: Field | None) -> str:
    """Joins all parts of a field, since senders forget to escape the separators in free text."""
    parts = ("&".join(component) for repetition in field or [] for component in repetition)
    return " ".join(_FORMATTING.sub(" ", " ".join(parts)).split())
