"""LaboratoryService and QualityService: the tally, undelivered results, order problems and the quality report."""

import time

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from cytotriage.apps.api.services import Context
from cytotriage.apps.web.paging import page_size
from cytotriage.cases.db.case_tables import Case
from cytotriage.cases.db.database import DAY_S
from cytotriage.cases.db.lab_tables import LabOrder, OrderState, Receipt
from cytotriage.cases.db.review_tables import Announcement, DeliveryState
from cytotriage.cases.delivery import outbox
from cytotriage.cases.orders import lis_orders
from cytotriage.cases.quality.report import quality_message, quality_report
from cytotriage.cases.quality.tally import daily_tally
from cytotriage.cases.summaries import timestamp
from cytotriage.lis.contents import control_id
from cytotriage.lis.orders import patient_in_words
from cytotriage.runtime.lis_settings import HL7
from cytotriage.study.programme.period import choose_period
from cytotriage.v1 import laboratory_pb2 as pb
from cytotriage.v1 import quality_pb2
from cytotriage.v1.cases_pb2 import ReportReleased

_MAX_PROBLEMS = 100


def get_tally(ctx: Context, request: pb.GetTallyRequest) -> pb.GetTallyResponse:
    with ctx.app.database.querying() as session:
        tally = daily_tally(session, request.day, ctx.app.policy.time_zone, page_size(request.max_cases))
    ctx.audit_list("view_tally", [tally.day])
    return pb.GetTallyResponse(tally=tally)


def list_deliveries(ctx: Context, request: pb.ListDeliveriesRequest) -> pb.ListDeliveriesResponse:
    reply, switched_on = pb.ListDeliveriesResponse(), ctx.app.policy.channels
    columns = Announcement, Case.accession, outbox.can_resend(switched_on)
    query = select(*columns).join(Case, Case.id == Announcement.case_id)
    if request.HasField("case_id"):
        query = query.where(Announcement.case_id == request.case_id).order_by(Announcement.id)
    else:
        query = query.where(outbox.UNDELIVERED).order_by(Announcement.state == DeliveryState.WAITING, Announcement.id)
        backlogs = dict.fromkeys(switched_on, outbox.DeliveryBacklog()) | outbox.backlogs(ctx.app.database)
        for name, backlog in backlogs.items():
            reply.channels.add(
                name=name, switched_on=name in switched_on, undelivered=backlog.size, stopped=backlog.stopped
            )
    with ctx.app.database.querying() as session:
        rows = session.execute(query.limit(page_size(request.max_deliveries)))
        reply.deliveries.extend(_delivery(*row) for row in rows)
    if not request.HasField("case_id"):
        ctx.audit_list("list_deliveries", [each.case_id for each in reply.deliveries])
    return reply


def resend_deliveries(ctx: Context, request: pb.ResendDeliveriesRequest) -> pb.ResendDeliveriesResponse:
    with ctx.app.database.writing() as session:
        count = outbox.resend(session, ctx.person.name, ctx.app.policy.channels, request.id, request.channel)
    return pb.ResendDeliveriesResponse(count=count)


def discard_deliveries(ctx: Context, request: pb.DiscardDeliveriesRequest) -> pb.DiscardDeliveriesResponse:
    channels = ctx.app.policy.channels
    with ctx.app.database.writing() as session:
        count = outbox.discard(session, ctx.person.name, channels, request.id, request.channel, request.reason)
    return pb.DiscardDeliveriesResponse(count=count)


def list_order_problems(ctx: Context, request: pb.ListOrderProblemsRequest) -> pb.ListOrderProblemsResponse:
    disputed = select(Case).where(Case.id.in_(select(LabOrder.case_id).filter_by(state=OrderState.DISPUTED)))
    refused = select(Receipt).where(Receipt.refused_at > time.time() - 7 * DAY_S).order_by(Receipt.refused_at.desc())
    last_order = select(LabOrder.received_at).where(LabOrder.id == select(func.max(LabOrder.id)).scalar_subquery())
    with ctx.app.database.querying() as session:
        cases = session.scalars(disputed.order_by(Case.id).limit(_MAX_PROBLEMS)).all()
        reply = pb.ListOrderProblemsResponse(
            disputes=[_dispute(session, case) for case in cases],
            refused=[
                pb.RefusedOrder(control_id=each.control_id, problem=each.problem, refused_at=timestamp(each.refused_at))
                for each in session.scalars(refused.limit(_MAX_PROBLEMS))
            ],
            last_order_at=timestamp(session.scalar(last_order)),
        )
    ctx.audit_list("view_patients", [each.case_id for each in reply.disputes])
    return reply


def choose_patient(ctx: Context, request: pb.ChoosePatientRequest) -> None:
    with ctx.app.database.writing() as session:
        lis_orders.choose_patient(session, ctx.person.name, request.order_id, request.reason)


def _delivery(row: Announcement, accession: str, can_resend: bool) -> pb.Delivery:
    return pb.Delivery(
        id=row.id,
        channel=row.channel,
        case_id=row.case_id,
        accession=accession,
        report_number=ReportReleased.FromString(row.message).number,
        state="delivered" if row.delivered_at else row.state,
        attempts=row.attempts,
        problem=row.last_error,
        remark=row.remark,
        control_id=control_id(row.report_id) if row.channel == HL7 else None,
        released_at=timestamp(row.created_at),
        delivered_at=timestamp(row.delivered_at),
        can_resend=can_resend,
    )


def _dispute(session: Session, case: Case) -> pb.DisputedCase:
    sent = select(Announcement.delivered_at).filter_by(case_id=case.id, channel=HL7)
    orders = (
        pb.PatientOrder(
            id=each.id,
            patient=patient_in_words(lis_orders.echoed_fields(each)),
            placer_number=each.placer_number,
            state=each.state,
            received_at=timestamp(each.received_at),
        )
        for each in lis_orders.orders_of(session, case.id)
    )
    return pb.DisputedCase(
        case_id=case.id, accession=case.accession, orders=orders, delivered=any(session.scalars(sent))
    )


def get_quality(ctx: Context, request: quality_pb2.GetQualityRequest) -> quality_pb2.GetQualityResponse:
    weeks = request.weeks if request.HasField("weeks") else None
    period = choose_period(weeks, request.since, request.until, request.time_zone)
    report = quality_report(ctx.app.database, period, page_size(request.max_discordant))
    ctx.audit_view("view_quality")
    # Audited as a view of the worklist, so that a later signature on one of these cases does not count as blinded.
    ctx.audit_list("list_cases", [case.case_id for case in report.discordant])
    return quality_pb2.GetQualityResponse(report=quality_message(report))
