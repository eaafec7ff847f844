"""When two accessions are the same, and how a pattern finds one. Scans, imports and studies must agree on both."""

import re
import unicodedata

_REST_OF_NUMBER = re.compile(r"(?<=\d)\d+")
# Word processors and PDFs put these in place of a hyphen.
ANY_DASH = r"[-\u2010-\u2015\u2212]"


def plain_hyphens(text: str) -> str:
    return text if text.isascii() else re.sub(ANY_DASH, "-", text)


def capitals(text: str) -> str:
    """Returns the text in capitals and in Unicode's compatibility form, with every dash as a plain hyphen."""
    # Twice, since a few Greek letters lose their normal form in capitals.
    return plain_hyphens(unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).upper()))


def found_by(pattern: re.Pattern[str], text: str) -> list[str]:
    """The group `accession` of its first match, or else the first group, or else all of it.

    A match that stops within a number would put neighbouring patients in one case, so the whole number comes too.
    """
    group = pattern.groupindex.get("accession", min(1, pattern.groups))
    if not (match := pattern.search(text := plain_hyphens(text))) or not match[group]:
        return []
    rest = _REST_OF_NUMBER.match(text, match.end())
    return [match[group], text[match.start(group) : rest.end()]] if rest else [match[group]]


def stems_of(barcode: str) -> list[str]:
    """Returns the accessions that a barcode may stand for, since it may add a slide's number. `C123` is not `C12`'s."""
    return [barcode, *(barcode[:end] for end in range(1, len(barcode)) if not barcode[end].isalnum())]
