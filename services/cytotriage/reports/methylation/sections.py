"""The sections, tables and figures that fill `sections.html`, the template of every methylation report.

All text is escaped. Make a table's content with `reports.text_table.text_table`, which `aligned` also prints in a
terminal, and format its numbers with `reports.numbers`.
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
    """A table without rows is left out of the page."""
    caption: str
    footnote: str = ""
    word_columns: int = 1
    """How many of the first columns hold words and are aligned left. The rest hold numbers."""


@dataclass(frozen=True)
class PageFigure:
    name: str
    """The figure's id, unique in the page."""
    draw: Callable[[], Figure]
    """Returns the figure, such as `partial(roc_figure, curves)`. It is called with the shared style in force."""
    caption: str

    def svg(self) -> str:
        return svg(self.name, self.draw)


Blocks = Iterator[str | PageTable | PageFigure]


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[str | PageTable | PageFigure]
    """A string is a paragraph. Tables and figures are numbered through the whole page."""


@dataclass(frozen=True)
class Page:
    title: str
    subtitle: str
    sections: Sequence[Section]
    headlines: Mapping[str, str] = field(default_factory=dict)
    """A few key values by name, shown large at the top."""
    summary: Sequence[str] = ()
    """Paragraphs in a box under the headlines: the finding, and how far to trust it."""
    notes: Sequence[str] = ()
    """What was left out of the data, and any warnings about it."""
    provenance: Mapping[str, str] = field(default_factory=dict)
    """The inputs, settings, seed and model digest by name, shown at the end."""
    is_simulated: bool = False
    """Whether the page starts with a banner which says that the cohort is simulated."""

    def html(self) -> str:
        return render_page("methylation/sections.html", report=self)
