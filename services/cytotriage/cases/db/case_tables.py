"""The tables of cases, scans, analyses and tasks. A change to any table needs a migration, and a test checks that."""

from enum import IntEnum, StrEnum
from functools import cached_property
from typing import Any

from sqlalchemy import JSON, BigInteger, Double, ForeignKey, Index, Integer, MetaData, Text, false
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

from cytotriage.detection.result import StoredResult

# SQLite numbers rows by itself only in a column declared exactly INTEGER.
_INTEGER = BigInteger().with_variant(Integer, "sqlite")


class ScanState(StrEnum):
    WAITING = "waiting"
    RUNNING = "running"
    ANALYSED = "analysed"
    REFUSED = "refused"
    FAILED = "failed"
    DUPLICATE = "duplicate"
    ERASED = "erased"
    """Only the scan's id is left. It is never listed."""


UNFINISHED = (ScanState.WAITING, ScanState.RUNNING)
UNLISTED = (ScanState.DUPLICATE, ScanState.ERASED)
ERASED = "erased"
"""Replaces an erased scan's `manifest_sha256`. An erased case's accession is this word and the case's id."""


class Hold(StrEnum):
    ACCESSION_CONFLICT = "accession_conflict"
    SAME_SLIDE_IN_ANOTHER_CASE = "same_slide_in_another_case"
    REAGENT_BARCODE = "reagent_barcode"
    REUSED_ACCESSION = "reused_accession"
    CONTROL_OR_CASE = "control_or_case"


class Status(StrEnum):
    """A case's status. cases/status.py says what each means, and what changes it."""

    EMPTY = "empty"
    AWAITING_SCAN = "awaiting_scan"
    AWAITING_PLATE = "awaiting_plate"
    NOT_ORDERED = "not_ordered"
    ANALYSING = "analysing"
    TO_READ = "to_read"
    TO_REREAD = "to_reread"
    TO_COUNTERSIGN = "to_countersign"
    SIGNED = "signed"


class Stage(StrEnum):
    SURVEY = "survey"
    TILE = "tile"
    SCORE = "score"
    AGGREGATE = "aggregate"


class Queue(StrEnum):
    TILER = "tiler"
    INFERENCE = "inference"
    AGGREGATOR = "aggregator"


QUEUES = {
    Stage.SURVEY: Queue.TILER,
    Stage.TILE: Queue.TILER,
    Stage.SCORE: Queue.INFERENCE,
    Stage.AGGREGATE: Queue.AGGREGATOR,
}


class Priority(IntEnum):
    """The lowest goes first. cases/scans/priorities.py says which an analysis has."""

    URGENT = 0
    NEW = 1
    REPEAT = 2


