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
    """A `lis.orders.OrderRequest` by its fields' names, with `format_version` 1. It names the patient."""


class Receipt(Base):
    """A message that came in, so that a repeat of it changes nothing."""

    __tablename__ = "receipts"

    fingerprint: Mapped[str] = mapped_column(primary_key=True)
    control_id: Mapped[str]
    received_at: Mapped[float]
    refused_at: Mapped[float | None] = mapped_column(index=True)
    """Set if the message was refused. Nothing of it is then stored, and a repeat is read again."""
    problem: Mapped[str | None]
