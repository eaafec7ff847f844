"""The outbox: queues an announcement of each released report, and records each attempt to deliver it.

No transaction stays open while an announcement is being sent.
"""

import random
import time
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from sqlalchemy import ColumnElement, exists, func, select, update
from sqlalchemy.orm import Session, aliased

from cytotriage.cases.db.database import DAY_S, Database
from cytotriage.cases.db.order_tables import Receipt
from cytotriage.cases.db.review_tables import Announcement, Delivery, Signature
from cytotriage.cases.delivery.deliveries import COUNT_DISPUTES, LONGEST_PAUSE_S, STOPPED, UNDELIVERED, is_due
from cytotriage.cases.summaries import timestamp
from cytotriage.common.errors import TransientError
from cytotriage.runtime.lis_settings import HL7
from cytotriage.v1.cases_pb2 import ReportReleased

CLAIM_S = 60
_FIRST_PAUSE_S = 2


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
        earlier.state != Delivery.DISCARDED,
    )
    is_in_turn = (Announcement.channel != HL7) | ~is_behind
    return UNDELIVERED & (Announcement.state != Delivery.REJECTED) & is_due() & is_in_turn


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
    database: Database, claimed: Announcement, error: str, state: Delivery = Delivery.WAITING, remark: str | None = None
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
