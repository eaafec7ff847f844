"""The inference service: runs the model on the tiler's candidates."""

import logging
import threading
from functools import lru_cache

from cytotriage.cases.db.database import Database
from cytotriage.cases.scans.lifecycle import current_models
from cytotriage.detection.models.card import PREPARATIONS
from cytotriage.detection.models.gpu import require_gpu
from cytotriage.detection.scoring import Scorer, Scores
from cytotriage.pipeline import wire
from cytotriage.pipeline.models import fetch_model
from cytotriage.pipeline.stages import StageOutput
from cytotriage.pipeline.tasks import Job
from cytotriage.runtime.storage.store import Store

log = logging.getLogger(__name__)


class Inference:
    def __init__(self, work: Store, device: str = "cpu") -> None:
        if device == "gpu":
            require_gpu()
        self._work, self._device, self._loading = work, device, threading.Lock()
        self._loaded = lru_cache(maxsize=2 * len(PREPARATIONS))(self._load)  # old and new, during a change

    def load_current(self, database: Database) -> None:
        """Loads the current models before any task is claimed, so that a cold start uses up no attempt."""
        with database.reading() as session:
            digests = [model.digest for model in current_models(session)]
        for digest in digests:
            self.scorer(digest)

    def scorer(self, model_digest: str) -> Scorer:
        with self._loading:
            return self._loaded(model_digest)

    def __call__(self, job: Job) -> StageOutput:
        scorer, colours, scores = self.scorer(job.model_digest), wire.read_survey(job.plan).colours, Scores()
        batches = wire.read_candidates(job.candidates, self._work.read(job.candidates)).batches
        for batch in batches:
            scores.extend(scorer.score(wire.read_batch(batch), colours))
        windows = sum(len(batch.windows) for batch in batches)
        return StageOutput(wire.write_scores(scores, scorer.bundle.digest, windows).SerializeToString())

    def _load(self, model_digest: str) -> Scorer:
        scorer = Scorer(fetch_model(model_digest, self._work), self._device)
        scorer.load()
        log.info("model loaded", extra={"model": model_digest})
        return scorer
