"""ScanService: uploading scans, listing them, and assigning, dismissing or retrying one."""

import re
import secrets
from collections.abc import AsyncIterator
from pathlib import Path, PureWindowsPath

import anyio
from google.protobuf.json_format import ParseDict
from starlette.concurrency import run_in_threadpool

from cytotriage.apps.api.services import Context
from cytotriage.apps.web.paging import page_size, read_token, split_page
from cytotriage.cases import audit
from cytotriage.cases.review import findings, worklist
from cytotriage.cases.scans import lifecycle
from cytotriage.cases.status import control_statuses, later_reasons
from cytotriage.cases.summaries import scan_summaries
from cytotriage.common.errors import Refusal, RefusedError, TransientError
from cytotriage.common.phrases import printable
from cytotriage.slides.limits import MAX_MPP, MIN_MPP
from cytotriage.v1 import scans_pb2 as pb
from cytotriage.v1.result_pb2 import SlideResult

MAX_SLIDE_BYTES = 50 * 10**9
TOO_LARGE = f"The file is too large. A slide may have at most {MAX_SLIDE_BYTES // 10**9} GB."
_MAX_NAME_LENGTH = 255


async def submit_slide(ctx: Context, requests: AsyncIterator[pb.SubmitSlideRequest]) -> pb.SubmitSlideResponse:
    part = first = await anext(requests, pb.SubmitSlideRequest())
    name = PureWindowsPath(first.file_name).name  # it splits on either kind of slash
    if not 0 < len(name) <= _MAX_NAME_LENGTH:
        raise RefusedError(Refusal.BAD_INPUT, f"Give the file's name, in up to {_MAX_NAME_LENGTH} characters.")
    accession = first.accession.strip() and lifecycle.require_accession(first.accession)
    suffix = re.search(r"(\.\w{1,9})?$", name, re.ASCII)
    path = ctx.app.spool / f"{secrets.token_hex(16)}{suffix[0] if suffix else ''}"
    try:
        async with await anyio.open_file(path, "wb") as file:
            size_bytes = 0
            while part is not None:
                if (size_bytes := size_bytes + await file.write(part.chunk)) > MAX_SLIDE_BYTES:
                    raise RefusedError(Refusal.TOO_LARGE, TOO_LARGE)
                part = await anext(requests, None)  # type: ignore[arg-type]
        return await run_in_threadpool(_store, ctx, path, name, accession)
    except RefusedError as error:
        raise RefusedError(error.reason, f"{printable(name)}: {error}") from None
    except OSError as error:
        raise TransientError(f"The server cannot store the slide ({error.strerror}).") from None
    finally:
        path.unlink(missing_ok=True)


def _store(ctx: Context, path: Path, name: str, accession: str) -> pb.SubmitSlideResponse:
    scan_id = ctx.app.submit(path, name, accession)
    with ctx.app.database.writing() as session:
        scan = lifecycle.get_scan(session, lifecycle.get_scan(session, scan_id).duplicate_of or scan_id)
        audit.record(session, ctx.person.name, "submit_slide", scan.case_id, scan.id)
    return pb.SubmitSlideResponse(scan_id=scan.id, duplicate=scan.id != scan_id or None)


def get_progress(ctx: Context, request: pb.GetProgressRequest) -> pb.GetProgressResponse:
    with ctx.app.database.querying() as session:
        (scan,) = scan_summaries(session, [lifecycle.get_scan(session, request.scan_id)], with_analyses=False)
    return pb.GetProgressResponse(
        state=scan.state, progress=scan.progress, error=scan.error if scan.HasField("error") else None
    )


def list_scans(ctx: Context, request: pb.ListScansRequest) -> pb.ListScansResponse:
    size, after = page_size(request.page_size), read_token(request.page_token, float, str)
    with ctx.app.database.querying() as session:
        rows = worklist.list_scans(session, request.queue, size + 1, after)
        page, token = split_page(rows, size, lambda scan: (scan.received_at, scan.id))
        summaries = scan_summaries(session, page, with_analyses=False)
    ctx.audit_list("list_scans", [scan.id for scan in page])
    return pb.ListScansResponse(scans=summaries, next_page_token=token)


def get_scan(ctx: Context, request: pb.GetScanRequest) -> pb.GetScanResponse:
    with ctx.app.database.querying() as session:
        (summary,) = scan_summaries(session, [scan := lifecycle.get_scan(session, request.scan_id)], with_analyses=True)
    ctx.audit_view("view_scan", scan.case_id, scan.id)
    return pb.GetScanResponse(scan=summary)


def get_result(ctx: Context, request: pb.GetResultRequest) -> pb.GetResultResponse:
    with ctx.app.database.querying() as session:
        analysis, scan = findings.find_analysis(session, request.analysis_id)
        added = later_reasons(scan, control_statuses(session, [scan]).get(scan.id))
        result = ParseDict(analysis.stored_result.with_reasons(added).to_json(), SlideResult(file=printable(scan.file)))
    ctx.audit_view("view_result", scan.case_id, scan.id)
    return pb.GetResultResponse(result=result)


def assign_scan(ctx: Context, request: pb.AssignScanRequest) -> pb.AssignScanResponse:
    with ctx.app.database.writing() as session:
        scan = lifecycle.lock_unchanged_scan(session, request.scan_id, request.version)
        lifecycle.assign(
            session, ctx.person.name, scan, request.accession, request.reason, is_new_case=request.new_case
        )
    return pb.AssignScanResponse(case_id=scan.case_id)


def dismiss_scan(ctx: Context, request: pb.DismissScanRequest) -> None:
    with ctx.app.database.writing() as session:
        scan = lifecycle.lock_unchanged_scan(session, request.scan_id, request.version)
        lifecycle.dismiss(session, ctx.person.name, scan, request.reason)


def retry_scan(ctx: Context, request: pb.RetryScanRequest) -> None:
    if request.HasField("mpp") and not MIN_MPP <= request.mpp <= MAX_MPP:
        raise RefusedError(Refusal.BAD_INPUT, f"The pixel size must be from {MIN_MPP:g} to {MAX_MPP:g} µm.")
    changes = {field.name: value for field, value in request.ListFields() if field.name != "scan_id"}
    with ctx.app.database.writing() as session:
        lifecycle.analyse_again(
            session, ctx.person.name, lifecycle.get_scan(session, request.scan_id, for_changing=True), changes
        )
