"""Counts a day's cases at each step, and lists the missing ones. Its cost does not grow with old signed cases."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime, time, timedelta
from typing import Any

from sqlalchemy import ColumnElement, Select, case, exists, func, literal, null, select, union_all
from sqlalchemy.orm import Session, aliased

from cytotriage.cases.db.case_tables import Analysis, Case, Scan, ScanState, Status
from cytotriage.cases.db.database import DAY_S, grouped
from cytotriage.cases.db.lab_tables import Attachment, LabOrder, OrderState
from cytotriage.cases.db.review_tables import Announcement, DeliveryState, Signature
from cytotriage.cases.delivery.outbox import UNDELIVERED
from cytotriage.cases.review.blockers import Step
from cytotriage.cases.review.worklist import SCAN_QUEUES
from cytotriage.cases.status import RANK_GROUP_S
from cytotriage.cases.summaries import timestamp
from cytotriage.common.phrases import printable
from cytotriage.lis.profile import DUAL_STAIN, METHYLATION
from cytotriage.runtime.sign_out_policy import laboratory_zone
from cytotriage.study.programme.period import choose_period
from cytotriage.v1 import laboratory_pb2 as pb

_RESCAN_DUE_S = 30 * DAY_S
_RELEASES = Signature.report_id.is_not(None)
_TO_SIGN = Status.TO_READ, Status.TO_REREAD, Status.TO_COUNTERSIGN


def daily_tally(session: Session, day: str, time_zone: str, max_cases: int | None = None) -> pb.Tally:
    zone = laboratory_zone(time_zone)
    date = choose_period(until=day).until if day else datetime.now(zone).date()
    start, end = (datetime.combine(date + timedelta(days=days), time(), zone) for days in (0, 1))
    queries = _Queries(start.timestamp(), end.timestamp())
    tally = pb.Tally(day=str(date), time_zone=time_zone or start.astimezone().tzname())
    done, missing = queries.done(), queries.missing()
    if not session.scalar(select(Announcement.id).limit(1)):
        del done["delivered"]
    for step, case_ids in done.items():
        rows = union_all(*missing[step]).subquery()
        listed = session.execute(select(rows, func.count().over()).order_by("since", "name").limit(max_cases)).all()
        cases = (
            pb.MissingCase(case_id=case_id, name=printable(name), reason=reason, since=timestamp(since))
            for case_id, name, reason, since, _ in listed
        )
        tally.steps.add(step=step, done=_count(session, case_ids), missing=listed[0][-1] if listed else 0, cases=cases)
    tally.methylation_cases = _count(session, queries.measured())
    tally.reviewers.extend(_workloads(session, queries.today(Signature.signed_at)))
    return tally


def _count(session: Session, case_ids: Select[Any]) -> int:
    return session.execute(select(func.count(case_ids.subquery().c[0].distinct()))).scalar_one()


class _Queries:
    def __init__(self, starts_at: float, ends_at: float) -> None:
        self._starts_at, self._ends_at = starts_at, ends_at

    def today(self, column: Any) -> ColumnElement[bool]:
        is_within: ColumnElement[bool] = (column >= self._starts_at) & (column < self._ends_at)
        return is_within

    def measured(self) -> Select[Any]:
        return select(Attachment.case_id).where(self.today(Attachment.attached_at), Attachment.withdrawal.is_(None))

    def done(self) -> dict[str, Select[Any]]:
        """Returns for each step a query of the cases that passed it that day. A case id may repeat."""
        other = aliased(Announcement)
        is_not_last = exists().where(
            other.case_id == Announcement.case_id,
            other.report_id == Announcement.report_id,
            func.coalesce(other.delivered_at, self._ends_at) >= self._ends_at,
        )
        scored = select(Scan.case_id).join(Analysis).where(self.today(Analysis.finished_at), Analysis.call.is_not(None))
        measured = self.measured().join(Case).where(Case.is_methylation_only)
        return {
            "ordered": select(Case.id).where(self.today(Case.ordered_at)),
            "scanned": select(Scan.case_id).where(self.today(Scan.scanned_at)),
            "analysed": select(union_all(scored, measured).subquery()),
            "signed": select(Signature.case_id).where(self.today(Signature.signed_at), _RELEASES),
            "delivered": select(Announcement.case_id).where(self.today(Announcement.delivered_at), ~is_not_last),
        }

    def missing(self) -> dict[str, list[Select[Any]]]:
        """Returns for each step the queries of the cases that have not passed it.

        `+ 0` and `concat("")` keep SQLite from using a column's index where another index is far narrower.
        """
        of_case = Scan.case_id == Case.id
        has_no_result = exists().where(of_case) & ~exists().where(of_case, Scan.state.concat("") == ScanState.ANALYSED)
        is_recently_signed = (Case.status == Status.SIGNED) & (
            Case.rank < 3 * RANK_GROUP_S - self._starts_at + _RESCAN_DUE_S
        )
        is_disputed = Case.id.in_(select(LabOrder.case_id).filter_by(state=OrderState.DISPUTED))
        is_open = (LabOrder.case_id == Case.id) & (LabOrder.state.concat("") == OrderState.OPEN)
        # A case is signed on either test, though both may be ordered.
        lacks_slide = Case.is_methylation_only & exists().where(is_open, LabOrder.test == DUAL_STAIN)
        lacks_plate = Case.methylation_call.is_(None) & exists().where(is_open, LabOrder.test == METHYLATION)
        without_case = select(null().label("case_id"), *_labelled(Scan.file, literal("no_case"), Scan.scanned_at))
        return {
            "ordered": [
                self._cases(Case.status == Status.NOT_ORDERED),
                self._cases(is_disputed & (Case.status != Status.NOT_ORDERED), literal("two_patients")),
                without_case.where(SCAN_QUEUES["unmatched"][0], Scan.scanned_at + 0 < self._ends_at),
            ],
            "scanned": [
                self._cases(Case.status == Status.AWAITING_SCAN),
                self._cases(is_recently_signed & Case.action.is_not(None), Case.action),
                self._cases(is_recently_signed & lacks_slide, literal(Status.AWAITING_SCAN.value)),
            ],
            "analysed": [
                self._cases(Case.status.in_([Status.ANALYSING, Status.AWAITING_PLATE])),
                self._cases((Case.status == Status.TO_READ) & has_no_result, literal("no_result")),
                self._cases(is_recently_signed & lacks_plate, literal(Status.AWAITING_PLATE.value)),
            ],
            "signed": [self._cases(Case.status.in_(_TO_SIGN) & ~((Case.status == Status.TO_READ) & has_no_result))],
            "delivered": [self._undelivered()],
        }

    def _cases(self, condition: ColumnElement[bool], reason: Any = Case.status) -> Select[Any]:
        has_come = (Case.status_at < self._ends_at) | (Case.ordered_at + 0 < self._ends_at)
        has_come |= exists().where(Scan.case_id == Case.id, Scan.scanned_at + 0 < self._ends_at)
        columns = _labelled(Case.accession, reason, Case.status_at)
        return select(Case.id.label("case_id"), *columns).where(condition, has_come)

    def _undelivered(self) -> Select[Any]:
        """Selects each case with an undelivered report, once for all its channels.

        A report that was discarded or never sent shows only on the day of its release. An amended one does not show.
        """
        later, amendment = aliased(Announcement), aliased(Signature)
        has_later = exists().where(
            later.case_id == Announcement.case_id, later.channel == Announcement.channel, later.id > Announcement.id
        )
        is_replaced = has_later.where(func.coalesce(later.delivered_at, 0) > 0)
        is_amended = exists().where(
            amendment.case_id == Signature.case_id, amendment.id > Signature.id, amendment.report_id.is_not(None)
        )
        announced = exists().where(
            Announcement.case_id == Signature.case_id, Announcement.report_id == Signature.report_id
        )
        is_discarded = Announcement.delivered_at.is_(None) & (Announcement.state == DeliveryState.DISCARDED)
        rows = union_all(
            select(Announcement.case_id, Announcement.state, Announcement.created_at).where(
                (UNDELIVERED & (Announcement.created_at < self._ends_at) & ~is_replaced)
                | (is_discarded & self.today(Announcement.created_at) & ~has_later)
            ),
            select(Signature.case_id, literal("no_channel"), Signature.signed_at).where(
                self.today(Signature.signed_at), _RELEASES, ~announced, ~is_amended
            ),
        ).subquery()
        worst = func.coalesce(
            func.max(case((rows.c.state != DeliveryState.WAITING, rows.c.state))), DeliveryState.WAITING
        )
        columns = _labelled(Case.accession, worst, func.min(rows.c.created_at))
        return select(Case.id.label("case_id"), *columns).join(rows, rows.c.case_id == Case.id).group_by(Case.id)


def _labelled(name: Any, reason: Any, since: Any) -> tuple[Any, Any, Any]:
    return name.label("name"), reason.label("reason"), since.label("since")


def _workloads(session: Session, is_of_the_day: ColumnElement[bool]) -> Iterator[pb.Workload]:
    columns = Signature.signer, Signature.case_id, Signature.step, Signature.evidence, Signature.signed_at
    signed = select(*columns).where(is_of_the_day).order_by(Signature.signed_at)
    by_signer = grouped(session.execute(signed), "signer")
    for signer, rows in sorted(by_signer.items()):
        steps = Counter(row.step for row in rows)
        yield pb.Workload(
            reviewer=signer,
            cases=len({row.case_id for row in rows}),
            slides=len({scan_id for row in rows for scan_id in row.evidence}),
            first_readings=steps[Step.SIGN],
            second_readings=steps[Step.REREAD],
            countersignatures=steps[Step.COUNTERSIGN],
            amendments=steps[Step.AMEND],
            first_signed_at=timestamp(rows[0].signed_at),
            last_signed_at=timestamp(rows[-1].signed_at),
        )
