"""Infinium probe ids, which are the same on every array once EPICv2's suffix is gone."""

import re
from itertools import product

# Short ids count only in small letters, since `CG01` and `RS2` are likelier to be samples.
_PROBE = re.compile(
    r"(cg\d+|rs\d+|(?i:cg\d{8,}|rs\d{5,}|ch\.\w{1,2}\.\d+[FR]|nv-GRCh3\d-chr\w{1,2}-\d+-\d+-[ACGT]+-[ACGT]+))"
    r"(?i:_[TB][CO][12]\d+)?"
)
_USUAL_SUFFIXES = {"", *map("".join, product("_", "TB", "CO", "12", "123456789"))}
PROBE_IN_BYTES = re.compile(_PROBE.pattern.encode())


def probe_id(text: str) -> str | None:
    """`cg25324105` for `cg25324105_BC11` or ` CG25324105`, and None for a text that names no probe."""
    name = text[:10]  # for nearly all of a million, and much faster than the pattern
    if text[10:] in _USUAL_SUFFIXES and name[:2] == "cg" and name[2:].isdecimal():
        return name
    if not (match := _PROBE.fullmatch(text.strip(" \t\r\n\"'\ufeff\u00a0"))):
        return None
    name = match[1].lower()
    return (
        name if name[:2] in ("cg", "rs") else name[:2] + name[2:].upper().replace("GRCH", "GRCh").replace("CHR", "chr")
    )
