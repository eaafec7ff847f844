"""Serves a report as a FHIR R4 DiagnosticReport, to whoever may call GetReport."""

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from cytotriage.apps.api.context import Call
from cytotriage.apps.api.services.cases import get_report
from cytotriage.apps.web.rpc import CURRENT_CALL
from cytotriage.cases.orders.addressing import addressed
from cytotriage.lis.fhir import Json, diagnostic_report
from cytotriage.runtime.sign_out_policy import laboratory_zone
from cytotriage.v1.cases_pb2 import GetReportRequest


async def read_diagnostic_report(request: Request) -> Response:
    resource = await run_in_threadpool(_resource, CURRENT_CALL.get(), request.path_params["report_id"])
    return JSONResponse(resource, media_type="application/fhir+json")


def _resource(call: Call, report_id: str) -> Json:
    call.require_unblinded("the models' results that this may hold")
    found = get_report(call, GetReportRequest(report_id=report_id if report_id.isalnum() else ""))
    with call.lab.database.reading() as session:
        result = addressed(session, found.report, needs_order=False)
    return diagnostic_report(result, call.lab.profile, found.superseded_by, laboratory_zone(call.lab.policy.time_zone))
