"""The tables of methylation plates, and of their results on cases. Only an erasure deletes a row."""

import time

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from cytotriage.cases.db.case_tables import Base


class StoredPlate(Base):
    """One export, as one model scored it. Only an erasure changes it."""

    __tablename__ = "plates"

    id: Mapped[int] = mapped_column(primary_key=True)
    digest: Mapped[str] = mapped_column(unique=True)
    """A hash of the model, the readings and the scores, so that the same plate is stored once."""
    readings: Mapped[str | None] = mapped_column(index=True)
    """The plate's `readings_sha256`. A copy with corrected sample names has the same one."""
    summary: Mapped[bytes]
    """A `cytotriage.v1.PlateSummary`."""
    scored: Mapped[bytes] = mapped_column(deferred=True)
    """A `cytotriage.v1.ScoredPlate`."""


class PlatePositive(Base):
    """An accession that a plate called positive, so that the signer is warned even if nobody attaches it."""

    __tablename__ = "plate_positives"

    accession: Mapped[str] = mapped_column(primary_key=True)
    plate_id: Mapped[int] = mapped_column(ForeignKey("plates.id"), primary_key=True)
    seen_by_signature_id: Mapped[int | None]
    """The last signature on the case since the plate was uploaded."""
    is_corrected: Mapped[bool] = mapped_column(default=False)
    """The wells are attached to another case, from a copy of the plate with corrected names."""
    is_dismissed: Mapped[bool] = mapped_column(default=False)
    """A person has said that the positive is not this accession's. This or `is_corrected` ends the warning."""


class Attachment(Base):
    """One sample's result on one case. Lock the case before adding or withdrawing one."""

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
