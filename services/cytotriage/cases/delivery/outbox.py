"""The outbox: queues an announcement of each released report, and records each attempt to deliver it.

A person can resend or discard what is not delivered. No transaction stays open during an attempt.
"""

import random
import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from sqlalchemy import ColumnElement, Row, bindparam, exists, func, select, update
from sqlalchemy.orm import Session, aliased

from cytotriage.cases import audit
from cytotriage.cases.db.database import DAY_S, Database, has_passed
from cytotriage.cases.db.lab_tables import LabOrder, OrderState, Receipt
from cytotriage.cases.db.review_tables import Announcement, DeliveryState, Signature
from cytotriage.cases.summaries import timestamp
from cytotriage.common.errors import Refusal, RefusedError, TransientError, require
from cytotriage.runtime.lis_settings import CHANNEL_OPTIONS, HL7
from cytotriage.v1.cases_pb2 import ReportReleased

UNDELIVERED = Announcement.delivered_at.is_(None) & (Announcement.state != DeliveryState.DISCARDED)
STOPPED = UNDELIVERED & (Announcement.state != DeliveryState.WAITING)
LATE_S = 600
LONGEST_PAUSE_S = 300
COUNT_STUCK = select(func.count()).where(STOPPED | UNDELIVERED & (Announcement.created_at < bindparam("late_before")))
COUNT_DISPUTES = select(func.count(LabOrder.case_id.distinct())).filter_by(state=OrderState.DISPUTED)
_MISDELIVERED = (
    "The report went out under an order that no longer belongs to its accession. "
    "Have it removed in the laboratory system, then discard this and amend the case."
)
CLAIM_S = 60
_FIRST_PAUSE_S = 2


def flag_misdelivered(session: Session, case_id: int) -> None:
    """Lists the case's last delivered HL7 report as rejected, until a person has dealt with it."""
    of_case = select(Announcement).filter_by(case_id=case_id, channel=HL7).order_by(Announcement.id.desc())
    sent = session.scalar(of_case.where(Announcement.delivered_at.is_not(None)).limit(1))
    if sent and not session.scalar(of_case.filter_by(report_id=sent.report_id).where(UNDELIVERED).limit(1)):
        same = {name: getattr(sent, name) for name in ("channel", "case_id", "report_id", "message", "created_at")}
        session.add(Announcement(**same, state=DeliveryState.REJECTED, last_error=_MISDELIVERED))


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
    changed = _change(session, which, state=DeliveryState.WAITING, due_at=0, remark=None)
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
    changed = _change(session, which, state=DeliveryState.DISCARDED, remark=reason.strip())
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


class DeliveryBacklog(NamedTuple):
    size: int = 0
    oldest_s: float = 0
    last_error: str | None = None
    """The error of the oldest announcement that has failed."""
    stopped: int = 0


def add_announcements(
    session: Session, signature: Signature, report_number: int, channels: Iterable[str], hold: Mapping[str, str]
) -> None:
    """Queues a signature's report on each channel. `hold` has the columns that make it wait for a person, if any."""
    ids = {"report_id": signature.report_id, "case_id": signature.case_id}
    message = ReportReleased(
        report_id=signature.report_id,
        case_id=signature.case_id,
        number=report_number,
        released_at=timestamp(signature.signed_at),
        methylation_only=signature.is_methylation_only or None,
    ).SerializeToString()
    for channel in channels:
        session.add(Announcement(channel=channel, message=message, created_at=signature.signed_at, **ids, **hold))


def _is_next() -> ColumnElement[bool]:
    """Selects what may be sent now. An HL7 correction waits its turn, since a receiver shows what came last."""
    earlier = aliased(Announcement)
    is_behind = exists().where(
        earlier.case_id == Announcement.case_id,
        earlier.channel == HL7,
        earlier.id < Announcement.id,
        # Written so that the case's index is used, and not that of the whole backlog.
        func.coalesce(earlier.delivered_at, 0) == 0,
        earlier.state != DeliveryState.DISCARDED,
    )
    is_in_turn = (Announcement.channel != HL7) | ~is_behind
    return UNDELIVERED & (Announcement.state != DeliveryState.REJECTED) & is_due() & is_in_turn


