"""ReadingSetService: reading sets, their readings and their reports."""

from contextlib import AbstractContextManager
from dataclasses import asdict

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from cytotriage.apps.api.services import Context
from cytotriage.apps.api.services.cells import open_slide
from cytotriage.apps.web.rpc import REQUEST_CONTEXT
from cytotriage.cases.db.reading_tables import KeySource
from cytotriage.cases.reading_sets import reading, sets, summaries
from cytotriage.cases.reading_sets.reading import ReadingView
from cytotriage.cases.reading_sets.report import VIEW_CALLS, VIEW_REPORT, load_calls
from cytotriage.cases.reading_sets.slide_lists import ListedScan, read_slide_table
from cytotriage.cases.scans import lifecycle
from cytotriage.common.errors import require
from cytotriage.reports import pictures
from cytotriage.reports.reading_set.set_report import calls_csv, report_html
from cytotriage.slides import Slide
from cytotriage.study.concordance import SetCalls, set_figures
from cytotriage.v1 import reading_sets_pb2 as pb

_MAX_ID_DIGITS = 9


def list_reading_sets(ctx: Context, request: pb.ListReadingSetsRequest) -> pb.ListReadingSetsResponse:
    with ctx.app.database.querying() as session:
        found = session.scalars(sets.visible_sets(ctx.person)).all()
        return pb.ListReadingSetsResponse(sets=[summaries.set_summary(session, ctx.person, each) for each in found])


def get_reading_set(ctx: Context, request: pb.GetReadingSetRequest) -> pb.GetReadingSetResponse:
    person, is_organiser = ctx.person, sets.is_organiser(ctx.person)
    with ctx.app.database.querying() as session:
        found = sets.find_set(session, person, request.set_id)
        reply = pb.GetReadingSetResponse(
            set=summaries.set_summary(session, person, found),
            slides=summaries.slide_summaries(session, person, found),
            possible_readers=[*sets.possible_readers(session)] if is_organiser else [],
            may_see_report=is_organiser and not person.is_blinded and sets.may_see_key(session, person, found),
        )
    if reply.slides:
        ctx.audit(VIEW_CALLS, None, None, reading_set=request.set_id)
    ctx.audit_list("list_cases", [slide.case_id for slide in reply.slides if slide.case_id])
    return reply


def create_reading_set(ctx: Context, request: pb.CreateReadingSetRequest) -> pb.CreateReadingSetResponse:
    if request.content or request.file_name:
        require(not request.slides, "Give a list of slides or a table, not both.")
        listed, notes = read_slide_table(request.content, request.file_name, with_glass=request.key == KeySource.GLASS)
    else:
        listed, notes = [ListedScan(lifecycle.require_accession(each)) for each in request.slides], []
    with ctx.app.database.writing() as session:
        made = sets.create_set(session, ctx.person.name, request.name, request.key, listed)
    return pb.CreateReadingSetResponse(set_id=made.id, notes=notes)


def invite_reader(ctx: Context, request: pb.InviteReaderRequest) -> pb.InviteReaderResponse:
    with ctx.app.database.writing() as session:
        started = sets.invite(session, ctx.person, request.set_id, request.reader, is_assisted=request.assisted)
    return pb.InviteReaderResponse(round_id=started.id)


def withdraw_reader(ctx: Context, request: pb.WithdrawReaderRequest) -> None:
    with ctx.app.database.writing() as session:
        sets.withdraw(session, ctx.person, request.round_id)


def close_reading_set(ctx: Context, request: pb.CloseReadingSetRequest) -> None:
    with ctx.app.database.writing() as session:
        sets.close_set(session, ctx.person, request.set_id)


def delete_reading_set(ctx: Context, request: pb.DeleteReadingSetRequest) -> None:
    with ctx.app.database.writing() as session:
        sets.delete_set(session, ctx.person, request.set_id, request.reason)


