"""The page of a discovery report, made from plain values: one HTML file, with no script and nothing to fetch.

    page = Page("A marker panel", "cohort.csv", [Section("Accuracy", ["A paragraph.", Table(...), Picture(...)])])
    replace_files(out, {"panel-report.html": page.html()})

All text is escaped. Make a table's content with `reports.text_table.text_table`, which `aligned` also prints in a
terminal, and write its numbers with `reports.numbers`.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from matplotlib.figure import Figure

from cytotriage.reports.drawing import svg
from cytotriage.reports.text_table import TextTable
from cytotriage.reports.writing import render_page


@dataclass(frozen=True)
class PageTable:
    content: TextTable
    """One without rows is left out."""
    caption: str
    footnote: str = ""
    word_columns: int = 1
    """So many of the first columns hold words, and are set left. The rest hold numbers."""


@dataclass(frozen=True)
class Picture:
    name: str
    """The figure's id, unique in the page."""
    draw: Callable[[], Figure]
    """Called in the reports' common style: `partial(roc_figure, curves)`, or a function that uses `drawing.panels`."""
    caption: str

    def svg(self) -> str:
        return svg(self.name, self.draw)


Blocks = Iterator[str | PageTable | Picture]


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[str | PageTable | Picture]
    """A text is a paragraph. Tables and figures are numbered through the page."""


@dataclass(frozen=True)
class Page:
    title: str
    subtitle: str
    sections: Sequence[Section]
    headlines: Mapping[str, str] = field(default_factory=dict)
    """A few short figures by their names, set large at the top."""
    summary: Sequence[str] = ()
    """Paragraphs in a box under the headlines: the finding, and how far to trust it."""
    notes: Sequence[str] = ()
    """What was left out of the data, or is doubtful about it."""
    provenance: Mapping[str, str] = field(default_factory=dict)
    """Inputs, settings, the seed and the model's digest, by name. They close the page."""
    is_simulated: bool = False
    """Puts a banner first."""

    def html(self) -> str:
        return render_page("methylation/sections.html", report=self)
