"""Runs the three stages on one slide, with a thread for each core."""

from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass, replace

import cv2

from cytotriage.detection.aggregate import aggregate
from cytotriage.detection.geometry import Frame
from cytotriage.detection.result import MIN_SQUAMOUS_CELLS, Quality, SlideResult
from cytotriage.detection.scoring import Scorer, Scores
from cytotriage.detection.screen import Maps
from cytotriage.detection.survey import Survey, survey_slide
from cytotriage.detection.tiling import cut_windows, plan_band
from cytotriage.errors import Refusal, RefusedError
from cytotriage.slides.slide import Box, Progress, Slide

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


def analyze_slide(slide: Slide, scorer: Scorer, options: Options, progress: Progress | None = None) -> SlideResult:
    """`progress` is given the share that is done, and starts again if the slide is run a second time."""
    frame = Frame.of(slide.info)
    pool = ThreadPoolExecutor(min(cv2.getNumberOfCPUs(), _MAX_THREADS))
    try:
        integrity = pool.submit(slide.verify)
        survey = survey_slide(slide, frame)
        min_cells = MIN_SQUAMOUS_CELLS[options.specimen]
        qc = Quality(survey.preparation, min_cells, slide.info.planes_present, options.check_preparation)

        def examine(*, exhaustive: bool) -> SlideResult:
            scoring = scorer if qc.is_taken_as_dual_stain else None
            maps, scores = _run_bands(pool, slide, survey, scoring, progress, exhaustive=exhaustive)
            unexamined = SlideResult(
                slide.info, integrity.result().sha256, scorer.bundle.card, scorer.bundle.digest, qc
            )
            return aggregate(unexamined, survey.colours, integrity.result(), maps, scores, exhaustive=exhaustive)

        result = examine(exhaustive=options.exhaustive)
        if result.screen_missed_cells:
            result = replace(examine(exhaustive=True), screen_missed_cells=result.screen_missed_cells)
        return result
    finally:
        pool.shutdown(cancel_futures=True)


def _run_bands(
    pool: Executor, slide: Slide, survey: Survey, scorer: Scorer | None, progress: Progress | None, *, exhaustive: bool
) -> tuple[Maps, Scores]:
    """Without a scorer, the slide is only mapped."""
    frame = Frame.of(slide.info)

    def run_band(band: Box) -> tuple[Maps, Scores]:
        plan, scores = plan_band(slide, frame, survey.colours, band, exhaustive=exhaustive), Scores()
        if scorer:
            for windows in cut_windows(slide, frame, survey.colours, plan.targets):
                scores.extend(scorer.score(windows, survey.colours))
        return plan.maps, scores

    bands, maps, scores = frame.bands, [], Scores()
    for band_maps, band_scores in pool.map(run_band, bands):
        maps.append(band_maps)
        scores.extend(band_scores)
        if progress:
            progress(len(maps) / len(bands))
    return Maps.stacked(maps), scores
