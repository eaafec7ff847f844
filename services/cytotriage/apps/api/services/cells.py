"""CellService: an analysis's gallery, and a reader's verdicts on it."""

from cytotriage.apps.api.context import Context
from cytotriage.apps.web.paging import read_token, row_id
from cytotriage.cases.db.case_tables import Case, Status
from cytotriage.cases.review import findings
from cytotriage.common.errors import Refusal, RefusedError
from cytotriage.v1 import cells_pb2 as pb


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


def set_verdicts(ctx: Context, request: pb.SetVerdictsRequest) -> pb.SetVerdictsResponse:
    with ctx.app.database.writing() as session:
        if request.scan_id and findings.find_analysis(session, request.analysis_id)[1].id != request.scan_id:
            raise RefusedError(Refusal.NOT_FOUND, "The analysis that this verdict is for is no longer stored.")
        findings.set_verdicts(session, ctx.person, request.analysis_id, request.verdicts)
    return pb.SetVerdictsResponse()
