"""CellService and ImageService: an analysis's gallery, the verdicts on it, and its crops, tiles and label."""

from contextlib import AbstractContextManager

from cytotriage.apps.api.services import Context
from cytotriage.apps.web.paging import read_token, row_id
from cytotriage.cases.db.case_tables import Analysis, Case, Scan, Status
from cytotriage.cases.review import findings
from cytotriage.cases.scans import lifecycle
from cytotriage.common.errors import Refusal, RefusedError
from cytotriage.reports import pictures
from cytotriage.runtime.storage.manifest import given_mpp
from cytotriage.slides import Slide
from cytotriage.v1 import cells_pb2 as pb
from cytotriage.v1 import images_pb2
from cytotriage.v1.upload_pb2 import Options


def list_cells(ctx: Context, request: pb.ListCellsRequest) -> pb.ListCellsResponse:
    (start,) = read_token(request.page_token, row_id) or (0,)
    with ctx.app.database.querying() as session:
        analysis, scan = findings.find_analysis(session, request.analysis_id)
        case = session.get(Case, scan.case_id) if scan.case_id else None
        is_independent = ctx.person.is_blinded or (case is not None and case.status == Status.TO_REREAD)
        gallery = findings.gallery(session, analysis, ctx.person, with_others=not is_independent)
    ctx.audit_view("view_cells", scan.case_id, scan.id)
    end = start + (request.page_size or len(gallery))
    return pb.ListCellsResponse(findings=gallery[start:end], next_page_token=str(end) if end < len(gallery) else "")


def set_verdicts(ctx: Context, request: pb.SetVerdictsRequest) -> None:
    with ctx.app.database.writing() as session:
        if request.scan_id and findings.find_analysis(session, request.analysis_id)[1].id != request.scan_id:
            raise RefusedError(Refusal.NOT_FOUND, "The analysis that this verdict is for is no longer stored.")
        findings.set_verdicts(session, ctx.person, request.analysis_id, request.verdicts)


def get_crop(ctx: Context, request: images_pb2.GetCropRequest) -> images_pb2.GetCropResponse:
    with _analysed_slide(ctx, request.analysis_id) as slide:
        jpeg = pictures.crop_jpeg(
            slide, request.x_px, request.y_px, request.plane, request.side_um or pictures.CELL_SIDE_UM
        )
    return images_pb2.GetCropResponse(jpeg=jpeg)


def get_tile(ctx: Context, request: images_pb2.GetTileRequest) -> images_pb2.GetTileResponse:
    with _analysed_slide(ctx, request.analysis_id) as slide:
        jpeg = pictures.tile_jpeg(slide, request.plane, request.level, request.column, request.row)
    return images_pb2.GetTileResponse(jpeg=jpeg)


def get_label(ctx: Context, request: images_pb2.GetLabelRequest) -> images_pb2.GetLabelResponse:
    with ctx.app.database.querying() as session:
        lifecycle.require_images(scan := lifecycle.get_scan(session, request.scan_id))
    ctx.audit_view("view_label", scan.case_id, scan.id)
    with ctx.app.slides.get(scan.id, scan.manifest_sha256 or "", None) as slide:
        label = slide.label()
        return images_pb2.GetLabelResponse(jpeg=pictures.label_jpeg(slide), barcodes=label.barcodes, texts=label.texts)


def _analysed_slide(ctx: Context, analysis_id: int) -> AbstractContextManager[Slide]:
    with ctx.app.database.querying() as session:
        analysis, scan = findings.find_analysis(session, analysis_id)
    lifecycle.require_images(scan)
    ctx.audit_view("view_images", scan.case_id, scan.id)
    return open_slide(ctx, analysis, scan)


def open_slide(ctx: Context, analysis: Analysis, scan: Scan) -> AbstractContextManager[Slide]:
    """Opens a scan's slide with the pixel size that its analysis used."""
    return ctx.app.slides.get(scan.id, scan.manifest_sha256 or "", given_mpp(Options.FromString(analysis.options)))