class TaskState(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    DONE = "done"


class Base(DeclarativeBase):
    """Columns that end in `_at` hold seconds since 1970 in UTC."""

    # In SQLite, a migration can alter a constraint only if it has a name.
    metadata = MetaData(
        naming_convention={
            "pk": "pk_%(table_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "uq": "uq_%(table_name)s_%(column_0_name)s",
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        }
    )
    type_annotation_map = {int: _INTEGER, float: Double, str: Text, dict[str, Any]: JSON}  # noqa: RUF012


class Case(Base):
    """One accession. Lock this row to sign or claim the case or to change its scans, and lock any scan first."""

    __tablename__ = "cases"
    # The second index lets a search go down the worklist without reading the table.
    __table_args__ = (Index(None, "status", "rank", "id"), Index(None, "rank", "id", "accession", "status"))

    id: Mapped[int] = mapped_column(primary_key=True)
    accession: Mapped[str] = mapped_column(unique=True)
    hpv_genotypes: Mapped[str] = mapped_column(default="")
    imported_details: Mapped[bytes | None]
    """A `cytotriage.v1.OrderDetails`, from a spreadsheet. It names the patient."""
    is_urgent: Mapped[bool] = mapped_column(default=False)
    is_imported: Mapped[bool] = mapped_column(default=False, index=True)
    ordered_at: Mapped[float | None] = mapped_column(index=True)
    """When the case was first imported or ordered."""
    is_expected: Mapped[bool] = mapped_column(default=True)
    """False if only a scan named it, in a laboratory that imports its cases."""
    no_slide_reason: Mapped[str | None]
    """Why no slide will come. A case can be signed on methylation alone only if this is set."""
    version: Mapped[int] = mapped_column(default=0)
    claimed_by: Mapped[str | None] = mapped_column(index=True)
    claimed_until: Mapped[float] = mapped_column(default=0.0)
    is_changed: Mapped[bool] = mapped_column(default=True, onupdate=True, index=True)
    """Every write sets it. cases/changes.py clears it, and gives the case the next `change_number`."""
    change_number: Mapped[int] = mapped_column(default=0, index=True)
    # `status.refresh_cases` derives the columns below. They are stored so that the worklist reads one table.
    status: Mapped[str] = mapped_column(default=Status.EMPTY)
    status_at: Mapped[float] = mapped_column(default=0.0)
    rank: Mapped[float] = mapped_column(default=0.0)
    machine_call: Mapped[str | None]
    ds_cells: Mapped[int | None]
    methylation_call: Mapped[str | None]
    is_methylation_simulated: Mapped[bool] = mapped_column(default=False)
    is_methylation_only: Mapped[bool] = mapped_column(default=False)
    signed_call: Mapped[str | None]
    action: Mapped[str | None]
    last_signer: Mapped[str | None]


class Scan(Base):
    """One upload of a slide. Lock this row before changing the scan's state, analyses or tasks."""

    __tablename__ = "scans"
    __table_args__ = (
        Index(None, "state", "queued_at"),
        Index(None, "received_at", "id"),
        Index(None, "run_id", "is_control"),
    )

    id: Mapped[str] = mapped_column(primary_key=True)
    state: Mapped[str]
    scanner: Mapped[str]
    file: Mapped[str]
    case_id: Mapped[int | None] = mapped_column(ForeignKey("cases.id"), index=True)
    named_accession: Mapped[str | None]
    """The accession that came with the upload, even if a person has since moved the scan to another case."""
    other_barcode_sha256: Mapped[str | None] = mapped_column(index=True)
    """The hash of a second barcode on the label, such as a control's or a reagent's."""
    version: Mapped[int] = mapped_column(default=0)
    """Rises whenever the scan is moved to another case or run, or is dismissed."""
    held: Mapped[str | None] = mapped_column(index=True)
    is_dismissed: Mapped[bool] = mapped_column(default=False)
    run_id: Mapped[int | None]
    """The scan's staining run."""
    is_run_listed: Mapped[bool] = mapped_column(default=False)
    """The scan is in that run only because the run lists its accession."""
    is_control: Mapped[bool] = mapped_column(default=False)
    """A control has no case, and is dismissed, which keeps it out of queues, tallies and charts."""
    duplicate_of: Mapped[str | None] = mapped_column(ForeignKey("scans.id"))
    slide_sha256: Mapped[str | None] = mapped_column(index=True)
    series_sha256: Mapped[str | None] = mapped_column(index=True)
    size_bytes: Mapped[int | None]
    file_checksums: Mapped[str | None]
    """Each file's `size:CRC32C`, with spaces between. These three are set only for a DICOM series."""
    superseded_by: Mapped[str | None]
    """The scan of the same series that has more files, or newer ones."""
    manifest_sha256: Mapped[str | None]
    """None if the manifest could not be understood."""
    error_reason: Mapped[str | None]
    error_message: Mapped[str | None]
    scanned_at: Mapped[float] = mapped_column(index=True)
    received_at: Mapped[float]
    queued_at: Mapped[float]
    finished_at: Mapped[float | None]
    images_removed_at: Mapped[float | None]


class Dispute(Base):
    """A case to which a held scan may belong."""

    __tablename__ = "disputes"

    scan_id: Mapped[str] = mapped_column(ForeignKey("scans.id"), primary_key=True)
    accession: Mapped[str] = mapped_column(primary_key=True, index=True)


class RegisteredModel(Base):
    """A bundle that is in the work store. New analyses take the one registered last."""

    __tablename__ = "models"

    digest: Mapped[str] = mapped_column(primary_key=True)
    card: Mapped[dict[str, Any]]
    registered_at: Mapped[float]


class Analysis(Base):
    """One run of one model over a scan. Its result never changes, except that it can be erased."""

    __tablename__ = "analyses"

    id: Mapped[int] = mapped_column(primary_key=True)
    scan_id: Mapped[str] = mapped_column(ForeignKey("scans.id"), index=True)
    model_digest: Mapped[str] = mapped_column(ForeignKey("models.digest"))
    options: Mapped[bytes]
    """A `cytotriage.v1.Options`."""
    plan: Mapped[bytes | None]
    """A `cytotriage.v1.Plan`, while it runs."""
    restarts: Mapped[int] = mapped_column(default=0)
    is_repeat: Mapped[bool] = mapped_column(default=False, server_default=false())
    """An earlier analysis of the scan had ended, with or without a result."""
    finished_at: Mapped[float | None] = mapped_column(index=True)
    call: Mapped[str | None]
    ds_cells: Mapped[int | None]
    brown_density: Mapped[float | None]
    red_density: Mapped[float | None]
    """These four repeat the result, so that lists and charts need not parse it."""
    result: Mapped[dict[str, Any] | None] = mapped_column(deferred=True)
    """The JSON of a `cytotriage.v1.SlideResult`. Read it as `stored_result`."""

    @cached_property
    def stored_result(self) -> StoredResult:
        assert self.result, "the analysis has not finished"
        return StoredResult.from_json(self.result)


class Task(Base):
    """One step of an analysis. Rows are deleted when the analysis ends, so the table is as small as the backlog."""

    __tablename__ = "tasks"
    __table_args__ = (Index(None, "queue", "state", "sent_at"), Index(None, "state", "priority", "analysis_id"))

    id: Mapped[int] = mapped_column(primary_key=True)
    analysis_id: Mapped[int] = mapped_column(ForeignKey("analyses.id"), index=True)
    stage: Mapped[str]
    queue: Mapped[str]
    state: Mapped[str] = mapped_column(default=TaskState.QUEUED)
    priority: Mapped[int] = mapped_column(server_default=str(Priority.NEW.value))
    sent_at: Mapped[float | None]
    """When its Celery message was sent, or None if it needs one. `serve` sends none."""
    first_band: Mapped[int] = mapped_column(default=0)
    band_count: Mapped[int] = mapped_column(default=0)
    candidates: Mapped[str | None]
    """The object that a score task reads."""
    claim: Mapped[str | None] = mapped_column(index=True)
    """A random token, new for each attempt. Only the worker that holds it can store the outcome."""
    due_at: Mapped[float] = mapped_column(default=0.0)
    """When a queued task may start, or when the worker of a running task is presumed dead."""
    attempts: Mapped[int] = mapped_column(default=0)
    failures: Mapped[int] = mapped_column(default=0)
    """The attempts that raised an error or lost their worker. An outage or a shutdown does not count."""
    output: Mapped[bytes | None] = mapped_column(deferred=True)


class Scanner(Base):
    """The last heartbeat of each uploader."""

    __tablename__ = "scanners"

    name: Mapped[str] = mapped_column(primary_key=True)
    heard_at: Mapped[float]
    pending_slides: Mapped[int]
    oldest_pending_s: Mapped[int]
    problem: Mapped[str]
