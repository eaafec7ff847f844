"""Evaluates a locked model on slides of patients that it has never seen."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from cytotriage.common.calls import Call
from cytotriage.common.errors import Refusal, RefusedError
from cytotriage.detection.models.bundle import Bundle
from cytotriage.detection.models.card import preparation_of
from cytotriage.detection.result import SlideResult
from cytotriage.detection.scoring import Scorer
from cytotriage.training.outcomes import AnalysedSlide, CohortRunner, SlideCohort
from cytotriage.training.patients import PatientKey, SeenPatients

_SAME_CELL_UM = 8.0
_ROWS_NAMED = 10
_SEEN = "the model was trained or calibrated on"


@dataclass(frozen=True)
class ScreenLoss:
    """The cells and positive slides that the coarse screen loses, compared with runs that score everything."""

    slides: int = 0
    exhaustive_cells: int = 0
    lost_cells: int = 0
    lost_positive_slides: int = 0

    def plus(self, screened: SlideResult, exhaustive: SlideResult) -> "ScreenLoss":
        radius_px = _SAME_CELL_UM / screened.slide.mpp
        places = {(cell.x_px, cell.y_px) for cell in screened.cells}
        others = ((cell.x_px, cell.y_px) for cell in exhaustive.cells if (cell.x_px, cell.y_px) not in places)
        lost = sum(all(math.dist(other, place) > radius_px for place in places) for other in others)
        return ScreenLoss(
            self.slides + 1,
            self.exhaustive_cells + exhaustive.ds_cells,
            self.lost_cells + lost,
            self.lost_positive_slides + (exhaustive.call is Call.POSITIVE and screened.call is not Call.POSITIVE),
        )


@dataclass(frozen=True)
class Evaluation:
    cohort: SlideCohort
    bundles: Sequence[Bundle]
    """The evaluated model, then the one that it is compared with, if any."""
    readings: Sequence[Sequence[AnalysedSlide]]
    """The results of each model, in the same order."""
    screen: ScreenLoss


def evaluate_bundles(
    bundles: Sequence[Bundle],
    cohort: SlideCohort,
    runner: CohortRunner,
    key: PatientKey,
    screen_slides: int,
    *,
    other_laboratory: bool,
) -> Evaluation:
    if bundles[0].card.unlocked:
        why = "A model that can still change is not tested blind."
        raise RefusedError(Refusal.NOT_READY, f"Model {bundles[0].card.name} is not locked. {why}")
    seen = SeenPatients.by(*bundles)
    if seen.hashes.keys() - {key.fingerprint} and not other_laboratory:
        fix = "Give that key with --patient-key; or --other-laboratory, if they cannot be this laboratory's patients."
        raise RefusedError(Refusal.BAD_INPUT, f"The model's training patients are kept under another key. {fix}")
    _refuse_rows(cohort, f"{_SEEN} the patients", [s.row for s in cohort.slides if seen.includes(key, *s.names)])
    named = ((slide.row, preparation_of("/".join(slide.path.parts[-2:]), None)) for slide in cohort.slides)
    unsuited = [row for row, preparation in named if preparation and not bundles[0].card.is_for(preparation)]
    _refuse_rows(cohort, "the model is not locked for the preparation of the slides", unsuited)
    scorer, readings = Scorer(bundles[0], runner.device), []
    for reading in runner.read(cohort.slides, scorer):
        if reading.result and seen.includes(key, reading.result.slide_sha256):
            _refuse_rows(cohort, f"{_SEEN} the slides", [reading.slide.row])
        readings.append(reading)
    scored = [each for each in readings if each.result and each.result.qc.is_taken_as_dual_stain]
    # A loss shows only where there are cells, and matters most where a case was missed.
    sample = sorted(scored, key=lambda each: (not each.is_false_negative, not each.slide.is_case))[:screen_slides]
    thorough, screen = replace(runner, options=replace(runner.options, exhaustive=True)), ScreenLoss()
    for usual, whole in zip(sample, thorough.read([each.slide for each in sample], scorer, "exhaustive"), strict=True):
        if usual.result and whole.result:
            screen = screen.plus(usual.result, whole.result)
    compared = [[*runner.read(cohort.slides, Scorer(other, runner.device), "compared")] for other in bundles[1:]]
    return Evaluation(cohort, bundles, [readings, *compared], screen)


def _refuse_rows(cohort: SlideCohort, fault: str, rows: Sequence[int]) -> None:
    if rows:
        lines = ", ".join(str(cohort.table.lines[row]) for row in rows[:_ROWS_NAMED])
        lines += ", …" if len(rows) > _ROWS_NAMED else ""
        raise RefusedError(Refusal.BAD_INPUT, f"{cohort.table.place}: {fault} in line {lines}. Take them out.")
