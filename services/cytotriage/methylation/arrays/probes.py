"""Normalises Infinium probe IDs, which are the same on every array once EPICv2's suffix is removed."""

import re
from itertools import product

# Short IDs must be in lower case, since `CG01` and `RS2` are more likely to be samples.
_PROBE = re.compile(
    r"(cg\d+|rs\d+|(?i:cg\d{8,}|rs\d{5,}|ch\.\w{1,2}\.\d+[FR]|nv-GRCh3\d-chr\w{1,2}-\d+-\d+-[ACGT]+-[ACGT]+))"
    r"(?i:_[TB][CO][12]\d+)?"
)
_USUAL_SUFFIXES = {"", *map("".join, product("_", "TB", "CO", "12", "123456789"))}
PROBE_IN_BYTES = re.compile(_PROBE.pattern.encode())


def probe_id(text: str) -> str | None:
    """Returns `cg25324105` for `cg25324105_BC11` or ` CG25324105`, and None for text that is not a probe ID."""
    name = text[:10]  # a fast path, which nearly all of an array's million IDs take
    if text[10:] in _USUAL_SUFFIXES and name[:2] == "cg" and name[2:].isdecimal():
        return name
    if not (match := _PROBE.fullmatch(text.strip(" \t\r\n\"'\ufeff\u00a0"))):
        return None
    name = match[1].lower()
    return (
        name if name[:2] in ("cg", "rs") else name[:2] + name[2:].upper().replace("GRCH", "GRCh").replace("CHR", "chr")
    )
