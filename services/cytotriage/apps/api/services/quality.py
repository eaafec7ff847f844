"""QualityService."""

from cytotriage.apps.api.context import Call
from cytotriage.apps.web.paging import page_size
from cytotriage.cases.quality.report import quality_message, quality_report
from cytotriage.study.programme.period import choose_period
from cytotriage.v1 import quality_pb2 as pb


def get_quality(call: Call, request: pb.GetQualityRequest) -> pb.GetQualityResponse:
    call.require_unblinded("the machine's calls")
    weeks = request.weeks if request.HasField("weeks") else None
    period = choose_period(weeks, request.since, request.until, request.time_zone)
    report = quality_report(call.lab.database, period, page_size(request.max_discordant))
    call.audit_view("view_quality")
    # Under the worklist's name, so that a later signature on one of these does not pass for blinded.
    call.audit_list("list_cases", [case.case_id for case in report.discordant])
    return pb.GetQualityResponse(report=quality_message(report))
