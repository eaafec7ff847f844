"""The aggregator service: merges the outputs of a slide's tile and score tasks into its result."""

from collections.abc import Sequence

from cytotriage.cases.db.case_tables import Scan, Stage
from cytotriage.cases.db.database import Database
from cytotriage.common.errors import CytotriageError
from cytotriage.detection.aggregate import aggregate
from cytotriage.detection.analysis import unexamined_quality
from cytotriage.detection.geometry import Frame
from cytotriage.detection.result import SlideResult
from cytotriage.detection.scoring import Scores
from cytotriage.detection.screen import Maps
from cytotriage.pipeline import tasks, wire
from cytotriage.pipeline.stages import FinalResult, Planned
from cytotriage.pipeline.tasks import Job
from cytotriage.slides.slide import Defects
from cytotriage.v1.work_pb2 import Band, Scored, Tiled


class Aggregator:
    def __init__(self, database: Database) -> None:
        self._database = database

    def __call__(self, job: Job) -> FinalResult | Planned:
        with self._database.reading() as session:
            tiled, scored = (tasks.outputs(session, job.analysis_id, stage) for stage in (Stage.TILE, Stage.SCORE))
            sha256 = session.get_one(Scan, job.scan_id).slide_sha256 or ""
        bands = [band for output in tiled for band in Tiled.FromString(output).bands]
        parts = [Scored.FromString(output) for output in scored]
        plan, info, survey = job.plan, wire.read_info(job.plan), wire.read_survey(job.plan)
        _require_complete(job, len(Frame.of(info).bands), bands, parts)
        scores = Scores()
        for part in parts:
            scores.extend(wire.read_scores(part))
        qc = unexamined_quality(info, survey, wire.read_options(job.options))
        result = aggregate(
            SlideResult(info, sha256, job.card, job.model_digest, qc, screen_missed_cells=plan.screen_missed_cells),
            survey.colours,
            Defects.joined([wire.read_defects(band) for band in bands]),
            Maps.stacked([wire.read_maps(band) for band in bands]),
            scores,
            exhaustive=plan.exhaustive,
        )
        if result.needs_exhaustive_pass:
            plan.exhaustive, plan.screen_missed_cells = True, result.screen_missed_cells
            return Planned.band_by_band(plan, len(bands))
        return FinalResult(result.stored())


def _require_complete(job: Job, band_count: int, bands: Sequence[Band], parts: Sequence[Scored]) -> None:
    """Checks that every band and window was read once. A fault in the tasks' records would give a false negative."""
    if (
        [band.index for band in bands] != list(range(band_count))
        or sum(band.windows for band in bands) != sum(part.windows for part in parts)
        or any(part.model_digest != job.model_digest for part in parts)
    ):
        raise CytotriageError("the findings do not cover the slide exactly once, with one model")
