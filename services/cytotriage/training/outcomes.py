"""Reads a table of slides with known outcomes, and runs a model over them."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from cytotriage.common.calls import Call
from cytotriage.common.errors import Refusal, RefusedError
from cytotriage.common.phrases import counted
from cytotriage.detection.analysis import Options, analyze_slide
from cytotriage.detection.result import SlideResult
from cytotriage.detection.scoring import Scorer
from cytotriage.slides import open_slide
from cytotriage.study.columns import read_outcome
from cytotriage.study.headings import SLIDE_COLUMN
from cytotriage.tables import Table, read_table
from cytotriage.training.patients import patient_in
from cytotriage.training.tile_files import ACCESSION_COLUMN, listed_files, patients_of


@dataclass(frozen=True)
class KnownSlide:
    path: Path = field(repr=False)
    patient: str = field(repr=False)
    is_case: bool
    row: int
    """The slide's row in the table, counted from 0."""
    accession: str = field(default="", repr=False)

    @property
    def names(self) -> tuple[str, ...]:
        """The names under which a model may have seen this patient."""
        return self.patient, self.accession, patient_in(self.path)


@dataclass(frozen=True)
class SlideCohort:
    table: Table
    slides: list[KnownSlide]
    """The slides that have an outcome."""
    endpoint: str

    @property
    def description(self) -> str:
        simulated = ", simulated" if len(self.slides) == 1 else ", some or all of them simulated"
        slides = counted(len(self.slides), "slide") + simulated * any(is_simulated(each.path) for each in self.slides)
        return f"{slides}, {sum(slide.is_case for slide in self.slides):,} positive for {self.endpoint}"


@dataclass(frozen=True)
class AnalysedSlide:
    slide: KnownSlide
    result: SlideResult | None
    """None if the slide was refused."""

    @property
    def is_false_negative(self) -> bool:
        return self.slide.is_case and self.result is not None and self.result.call is Call.NEGATIVE

    @property
    def is_false_positive(self) -> bool:
        return not self.slide.is_case and self.result is not None and self.result.call is Call.POSITIVE

    @property
    def is_suspect(self) -> bool:
        """Whether the slide needs review: a false positive, or a case that is negative or unsatisfactory."""
        return self.result is not None and self.slide.is_case != (self.result.call is Call.POSITIVE)


class ErrorCounts(NamedTuple):
    false_negatives: int
    false_positives: int
    without_a_call: int
    """The number of slides that were unsatisfactory or refused."""

    @classmethod
    def among(cls, readings: Sequence[AnalysedSlide]) -> "ErrorCounts":
        return cls(
            sum(each.is_false_negative for each in readings),
            sum(each.is_false_positive for each in readings),
            sum(not each.result or each.result.call is Call.UNSATISFACTORY for each in readings),
        )

    def words(self) -> str:
        return "{:,} false negative, {:,} false positive, {:,} unsatisfactory or refused".format(*self)


@dataclass(frozen=True)
class CohortRunner:
    """Analyses a cohort's slides with fixed options, and collects the refusals."""

    options: Options
    mpp: float | None
    device: str
    progress: Callable[[str, float], None]
    end_progress: Callable[[], None]
    refusals: dict[Path, str] = field(default_factory=dict)

    def read(self, slides: Sequence[KnownSlide], scorer: Scorer, label: str = "slide") -> Iterator[AnalysedSlide]:
        """Yields each slide's result. A refused slide does not stop the others."""
        for number, known in enumerate(slides, 1):
            progress = partial(self.progress, f"{label} {number} of {len(slides)}")
            try:
                with open_slide(known.path, mpp=self.mpp) as slide:
                    result = replace(analyze_slide(slide, scorer, self.options, progress), overview=None)
            except RefusedError as error:
                result, self.refusals[known.path] = None, f"{known.path.name}: {error}"
            yield AnalysedSlide(known, result)
        self.end_progress()


def read_cohort(path: Path, outcome: str, endpoint: str | None) -> SlideCohort:
    table = read_table(path, [SLIDE_COLUMN, outcome])
    table.require_no_hidden_rows()
    files = listed_files(column := table.column(*SLIDE_COLUMN), path.parent)
    first_rows: dict[Path, int] = {}
    for row, file in enumerate(files):
        if first_rows.setdefault(file, row) != row:
            raise column.refusal(row, "is listed twice.")
    outcomes, endpoint_name, _ = read_outcome(table.column(outcome), outcome, endpoint)
    accessions = found.identifiers() if (found := table.find(*ACCESSION_COLUMN)) else [""] * len(table)
    rows = enumerate(zip(files, patients_of(table, files), outcomes.tolist(), accessions, strict=True))
    slides = [
        KnownSlide(file, patient, bool(value), row, accession)
        for row, (file, patient, value, accession) in rows
        if not math.isnan(value)
    ]
    if not slides:
        raise RefusedError(Refusal.BAD_INPUT, f"{table.place} has no slide with an outcome.")
    return SlideCohort(table, slides, endpoint_name)


def is_simulated(slide: Path) -> bool:
    return slide.with_name(f"{slide.name}.truth.json").exists()
