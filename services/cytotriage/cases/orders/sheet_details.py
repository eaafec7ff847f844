"""Reads the patient, the clinician, the specimen and other results from a spreadsheet of cases."""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from itertools import product

from cytotriage.common.errors import RefusedError
from cytotriage.common.phrases import printable
from cytotriage.tables import is_missing
from cytotriage.tables.column import Column
from cytotriage.tables.damage import error_cause, require_intact
from cytotriage.tables.table import Table
from cytotriage.tables.words import without_text_marker
from cytotriage.v1.orders_pb2 import OrderDetails

_MAX_LENGTH, _MAX_NOTES_LENGTH = 200, 2000
_NUMBERED = ("medical record", "record", "patient", "hospital", "nhs")
_HEADINGS = {
    "Family names": ("family name", "last name", "surname", "patient last name", "patient surname"),
    "Given names": ("given name", "given names", "first name", "forename", "patient first name"),
    "Names": ("patient name", "patient", "full name", "name"),
    "Record numbers": ("mrn", *(f"{noun} {number}" for noun in _NUMBERED for number in ("number", "no", "id", "#"))),
    "Birth dates": ("birth date", "date of birth", "dob", "born", "patient dob"),
    "Sex": ("sex",),
    "Clinicians": ("clinician", "requesting clinician", "physician", "ordering physician", "ordering provider"),
    "Specimens": ("specimen type", "sample type", "specimen source", "specimen site"),
    "Collection dates": ("collection date", "date collected", "date of collection", "collected", "collection time"),
    "Clinical notes": ("clinical notes", "clinical information", "clinical details", "clinical history", "history"),
    "Cytology": ("cytology", "cytology result", "pap", "pap result"),
    "Histology": ("histology", "histology result"),
    "Other results": ("other results", "other result"),
}
_RESULTS = "Cytology", "Histology", "Other results"
_DATES = "Birth dates", "Collection dates"
_YEAR_LAST = re.compile(r"(\d\d?)([/.-]) ?(\d\d?)\2 ?(\d{4}(?:\D.*)?)")
_DATE_FORMATS = "%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d%b%Y"
_TIME_FORMATS = "", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p"
_ALSO_NAMES = "na", "nan", "null"
_EARLIEST_YEAR = 1880


def detail_columns(table: Table) -> tuple[dict[str, Column], list[str]]:
    """Returns the columns that the table has, by what they hold, and a note if collection dates are left out."""
    columns = {what: column for what, headings in _HEADINGS.items() if (column := table.find(*headings))}
    if "Names" in columns and all(re.search(r"\d", text) for text in columns["Names"].texts if not is_missing(text)):
        del columns["Names"]  # "Patient" or "Name" above codes, such as a study's or a slide's
    if "Family names" in columns and "Names" in columns and "Given names" not in columns:  # "Name" beside "Surname"
        columns["Given names"] = columns["Names"]
    if "Family names" in columns:
        columns.pop("Names", None)
    try:
        if "Collection dates" in columns:
            columns["Collection dates"].parse_texts(_time_reader(columns))
    except RefusedError as error:  # they identify nobody, so they must not keep the cases and their genotypes out
        del columns["Collection dates"]
        return columns, [f"No collection date was taken. {error.message}"]
    return columns, []


def _time_reader(columns: dict[str, Column]) -> Callable[[str], str]:
    dates = (text for what in _DATES if what in columns for text in columns[what].texts)
    return partial(_time, is_day_first=_is_day_first(dates))


def read_details(columns: dict[str, Column]) -> Iterable[OrderDetails]:
    """Yields each row's details. Without columns it yields nothing."""
    read_time = _time_reader(columns)
    parsers: dict[str, Callable[[str], str]] = {
        **dict.fromkeys(("Family names", "Given names", "Names"), _name),
        **dict.fromkeys(("Clinical notes", *_RESULTS), partial(_unless_missing, max_length=_MAX_NOTES_LENGTH)),
        "Record numbers": _record_number,
        "Birth dates": lambda text: read_time(text)[:10],
        "Collection dates": read_time,
    }
    parsed = [column.parse(parsers.get(what, _unless_missing)) for what, column in columns.items()]
    return (_details(dict(zip(columns, row, strict=True))) for row in zip(*parsed, strict=True))


def _details(row: dict[str, str]) -> OrderDetails:
    family_name, _, given_name = row.get("Names", "").partition(",")
    number = row.get("Record numbers")
    patient = {
        "family_name": row.get("Family names") or family_name.strip(),
        "given_name": row.get("Given names") or given_name.strip(),
        "record_numbers": [{"number": number}] if number else [],
        "birth_date": row.get("Birth dates"),
        "sex": row.get("Sex"),
    }
    return OrderDetails(
        patient=patient if any(patient.values()) else None,
        clinician=row.get("Clinicians"),
        specimen=row.get("Specimens"),
        collected=row.get("Collection dates"),
        clinical_notes=row.get("Clinical notes"),
        other_results=[{"name": what, "value": row[what]} for what in _RESULTS if row.get(what)],
    )


def _text(text: str, max_length: int = _MAX_LENGTH) -> str:
    if cause := error_cause(text) or (len(text) > max_length and f"is over {max_length:,} characters."):
        raise ValueError(cause)
    return printable(" ".join(text.split()))


def _unless_missing(text: str, max_length: int = _MAX_LENGTH) -> str:
    return "" if is_missing(text) else _text(text, max_length)


def _name(text: str) -> str:
    return text if text.lower() in _ALSO_NAMES else _unless_missing(text)


def _record_number(text: str) -> str:
    return _unless_missing(re.sub(r"\A(\d+)\.0+\Z", r"\1", without_text_marker(require_intact(text))))


def _is_day_first(texts: Iterable[str]) -> bool | None:
    """Returns which way the file writes dates such as 3/4/2026, or None if no number over 12 shows it."""
    matches = [match for text in texts if (match := _YEAR_LAST.fullmatch(text)) and match[2] != "."]
    is_day_first, is_month_first = (any(int(match[place]) > 12 for match in matches) for place in (1, 3))
    return is_day_first if is_day_first != is_month_first else None


def _time(text: str, is_day_first: bool | None) -> str:
    """Returns a date, with any time, in ISO 8601. It never guesses the order of day and month, or the century."""
    if is_missing(text):
        return ""
    advice = "Write it as 1980-02-29, or use a workbook's date cells."
    match = _YEAR_LAST.fullmatch(text)
    if match and match[2] != "." and is_day_first is None and int(match[1]) != int(match[3]):
        raise ValueError(f"is in a file that may put the day or the month first. {advice}")
    moment = _unambiguous(_year_first(match.groups(), is_day_first) if match else text)
    if not moment or not _EARLIEST_YEAR <= moment.year <= datetime.now().year + 1:
        raise ValueError(f"is not a date. {advice}")
    return moment.isoformat(timespec="minutes").removesuffix("T00:00")


def _year_first(parts: Sequence[str], is_day_first: bool | None) -> str:
    first, mark, second, year_and_time = parts
    day, month = (first, second) if is_day_first or mark == "." else (second, first)
    return f"{year_and_time[:4]}-{month:0>2}-{day:0>2}{year_and_time[4:]}"


def _unambiguous(text: str) -> datetime | None:
    with suppress(ValueError):
        return datetime.fromisoformat(text.replace("/", "-"))
    words = " ".join(re.sub("[/.,-]", " ", text).split())
    for date_format, time_format in product(_DATE_FORMATS, _TIME_FORMATS):
        with suppress(ValueError):
            return datetime.strptime(words, date_format + time_format)
    return None
