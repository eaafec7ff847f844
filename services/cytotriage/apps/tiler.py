"""The survey and tile tasks."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import partial

from cytotriage.cases.db.case_tables import Stage
from cytotriage.detection.analysis import unexamined_quality
from cytotriage.detection.geometry import COARSE_PX, Frame
from cytotriage.detection.survey import survey_slide
from cytotriage.detection.tiling import MARGIN_PX, cut_windows, plan_band
from cytotriage.pipeline import wire
from cytotriage.pipeline.local_copies import LocalCopies
from cytotriage.pipeline.open_slides import SlidePool
from cytotriage.pipeline.parts import exhaustive_parts, split_into_parts
from cytotriage.pipeline.stored_slides import StoredSlide, StoredSlides
from cytotriage.pipeline.tasks import Job, Planned, StageOutput
from cytotriage.runtime.storage.manifest import given_mpp
from cytotriage.runtime.storage.store import Store
from cytotriage.slides import Slide
from cytotriage.v1.work_pb2 import Batch, Candidates, Tiled

# A usual task fills one object. This bounds the memory, and the time of a score task, where nearly all is kept.
_OBJECT_BYTES = 16 << 20
# Opening can cost a pass over the whole file, as for DICOM with no table of its frames. Tasks come slide by slide.
_SLIDES_KEPT_OPEN = 2


class Tiler:
    def __init__(self, slides: Store, work: Store, copies: LocalCopies) -> None:
        self._slides, self._work = StoredSlides(slides, copies), work
        self._pool = SlidePool(copies, _SLIDES_KEPT_OPEN)

    def __call__(self, job: Job) -> Planned | StageOutput:
        return self._survey(job) if job.stage == Stage.SURVEY else self._tile(job)

    def _survey(self, job: Job) -> Planned:
        job.card.require_for(job.options.preparation)
        stored = self._slides.find(job.scan_id, job.manifest_sha256)
        exhaustive = wire.read_options(job.options).exhaustive
        with self._open(job, stored.generations, lambda: stored) as slide:
            survey = survey_slide(slide, Frame.of(slide.info))
        slide_bytes = sum(source.size for source in stored.sources)
        parts = exhaustive_parts(slide.info) if exhaustive else split_into_parts(slide.info, slide_bytes)
        return Planned(wire.write_plan(slide.info, survey, stored.generations, exhaustive=exhaustive), parts)

    def _tile(self, job: Job) -> StageOutput:
        survey, tiled, candidates = wire.read_survey(job.plan), Tiled(), _CandidateObjects(job, self._work)
        find = partial(self._slides.find, job.scan_id, job.manifest_sha256, job.plan.generations)
        with self._open(job, job.plan.generations, find) as slide:
            frame = Frame.of(slide.info)
            is_scored = unexamined_quality(slide.info, survey, wire.read_options(job.options)).is_taken_as_dual_stain
            if len(job.bands) > 1:  # a lone band may be larger than the cache
                _prefetch(slide, frame, job.bands)
            for index in job.bands:
                how = {"exhaustive": job.plan.exhaustive, "whole_tiles": job.card.scores_tiles}
                plan = plan_band(slide, frame, survey.colours, frame.bands[index], **how)
                targets = plan.targets if is_scored else []
                tiled.bands.append(wire.write_band(index, plan, len(targets)))
                for windows in cut_windows(slide, frame, survey.colours, targets):
                    candidates.add(wire.write_batch(windows))
        candidates.flush()
        return StageOutput(tiled.SerializeToString(), candidates.names)

    def _open(
        self, job: Job, generations: Sequence[int], find: Callable[[], StoredSlide]
    ) -> AbstractContextManager[Slide]:
        mpp = given_mpp(job.options)
        return self._pool.get((job.scan_id, job.manifest_sha256, tuple(generations), mpp), lambda: find().open(mpp))


def _prefetch(slide: Slide, frame: Frame, bands: range) -> None:
    """A request for each level and plane then serves the checks, the screen and the windows."""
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
        self._parts.append(Candidates(batches=[batch]).SerializeToString())  # joined messages are their merger
        if sum(map(len, self._parts)) > _OBJECT_BYTES:
            self.flush()

    def flush(self) -> None:
        if self._parts:
            content = b"".join(self._parts)
            self.names.append(wire.checksummed(self._job.candidates_name(len(self.names)), content))
            self._work.create(self.names[-1], content)
            self._parts = []
