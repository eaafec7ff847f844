"""Gives the slides of a batch their accessions, from a table of slides and by the uploader's patterns."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from cytotriage.common.errors import require
from cytotriage.slides import Label, Slide, find_slides
from cytotriage.study.headings import ACCESSION_COLUMN, SLIDE_COLUMN

if TYPE_CHECKING:
    from cytotriage.tables.frames import TableSource


class AccessionFinder:
    """Reads only the sources that it is asked to. A study's own numbers need not agree with the barcodes."""

    def __init__(self, listed: dict[Path, str], name: str | None, barcode: str | None, label: str | None) -> None:
        self._listed, self._patterns, self._settings = listed, [name or "", barcode or "", label or ""], None
        if any(self._patterns) or any(listed.values()):
            from cytotriage.apps.uploader.settings import SlideSettings  # it loads protobuf

            self._settings = SlideSettings(accession_pattern=name, barcode_pattern=barcode, label_pattern=label)

    def naming(self, path: Path) -> list[str]:
        """Returns all that decides a slide's accessions, apart from its label."""
        return [str(path), self._listed.get(path, ""), *self._patterns]

    def label_of(self, slide: Slide) -> Label:
        _, barcode_pattern, label_pattern = self._patterns
        if barcode_pattern:
            return slide.label()
        return Label(texts=slide.label().texts) if label_pattern else Label()

    def find(self, path: Path, label: Label) -> list[str]:
        """Returns each accession that the sources give. Two are a conflict."""
        if not self._settings:
            return []
        from cytotriage.apps.uploader.accession import find_accessions

        return find_accessions(path.name, label, self._settings, self._listed.get(path, ""))


def table_folder(source: "TableSource") -> Path:
    """Returns where a table's relative paths start. For a data frame, that is the working folder."""
    return Path(source).parent if isinstance(source, str | PathLike) else Path()


def read_slide_table(source: "TableSource", sheet: str | None) -> dict[Path, str]:
    """Returns the slides that a table lists, each with its accession if it has one. A row may have no slide."""
    from cytotriage.tables import is_missing, read_table
    from cytotriage.tables.words import without_text_marker

    table = read_table(source, [SLIDE_COLUMN], sheet=sheet)
    table.require_no_hidden_rows()
    files = table.column(*SLIDE_COLUMN)
    accessions = found.identifiers() if (found := table.find(*ACCESSION_COLUMN)) else [""] * len(table)
    listed: dict[Path, str] = {}
    for row, (text, accession) in enumerate(zip(files.cells, accessions, strict=True)):
        if is_missing(text):
            continue
        slides = find_slides([table_folder(source) / without_text_marker(text).replace("\\", "/")])
        if len(slides) > 1:
            raise files.refusal(row, f"is a folder of {len(slides):,} slides. Give each a row.")
        if listed.setdefault(slides[0], accession) != accession:
            raise files.refusal(row, "is listed twice, with different accessions.")
    require(listed, f"{table.place}: it lists no slide.")
    return listed
