"""The API's routes: the handler of each RPC method, and the plain HTTP routes."""

from collections.abc import AsyncIterator
from functools import partial
from importlib.resources import files
from urllib.parse import unquote

from connectrpc.code import Code
from connectrpc.errors import ConnectError
from google.protobuf.json_format import ParseDict, ParseError
from google.protobuf.message_factory import GetMessageClass
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, JSONResponse, Response, StreamingResponse
from starlette.staticfiles import StaticFiles

from cytotriage.apps.api.services import (
    access,
    cases,
    cells,
    laboratory,
    reading_sets,
    reports,
    scans,
    staining,
    uploads,
)
from cytotriage.apps.api.services.scans import MAX_SLIDE_BYTES, TOO_LARGE
from cytotriage.apps.web import sign_in
from cytotriage.apps.web.application import HttpRoute
from cytotriage.apps.web.rpc import REQUEST_CONTEXT, Handler, bind_methods
from cytotriage.cases import audit
from cytotriage.reports.proto_json import json_fields
from cytotriage.v1.scans_pb2 import SubmitSlideRequest

# A new method of proto/ needs a line here. Its roles are in proto/, and are checked before its handler runs.
_HANDLERS: dict[str, Handler] = {
    "CaseService.ListCases": cases.list_cases,
    "CaseService.ListChanges": cases.list_changes,
    "CaseService.GetCase": cases.get_case,
    "CaseService.ClaimCase": cases.claim_case,
    "CaseService.ClaimNextCase": cases.claim_next_case,
    "CaseService.ReleaseCase": cases.release_case,
    "CaseService.SignCase": cases.sign_case,
    "CaseService.SetSlideExpected": cases.set_slide_expected,
    "CaseService.GetReport": reports.get_report,
    "CaseService.ListReports": reports.list_reports,
    "CaseService.ImportCases": cases.import_cases,
    "CaseService.RemoveCases": cases.remove_cases,
    "ScanService.SubmitSlide": scans.submit_slide,
    "ScanService.GetProgress": scans.get_progress,
    "ScanService.ListScans": scans.list_scans,
    "ScanService.GetScan": scans.get_scan,
    "ScanService.GetResult": scans.get_result,
    "ScanService.AssignScan": scans.assign_scan,
    "ScanService.DismissScan": scans.dismiss_scan,
    "ScanService.RetryScan": scans.retry_scan,
    "CellService.ListCells": cells.list_cells,
    "CellService.SetVerdicts": cells.set_verdicts,
    "ImageService.GetCrop": cells.get_crop,
    "ImageService.GetTile": cells.get_tile,
    "ImageService.GetLabel": cells.get_label,
    "StainingService.ListRuns": staining.list_runs,
    "StainingService.GetRun": staining.get_run,
    "StainingService.SaveRun": staining.save_run,
    "StainingService.ImportRuns": staining.import_runs,
    "StainingService.CorrectRun": staining.correct_run,
    "StainingService.PlaceScan": staining.place_scan,
    "ReadingSetService.ListReadingSets": reading_sets.list_reading_sets,
    "ReadingSetService.GetReadingSet": reading_sets.get_reading_set,
    "ReadingSetService.CreateReadingSet": reading_sets.create_reading_set,
    "ReadingSetService.InviteReader": reading_sets.invite_reader,
    "ReadingSetService.WithdrawReader": reading_sets.withdraw_reader,
    "ReadingSetService.CloseReadingSet": reading_sets.close_reading_set,
    "ReadingSetService.DeleteReadingSet": reading_sets.delete_reading_set,
    "ReadingSetService.GetReadingSetReport": reading_sets.get_reading_set_report,
    "ReadingSetService.GetReading": reading_sets.get_reading,
    "ReadingSetService.ListReadingCells": reading_sets.list_reading_cells,
    "ReadingSetService.SetReadingVerdicts": reading_sets.set_reading_verdicts,
    "ReadingSetService.FinishReading": reading_sets.finish_reading,
    "ReadingSetService.GetReadingCrop": reading_sets.get_reading_crop,
    "ReadingSetService.GetReadingTile": reading_sets.get_reading_tile,
    "QualityService.GetQuality": laboratory.get_quality,
    "LaboratoryService.GetTally": laboratory.get_tally,
    "LaboratoryService.ListDeliveries": laboratory.list_deliveries,
    "LaboratoryService.ResendDeliveries": laboratory.resend_deliveries,
    "LaboratoryService.DiscardDeliveries": laboratory.discard_deliveries,
    "LaboratoryService.ListOrderProblems": laboratory.list_order_problems,
    "LaboratoryService.ChoosePatient": laboratory.choose_patient,
    "AccessService.GetSession": access.get_session,
    "AccessService.SetBlinded": access.set_blinded,
    "AccessService.SetPassword": access.set_password,
    "AccessService.ListUsers": access.list_users,
    "AccessService.SetUser": access.set_user,
    "AccessService.CreateToken": access.create_token,
    "AccessService.RevokeToken": access.revoke_token,
    "AccessService.CreateSignInLink": access.create_sign_in_link,
    "AccessService.ListAuditEvents": access.list_audit_events,
}
METHODS = bind_methods(_HANDLERS)


