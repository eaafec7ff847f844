"""Turns reviewers' verdicts into training examples."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import select
from sqlalchemy.orm import Session

from cytotriage.cases import audit
from cytotriage.cases.db.case_tables import Analysis, Case, Scan
from cytotriage.cases.db.database import Database
from cytotriage.cases.db.review_tables import Verdict, VerdictValue
from cytotriage.cases.review.findings import is_place, machine_findings
from cytotriage.common.errors import Refusal, RefusedError
from cytotriage.common.phrases import counted
from cytotriage.pipeline.stored_slides import slides_with_temporary_cache
from cytotriage.runtime.storage.store import Store
from cytotriage.slides.slide import Progress
from cytotriage.tables import fold, read_table
from cytotriage.training.examples import ExampleSet
from cytotriage.training.marks import Mark, MarkCutter
from cytotriage.training.patients import normal_id
from cytotriage.training.tile_files import ACCESSION_COLUMN, PATIENT_COLUMN, majority
from cytotriage.v1.cells_pb2 import Finding

SIMULATED_SCANNER = "simulated"

_SAME_CELL_UM = 4.0
_LABELS: dict[str, bool] = {VerdictValue.CONFIRMED: True, VerdictValue.REJECTED: False}


def read_patients(path: Path | None) -> dict[str, str]:
    """Reads a table of patient ids, and returns them by accession."""
    if not path:
        return {}
    table = read_table(path, [ACCESSION_COLUMN, PATIENT_COLUMN])
    accessions, patients = table.column(*ACCESSION_COLUMN), dict[str, str]()
    pairs = zip(accessions.identifiers(), table.column(*PATIENT_COLUMN).identifiers(), strict=True)
    for row, (accession, patient) in enumerate(pairs):
        if accession and patient and normal_id(patients.setdefault(accession, patient)) != normal_id(patient):
            raise accessions.refusal(row, "belongs to another patient in an earlier row.")
    if not patients:
        raise RefusedError(Refusal.BAD_INPUT, f"{path} names no patient.")
    return patients


def patient_finder(patients: Mapping[str, str]) -> Callable[[str], str | None]:
    """Returns a lookup of patients by accession. It allows for dropped leading zeros, unless that is ambiguous."""

    def parts(accession: str) -> tuple[str, ...]:  # split, so that C26-1 does not match C2-61
        return tuple(map(normal_id, re.findall(r"\d+|[^\W\d_]+", accession)))

    alike = defaultdict(set)
    for accession, patient in patients.items():
        alike[parts(accession)].add(patient)
    unambiguous = {key: min(listed) for key, listed in alike.items() if len({*map(normal_id, listed)}) == 1}
    return lambda accession: patients.get(fold(accession)) or unambiguous.get(parts(accession))


@dataclass(frozen=True)
class VerdictReader:
    cutter: MarkCutter
    patients: dict[str, str]
    """Patient ids by accession. A case that is not listed counts as a patient of its own."""
    into: ExampleSet
    progress: Progress

    def read(self, database: Database, store: Store) -> None:
        judged = select(Analysis.scan_id).join(Verdict).join(Scan).where(Scan.images_removed_at.is_(None))
        with database.writing() as session:
            with_accessions = select(Scan, Case.accession).join(Case).where(Scan.id.in_(judged))
            scans = session.execute(with_accessions.order_by(Scan.id)).all()
            audit.record(session, audit.command_line_actor(), "read_verdicts_for_training", scans=len(scans))
        undecided = unlisted = 0
        patient_of = patient_finder(self.patients)
        with slides_with_temporary_cache(store) as slides:
            for done, (scan, accession) in enumerate(scans):
                self.progress(done / len(scans))
                with database.reading() as session:
                    marks, unjudged, mpp = judged_marks(session, scan.id)
                with slides.find(scan.id, scan.manifest_sha256).open(mpp) as slide:
                    patient, sha256 = patient_of(accession), scan.slide_sha256 or ""
                    examples = self.cutter.cut(slide, patient or accession, [*marks, *unjudged], sha256, accession)
                    self.into.examples += examples
                unlisted += not patient
                undecided += sum(mark.is_positive is None for mark in marks)
                self.into.is_simulated |= is_simulated(scan, accession)
        self.into.notes.append(f"Verdicts on {counted(len(scans), 'scan')}; left out as unsure or tied: {undecided:,}.")
        if self.patients and unlisted:
            self.into.notes.append(f"Scans that --patients does not list, each taken for a patient: {unlisted:,}.")


def is_simulated(scan: Scan, accession: str) -> bool:
    return scan.scanner == SIMULATED_SCANNER or accession.startswith("DEMO-")


def judged_marks(session: Session, scan_id: str) -> tuple[list[Mark], list[Mark], float]:
    """Returns a scan's judged marks, its unjudged marks, and its pixel size.

    A judged mark has the reviewers' majority label. An unjudged mark is a finding above the model's threshold that has
    no verdict.
    """
    finished = select(Analysis).filter_by(scan_id=scan_id).where(Analysis.call.is_not(None)).order_by(Analysis.id)
    analyses = session.scalars(finished).all()
    findings, latest = {analysis.id: machine_findings(analysis) for analysis in analyses}, analyses[-1]
    mpp = latest.stored_result.mpp
    near: dict[tuple[int, int, float], Mark] = {}

    def merged(place: Mark) -> Mark:
        """Returns an earlier mark of the same cell, or else `place`. Two models' marks can differ by a few pixels."""
        column, row = (int(at_px * mpp // _SAME_CELL_UM) for at_px in place[:2])
        squares = ((column + across, row + down, place.width_um) for across in (0, -1, 1) for down in (0, -1, 1))
        same = (near[square] for square in squares if square in near)
        place = next((each for each in same if math.dist(each[:2], place[:2]) * mpp < _SAME_CELL_UM), place)
        near.setdefault((column, row, place.width_um), place)
        return place

    labels: dict[Mark, dict[str, bool | None]] = defaultdict(dict)
    originals: dict[tuple[object, ...], Finding | None] = {}
    given = select(Verdict).where(Verdict.analysis_id.in_(findings)).order_by(Verdict.given_at, Verdict.analysis_id)
    for verdict in session.scalars(given):
        finding = findings[verdict.analysis_id].get(verdict.finding_id)
        # A re-analysis copies every verdict except rejections. The copy has the same time and position, but no tile,
        # so the original verdict's finding is looked up by those.
        identity = verdict.user, verdict.verdict, verdict.given_at, verdict.x_px, verdict.y_px
        original = originals.setdefault(identity, finding)
        finding = finding or original
        is_superseded = verdict.analysis_id != latest.id and verdict.verdict != VerdictValue.REJECTED
        names_no_cell = finding and is_place(finding)
        if not (is_superseded or names_no_cell):
            place = _place_of(finding) if finding else Mark(verdict.x_px, verdict.y_px, verdict.plane, None)
            labels[merged(place)][verdict.user] = _LABELS.get(verdict.verdict)
    called = (merged(_place_of(finding)) for finding in findings[latest.id].values() if finding.above_threshold)
    judged = [place._replace(is_positive=majority(by_user.values())) for place, by_user in labels.items()]
    return judged, [place for place in called if place not in labels], mpp


def _place_of(finding: Finding) -> Mark:
    if finding.HasField("tile"):
        return Mark(finding.tile.x_px, finding.tile.y_px, finding.plane, None, *[finding.tile.side_um] * 2)
    return Mark(finding.x_px, finding.y_px, finding.plane, None)
