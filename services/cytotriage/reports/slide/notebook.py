"""The results that the Python API returns for slides, which show themselves in a notebook and give data frames.

They live here, and extend the classes of `detection`, because the science imports no report code.
"""

import logging
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, ParamSpec, Self

from cytotriage.common.errors import CytotriageError, Refusal, require
from cytotriage.common.phrases import printable
from cytotriage.common.tabular import Tabular, columns_of
from cytotriage.detection.result import Cell, SlideResult
from cytotriage.reports.pictures import CELL_SIDE_UM, crop_pixels
from cytotriage.reports.slide import wording
from cytotriage.reports.slide.outcome import Outcome
from cytotriage.reports.slide.table import RESULTS_COLUMNS, table_row
from cytotriage.slides import Slide, open_slide

if TYPE_CHECKING:
    from PIL.Image import Image

log = logging.getLogger(__name__)
Arguments = ParamSpec("Arguments")


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class AnalysedSlide(SlideResult, Tabular):
    """A result that knows its slide's file, so that it can give pictures. As a table, it is its dual-stained cells."""

    path: Path
    file_stamp: tuple[int, ...]
    """The file's size and times, when the result was known to be that file's."""

    @classmethod
    def of(cls, result: SlideResult, path: Path) -> Self:
        own = {each.name: getattr(result, each.name) for each in fields(SlideResult)}
        return cls(**own, path=path.absolute(), file_stamp=_stamp(path))

    def crop(self, cell: Cell, side_um: float = CELL_SIDE_UM) -> "Image":
        """Returns the picture around a cell in sRGB. It also takes a thick group, an unread area or a frame's row."""
        from PIL.Image import fromarray

        z_um = getattr(cell, "z_um", self.slide.nominal_z_um)
        require(z_um in self.slide.planes_z_um, "The slide has no such focal plane.", Refusal.NOT_FOUND)
        with self._opened() as slide:
            return fromarray(crop_pixels(slide, cell.x_px, cell.y_px, self.slide.planes_z_um.index(z_um), side_um))

    def to_columns(self) -> dict[str, list[object]]:
        return columns_of(map(vars, self.cells), [each.name for each in fields(Cell)])

    def __repr__(self) -> str:
        reasons = f"; {', '.join(self.reasons)}" if self.reasons else ""
        return f"<{wording.headline(self)}: {wording.findings(self)}{reasons}>"

    def _repr_html_(self) -> str | None:
        from cytotriage.reports.slide.page import report_page

        try:
            with self._opened() as slide:
                return report_page(printable(self.path.name), self, slide, inline=True)
        except CytotriageError as error:
            log.warning("The slide's pictures cannot be shown. %s", error)
            return None

    @contextmanager
    def _opened(self) -> Iterator[Slide]:
        """Opens the slide, unless a rescan has replaced it. Its pictures would then be shown beside another's call."""
        with open_slide(self.path, mpp=self.slide.mpp) as slide:
            is_same = _stamp(self.path) == self.file_stamp or slide.checksum() == self.slide_sha256
            require(is_same, "The slide's file has changed since it was analysed. Analyse it again.", Refusal.CONFLICT)
            yield slide


def _stamp(path: Path) -> tuple[int, ...]:
    try:
        status = path.stat()
    except OSError:
        return ()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


class Outcomes(Iterator[Outcome], Tabular):
    """A batch's outcomes, which are analysed as they are iterated. As a table, it has a row for every slide."""

    def __init__(self, outcomes: Generator[Outcome, None, None]) -> None:
        self._outcomes = outcomes
        self._rows: list[dict[str, Any]] = []
        self._state = "running"

    def __next__(self) -> Outcome:
        if self._state != "running":
            raise StopIteration
        self._state = "stopped"  # until the slide is done, since an error or an interrupt ends the generator
        if (outcome := next(self._outcomes, None)) is None:
            self._state = "finished"
            raise StopIteration
        self._rows.append(table_row(outcome.to_json(), ""))
        self._state = "running"
        return replace(outcome, result=outcome.result and AnalysedSlide.of(outcome.result, outcome.path))

    def close(self) -> None:
        """Stops the batch, and writes its table of the slides so far."""
        self._state = "finished" if self._state == "finished" else "stopped"
        self._outcomes.close()

    def to_columns(self) -> dict[str, list[object]]:
        """Analyses the slides that remain, and returns the rows of all. It never returns only a part of the batch."""
        for _ in self:
            pass
        require(self._state == "finished", "This batch was stopped. Call analyze_batch again.", Refusal.NOT_READY)
        return columns_of(self._rows, [name for name in RESULTS_COLUMNS if name != "report"])

    def __repr__(self) -> str:
        return f"<Outcomes, {self._state} after {len(self._rows):,}: iterate it, or call to_pandas() or to_polars()>"


def as_outcomes(batch: Callable[Arguments, Generator[Outcome, None, None]]) -> Callable[Arguments, Outcomes]:
    @wraps(batch)
    def run(*arguments: Arguments.args, **options: Arguments.kwargs) -> Outcomes:
        return Outcomes(batch(*arguments, **options))

    return run
