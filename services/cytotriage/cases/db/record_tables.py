"""The tables that removals, backups and restores need."""

from typing import Any

from sqlalchemy.orm import Mapped, mapped_column

from cytotriage.cases.db.case_tables import Base


class RemovalRow(Base):
    """A removal. It is written with the change to the other tables, and finished once the objects are deleted."""

    __tablename__ = "removals"

    id: Mapped[str] = mapped_column(primary_key=True)
    removal: Mapped[dict[str, Any]]
    """A `cases.removals.Removal`."""
    is_finished: Mapped[bool] = mapped_column(default=False, index=True)


class Restore(Base):
    __tablename__ = "restores"

    restored_at: Mapped[float] = mapped_column(primary_key=True)
    first_case_id: Mapped[int]
    """The id of the first case that was created after the restore."""
    is_practice: Mapped[bool] = mapped_column(default=False)
    """A practice copy takes no orders and sends no reports, until a person says that it replaces the original."""


class DatabaseId(Base):
    """At most one row, with a random id. A cluster's work bucket names its owner by it."""

    __tablename__ = "database_id"

    id: Mapped[str] = mapped_column(primary_key=True)


class MethylationModel(Base):
    """A copy of each model that the service has loaded, so that every backup has it."""

    __tablename__ = "methylation_models"

    digest: Mapped[str] = mapped_column(primary_key=True)
    content: Mapped[str]
    """The model's file."""
    is_in_use: Mapped[bool]
    """Whether the service loaded it at its last start."""
