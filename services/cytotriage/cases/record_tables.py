"""The tables of what was removed, and of restores."""

from typing import Any

from sqlalchemy.orm import Mapped, mapped_column

from cytotriage.cases.tables import Table


class RemovalRow(Table):
    """An outbox. It is written with the change to the other tables, and finished once the objects are gone too."""

    __tablename__ = "removals"

    id: Mapped[str] = mapped_column(primary_key=True)
    removal: Mapped[dict[str, Any]]
    """A `cases.removals.Removal`."""
    is_finished: Mapped[bool] = mapped_column(default=False, index=True)


class Restore(Table):
    __tablename__ = "restores"

    restored_at: Mapped[float] = mapped_column(primary_key=True)
    first_case_id: Mapped[int]
    """Of the cases that were made after it."""
