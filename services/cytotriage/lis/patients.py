"""Compares patients, and makes the keys by which a search finds them."""

import re
import unicodedata

from cytotriage.v1.orders_pb2 import Patient, RecordNumber

_MAX_KEY_LENGTH = 64
# Letters that Unicode does not split into a plain letter and an accent.
_PLAIN_LETTERS = str.maketrans({"Ø": "O", "Ł": "L", "Đ": "D", "Ð": "D", "Ħ": "H", "Æ": "AE", "Œ": "OE", "Þ": "TH"})
_UMLAUTS = str.maketrans({"Ä": "AE", "Ö": "OE", "Ü": "UE", "Ø": "OE", "Å": "AA"})


def full_name(patient: Patient) -> str:
    return ", ".join(filter(None, (patient.family_name, patient.given_name)))


def identifiers_in_words(patient: Patient) -> str:
    numbers = (f"{x.number} ({x.authority})" if x.authority else x.number for x in patient.record_numbers)
    born = patient.birth_date and f"born {patient.birth_date}"
    return " · ".join(filter(None, [full_name(patient), *numbers, born, patient.sex]))


def name_words(name: str) -> list[str]:
    """Splits a name into words in capitals, without accents or punctuation."""
    letters = unicodedata.normalize("NFKD", name).upper().translate(_PLAIN_LETTERS)
    plain = "".join(char for char in letters if not unicodedata.category(char).startswith("M"))
    return [word[:_MAX_KEY_LENGTH] for word in re.findall(r"[^\W_]+", plain)]


def number_key(number: str) -> str:
    """Returns a record number's key. It ignores punctuation, and leading zeros, which spreadsheets drop."""
    return "#" + "".join(name_words(number)).lstrip("0")[:_MAX_KEY_LENGTH]


def search_keys(patient: Patient) -> set[str]:
    """Returns the record numbers' keys and the name's words. Müller gives MULLER and MUELLER, O'Brien also OBRIEN."""
    name = unicodedata.normalize("NFC", full_name(patient)).upper()
    spellings = f"{name} {name.translate(_UMLAUTS)}"
    joined = ("".join(name_words(each))[:_MAX_KEY_LENGTH] for each in [*spellings.split(), patient.family_name])
    return {*name_words(spellings), *joined, *(number_key(each.number) for each in patient.record_numbers)} - {"", "#"}


def search_spellings(search: str) -> set[tuple[str, ...]]:
    """Returns the words of each way in which a typed name may be stored: Müller as MUELLER, O'Brien as OBRIEN."""
    typed = unicodedata.normalize("NFC", search).upper()
    spellings = typed, typed.translate(_UMLAUTS), re.sub("['\u2019-]", "", typed)
    return {tuple(name_words(each)) for each in spellings} - {()}


def shares_record_number(one: Patient, other: Patient) -> bool:
    return any(_is_same_number(mine, theirs) for mine in one.record_numbers for theirs in other.record_numbers)


def are_different(one: Patient, other: Patient) -> bool:
    """Compares record number, name and birth date, where both give them. One may differ only if the other two agree.

    Two numbers from one assigning authority are two patients, even if they have one name and one birth date.
    """
    if one == other or not (one.ByteSize() and other.ByteSize()):
        return False
    authorities = [{number.authority for number in each.record_numbers} - {""} for each in (one, other)]
    if authorities[0] & authorities[1] and not shares_record_number(one, other):
        return True
    names = [{*name_words(full_name(each))} for each in (one, other)]
    born = sorted((one.birth_date, other.birth_date), key=len)
    compared = (
        (one.record_numbers and other.record_numbers, shares_record_number(one, other)),
        (all(names), _is_within(names[0], other) or _is_within(names[1], one)),
        (all(born), born[1].startswith(born[0])),
    )
    agreements = [agrees for is_given, agrees in compared if is_given]
    return not all(agreements) and sum(agreements) < 2


def _is_within(words: set[str], patient: Patient) -> bool:
    return words <= search_keys(patient)


def _is_same_number(one: RecordNumber, other: RecordNumber) -> bool:
    is_same_authority = not (one.authority and other.authority) or one.authority == other.authority
    return is_same_authority and number_key(one.number) == number_key(other.number) != "#"