def due_channels(database: Database) -> set[str]:
    with database.reading() as session:
        due = select(Announcement.channel).where(_is_next())
        return set(session.scalars(due.distinct()))


def claim_next(database: Database, channel: str) -> Announcement | None:
    """Returns the next announcement, and hides it from other replicas for CLAIM_S or until its outcome is stored."""
    with database.writing() as session:
        announcement = session.scalar(
            select(Announcement)
            .where(_is_next(), Announcement.channel == channel)
            # In order of age, a few old announcements that hang the receiver would block all others.
            .order_by(Announcement.due_at, Announcement.id)
            .limit(1)
            .with_for_update(skip_locked=True)
        )
        if announcement:
            announcement.due_at, announcement.is_claimed = time.time() + CLAIM_S, True
            announcement.attempts += 1
        return announcement


def record_delivery(database: Database, claimed: Announcement) -> None:
    with database.writing() as session:
        row = update(Announcement).filter_by(id=claimed.id, delivered_at=None)
        session.execute(row.values(delivered_at=time.time(), last_error=None, remark=None, is_claimed=False))


def record_failure(
    database: Database,
    claimed: Announcement,
    error: str,
    state: DeliveryState = DeliveryState.WAITING,
    remark: str | None = None,
) -> None:
    """Stores a failed attempt and schedules the next, unless another replica has claimed the announcement since."""
    with database.writing() as session:
        row = update(Announcement).filter_by(id=claimed.id, attempts=claimed.attempts, is_claimed=True)
        outcome = row.values(last_error=error, state=state, remark=remark, is_claimed=False)
        session.execute(outcome.values(due_at=time.time() + pause_s(claimed.attempts)))


def pause_s(attempts: int) -> float:
    doublings = min(attempts - 1, LONGEST_PAUSE_S.bit_length())
    return min(_FIRST_PAUSE_S << doublings, LONGEST_PAUSE_S) * random.uniform(0.75, 1)


def backlogs(database: Database) -> dict[str, DeliveryBacklog]:
    """Returns the backlog of each channel that has undelivered announcements."""
    sizes = select(Announcement.channel, func.count(), func.min(Announcement.created_at), func.count().filter(STOPPED))
    errors = select(Announcement.last_error).where(UNDELIVERED, Announcement.last_error.is_not(None))
    oldest_error = errors.order_by(Announcement.created_at).limit(1)
    with database.reading() as session:
        return {
            name: DeliveryBacklog(
                size, time.time() - oldest_at, session.scalar(oldest_error.filter_by(channel=name)), stopped
            )
            for name, size, oldest_at, stopped in session.execute(sizes.where(UNDELIVERED).group_by("channel")).all()
        }


def order_problems(database: Database) -> tuple[int, int]:
    """Counts the cases that are ordered for two patients, and the messages that were refused in the last day."""
    refused = select(func.count()).where(Receipt.refused_at > time.time() - DAY_S)
    with database.reading() as session:
        return session.execute(COUNT_DISPUTES).scalar_one(), session.execute(refused).scalar_one()


class OutboxCollector(Collector):
    def __init__(self, database: Database, channels: tuple[str, ...]) -> None:
        self._database, self._channels = database, channels

    def collect(self) -> Iterator[GaugeMetricFamily]:
        try:
            found = dict.fromkeys(self._channels, DeliveryBacklog()) | backlogs(self._database)
            disputed, refused = order_problems(self._database)
        except TransientError:
            return
        sizes = GaugeMetricFamily("cytotriage_undelivered_announcements", "Still to deliver.", labels=["channel"])
        ages = GaugeMetricFamily(
            "cytotriage_oldest_undelivered_announcement_seconds", "Age of the oldest such.", labels=["channel"]
        )
        stops = GaugeMetricFamily("cytotriage_stopped_announcements", "Rejected or held.", labels=["channel"])
        for channel, backlog in found.items():
            sizes.add_metric([channel], backlog.size)
            ages.add_metric([channel], backlog.oldest_s)
            stops.add_metric([channel], backlog.stopped)
        yield from (sizes, ages, stops)
        yield GaugeMetricFamily("cytotriage_disputed_orders", "Accessions ordered for two patients.", disputed)
        yield GaugeMetricFamily("cytotriage_refused_orders", "Messages refused in the last day.", refused)
