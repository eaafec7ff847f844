"""The tables of staining runs."""

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from cytotriage.cases.db.case_tables import Base
from cytotriage.detection.staining import ControlStatus


class Run(Base):
    """Slides that were stained together. It is never deleted."""

    __tablename__ = "staining_runs"

    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(unique=True)
    reagent_lot: Mapped[str] = mapped_column(default="")
    status: Mapped[str] = mapped_column(default=ControlStatus.AWAITED)
    """Derived from the run's control slides."""
    created_at: Mapped[float]
    version: Mapped[int] = mapped_column(default=1)
    """Rises whenever a person changes its name, lot or list."""


class ListedSlide(Base):
    """A slide that a person or an import says was in a run, whether or not it is scanned yet."""

    __tablename__ = "listed_slides"

    accession: Mapped[str] = mapped_column(primary_key=True)
    run_id: Mapped[int] = mapped_column(ForeignKey("staining_runs.id"), primary_key=True, index=True)
    is_control: Mapped[bool]
