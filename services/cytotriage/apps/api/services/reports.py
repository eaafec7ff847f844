"""Released reports: as a message, as a PDF and as a FHIR resource."""

from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from cytotriage.apps.api.services import ApiContext, Context, is_agent
from cytotriage.apps.web.paging import page_size, read_token, row_id, split_page
from cytotriage.cases.db.case_tables import Scan, Status
from cytotriage.cases.delivery.reports import find_report, released_pdf, report_for_delivery, report_summaries
from cytotriage.cases.review import blinding
from cytotriage.cases.review.findings import find_analysis
from cytotriage.cases.review.printing import ReportPrinter
from cytotriage.cases.scans.lifecycle import require_images
from cytotriage.cases.status import find_case
from cytotriage.cases.summaries import timestamp
from cytotriage.common.errors import RefusedError, TransientError
from cytotriage.lis.fhir import Json, diagnostic_report
from cytotriage.reports.pictures import crop_jpeg
from cytotriage.runtime.sign_out_policy import laboratory_zone
from cytotriage.runtime.storage.manifest import given_mpp
from cytotriage.runtime.storage.store import StoredCopyError
from cytotriage.v1 import cases_pb2 as pb
from cytotriage.v1.reports_pb2 import ReportPicture
from cytotriage.v1.upload_pb2 import Options


class PdfFile(NamedTuple):
    name: str
    """It names no patient, since browsers keep a list of their downloads."""
    content: bytes


def printer_of(app: ApiContext, pictures: Iterable[ReportPicture] = ()) -> ReportPrinter:
    """Cuts these pictures now, and returns a printer that has them. So no lock is held while a slide is read.

    A slide that is gone or out of reach must not keep a positive from being released. Its pictures are left out.
    """
    jpegs: dict[bytes, bytes] = {}
    with suppress(TransientError):  # the store is down, and each further picture would wait for it again
        for picture in pictures:
            with suppress(RefusedError, StoredCopyError):
                jpegs[picture.SerializeToString()] = _cut_picture(app, picture)
    return ReportPrinter(app.report_profile, app.policy.time_zone, lambda at: jpegs.get(at.SerializeToString()))


def _cut_picture(app: ApiContext, at: ReportPicture) -> bytes:
    with app.database.querying() as session:
        analysis, scan = find_analysis(session, at.analysis_id)
    require_images(scan)
    mpp = given_mpp(Options.FromString(analysis.options))
    with app.slides.get(scan.id, scan.manifest_sha256 or "", mpp) as slide:
        return crop_jpeg(slide, at.x_px, at.y_px, at.plane, at.side_um)


def get_report(ctx: Context, request: pb.GetReportRequest) -> pb.GetReportResponse:
    with ctx.app.database.querying() as session:
        report, superseded_by = find_report(session, request.report_id)
        held = _why_held(session, ctx, report)
        is_reopened = not superseded_by and find_case(session, report.case_id).status != Status.SIGNED
        of_report = Scan.id.in_([scan.id for scan in report.scans])
        removed_at = session.scalar(select(func.max(Scan.images_removed_at)).where(of_report))
    ctx.audit_view("view_report", report.case_id)
    if ctx.person.is_blinded:  # before it is put in words, where no field can be cleared
        blinding.clear_hidden_fields(report)
    return pb.GetReportResponse(
        report=report,
        document=printer_of(ctx.app).document(report),
        superseded_by=superseded_by,
        reopened=is_reopened,
        images_removed_at=timestamp(removed_at),
        held=held,
    )


def list_reports(ctx: Context, request: pb.ListReportsRequest) -> pb.ListReportsResponse:
    size, (before_id,) = page_size(request.page_size), read_token(request.page_token, row_id) or (None,)
    case_id = request.case_id if request.HasField("case_id") else None
    with ctx.app.database.querying() as session:
        summaries = report_summaries(session, case_id, size + 1, before_id)
    page, token = split_page([*summaries], size, lambda signature_id: (signature_id,))
    reply = pb.ListReportsResponse(reports=[summaries[each] for each in page], next_page_token=token)
    ctx.audit_list("list_reports", {each.case_id for each in reply.reports})
    return reply


def get_pdf(ctx: Context, report_id: str, *, is_marked: bool) -> PdfFile:
    """Returns the PDF as it was released. With `is_marked`, a report that no longer stands says so on each page.

    A marked copy is made anew from the report, and so is the PDF of a report that was released without one.
    """
    found = _whole_report(ctx, report_id)
    report, warning = found.report, _warning(found)
    with ctx.app.database.querying() as session:
        content = released_pdf(session, report.id)
    if not content or (is_marked and warning):
        pictures = (picture for section in found.document.sections for picture in section.pictures)
        content = printer_of(ctx.app, pictures).pdf(report, warning)
    ctx.audit("download_report", report.case_id, None, number=report.number)
    return PdfFile(
        f"case-{report.case_id}-report-{report.number}{'-superseded' * bool(found.superseded_by)}.pdf", content
    )


def get_fhir_resource(ctx: Context, report_id: str) -> Json:
    found = _whole_report(ctx, report_id)
    with ctx.app.database.reading() as session:
        result = report_for_delivery(session, found.report, needs_order=False)
    return diagnostic_report(result, ctx.app.profile, found.superseded_by, laboratory_zone(ctx.app.policy.time_zone))


def _whole_report(ctx: Context, report_id: str) -> pb.GetReportResponse:
    if ctx.person.is_blinded:
        raise blinding.refusal("the models' results that this may hold")
    return get_report(ctx, pb.GetReportRequest(report_id=report_id if report_id.isalnum() else ""))


def _warning(found: pb.GetReportResponse) -> str:
    if found.superseded_by:
        return "Superseded. This report was amended, and no longer stands."
    return found.held or "The case has been opened again since this report was released." * found.reopened


def _why_held(session: Session, ctx: Context, report: pb.Report) -> str | None:
    """Returns why a report is held. Staff may still read it, but an agent is refused, as on every channel."""
    try:
        report_for_delivery(session, report, needs_order=False)
    except RefusedError as hold:
        if is_agent(ctx):
            raise
        return hold.message
    return None
