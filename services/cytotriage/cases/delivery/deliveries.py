"""Lets a person resend or discard an announcement that is not delivered."""

import time
from collections.abc import Collection, Sequence

from sqlalchemy import ColumnElement, Row, bindparam, exists, func, select, update
from sqlalchemy.orm import Session, aliased

from cytotriage.cases import audit
from cytotriage.cases.db.database import has_passed
from cytotriage.cases.db.order_tables import LabOrder, OrderState
from cytotriage.cases.db.review_tables import Announcement, Delivery
from cytotriage.common.errors import Refusal, RefusedError, require
from cytotriage.runtime.lis_settings import CHANNEL_OPTIONS, HL7

UNDELIVERED = Announcement.delivered_at.is_(None) & (Announcement.state != Delivery.DISCARDED)
STOPPED = UNDELIVERED & (Announcement.state != Delivery.WAITING)
LATE_S = 600
LONGEST_PAUSE_S = 300
COUNT_STUCK = select(func.count()).where(STOPPED | UNDELIVERED & (Announcement.created_at < bindparam("late_before")))
COUNT_DISPUTES = select(func.count(LabOrder.case_id.distinct())).filter_by(state=OrderState.DISPUTED)
_MISDELIVERED = (
    "The report went out under an order that no longer belongs to its accession. "
    "Have it removed in the laboratory system, then discard this and amend the case."
)


def flag_misdelivered(session: Session, case_id: int) -> None:
    """Lists the case's last delivered HL7 report as rejected, until a person has dealt with it."""
    of_case = select(Announcement).filter_by(case_id=case_id, channel=HL7).order_by(Announcement.id.desc())
    sent = session.scalar(of_case.where(Announcement.delivered_at.is_not(None)).limit(1))
    if sent and not session.scalar(of_case.filter_by(report_id=sent.report_id).where(UNDELIVERED).limit(1)):
        same = {name: getattr(sent, name) for name in ("channel", "case_id", "report_id", "message", "created_at")}
        session.add(Announcement(**same, state=Delivery.REJECTED, last_error=_MISDELIVERED))


def is_due() -> ColumnElement[bool]:
    """Selects the announcements whose pause, or whose sender's claim, is over."""
    is_over: ColumnElement[bool] = has_passed(Announcement.due_at, time.time(), LONGEST_PAUSE_S)
    return is_over


def can_resend(channels: Collection[str]) -> ColumnElement[bool]:
    """Selects the announcements that a person may resend. `channels` are the channels that are switched on."""
    later, twin = aliased(Announcement), aliased(Announcement)
    is_overtaken = exists().where(
        later.case_id == Announcement.case_id,
        later.channel == Announcement.channel,
        later.id > Announcement.id,
        later.attempts > 0,
    )
    # Once a correction may have arrived, the report that it corrects must never follow it.
    may_be_requeued = Announcement.delivered_at.is_(None) & ~is_overtaken
    # Resending a misdelivered report is useless: the receiver knows its control id, and would change nothing.
    was_delivered = exists().where(
        twin.case_id == Announcement.case_id,
        twin.channel == Announcement.channel,
        twin.report_id == Announcement.report_id,
        twin.delivered_at.is_not(None),
    )
    return (UNDELIVERED | may_be_requeued) & ~was_delivered & Announcement.channel.in_(channels) & _is_idle()


def resend(session: Session, actor: str, channels: Collection[str], delivery_id: int | None, channel: str) -> int:
    which = _chosen(delivery_id, channel) & can_resend(channels)
    changed = _change(session, which, state=Delivery.WAITING, due_at=0, remark=None)
    if delivery_id and not changed:
        causes = "it is being sent or was delivered, a correction has followed it, or its channel is switched off"
        raise RefusedError(Refusal.CONFLICT, f"The report cannot be sent again: {causes}.")
    audit.record_each(session, actor, "resend", {case_id: {"channel": name} for case_id, name in changed})
    return len(changed)


def discard(
    session: Session, actor: str, channels: Collection[str], delivery_id: int | None, channel: str, reason: str
) -> int:
    audit.require_reason(reason)
    if channel in channels:
        raise RefusedError(Refusal.NOT_READY, f"The channel is switched on. Remove {CHANNEL_OPTIONS[channel]} first.")
    which = _chosen(delivery_id, channel) & UNDELIVERED & _is_idle()
    changed = _change(session, which, state=Delivery.DISCARDED, remark=reason.strip())
    if delivery_id and not changed:
        raise RefusedError(Refusal.CONFLICT, "The report cannot be discarded: it is being sent, or is not waiting.")
    details = {case_id: {"channel": name, "reason": reason.strip()} for case_id, name in changed}
    audit.record_each(session, actor, "discard", details)
    return len(changed)


def _chosen(delivery_id: int | None, channel: str) -> ColumnElement[bool]:
    has_one = bool(delivery_id) != bool(channel) and channel in ("", *CHANNEL_OPTIONS)
    require(has_one, f"Give either an id, or a channel: {', '.join(CHANNEL_OPTIONS)}.")
    return Announcement.id == delivery_id if delivery_id else (Announcement.channel == channel) & UNDELIVERED


def _is_idle() -> ColumnElement[bool]:
    """Selects the announcements that are not being sent. Changing one in flight could let a correction overtake it."""
    return ~Announcement.is_claimed | is_due()


def _change(session: Session, which: ColumnElement[bool], **values: object) -> Sequence[Row[int, str]]:
    rows = update(Announcement).where(which).values(is_claimed=False, **values)
    changed = rows.returning(func.coalesce(Announcement.case_id, 0), Announcement.channel)
    return session.execute(changed, execution_options={"synchronize_session": False}).all()
