"""`model mine`: stores the slides that a model misreads in a data folder of their own, for `serve` to show."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from filelock import FileLock, Timeout
from sqlalchemy import select

from cytotriage.admin.verdicts import SIMULATED_SCANNER
from cytotriage.apps.uploader.settings import SlideSettings
from cytotriage.apps.uploader.single import upload_opened
from cytotriage.cases import audit
from cytotriage.cases.db.case_tables import Queue, Scan, ScanState
from cytotriage.cases.migrating import migrate_database
from cytotriage.cases.scans import lifecycle
from cytotriage.common.errors import CytotriageError, Refusal, RefusedError
from cytotriage.detection.models.bundle import Bundle, seal_bundle
from cytotriage.detection.models.card import PREPARATIONS
from cytotriage.detection.scoring import Scorer
from cytotriage.launch.submitting import open_destination
from cytotriage.launch.workers import WorkerSetup
from cytotriage.pipeline.local_copies import COPIES_BYTES
from cytotriage.pipeline.models import publish_models
from cytotriage.runtime.settings import DataFolder
from cytotriage.runtime.storage.folder_store import FolderStore
from cytotriage.runtime.storage.manifest import MANIFESTS
from cytotriage.training.outcomes import AnalysedSlide, CohortRunner, ErrorCounts, SlideCohort, is_simulated

SCANNER = "training"
_MARK = "training-review.txt"


@dataclass(frozen=True)
class Mined:
    errors: ErrorCounts
    queued: int


def mine_slides(bundle: Bundle, cohort: SlideCohort, runner: CohortRunner, data: Path, *, takes_all: bool) -> Mined:
    """Queues the suspect slides for review. One that is already stored is analysed again, and keeps its verdicts."""
    readings, queued = [], 0
    with ExitStack() as stack:
        folder = _ReviewFolder(_for_any_preparation(bundle), DataFolder(data), runner, stack)
        for reading in runner.read(cohort.slides, Scorer(bundle, runner.device)):
            readings.append(reading)
            if reading.result and reading.result.qc.is_taken_as_dual_stain and (takes_all or reading.is_suspect):
                folder.add(reading)
                queued += 1
    return Mined(ErrorCounts.among(readings), queued)


def _for_any_preparation(bundle: Bundle) -> Bundle:
    """Lets the model read slides of any preparation, since the user has chosen them."""
    if bundle.card.is_for(""):
        return bundle
    return seal_bundle(
        replace(bundle.card, preparations=PREPARATIONS, unlocked=True), bundle.contents, bundle.rescore_from
    )


class _ReviewFolder:
    """A data folder in which slides are stored and analysed as `serve` would do it, but in this thread."""

    def __init__(self, bundle: Bundle, data: DataFolder, runner: CohortRunner, stack: ExitStack) -> None:
        if data.root.exists() and any(data.root.iterdir()) and not (data.root / _MARK).exists():
            fix = "Training slides must not mix with cases: give a new folder as --data."
            raise RefusedError(Refusal.BAD_INPUT, f"{data.root} was not made by `model mine`. {fix}")
        data.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        (data.root / _MARK).write_text("Training slides, stored by `cytotriage model mine`. None is a case.\n")
        try:
            stack.enter_context(FileLock(data.lock, timeout=0))
        except Timeout:
            raise RefusedError(Refusal.BAD_INPUT, f"Stop the `cytotriage serve` that is using {data.root}.") from None
        self._database, self._intake, self._destination = open_destination(data, stack)
        migrate_database(self._database)
        publish_models([bundle], FolderStore(data.work), self._database)
        stages = WorkerSetup.in_folder(data, COPIES_BYTES, runner.device)
        self._worker, self._runner = stages.start(stack, self._database, [*Queue], lambda *_: None), runner

    def add(self, reading: AnalysedSlide) -> None:
        assert reading.result
        known, sha256 = reading.slide, reading.result.slide_sha256
        with self._database.writing() as session:
            stored = session.scalar(select(Scan).filter_by(slide_sha256=sha256, duplicate_of=None))
            if stored:
                lifecycle.analyse_again(session, audit.command_line_actor(), stored, {"mpp": self._runner.mpp})
        scanner = SIMULATED_SCANNER if is_simulated(known.path) else SCANNER
        settings = SlideSettings(mpp=self._runner.mpp, specimen=self._runner.options.specimen)
        # Each patient is a case, so that the verdicts can be split by patient.
        scan_id = (
            stored.id if stored else upload_opened(known.path, scanner, known.patient, self._destination, settings)
        )
        self._intake.record([MANIFESTS + scan_id], "event")
        while self._worker.run_one():
            pass
        with self._database.reading() as session:
            if (scan := session.get_one(Scan, scan_id)).state != ScanState.ANALYSED:
                cause = scan.error_message or "a step failed; see the lines above"
                raise CytotriageError(f"{known.path} could not be stored for review: {cause}")
