"""Counts confirmed cells for a report, so that no cell counts twice."""

import math
from collections.abc import Iterable, Sequence

from cytotriage.cases.db.case_tables import Analysis
from cytotriage.cases.review.findings import CELL, is_place
from cytotriage.cases.status import Evidence
from cytotriage.v1.cases_pb2 import Draft
from cytotriage.v1.cells_pb2 import Finding

_NUCLEUS_DIAMETER_UM = 8.0


def draft_cells(evidence: Evidence, confirmed: Sequence[Finding]) -> Draft:
    """Takes the cells of the scan that has the most. Scans may be of one glass, and their cells cannot be matched."""
    by_scan: dict[str, list[Finding]] = {scan.id: [] for scan in evidence.scans}
    for analysis in evidence.latest_analyses:
        by_scan[analysis.scan_id] = _distinct(analysis, [each for each in confirmed if each.analysis_id == analysis.id])
    return Draft(confirmed=max(by_scan.values(), key=len, default=[]), confirmed_by_scan=map(len, by_scan.values()))


def positions_of(cells: Iterable[Finding]) -> list[tuple[str, int, int]]:
    """Identifies cells in a way that outlasts a new analysis, which gives them other ids."""
    return sorted((each.scan_id, each.x_px, each.y_px) for each in cells)


def _distinct(analysis: Analysis, confirmed: Sequence[Finding]) -> list[Finding]:
    """Leaves out a cell that was added on top of another, and a place in which a cell is confirmed."""
    counted = [each for each in confirmed if each.kind == CELL]  # the analysis has merged these already
    for finding in sorted((each for each in confirmed if each.kind != CELL), key=is_place):
        reach_um = finding.diameter_um / 2 if is_place(finding) else _NUCLEUS_DIAMETER_UM
        reach_px, centre = reach_um / analysis.stored_result.mpp, (finding.x_px, finding.y_px)
        if all(math.dist(centre, (each.x_px, each.y_px)) >= reach_px for each in counted if not is_place(each)):
            counted.append(finding)
    return counted
