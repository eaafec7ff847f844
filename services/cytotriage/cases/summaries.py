"""Turns cases, scans, staining runs and signatures into the API's messages."""

import time
from collections import defaultdict
from collections.abc import Iterable, Sequence

from google.protobuf.json_format import ParseDict
from google.protobuf.timestamp_pb2 import Timestamp
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from cytotriage.cases.db.case_tables import (
    ERASED,
    UNFINISHED,
    UNLISTED,
    Analysis,
    Case,
    Dispute,
    Scan,
    ScanState,
    Status,
    Task,
    TaskState,
)
from cytotriage.cases.db.database import grouped, has_passed
from cytotriage.cases.db.lab_tables import Run
from cytotriage.cases.db.review_tables import Signature
from cytotriage.cases.status import control_statuses, later_reasons
from cytotriage.common.calls import Call, slide_call
from cytotriage.common.phrases import printable
from cytotriage.detection.result import Cell, Reason
from cytotriage.detection.staining import ControlStatus
from cytotriage.reports.slide.wording import explain
from cytotriage.v1 import cases_pb2
from cytotriage.v1.cells_pb2 import Finding
from cytotriage.v1.result_pb2 import Error
from cytotriage.v1.scans_pb2 import AnalysisSummary, ControlSummary, Fault, RunSummary, ScanSummary

CLAIM_S = 300
_SUMMARISED = "call", "ds_cells", "borderline", "qc", "model", "slide", "mpp"
_CELLS_SHOWN = 6


def timestamp(seconds: float | None) -> Timestamp | None:
    if seconds is None:
        return None
    whole, milliseconds = divmod(round(1000 * seconds), 1000)
    return Timestamp(seconds=whole, nanos=milliseconds * 1_000_000)


def claimant(case: Case) -> str | None:
    return None if has_passed(case.claimed_until, time.time(), CLAIM_S) else case.claimed_by


def case_summary(case: Case) -> cases_pb2.CaseSummary:
    return cases_pb2.CaseSummary(
        id=case.id,
        accession=case.accession,
        status=case.status,
        hpv_genotypes=case.hpv_genotypes,
        urgent=case.is_urgent,
        machine_call=case.machine_call,
        ds_cells=case.ds_cells,
        signed_call=case.signed_call,
        action=case.action,
        claimed_by=claimant(case),
        since=timestamp(case.status_at),
        methylation_call=case.methylation_call,
        methylation_simulated=case.is_methylation_simulated,
        methylation_only=case.is_methylation_only,
        no_slide_reason=case.no_slide_reason if case.is_methylation_only else None,
    )


def signature_summary(signature: Signature) -> cases_pb2.Signature:
    same = ("signer", "step", "action", "comment", "amendment_reason", "report_id")
    return cases_pb2.Signature(
        call=signature.reported_call,
        blinded=signature.is_blinded,
        methylation_only=signature.is_methylation_only,
        signed_at=timestamp(signature.signed_at),
        **{name: getattr(signature, name) for name in same},
    )


def related_rows(
    session: Session, scans: Sequence[Scan]
) -> tuple[dict[int, Case], dict[int, Run], dict[str, list[str]]]:
    """Returns the scans' cases and runs by id, and each scan's disputed accessions. It skips needless queries."""
    case_ids, run_ids = {scan.case_id for scan in scans} - {None}, {scan.run_id for scan in scans} - {None}
    cases = session.scalars(select(Case).where(Case.id.in_(case_ids))) if case_ids else ()
    runs = session.scalars(select(Run).where(Run.id.in_(run_ids))) if run_ids else ()
    disputes = defaultdict(list)
    if held := [scan.id for scan in scans if scan.held]:
        for dispute in session.scalars(select(Dispute).where(Dispute.scan_id.in_(held)).order_by(Dispute.accession)):
            disputes[dispute.scan_id].append(dispute.accession)
    return {case.id: case for case in cases}, {run.id: run for run in runs}, disputes


