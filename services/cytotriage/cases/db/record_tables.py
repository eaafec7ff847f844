"""The tables that removals, backups and restores need."""

from typing import Any

from sqlalchemy.orm import Mapped, mapped_column

from cytotriage.cases.db.case_tables import Base


class RemovalRow(Base):
    """The record of an erasure or of deleted images.

    It is committed with the change to the other tables, and marked finished once the stored files are deleted.
    """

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
    """The database's random id, in at most one row. A cluster's work bucket stores the id, to show who owns it."""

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
