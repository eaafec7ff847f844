"""Refuses identifiers that a spreadsheet has turned into errors, rounded numbers or dates. They cannot be recovered."""

import re

UNCALCULATED = "#UNCALCULATED"
"""Stands for a formula that a program wrote, and that no spreadsheet has opened since."""

_ERROR = rf"#(?:REF!|VALUE!|DIV/0!|NAME\?|NUM!|NULL!|SPILL!|CALC!|###+)|{UNCALCULATED}"
_ROUNDED = r"\d(?:[.,]\d+)?E\+\d+"
_MONTH = r"(?:JAN|FEB|M[AÄ]R|MRZ|APR|MA[YI]|JUN|JUL|AUG|SEPT?|O[CK]T|NOV|DE[CZ])"
_DATE = re.compile(
    rf"\d\d?(?:-|\. ?){_MONTH}(?:-\d\d(?:\d\d)?)?|(?:19|20)\d\d-[01]\d-[0-3]\d|\d\d?[./]\d\d?[./](?:19|20)\d\d", re.I
)
_AS_TEXT = "Format the column as text, and fill it again from the source."
_LOST = re.compile(rf"{_ERROR}|{_ROUNDED}", re.IGNORECASE)


def error_cause(text: str) -> str | None:
    if text == UNCALCULATED:
        return "is a formula without a saved result. Open the workbook in a spreadsheet, and save it."
    return "is a spreadsheet's error, which stands in place of the value." if re.fullmatch(_ERROR, text) else None


def require_intact(text: str) -> str:
    """Refuses a spreadsheet error or a rounded number, for `Column.parse`. Rounding can give two samples one name."""
    if _LOST.fullmatch(text):
        raise ValueError(error_cause(text) or f"has lost digits to a spreadsheet. {_AS_TEXT}")
    return text


def require_not_date(text: str) -> str:
    """Refuses errors, rounded numbers and dates. Excel turns the gene SEPT9 or the accession 3-26 into a date."""
    if _DATE.fullmatch(text):
        raise ValueError(f"is a date, which a spreadsheet may have made of a name such as SEPT9 or 3-26. {_AS_TEXT}")
    return require_intact(text)