def scan_summaries(session: Session, scans: Sequence[Scan], *, with_analyses: bool) -> list[ScanSummary]:
    ids = [scan.id for scan in scans]
    cases, runs, disputes = related_rows(session, scans)
    finished = select(Analysis).where(Analysis.scan_id.in_(ids), Analysis.call.is_not(None)).order_by(Analysis.id)
    analyses = grouped(session.scalars(finished) if with_analyses else (), "scan_id")
    started = {scan.id for scan in scans if scan.state not in (ScanState.REFUSED, *UNLISTED)}
    if refused := [scan.id for scan in scans if scan.state == ScanState.REFUSED]:  # some were refused before analysis
        started.update(session.scalars(select(Analysis.scan_id).where(Analysis.scan_id.in_(refused))))
    run_summaries = {
        run.id: run_summary(run, controls_of(session, run.id) if with_analyses else ()) for run in runs.values()
    }
    controls, summaries = control_statuses(session, scans) if with_analyses else {}, []
    for scan in scans:
        case, run = cases.get(scan.case_id or 0), run_summaries.get(scan.run_id or 0)
        finished_analyses, control = analyses[scan.id], controls.get(scan.id)
        not_ordered = case.status if case and case.status == Status.NOT_ORDERED else None
        summaries.append(
            ScanSummary(
                id=scan.id,
                file=printable(scan.file),
                scanner=scan.scanner,
                state=scan.state,
                progress=progress(session, scan),
                error=Error(reason=scan.error_reason, message=scan.error_message) if scan.error_reason else None,
                case_id=scan.case_id,
                accession=case.accession if case else None,
                unmatched=not_ordered if case or scan.is_dismissed else scan.held or "no_accession",
                conflicting_accessions=disputes[scan.id],
                scanned_at=timestamp(scan.scanned_at),
                received_at=timestamp(scan.received_at),
                images_removed_at=timestamp(scan.images_removed_at),
                analysis=_analysis_summary(scan, finished_analyses, control) if finished_analyses else None,
                run=run,
                is_control=scan.is_control,
                version=scan.version,
                dismissed=scan.is_dismissed and not scan.is_control,
                can_retry=scan.id in started and not scan.images_removed_at,
                has_slide=scan.manifest_sha256 not in (None, ERASED),
            )
        )
    return summaries


def progress(session: Session, scan: Scan) -> float:
    if scan.state != ScanState.RUNNING:
        return float(scan.state != ScanState.WAITING)
    # Tiling is most of the work, and its tasks are all known from the start.
    tiles = select(Task.state, func.count()).join(Analysis).where(Analysis.scan_id == scan.id, Task.band_count > 0)
    counts = dict(session.execute(tiles.group_by(Task.state)).all())
    return (counts.get(TaskState.DONE, 0) + 0.5) / (sum(counts.values()) + 1.5)


def _analysis_summary(scan: Scan, analyses: Sequence[Analysis], control_status: str | None) -> AnalysisSummary:
    added = later_reasons(scan, control_status)
    *earlier, latest = analyses
    result = latest.stored_result.with_reasons(added)
    texts = {reason: explain(reason, result.qc) for reason in result.reasons}
    if scan.superseded_by:
        texts[Reason.SUPERSEDED] += f"; see scan {scan.superseded_by[:8]}"
    summary = AnalysisSummary(
        id=latest.id,
        earlier_calls=[slide_call(Call(each.call or ""), added) for each in earlier],
        faults=[Fault(reason=reason, text=text) for reason, text in texts.items()],
        brown_examples=places_of(latest, result.brown_examples),
        red_examples=places_of(latest, result.red_examples),
    )
    return ParseDict({name: value for name, value in result.to_json().items() if name in _SUMMARISED}, summary)


def run_summary(run: Run, controls: Iterable[ControlSummary] = ()) -> RunSummary:
    return RunSummary(
        id=run.id, name=run.name, reagent_lot=run.reagent_lot, status=run.status, controls=controls, version=run.version
    )


def control_scans(session: Session, run_id: int | None) -> list[Scan]:
    return [*session.scalars(select(Scan).filter_by(run_id=run_id, is_control=True).order_by(Scan.received_at))]


def controls_of(session: Session, run_id: int) -> list[ControlSummary]:
    return [_control_summary(session, scan) for scan in control_scans(session, run_id)]


def places_of(analysis: Analysis, cells: Iterable[Cell]) -> list[Finding]:
    """Returns cells of the analysis's result as findings that can be pictured but take no verdict."""
    plane_of = analysis.stored_result.slide.planes_z_um.index
    return [
        Finding(analysis_id=analysis.id, kind="cell", x_px=at.x_px, y_px=at.y_px, plane=plane_of(at.z_um))
        for at in cells
    ]


def _control_summary(session: Session, scan: Scan) -> ControlSummary:
    """Summarises a control by its latest result, which stays valid while the control is analysed again."""
    finished = select(Analysis).where(Analysis.scan_id == scan.id, Analysis.call.is_not(None))
    if not (analysis := session.scalar(finished.order_by(Analysis.id.desc()).limit(1))):
        status = ControlStatus.ANALYSING if scan.state in UNFINISHED else ControlStatus.AWAITED
        return ControlSummary(scan_id=scan.id, status=status)
    result = analysis.stored_result
    control = result.as_control()
    is_in_doubt = scan.held and control.status == ControlStatus.PASSED  # it may be a patient's positive slide
    return ControlSummary(
        scan_id=scan.id,
        status=ControlStatus.AWAITED if is_in_doubt else control.status,
        faults=control.faults,
        ds_cells=control.ds_cells,
        background_stain=control.background_stain,
        cells=places_of(analysis, [*result.cells, *result.candidates][:_CELLS_SHOWN]),
    )
