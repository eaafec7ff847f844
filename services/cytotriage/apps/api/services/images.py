"""ImageService: cell crops, viewer tiles and slide labels."""

from contextlib import AbstractContextManager

from cytotriage.apps.api.context import Context
from cytotriage.cases.review import findings
from cytotriage.cases.scans import lifecycle
from cytotriage.reports import pictures
from cytotriage.runtime.storage.manifest import given_mpp
from cytotriage.slides import Slide
from cytotriage.v1 import images_pb2 as pb
from cytotriage.v1.upload_pb2 import Options


def get_crop(ctx: Context, request: pb.GetCropRequest) -> pb.GetCropResponse:
    with _analysed_slide(ctx, request.analysis_id) as slide:
        jpeg = pictures.crop_jpeg(
            slide, request.x_px, request.y_px, request.plane, request.side_um or pictures.CELL_SIDE_UM
        )
    return pb.GetCropResponse(jpeg=jpeg)


def get_tile(ctx: Context, request: pb.GetTileRequest) -> pb.GetTileResponse:
    with _analysed_slide(ctx, request.analysis_id) as slide:
        jpeg = pictures.tile_jpeg(slide, request.plane, request.level, request.column, request.row)
    return pb.GetTileResponse(jpeg=jpeg)


def get_label(ctx: Context, request: pb.GetLabelRequest) -> pb.GetLabelResponse:
    with ctx.app.database.querying() as session:
        lifecycle.require_images(scan := lifecycle.get_scan(session, request.scan_id))
    ctx.audit_view("view_label", scan.case_id, scan.id)
    with ctx.app.slides.get(scan.id, scan.manifest_sha256 or "", None) as slide:
        label = slide.label()
        return pb.GetLabelResponse(jpeg=pictures.label_jpeg(slide), barcodes=label.barcodes, texts=label.texts)


def _analysed_slide(ctx: Context, analysis_id: int) -> AbstractContextManager[Slide]:
    with ctx.app.database.querying() as session:
        analysis, scan = findings.find_analysis(session, analysis_id)
    lifecycle.require_images(scan)
    ctx.audit_view("view_images", scan.case_id, scan.id)
    return ctx.app.slides.get(scan.id, scan.manifest_sha256 or "", given_mpp(Options.FromString(analysis.options)))
