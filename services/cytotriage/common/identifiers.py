"""Normalises accessions and finds them in text. Scans, imports and studies must all do this in the same way."""

import re
import unicodedata

_REST_OF_NUMBER = re.compile(r"(?<=\d)\d+")
# Word processors and PDFs put these in place of a hyphen.
ANY_DASH = r"[-\u2010-\u2015\u2212]"


def plain_hyphens(text: str) -> str:
    return text if text.isascii() else re.sub(ANY_DASH, "-", text)


def capitals(text: str) -> str:
    """Returns the text in capitals and in Unicode's compatibility form, with every dash as a plain hyphen."""
    # Normalise twice, since a few Greek letters lose their normal form in capitals.
    return plain_hyphens(unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).upper()))


def accessions_matching(pattern: re.Pattern[str], text: str) -> list[str]:
    """Returns the accessions that a pattern's first match may stand for.

    The accession is the group `accession`, or else the first group, or else the whole match. A match that stops inside
    a number would put different patients in one case, so the version with the whole number is returned too.
    """
    group = pattern.groupindex.get("accession", min(1, pattern.groups))
    if not (match := pattern.search(text := plain_hyphens(text))) or not match[group]:
        return []
    rest = _REST_OF_NUMBER.match(text, match.end())
    return [match[group], text[match.start(group) : rest.end()]] if rest else [match[group]]


def barcode_accessions(barcode: str) -> list[str]:
    """Returns the accessions that a barcode may stand for: `C12-1` may be a slide of `C12`, but `C123` is not."""
    return [barcode, *(barcode[:end] for end in range(1, len(barcode)) if not barcode[end].isalnum())]
