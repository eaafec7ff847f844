"""The tiler service: runs the survey task, which plans the work, and the tile tasks, which cut out candidates."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial

from cytotriage.cases.db.case_tables import Stage
from cytotriage.detection.analysis import unexamined_quality
from cytotriage.detection.geometry import BAND_PX, COARSE_PX, Frame
from cytotriage.detection.scoring import Scorer, Scores
from cytotriage.detection.survey import survey_slide
from cytotriage.detection.tiling import MARGIN_PX, cut_windows, plan_band
from cytotriage.pipeline import wire
from cytotriage.pipeline.local_copies import LocalCopies
from cytotriage.pipeline.open_slides import SlidePool
from cytotriage.pipeline.stages import Planned, StageOutput
from cytotriage.pipeline.stored_slides import StoredSlide, StoredSlides
from cytotriage.pipeline.tasks import Job
from cytotriage.runtime.storage.manifest import given_mpp
from cytotriage.runtime.storage.store import Store
from cytotriage.slides import Slide, SlideInfo
from cytotriage.slides.decoding.grid import divide_up
from cytotriage.v1.work_pb2 import Batch, Candidates, Tiled

# Four bands of a ThinPrep scan take about a second, which is much more than the overhead of a task.
_PIXELS_A_PART = 270_000_000
# A task keeps its rows' bytes in memory between checking and cutting them.
_BYTES_A_PART = 48 << 20
# A usual task fills one object. Where the screen keeps nearly everything, this bounds a score task's memory and time.
_OBJECT_BYTES = 16 << 20
# Opening can cost a pass over the whole file, as for DICOM with no table of its frames. Tasks come slide by slide.
_SLIDES_KEPT_OPEN = 2


class Tiler:
    def __init__(
        self, slides: Store, work: Store, copies: LocalCopies, scorer_of: Callable[[str], Scorer] | None = None
    ) -> None:
        """`scorer_of` gives the scorer of a model's digest, if this process runs the models too.

        Candidates are then scored as they are cut, which spares packing and storing them.
        """
        self._slides, self._work, self._scorer_of = StoredSlides(slides, copies), work, scorer_of
        self._pool = SlidePool(copies, _SLIDES_KEPT_OPEN)

    def __call__(self, job: Job) -> Planned | StageOutput:
        return self._survey(job) if job.stage == Stage.SURVEY else self._tile(job)

    def _survey(self, job: Job) -> Planned:
        job.card.require_for(job.options.preparation)
        stored = self._slides.find(job.scan_id, job.manifest_sha256)
        exhaustive = wire.read_options(job.options).exhaustive
        with self._open(job, stored.generations, lambda: stored) as slide:
            survey = survey_slide(slide, Frame.of(slide.info))
        plan = wire.write_plan(slide.info, survey, stored.generations, exhaustive=exhaustive)
        bands = range(len(Frame.of(slide.info).bands))
        if exhaustive:
            return Planned.band_by_band(plan, len(bands))
        if slide.paths and self._slides.is_remote:
            # OpenSlide needed the whole slide on this tiler's disk. Any other tiler would have to download it too.
            return Planned(plan, [], self._tile(replace(job, plan=plan, bands=bands)))
        return Planned(plan, _split_into_parts(slide.info, sum(source.size for source in stored.sources)))

    def _tile(self, job: Job) -> StageOutput:
        survey, tiled, candidates = wire.read_survey(job.plan), Tiled(), _CandidateObjects(job, self._work)
        scorer, scores = self._scorer_of(job.model_digest) if self._scorer_of else None, Scores()
        scored_windows = 0
        find = partial(self._slides.find, job.scan_id, job.manifest_sha256, job.plan.generations)
        with self._open(job, job.plan.generations, find) as slide:
            frame = Frame.of(slide.info)
            is_scored = unexamined_quality(slide.info, survey, wire.read_options(job.options)).is_taken_as_dual_stain
            if len(job.bands) > 1:  # a lone band may be larger than the cache
                _prefetch(slide, frame, job.bands)
            for index in job.bands:
                modes = {"exhaustive": job.plan.exhaustive, "whole_tiles": job.card.scores_tiles}
                plan = plan_band(slide, frame, survey.colours, frame.bands[index], **modes)
                targets = plan.targets if is_scored else []
                tiled.bands.append(wire.write_band(index, plan, len(targets)))
                for windows in cut_windows(slide, frame, survey.colours, targets):
                    if scorer:
                        scores.extend(scorer.score(windows, survey.colours))
                        scored_windows += len(windows)
                    else:
                        candidates.add(wire.write_batch(windows))
        if scorer:
            scored = wire.write_scores(scores, scorer.bundle.digest, scored_windows)
            return StageOutput(tiled.SerializeToString(), scored=scored.SerializeToString())
        candidates.flush()
        return StageOutput(tiled.SerializeToString(), candidates.names)

    def _open(
        self, job: Job, generations: Sequence[int], find: Callable[[], StoredSlide]
    ) -> AbstractContextManager[Slide]:
        mpp = given_mpp(job.options)
        return self._pool.get((job.scan_id, job.manifest_sha256, tuple(generations), mpp), lambda: find().open(mpp))


def _split_into_parts(info: SlideInfo, slide_bytes: int) -> list[range]:
    """Divides the slide's bands among tile tasks."""
    frame = Frame.of(info)
    bands, band_px = len(frame.bands), BAND_PX * frame.bounds.width * len(info.planes_z_um)
    step = max(1, min(divide_up(_PIXELS_A_PART, band_px), _BYTES_A_PART * bands // slide_bytes))
    return [range(first, min(first + step, bands)) for first in range(0, bands, step)]


def _prefetch(slide: Slide, frame: Frame, bands: range) -> None:
    """Fetches the bands' rows in one request for each level and plane, for the checks, screen and windows to share."""
    top_px, bottom_px = frame.stored_rows(frame.bands[bands[0]]).start, frame.stored_rows(frame.bands[bands[-1]]).stop
    margin_px = round(MARGIN_PX * frame.downsample)
    slide.prefetch(range(top_px - margin_px, bottom_px + margin_px), 1)
    slide.prefetch(range(top_px, bottom_px), frame.downsample * COARSE_PX)


class _CandidateObjects:
    def __init__(self, job: Job, work: Store) -> None:
        self._job, self._work = job, work
        self._parts: list[bytes] = []
        self.names: list[str] = []

    def add(self, batch: Batch) -> None:
        self._parts.append(Candidates(batches=[batch]).SerializeToString())  # concatenated messages parse as one
        if sum(map(len, self._parts)) > _OBJECT_BYTES:
            self.flush()

    def flush(self) -> None:
        if self._parts:
            content = b"".join(self._parts)
            self.names.append(wire.checksummed(self._job.candidates_name(len(self.names)), content))
            self._work.create(self.names[-1], content)
            self._parts = []
