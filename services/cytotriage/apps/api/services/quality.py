"""QualityService: the quality report."""

from cytotriage.apps.api.context import Context
from cytotriage.apps.web.paging import page_size
from cytotriage.cases.quality.report import quality_message, quality_report
from cytotriage.study.programme.period import choose_period
from cytotriage.v1 import quality_pb2 as pb


def get_quality(ctx: Context, request: pb.GetQualityRequest) -> pb.GetQualityResponse:
    weeks = request.weeks if request.HasField("weeks") else None
    period = choose_period(weeks, request.since, request.until, request.time_zone)
    report = quality_report(ctx.app.database, period, page_size(request.max_discordant))
    ctx.audit_view("view_quality")
    # Audited as a view of the worklist, so that a later signature on one of these cases does not count as blinded.
    ctx.audit_list("list_cases", [case.case_id for case in report.discordant])
    return pb.GetQualityResponse(report=quality_message(report))
