"""The tables of reading sets. No case, tally or chart reads them."""

from enum import StrEnum
from typing import Any

from sqlalchemy import ForeignKey, Index
from sqlalchemy.orm import Mapped, mapped_column

from cytotriage.cases.db.case_tables import Base


class KeySource(StrEnum):
    NONE = ""
    SIGNED = "signed"
    GLASS = "glass"


class ReadingSet(Base):
    __tablename__ = "reading_sets"
    __table_args__ = ({"sqlite_autoincrement": True},)  # the audit trail names a deleted set by its id

    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(unique=True)
    key: Mapped[str]
    """A `KeySource`."""
    first_slide_count: Mapped[int]
    """How many slides it had before any was erased."""
    created_by: Mapped[str]
    created_at: Mapped[float]
    closed_at: Mapped[float | None]


class SetSlide(Base):
    """A scan in a set, as it stood when the set was made. Every reader must see the same."""

    __tablename__ = "set_slides"

    id: Mapped[int] = mapped_column(primary_key=True)
    set_id: Mapped[int] = mapped_column(ForeignKey("reading_sets.id"), index=True)
    number: Mapped[int]
    scan_id: Mapped[str] = mapped_column(ForeignKey("scans.id"), index=True)
    analysis_id: Mapped[int] = mapped_column(ForeignKey("analyses.id"))
    summary: Mapped[bytes] = mapped_column(deferred=True)
    """A `cytotriage.v1.AnalysisSummary`, without anything that leads to the scan."""
    machine_call: Mapped[str]
    key_call: Mapped[str | None]


class Round(Base):
    """One reader's pass through a set."""

    __tablename__ = "rounds"
    __table_args__ = (Index(None, "set_id", "reader", "is_assisted", unique=True), {"sqlite_autoincrement": True})

    id: Mapped[int] = mapped_column(primary_key=True)
    set_id: Mapped[int] = mapped_column(ForeignKey("reading_sets.id"))
    reader: Mapped[str] = mapped_column(ForeignKey("users.name"))
    is_assisted: Mapped[bool]


class Reading(Base):
    """One slide in one round."""

    __tablename__ = "readings"

    id: Mapped[str] = mapped_column(primary_key=True)
    """Random, so that readers cannot match their slides by address. A round is read in the order of these ids."""
    round_id: Mapped[int] = mapped_column(ForeignKey("rounds.id"), index=True)
    slide_id: Mapped[int] = mapped_column(ForeignKey("set_slides.id"), index=True)
    verdicts: Mapped[dict[str, Any]] = mapped_column(default=dict, deferred=True)
    """By finding id: the fields of a `cytotriage.v1.Finding` that the reader gave."""
    call: Mapped[str | None]
    comment: Mapped[str] = mapped_column(default="")
    reading_s: Mapped[float | None]
    called_at: Mapped[float | None]
