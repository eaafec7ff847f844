"""Parses the many spellings of positions, controls, the reference gene and "no amplification"."""

import re
from collections.abc import Collection
from enum import Enum, auto
from functools import lru_cache

from cytotriage.methylation.qmsp.plate import Role
from cytotriage.tables.words import fold, is_missing, name_key

SAMPLE_HEADINGS = ("sample name", "sample", "sample id", "accession", "accession number", "specimen", "id", "name")
ACTB_SPELLINGS = ("ACTB", "bACT", "b-actin", "beta-actin", "β-actin", "ß-actin")
_MOST_CYCLES = 100
_POSITION = re.compile(r"([A-Z]{1,2}) ?0*([1-9]\d?)|0*([1-9]\d{0,3})(?:[.,]0+)?")
_CT = re.compile(r"[+-]?\d+([.,]\d*)?(E[+-]?\d{1,2})?")
_NOT_AMPLIFIED = re.compile(
    r"UNDET(ERMINED|ECTED|ECTABLE)?|UND?|UD|NOTDETE(CTED|RMINED)|N/?D|NO(C[TQP]|AMP(LIFICATION)?|TAMPLIFIED|SIGNAL)"
    r"|NEG(ATIVE)?|INF|[>≥]=?[4-9]\d(,?0+)?"
)
_NOT_RUN = re.compile(r"NOT(RUN|DONE|TESTED|MEASURED)|MISSING|OMIT(TED)?|EXCLUDED|INVALID|FAIL(ED)?|#N/A|\?|UNKNOWN")
_NUMBERS_FOR_NONE = (0, -1, 999)
_BETWEEN_DIGITS = re.compile(r"(?<=\d)[\W_]+(?=\d)")

_CONTROL = r"(CONTROL|CTRL|CTL)"
_ROLES: dict[Role, str] = {
    "no_template": rf"(NTC|NO ?TEMPLATE|H2O|WATER|BLANK|MILLI ?Q)( ?{_CONTROL})?",
    "negative_control": rf"WGA|UNMETH(YLATED)?|NEG(ATIVE)? ?{_CONTROL}|NRT|NAC",
    "positive_control": rf"(M ?)?SSS ?[I1]|IVM|(METHYLATED|POS(ITIVE)?) ?{_CONTROL}",
    "standard": r"STD|STANDARD",
    "calibrator": r"G ?BLOCKS?|CALIBRATOR",
}
_ROLE_PATTERNS = {role: re.compile(rf"({words})([ \d].*)?") for role, words in _ROLES.items()}
_ACCESSION = re.compile(r"\d\d \d{3}|\d{8}")  # such as `STD-24-0173`, which is a patient's sample and not a standard
_BARE: dict[str, Role] = {
    **dict.fromkeys(("POS", "PC"), "positive_control"),
    **dict.fromkeys(("NEG", "NC"), "negative_control"),
}


class NoCt(Enum):
    NOT_AMPLIFIED = auto()
    NOT_RUN = auto()
    DASH = auto()
    """`N/A`, `NaN` or a dash. An instrument means no amplification by it, but a person means not run."""
    BLANK = auto()


def read_ct(text: str, also_not_amplified: Collection[str] = ()) -> float | NoCt:
    """Parses a Ct cell. No Ct reaches a thousand, so a comma is always a decimal mark."""
    plain = text.upper().replace("\u2212", "-")
    if _CT.fullmatch(plain):
        ct = float(plain.replace(",", "."))
        if ct in _NUMBERS_FOR_NONE or any(_CT.fullmatch(each) and read_ct(each) == ct for each in also_not_amplified):
            return NoCt.NOT_AMPLIFIED
        if not 0 < ct <= _MOST_CYCLES:
            raise ValueError(f"cannot be a Ct, which lies between 0 and {_MOST_CYCLES}.")
        return ct
    word = name_key(plain)
    if _NOT_AMPLIFIED.fullmatch(word) or word in map(name_key, also_not_amplified):
        return NoCt.NOT_AMPLIFIED
    if _NOT_RUN.fullmatch(word):
        return NoCt.NOT_RUN
    if plain in ("N/A", "NAN") or (plain and not plain.strip("-\u2013\u2014")):
        return NoCt.DASH
    if is_missing(text):
        return NoCt.BLANK
    raise ValueError("is not a Ct. If it means no amplification, say so with --not-amplified.")


def read_position(text: str) -> str:
    """Normalises a position: `a01` becomes `A1`, a well's number stays a number, and other text becomes empty."""
    match = _POSITION.fullmatch(text.strip().upper())
    return (match[3] or match[1] + match[2]) if match else ""


def position_at(row: int, column: int) -> str:
    """Returns the position, such as `A1`, of a row and a column that are counted from 0."""
    return f"{'A' * (row // 26)}{chr(ord('A') + row % 26)}{column + 1}"


@lru_cache(maxsize=4096)
def read_role(text: str) -> Role | None:
    """Returns the role that a sample's name, or an instrument's word for a well's task, implies."""
    words = " ".join(re.split(r"[\s_.:()\-]+", text.upper().replace("\u2082", "2"))).strip()
    if _ACCESSION.search(words):
        return None
    return _BARE.get(words) or next((role for role, form in _ROLE_PATTERNS.items() if form.fullmatch(words)), None)


@lru_cache(maxsize=4096)
def marker_key(name: str) -> str:
    """Returns a key for comparing marker names: `LHX8.` and `lhx 8` match LHX8, but `SOX1-1` does not match SOX11."""
    return "-".join(map(name_key, _BETWEEN_DIGITS.split(fold(name))))


def reference_spellings(gene: str) -> tuple[str, ...]:
    return (gene, *ACTB_SPELLINGS) if name_key(gene) in map(name_key, ACTB_SPELLINGS) else (gene,)
