"""Runs the stages on one slide, with a thread for each core."""

from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass

import cv2

from cytotriage.common.errors import Refusal, RefusedError
from cytotriage.detection.aggregate import aggregate
from cytotriage.detection.geometry import Frame
from cytotriage.detection.models.card import MIN_SQUAMOUS_CELLS
from cytotriage.detection.result import Quality, SlideResult
from cytotriage.detection.scoring import Scorer, Scores
from cytotriage.detection.screen import Maps
from cytotriage.detection.survey import Survey, survey_slide
from cytotriage.detection.tiling import BandPlan, cut_windows, plan_band
from cytotriage.slides.slide import Box, Defects, Progress, Slide, SlideInfo

# Each thread holds a band, so this bounds the memory.
_MAX_THREADS = 8


@dataclass(frozen=True)
class Options:
    exhaustive: bool = False
    specimen: str = "cervical"
    check_preparation: bool = True

    def __post_init__(self) -> None:
        if self.specimen not in MIN_SQUAMOUS_CELLS:
            raise RefusedError(Refusal.BAD_INPUT, f"specimen must be one of {', '.join(MIN_SQUAMOUS_CELLS)}")


def unexamined_quality(info: SlideInfo, survey: Survey, options: Options) -> Quality:
    min_cells = MIN_SQUAMOUS_CELLS[options.specimen]
    return Quality(survey.preparation, min_cells, info.planes_present, options.check_preparation)


def analyze_slide(slide: Slide, scorer: Scorer, options: Options, progress: Progress | None = None) -> SlideResult:
    """Analyses an open slide. `progress` gets the share that is done, and starts again for an exhaustive pass."""
    pool = ThreadPoolExecutor(default_threads())
    try:
        sha256 = pool.submit(slide.checksum)
        survey = survey_slide(slide, Frame.of(slide.info))
        qc, bundle = unexamined_quality(slide.info, survey, options), scorer.bundle

        def examine(*, exhaustive: bool, screen_missed_cells: int = 0) -> SlideResult:
            scoring = scorer if qc.is_taken_as_dual_stain else None
            found = _run_bands(pool, slide, survey, scoring, progress, exhaustive=exhaustive)
            unexamined = SlideResult(
                slide.info, sha256.result(), bundle.card, bundle.digest, qc, screen_missed_cells=screen_missed_cells
            )
            return aggregate(unexamined, survey.colours, *found, exhaustive=exhaustive)

        result = examine(exhaustive=options.exhaustive)
        if result.needs_exhaustive_pass:
            result = examine(exhaustive=True, screen_missed_cells=result.screen_missed_cells)
        return result
    finally:
        pool.shutdown(cancel_futures=True)


def default_threads() -> int:
    return min(cv2.getNumberOfCPUs(), _MAX_THREADS)


def _run_bands(
    pool: Executor, slide: Slide, survey: Survey, scorer: Scorer | None, progress: Progress | None, *, exhaustive: bool
) -> tuple[Defects, Maps, Scores]:
    """Screens and scores every band. Without a scorer, the slide is only mapped."""
    frame, whole_tiles = Frame.of(slide.info), bool(scorer and scorer.bundle.card.scores_tiles)

    def run_band(band: Box) -> tuple[BandPlan, Scores]:
        plan = plan_band(slide, frame, survey.colours, band, exhaustive=exhaustive, whole_tiles=whole_tiles)
        scores = Scores()
        if scorer:
            for windows in cut_windows(slide, frame, survey.colours, plan.targets):
                scores.extend(scorer.score(windows, survey.colours))
        return plan, scores

    bands, plans, scores = frame.bands, [], Scores()
    for plan, band_scores in pool.map(run_band, bands):
        plans.append(plan)
        scores.extend(band_scores)
        if progress:
            progress(len(plans) / len(bands))
    return Defects.joined([plan.defects for plan in plans]), Maps.stacked([plan.maps for plan in plans]), scores