_STATIC = StaticFiles(directory=str(files("cytotriage.apps.api.dashboard") / "static"))


async def _asset(request: Request) -> Response:
    response = await _STATIC.get_response(request.path_params.get("name", "index.html"), request.scope)
    response.headers["Cache-Control"] = "no-cache"
    return response


async def _description(request: Request) -> Response:
    return FileResponse(str(files("cytotriage.v1") / "openapi.json"))


async def _image(method_name: str, request: Request) -> Response:
    method = METHODS[method_name]
    try:
        fields = {**request.query_params, **request.path_params}
        message = ParseDict(fields, GetMessageClass(method.descriptor.input_type)())
    except ParseError as error:
        raise ConnectError(Code.INVALID_ARGUMENT, str(error)) from None
    # Long enough to preload the next case. A picture holds no name, unlike a label, which is never cached.
    headers = {"Cache-Control": "private, max-age=900", "Vary": "Cookie, Authorization"}
    return Response((await method.invoke(message)).jpeg, media_type="image/jpeg", headers=headers)


async def _slide(request: Request) -> Response:
    if int(request.headers.get("Content-Length", 0)) > MAX_SLIDE_BYTES:
        raise ConnectError(Code.INVALID_ARGUMENT, TOO_LARGE)

    async def parts() -> AsyncIterator[SubmitSlideRequest]:
        name, accession = (unquote(request.headers.get(header, "")) for header in ("X-File-Name", "X-Accession"))
        yield SubmitSlideRequest(file_name=name, accession=accession)
        try:
            async for chunk in request.stream():
                yield SubmitSlideRequest(chunk=chunk)
        except ClientDisconnect:
            raise ConnectError(Code.CANCELED, "The upload was cut off. Send the slide again.") from None

    return JSONResponse(json_fields(await METHODS["SubmitSlide"].invoke(parts())))


async def _audit_csv(request: Request) -> Response:
    ctx = REQUEST_CONTEXT.get()
    await run_in_threadpool(ctx.audit, "export_audit", None, None)
    headers = {"Content-Disposition": 'attachment; filename="cytotriage-audit.csv"'}
    return StreamingResponse(audit.export(ctx.app.database), media_type="text/csv", headers=headers)


async def _fhir_report(request: Request) -> Response:
    ctx, report_id = REQUEST_CONTEXT.get(), request.path_params["report_id"]
    resource = await run_in_threadpool(reports.get_fhir_resource, ctx, report_id)
    return JSONResponse(resource, media_type="application/fhir+json")


async def _pdf_report(request: Request) -> Response:
    get_pdf = partial(reports.get_pdf, is_marked="marked" in request.query_params)
    name, content = await run_in_threadpool(get_pdf, REQUEST_CONTEXT.get(), request.path_params["report_id"])
    headers = {"Content-Disposition": f'inline; filename="{name}"'}
    return Response(content, media_type="application/pdf", headers=headers)


HTTP_ROUTES = (
    HttpRoute("GET", "/", "GetSession", _asset),
    HttpRoute("GET", "/static/{name:path}", "GetSession", _asset),
    HttpRoute("GET", "/openapi.json", "GetSession", _description),
    HttpRoute("GET", "/images/{analysis_id}/crop.jpg", "GetCrop", partial(_image, "GetCrop")),
    HttpRoute("GET", "/images/{analysis_id}/{plane}/{level}/{column}_{row}.jpg", "GetTile", partial(_image, "GetTile")),
    HttpRoute("GET", "/readings/{reading_id}/crop.jpg", "GetReadingCrop", partial(_image, "GetReadingCrop")),
    HttpRoute(
        "GET",
        "/readings/{reading_id}/{plane}/{level}/{column}_{row}.jpg",
        "GetReadingTile",
        partial(_image, "GetReadingTile"),
    ),
    HttpRoute("GET", "/reading-sets/{set_id}/report.html", "GetReadingSetReport", reading_sets.report_page),
    HttpRoute("GET", "/reading-sets/{set_id}/calls.csv", "GetReadingSetReport", reading_sets.calls_file),
    HttpRoute("GET", "/reports/{report_id}.pdf", "GetReport", _pdf_report),
    HttpRoute("GET", "/fhir/DiagnosticReport/{report_id}", "GetReport", _fhir_report),
    HttpRoute("PUT", "/slides", "SubmitSlide", _slide),
    HttpRoute("POST", "/uploads/{scan_id}/{index}", "SubmitSlide", uploads.start_file),
    HttpRoute("PUT", "/uploads/{scan_id}/{index}", "SubmitSlide", uploads.continue_file),
    HttpRoute("PUT", "/uploads/{scan_id}", "SubmitSlide", uploads.finish_scan),
    HttpRoute("POST", "/uploads/heartbeats", "SubmitSlide", uploads.receive_heartbeat),
    HttpRoute("GET", "/audit.csv", "ListAuditEvents", _audit_csv),
    HttpRoute("POST", "/sign-out", "GetSession", sign_in.sign_out),
)
