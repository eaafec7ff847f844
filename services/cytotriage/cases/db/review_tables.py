"""The tables of users, and of what they did. The database itself refuses to change a signature or an audit event."""

from enum import StrEnum
from typing import Any

from sqlalchemy import ForeignKey, Index
from sqlalchemy.orm import Mapped, mapped_column

from cytotriage.cases.db.case_tables import Base


class User(Base):
    """A user. Users are never deleted or renamed, since signatures bear their names."""

    __tablename__ = "users"

    name: Mapped[str] = mapped_column(primary_key=True)
    roles: Mapped[str]
    """Role names, separated by spaces."""
    is_blinded: Mapped[bool] = mapped_column(default=False)
    seen_at: Mapped[float | None]
    version: Mapped[int] = mapped_column(default=1)
    """Rises whenever the roles, the full name or the title are set."""
    full_name: Mapped[str] = mapped_column(default="")
    title: Mapped[str] = mapped_column(default="")
    """Such as "Consultant pathologist". Reports print it with the full name."""
    password_hash: Mapped[str | None]
    password_failures: Mapped[int] = mapped_column(default=0)
    """Wrong passwords in a row. The last was tried at `password_tried_at`."""
    password_tried_at: Mapped[float | None]


class Credential(Base):
    """An API token, a sign-in link or a browser's session. Revoking one deletes it."""

    __tablename__ = "credentials"
    __table_args__ = ({"sqlite_autoincrement": True},)

    id: Mapped[int] = mapped_column(primary_key=True)
    user: Mapped[str] = mapped_column(ForeignKey("users.name"), index=True)
    kind: Mapped[str]
    secret_sha256: Mapped[str] = mapped_column(unique=True)
    label: Mapped[str]
    created_at: Mapped[float]
    expires_at: Mapped[float]


class VerdictValue(StrEnum):
    CONFIRMED = "confirmed"
    REJECTED = "rejected"
    UNSURE = "unsure"
    VIEWED = "viewed"


class Verdict(Base):
    """One reader's verdict on one finding."""

    __tablename__ = "verdicts"

    analysis_id: Mapped[int] = mapped_column(ForeignKey("analyses.id"), primary_key=True)
    user: Mapped[str] = mapped_column(ForeignKey("users.name"), primary_key=True)
    finding_id: Mapped[str] = mapped_column(primary_key=True)
    verdict: Mapped[str]
    x_px: Mapped[int]
    y_px: Mapped[int]
    plane: Mapped[int]
    given_at: Mapped[float]
    """When it was first given, or last changed to confirmed."""
    version: Mapped[str] = mapped_column(default="")
    """Random, and new with each change."""
    seen_by_signature_id: Mapped[int | None]
    """The last signature that was given since the cell was confirmed."""


class Signature(Base):
    __tablename__ = "signatures"
    __table_args__ = (Index(None, "case_id", "case_version", unique=True),)

    id: Mapped[int] = mapped_column(primary_key=True)
    case_id: Mapped[int] = mapped_column(ForeignKey("cases.id"))
    case_version: Mapped[int]
    """The version of the case that the signer saw."""
    draft_digest: Mapped[str | None]
    """The digest of the `cytotriage.v1.Draft` that was signed."""
    signer: Mapped[str] = mapped_column(ForeignKey("users.name"))
    step: Mapped[str]
    call: Mapped[str]
    action: Mapped[str | None]
    comment: Mapped[str]
    amendment_reason: Mapped[str]
    is_blinded: Mapped[bool]
    signed_at: Mapped[float] = mapped_column(index=True)
    machine_call: Mapped[str | None]
    evidence: Mapped[dict[str, Any]]
    """Each scan that the case then had, with the id of its latest analysis, or 0."""
    attachment_ids: Mapped[str] = mapped_column(default="")
    """The ids of the methylation results that the case had at signing, separated by spaces."""
    is_methylation_only: Mapped[bool] = mapped_column(default=False)
    controls: Mapped[dict[str, Any] | None]
    """The control's status at signing, for each scan that had a control."""
    outcome: Mapped[str]
    """The status that this signature gave the case."""
    report_id: Mapped[str | None] = mapped_column(unique=True)
    report: Mapped[bytes | None] = mapped_column(deferred=True)
    """A `cytotriage.v1.Report`, if this signature released one."""
    pdf: Mapped[bytes | None] = mapped_column(deferred=True)
    """The report as it was released. It names the patient. Reports of an earlier release have none."""

    @property
    def reported_call(self) -> str:
        """Returns the report's call. Without a slide it has a prefix, so that nobody takes it for a dual-stain call."""
        return f"methylation_{self.call}" if self.is_methylation_only else self.call


class DeliveryState(StrEnum):
    """The state of an announcement that is not delivered yet."""

    WAITING = "waiting"
    HELD = "held"
    """The report's patient or result is in doubt. The hold is checked again from time to time."""
    DEFERRED = "deferred"
    """The receiver rejected it, but may take it later."""
    REJECTED = "rejected"
    """A person must resend or discard it."""
    DISCARDED = "discarded"


class Announcement(Base):
    """A report to deliver on one channel. The row is written with the signature, and is kept after delivery."""

    __tablename__ = "announcements"
    __table_args__ = (Index(None, "delivered_at", "due_at"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    channel: Mapped[str]
    """`webhook`, `pubsub` or `hl7`."""
    case_id: Mapped[int | None] = mapped_column(index=True)
    report_id: Mapped[str]
    message: Mapped[bytes]
    """A `cytotriage.v1.ReportReleased`."""
    created_at: Mapped[float]
    due_at: Mapped[float] = mapped_column(default=0.0)
    attempts: Mapped[int] = mapped_column(default=0)
    delivered_at: Mapped[float | None]
    last_error: Mapped[str | None]
    state: Mapped[str] = mapped_column(default=DeliveryState.WAITING)
    is_claimed: Mapped[bool] = mapped_column(default=False)
    """It is being sent, unless `due_at` has passed."""
    remark: Mapped[str | None]
    """The receiver's words, or why it was discarded. Unlike `last_error`, it may name a patient."""


class AuditEvent(Base):
    __tablename__ = "audit_events"
    __table_args__ = (Index(None, "actor", "id"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    at: Mapped[float]
    actor: Mapped[str]
    action: Mapped[str]
    case_id: Mapped[int | None] = mapped_column(index=True)
    scan_id: Mapped[str | None]
    detail: Mapped[dict[str, Any]]
