"""The tables of the laboratory's orders, staining runs and methylation plates."""

import time
from enum import StrEnum
from typing import Any

from sqlalchemy import ForeignKey, Text
from sqlalchemy.orm import Mapped, mapped_column

from cytotriage.cases.db.case_tables import Base
from cytotriage.detection.staining import ControlStatus


class OrderState(StrEnum):
    OPEN = "open"
    CANCELLED = "cancelled"
    DISPUTED = "disputed"
    """The order names a different patient from its case's other orders."""
    DROPPED = "dropped"
    """A later order has replaced it. The row is kept, since a result may have been sent for it."""


class LabOrder(Base):
    """An order. A case has at most one open or cancelled order for each test. Lock the case before changing one."""

    __tablename__ = "orders"

    id: Mapped[int] = mapped_column(primary_key=True)
    case_id: Mapped[int] = mapped_column(ForeignKey("cases.id"), index=True)
    test: Mapped[str]
    state: Mapped[str] = mapped_column(index=True)
    placer_number: Mapped[str] = mapped_column(index=True)
    sent_at: Mapped[float]
    """The time of the last message about the order, by the sender's clock."""
    received_at: Mapped[float]
    request: Mapped[dict[str, Any]]
    """A `lis.orders.OrderRequest` as a dict, with `format_version` 1. It contains the patient's identifiers."""


class PatientKey(Base):
    """A word of a patient's name, or one of her record numbers, as `lis.patients.search_keys` spells it."""

    __tablename__ = "patient_keys"

    # In the order of bytes, the keys that begin with the same letters are one range of the index.
    key: Mapped[str] = mapped_column(Text().with_variant(Text(collation="C"), "postgresql"), primary_key=True)
    case_id: Mapped[int] = mapped_column(ForeignKey("cases.id"), primary_key=True, index=True)


class Receipt(Base):
    """Records that an HL7 message was received, so that a duplicate of it is ignored."""

    __tablename__ = "receipts"

    fingerprint: Mapped[str] = mapped_column(primary_key=True)
    control_id: Mapped[str]
    received_at: Mapped[float]
    refused_at: Mapped[float | None] = mapped_column(index=True)
    """Set if the message was refused. Its content is then not stored, and a duplicate is processed again."""
    problem: Mapped[str | None]


class Run(Base):
    """A staining run: a batch of slides that were stained together. A run is never deleted."""

    __tablename__ = "staining_runs"

    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(unique=True)
    reagent_lot: Mapped[str] = mapped_column(default="")
    status: Mapped[str] = mapped_column(default=ControlStatus.AWAITED)
    """Derived from the run's control slides."""
    created_at: Mapped[float]
    version: Mapped[int] = mapped_column(default=1)
    """Increases whenever a person changes the run's name, reagent lot or list of slides."""


class ListedSlide(Base):
    """A slide that a person or an import says was in a run, whether or not it is scanned yet."""

    __tablename__ = "listed_slides"

    accession: Mapped[str] = mapped_column(primary_key=True)
    run_id: Mapped[int] = mapped_column(ForeignKey("staining_runs.id"), primary_key=True, index=True)
    is_control: Mapped[bool]


class StoredPlate(Base):
    """One qPCR export file, with the scores that one model gave it. Only an erasure changes or deletes it."""

    __tablename__ = "plates"

    id: Mapped[int] = mapped_column(primary_key=True)
    digest: Mapped[str] = mapped_column(unique=True)
    """A hash of the model, the readings and the scores, so that the same plate is stored once."""
    readings: Mapped[str | None] = mapped_column(index=True)
    """The plate's `readings_sha256`. Correcting the sample names in an export does not change this hash."""
    summary: Mapped[bytes]
    """A `cytotriage.v1.PlateSummary`."""
    scored: Mapped[bytes] = mapped_column(deferred=True)
    """A `cytotriage.v1.ScoredPlate`."""


class PlatePositive(Base):
    """Records that an accession is positive on a plate. The signer is warned even if the result is never attached."""

    __tablename__ = "plate_positives"

    accession: Mapped[str] = mapped_column(primary_key=True)
    plate_id: Mapped[int] = mapped_column(ForeignKey("plates.id"), primary_key=True)
    seen_by_signature_id: Mapped[int | None]
    """The last signature on the case since the plate was uploaded."""
    is_corrected: Mapped[bool] = mapped_column(default=False)
    """The wells are attached to another case, from a copy of the plate with corrected names."""
    is_dismissed: Mapped[bool] = mapped_column(default=False)
    """A person has said that the result belongs to another sample. This flag or `is_corrected` removes the warning."""


class Attachment(Base):
    """One sample's methylation result, attached to a case. Lock the case before adding or withdrawing one."""

    __tablename__ = "attachments"

    id: Mapped[int] = mapped_column(primary_key=True)
    case_id: Mapped[int] = mapped_column(ForeignKey("cases.id"), index=True)
    plate_id: Mapped[int] = mapped_column(ForeignKey("plates.id"), index=True)
    readings: Mapped[str] = mapped_column(index=True)
    wells: Mapped[str]
    """Well names, separated by spaces, on the plate whose hash is `readings`. No well may count for two cases."""
    model_name: Mapped[str]
    call: Mapped[str | None]
    result: Mapped[bytes]
    """A `cytotriage.v1.MethylationResult`, as it was attached."""
    attached_at: Mapped[float] = mapped_column(default=time.time, index=True)
    withdrawal: Mapped[bytes | None]
    """A `cytotriage.v1.Withdrawal`."""
