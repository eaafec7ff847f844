"""Recognises the words that laboratories use for results, grades and genotypes."""

import re
from typing import NamedTuple

from cytotriage.tables import fold, is_missing

NORMAL, CANCER = 0, 4
NO_BIOPSY = "No biopsy"
_YES = re.compile(r"1([.,]0+)?|\+|\+VE|Y|YES|T|TRUE|POS\.?|POSITIVE?|DETECTED|PRESENT|CASE|WAHR|VRAI|JA|OUI")
_NO = re.compile(r"0([.,]0+)?|-VE|N|NO|F|FALSE|NEG\.?|NEGATIVE?|NOT DETECTED|ABSENT|CONTROL|FALSCH|FAUX|NEIN|NON")
_NO_RESULT = re.compile(
    r"(?P<unsatisfactory>UNSAT(\.|ISFACTORY( FOR EVALUATION)?)?)|INADEQUATE|INSUFFICIENT|INVALID|INDETERMINATE|QNS"
    r"|EQUIVOCAL|INCONCLUSIVE|PENDING|REFUSED|FAILED|NOT (TESTED|PERFORMED|AVAILABLE)|NO RESULT|LOST TO FOLLOW[ -]?UP"
)
_DASH = re.compile(r"[-\u2010-\u2015\u2212]")

_NUMERALS = {"0": 0, "1": 1, "2": 2, "3": 3, "I": 1, "II": 2, "III": 3}
_NUMERAL = "III|II|I|[0-3]"
_GRADE = re.compile(
    rf"(?:[HL]SIL[(/,]?)?(?P<bound><=|>=|<|≤|≥)?(?P<scale>CIN|AIN)-?(?:GRADE)?(?P<first>{_NUMERAL})"
    rf"(?:[/-](?:CIN|AIN)?(?P<last>{_NUMERAL}))?(?P<plus>\+|ORWORSE)?\)?"
)


class Grade(NamedTuple):
    """A diagnosis, which may span several grades."""

    lowest: int
    highest: int
    label: str


_HISTOLOGY = {
    Grade(NORMAL, NORMAL, "NILM"): "NILM",  # repeated normal smears, which stand in for histology
    Grade(NORMAL, NORMAL, NO_BIOPSY): "NOBIOPSY|NOINDICATIONFORBIOPSY",
    Grade(NORMAL, NORMAL, "Normal"): "NORMAL|BENIGN|NEG|NEGATIVE|NO(CIN|AIN|DYSPLASIA|LESION)|CERVICITIS|METAPLASIA|0",
    Grade(1, 1, "LSIL"): "LSIL|CONDYLOMA",
    Grade(2, 3, "HSIL"): "HSIL",
    Grade(3, 3, "CIN3"): "CIS|CARCINOMAINSITU|CIN(3|III)[/+,;](AIS|CIS)|AIS[/+,;]CIN(3|III)",
    Grade(3, 3, "AIS"): "AIS|ADENOCARCINOMAINSITU",
    Grade(CANCER, CANCER, "Cancer"): "SCC|ADC|((MICRO)?INVASIVE)?(CERVICAL|ANAL)?(SQUAMOUS(CELL)?|ADENO(SQUAMOUS)?)?"
    "(CANCER|CARCINOMA)",
}
CYTOLOGY = {
    "NILM": "NILM|NORMAL|NEG|NEGATIVE",
    "ASC-US": "ASC-?US",
    "LSIL": "LSIL",
    "AGC": "AGC|AGUS",
    "ASC-H": "ASC-?H",
    "HSIL": "HSIL",
    "AIS": "AIS",
    "Cancer": "CANCER|CARCINOMA|SCC|ADENOCARCINOMA",
}
"""Bethesda's categories, mildest first."""

_NEITHER_16_NOR_18 = re.compile(r"(NON|NOT)[ -]?(HPV)? ?16 ?[/,-] ?(HPV)? ?18")
_GENOTYPES = re.compile(r"(?:HPV|HR|HIGH.RISK|OTHERS?|TYPES?|AND|ONLY|POS(?:ITIVE)?|P[1-3]|\d|[ ,;/&+().-])*")


def yes_or_no(text: str) -> bool | None:
    return True if _YES.fullmatch(fold(text)) else False if _NO.fullmatch(fold(text)) else None


def is_dash(text: str) -> bool:
    return _DASH.fullmatch(fold(text)) is not None


def missing_reason(text: str) -> str | None:
    """Returns why a cell holds no result, or None if it may hold one."""
    if is_missing(text) or is_dash(text):
        return "missing"
    match = _NO_RESULT.fullmatch(fold(text))
    return match and ("unsatisfactory" if match["unsatisfactory"] else match[0].lower())


def histology(text: str) -> Grade | None:
    word = _compact(text)
    if not (match := _GRADE.fullmatch(word)):
        return next((grade for grade, pattern in _HISTOLOGY.items() if re.fullmatch(pattern, word)), None)
    scale, first = match["scale"], _NUMERALS[match["first"]]
    if match["plus"] or match["bound"] in (">=", "≥"):
        return Grade(first, CANCER, f"{scale}{first}+")
    if match["bound"]:
        highest = first - (match["bound"] == "<")
        return Grade(NORMAL, highest, f"<{scale}{highest + 1}")
    first, last = sorted((first, _NUMERALS[match["last"] or match["first"]]))
    return Grade(first, last, f"{scale}{first}/{last}" if last > first else f"{scale}{first}" if first else "Normal")


def cytology(text: str) -> int | None:
    """Returns a Bethesda category's position in `CYTOLOGY`, or None for any other text."""
    return next((rank for rank, pattern in enumerate(CYTOLOGY.values()) if re.fullmatch(pattern, _compact(text))), None)


def lists_hpv16_or_18(text: str) -> bool | None:
    """Returns whether a list of genotypes has 16 or 18, or None for other text, such as `16 negative`."""
    word = _NEITHER_16_NOR_18.sub("OTHER", fold(text))
    if yes_or_no(text) is False or word == "NONE":
        return False
    if not (_GENOTYPES.fullmatch(word) and re.search(r"\d\d|OTHER|P[1-3]|\b6", word)):
        return None
    if re.search(r"1[68] ?-(?! ?(HPV)? ?\d)|\d{3}", word):
        return None
    return re.search(r"1[68]", word) is not None


def _compact(text: str) -> str:
    return re.sub(r"[\s_]", "", _DASH.sub("-", fold(text)))
