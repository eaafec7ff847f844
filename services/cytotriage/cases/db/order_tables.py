"""The tables of what the laboratory system has sent."""

from enum import StrEnum
from typing import Any

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from cytotriage.cases.db.case_tables import Base


class OrderState(StrEnum):
    OPEN = "open"
    CANCELLED = "cancelled"
    DISPUTED = "disputed"
    """It names another patient than its case's other orders."""
    DROPPED = "dropped"
    """A later one has taken its place. It is kept, since a result may have gone out under it."""


class LabOrder(Base):
    """A case has at most one that is open or cancelled for each test. Whoever changes one locks the case first."""

    __tablename__ = "orders"

    id: Mapped[int] = mapped_column(primary_key=True)
    case_id: Mapped[int] = mapped_column(ForeignKey("cases.id"), index=True)
    test: Mapped[str]
    state: Mapped[str] = mapped_column(index=True)
    placer_number: Mapped[str] = mapped_column(index=True)
    sent_at: Mapped[float]
    """Of the last message about it, by the sender's clock."""
    received_at: Mapped[float]
    request: Mapped[dict[str, Any]]
    """A `lis.orders.Request` by its fields' names, with `format_version` 1. It names the patient."""


class Receipt(Base):
    """A message that came in, so that a repeat of it changes nothing."""

    __tablename__ = "receipts"

    fingerprint: Mapped[str] = mapped_column(primary_key=True)
    control_id: Mapped[str]
    received_at: Mapped[float]
    refused_at: Mapped[float | None] = mapped_column(index=True)
    """While it is set, nothing of the message is stored, and a repeat is read afresh."""
    problem: Mapped[str | None]
