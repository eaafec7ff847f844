"""StainingService: staining runs and their control slides."""

from sqlalchemy import select

from cytotriage.apps.api.services import Context
from cytotriage.apps.web.paging import page_size, read_token, row_id, split_page
from cytotriage.cases.db.case_tables import Case, Scan
from cytotriage.cases.db.lab_tables import ListedSlide, Run
from cytotriage.cases.scans import lifecycle
from cytotriage.cases.scans.holds import barcode_hash
from cytotriage.cases.staining import runs
from cytotriage.cases.staining.run_sheets import read_runs
from cytotriage.cases.summaries import case_summary, control_scans, controls_of, run_summary, scan_summaries
from cytotriage.v1 import staining_pb2 as pb

_MAX_UNPLACED = 100


def list_runs(ctx: Context, request: pb.ListRunsRequest) -> pb.ListRunsResponse:
    size, before = page_size(request.page_size), read_token(request.page_token, row_id)
    newest = select(Run).order_by(Run.id.desc()).limit(size + 1)
    with ctx.app.database.querying() as session:
        rows = session.scalars(newest.where(Run.id < before[0]) if before else newest).all()
        unplaced = scan_summaries(session, control_scans(session, None)[-_MAX_UNPLACED:], with_analyses=False)
    ctx.audit_list("list_scans", [scan.id for scan in unplaced])
    page, token = split_page(rows, size, lambda run: (run.id,))
    return pb.ListRunsResponse(runs=map(run_summary, page), next_page_token=token, unplaced_controls=unplaced)


def get_run(ctx: Context, request: pb.GetRunRequest) -> pb.GetRunResponse:
    with ctx.app.database.querying() as session:
        run = runs.find_run(session, request.run_id)
        of_run = Case.id.in_(select(Scan.case_id).filter_by(run_id=run.id))
        cases, controls = session.scalars(select(Case).where(of_run)).all(), control_scans(session, run.id)
        listed = {*session.scalars(select(ListedSlide.accession).filter_by(run_id=run.id))}
        scanned = {case.accession for case in cases} | {scan.named_accession for scan in controls}
        barcodes = {scan.other_barcode_sha256 for scan in controls}
        unplaced = (
            select(Scan).filter_by(run_id=None).join(Case).where(Case.accession.in_(listed)).order_by(Case.accession)
        )
        reply = pb.GetRunResponse(
            run=run_summary(run, controls_of(session, run.id)),
            control_scans=scan_summaries(session, controls, with_analyses=False),
            cases=map(case_summary, sorted(cases, key=lambda case: case.accession)),
            awaited=sorted(each for each in listed - scanned if barcode_hash(each) not in barcodes),
            listed=sorted(listed),
            unplaced_scans=scan_summaries(session, session.scalars(unplaced).all(), with_analyses=False),
        )
    ctx.audit_list("list_cases", [case.id for case in reply.cases])
    return reply


def save_run(ctx: Context, request: pb.SaveRunRequest) -> pb.SaveRunResponse:
    listing = runs.RunList(request.reagent_lot.strip() and runs.require_name(request.reagent_lot))
    for is_control, accessions in (False, request.accessions), (True, request.controls):
        for accession in accessions:
            listing.add(lifecycle.require_accession(accession), is_control=is_control)
    name = runs.require_name(request.name)
    with ctx.app.database.writing() as session:
        (run,), notes = runs.save_runs(session, ctx.person.name, {name: listing}, {name: request.version})
    return pb.SaveRunResponse(run_id=run.id, notes=notes, version=run.version)


def correct_run(ctx: Context, request: pb.CorrectRunRequest) -> None:
    with ctx.app.database.writing() as session:
        runs.correct_run(session, ctx.person, request)


def import_runs(ctx: Context, request: pb.ImportRunsRequest) -> pb.ImportRunsResponse:
    listings, notes = read_runs(request.content, request.file_name)
    with ctx.app.database.writing() as session:
        versions = {run.name: run.version for run in runs.runs_added_to(session, listings)}
        seen = versions if request.dry_run else request.versions
        notes += runs.save_runs(session, ctx.person.name, listings, seen)[1]
        if request.dry_run:
            session.rollback()
    marks = [is_control for listing in listings.values() for is_control in listing.is_control.values()]
    return pb.ImportRunsResponse(
        runs=len(listings), slides=marks.count(False), controls=marks.count(True), notes=notes, versions=versions
    )


def place_scan(ctx: Context, request: pb.PlaceScanRequest) -> None:
    with ctx.app.database.writing() as session:
        scan = lifecycle.lock_unchanged_scan(session, request.scan_id, request.version)
        runs.place_scan(session, ctx.person, scan, request.run, request.reason, is_control=request.control)