def get_reading(ctx: Context, request: pb.GetReadingRequest) -> pb.GetReadingResponse:
    with ctx.app.database.querying() as session:
        (view := ReadingView.find(session, ctx.person, request.reading_id)).require_visible()
        reply = pb.GetReadingResponse(
            set_id=view.reading_set.id,
            set_name=view.reading_set.name,
            round=summaries.round_summary(session, ctx.person, view.reading_set, view.round),
            slides=summaries.slide_count(session, view.reading_set),
            analysis=view.analysis_summary(),
            is_open=view.is_open,
        )
    if view.shows_key:
        known = view.slide.number, view.slide.key_call, view.reading.call, view.reading.comment
        reply.MergeFrom(pb.GetReadingResponse(number=known[0], key_call=known[1], call=known[2], comment=known[3]))
    _audit_view(ctx, view)
    return reply


def list_reading_cells(ctx: Context, request: pb.ListReadingCellsRequest) -> pb.ListReadingCellsResponse:
    with ctx.app.database.querying() as session:
        (view := ReadingView.find(session, ctx.person, request.reading_id)).require_visible()
        reply = pb.ListReadingCellsResponse(findings=view.gallery())
    _audit_view(ctx, view)
    return reply


def set_reading_verdicts(ctx: Context, request: pb.SetReadingVerdictsRequest) -> None:
    with ctx.app.database.writing() as session:
        reading.set_verdicts(session, ctx.person, request.reading_id, request.verdicts)


def finish_reading(ctx: Context, request: pb.FinishReadingRequest) -> pb.FinishReadingResponse:
    with ctx.app.database.writing() as session:
        given = request.call, request.reading_s, request.comment
        next_id = reading.finish(session, ctx.person, request.reading_id, *given)
    return pb.FinishReadingResponse(next_reading_id=next_id)


def get_reading_crop(ctx: Context, request: pb.GetReadingCropRequest) -> pb.GetReadingCropResponse:
    with _slide_of(ctx, request.reading_id) as slide:
        side_um = request.side_um or pictures.CELL_SIDE_UM
        return pb.GetReadingCropResponse(
            jpeg=pictures.crop_jpeg(slide, request.x_px, request.y_px, request.plane, side_um)
        )


def get_reading_tile(ctx: Context, request: pb.GetReadingTileRequest) -> pb.GetReadingTileResponse:
    with _slide_of(ctx, request.reading_id) as slide:
        return pb.GetReadingTileResponse(
            jpeg=pictures.tile_jpeg(slide, request.plane, request.level, request.column, request.row)
        )


def _slide_of(ctx: Context, reading_id: str) -> AbstractContextManager[Slide]:
    with ctx.app.database.querying() as session:
        (view := ReadingView.find(session, ctx.person, reading_id)).require_visible()
    _audit_view(ctx, view)
    return open_slide(ctx, view.analysis, view.scan)


def _audit_view(ctx: Context, view: ReadingView) -> None:
    ctx.audit_view("view_in_reading_set", view.scan.case_id, view.scan.id)


def get_reading_set_report(ctx: Context, request: pb.GetReadingSetReportRequest) -> pb.GetReadingSetReportResponse:
    return pb.GetReadingSetReportResponse(**asdict(set_figures(_calls_of(ctx, request.set_id))))


def _calls_of(ctx: Context, set_id: int) -> SetCalls:
    with ctx.app.database.reading() as session:
        calls = load_calls(session, ctx.person, set_id)
    ctx.audit(VIEW_REPORT, None, None, reading_set=set_id)
    return calls


async def report_page(request: Request) -> Response:
    ctx = REQUEST_CONTEXT.get()
    page = await run_in_threadpool(lambda: report_html(_calls_of(ctx, _set_id(request))))
    policy = "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'"  # the page carries its own style
    return HTMLResponse(page, headers={"Content-Security-Policy": policy})


async def calls_file(request: Request) -> Response:
    text = await run_in_threadpool(_calls_text, REQUEST_CONTEXT.get(), _set_id(request))
    headers = {"Content-Disposition": f'attachment; filename="reading-set-{_set_id(request)}.csv"'}
    return Response(text, media_type="text/csv", headers=headers)


def _calls_text(ctx: Context, set_id: int) -> str:
    calls, slides = _calls_of(ctx, set_id), get_reading_set(ctx, pb.GetReadingSetRequest(set_id=set_id)).slides
    return calls_csv(calls, {slide.number: slide.accession for slide in slides})


def _set_id(request: Request) -> int:
    text: str = request.path_params["set_id"]
    return int(text) if text.isdecimal() and len(text) <= _MAX_ID_DIGITS else 0
