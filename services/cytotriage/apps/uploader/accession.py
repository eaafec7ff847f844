"""Finds a slide's accession, staining run and reagent lot in its label and its file name."""

import hashlib
import re
from dataclasses import replace
from pathlib import PurePosixPath
from typing import NamedTuple

from cytotriage.apps.uploader.settings import SlideSettings
from cytotriage.common.identifiers import accessions_matching
from cytotriage.common.phrases import printable
from cytotriage.runtime.storage.manifest import normal_accession
from cytotriage.slides import Label

_WHOLE_TEXT = r"(?s).+"
# What a scanner stores for a barcode that it could not read, such as NOREAD or 0000, would join unrelated slides.
_WITH_A_NUMBER = r"(?s)\A(?=.*[^\D0]).+"
# Reagents carry a product code: GS1's identifier 01 with 14 digits, or HIBC's plus sign.
_PRODUCT_CODE = re.compile(r"\W?01\)?\d{14}|\+[A-Z]\w{5}")


def find_accessions(path: str, label: Label, settings: SlideSettings, stated: str = "") -> list[str]:
    """Returns each accession that the sender, barcodes, label text and file name give. Two are a conflict."""
    sources = [
        (_WHOLE_TEXT, (stated,)),
        (settings.barcode_pattern or _WITH_A_NUMBER, label.barcodes),
        (settings.label_pattern, label.texts),
        (settings.accession_pattern, (PurePosixPath(path).stem,)),
    ]
    found = {
        each
        for pattern, texts in sources
        if pattern
        for text in texts
        for each in accessions_matching(re.compile(pattern, re.IGNORECASE), text)
    }
    return sorted({*map(_as_accession, found)} - {""})


def may_be_reagent_barcode(path: str, label: Label, settings: SlideSettings, stated: str = "") -> bool:
    """Returns whether the accession comes only from a barcode that may be a reagent's.

    That is so if the barcode is a product code, or if the scanner failed to read another barcode.
    """
    if settings.barcode_pattern or find_accessions(path, replace(label, barcodes=()), settings, stated):
        return False
    read = [each for each in label.barcodes if re.search(_WITH_A_NUMBER, each)]
    return bool(read) and (len(read) < len(label.barcodes) or any(map(_PRODUCT_CODE.match, read)))


def only_barcode(label: Label) -> str:
    barcodes = {*map(normal_accession, label.barcodes)} - {""}
    return barcodes.pop() if len(barcodes) == 1 else ""


def _as_accession(text: str) -> str:
    """Normalises an accession. An invalid one is escaped, not dropped, so that it still shows as a conflict."""
    if accession := normal_accession(text) or normal_accession(printable(text.strip())):
        return accession
    digest = hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:12]
    return normal_accession(f"{ascii(text)[1:41]}~{digest}") if text.strip() else ""


class Staining(NamedTuple):
    """The staining fields of a manifest."""

    staining_run: str
    reagent_lot: str
    is_control: bool


def find_staining(path: str, label: Label, settings: SlideSettings) -> Staining:
    """Searches the barcodes, the label's text and the path. If they give several runs or lots, none is used."""
    texts = [*label.barcodes, *label.texts, path]

    def only_match(pattern: str | None) -> str:
        finds = (accessions_matching(re.compile(pattern, re.IGNORECASE), text) for text in texts) if pattern else ()
        names = {normal_accession(name) for found in finds for name in found}
        return names.pop() if len(names) == 1 else ""

    pattern = settings.control_pattern
    is_control = any(re.search(pattern, text, re.IGNORECASE) for text in texts) if pattern else False
    return Staining(only_match(settings.run_pattern), only_match(settings.lot_pattern), is_control)
