"""Staining runs and their control slides, as the API's messages."""

from collections.abc import Iterable

from sqlalchemy import select
from sqlalchemy.orm import Session

from cytotriage.cases.db.case_tables import UNFINISHED, Analysis, Scan
from cytotriage.cases.db.run_tables import Run
from cytotriage.detection.result import Cell
from cytotriage.detection.staining import ControlStatus
from cytotriage.v1.cells_pb2 import Finding
from cytotriage.v1.scans_pb2 import ControlSummary, RunSummary

_CELLS_SHOWN = 6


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
