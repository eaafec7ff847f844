"""Which staining run a slide was in, and whether it is the control."""

import re
from typing import NamedTuple

from cytotriage.apps.uploader.settings import SlideSettings
from cytotriage.common.identifiers import accessions_matching
from cytotriage.runtime.storage.manifest import normal_accession
from cytotriage.slides import Label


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
