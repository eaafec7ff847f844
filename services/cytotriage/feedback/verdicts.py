"""Reviewers' verdicts, as examples to train on."""

import math
import tempfile
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import select
from sqlalchemy.orm import Session

from cytotriage.cases import audit
from cytotriage.cases.database import Database
from cytotriage.cases.findings import GROUP, Said, machine_findings
from cytotriage.cases.review_tables import Verdict
from cytotriage.cases.tables import Analysis, Case, Scan
from cytotriage.cloud.folder_store import FolderStore
from cytotriage.cloud.settings import DataFolder
from cytotriage.cloud.store import Store
from cytotriage.feedback.mining import COPIES_BYTES, SIMULATED_SCANNER
from cytotriage.pipeline.local_copies import LocalCopies
from cytotriage.pipeline.stored_slides import StoredSlides
from cytotriage.slides.slide import Progress
from cytotriage.tables import fold, read_table
from cytotriage.training.examples import Labelled
from cytotriage.training.marks import Cutter, Mark
from cytotriage.training.tile_files import PATIENT_COLUMN

_SAME_CELL_UM = 4.0


def read_patients(path: Path | None) -> dict[str, str]:
    """By accession."""
    if not path:
        return {}
    table = read_table(path, ["accession", PATIENT_COLUMN])
    pairs = zip(table.column("accession").identifiers(), table.column(*PATIENT_COLUMN).identifiers(), strict=True)
    return {accession: patient for accession, patient in pairs if patient}


@dataclass(frozen=True)
class Reader:
    cutter: Cutter
    patients: dict[str, str]
    """A case whose accession is not here is a patient of its own."""
    into: Labelled
    progress: Progress

    def read_folder(self, database: Database, data: Path) -> None:
        self._read(database, FolderStore(DataFolder(data).slides))

    def read_cluster(self, database: Database, bucket: str) -> None:
        from cytotriage.cloud.bucket_store import BucketStore

        self._read(database, BucketStore(bucket))

    def _read(self, database: Database, store: Store) -> None:
        judged = select(Analysis.scan_id).join(Verdict).join(Scan).where(Scan.images_removed_at.is_(None))
        with database.writing() as session:
            scans = session.execute(
                select(Scan, Case.accession).join(Case).where(Scan.id.in_(judged)).order_by(Scan.id)
            ).all()
            audit.record(
                session, audit.command_line_actor(), "read_verdicts_for_training", None, None, scans=len(scans)
            )
        undecided = 0
        with tempfile.TemporaryDirectory() as cache, LocalCopies(Path(cache), COPIES_BYTES) as copies:
            slides = StoredSlides(store, copies)
            for done, (scan, accession) in enumerate(scans):
                self.progress(done / len(scans))
                with database.reading() as session:
                    marks, mpp = judged_marks(session, scan.id)
                manifest = slides.manifest(scan.id, scan.manifest_sha256 or "")
                with slides.open(scan.id, manifest, slides.generations(scan.id, manifest), mpp) as slide:
                    patient = self.patients.get(fold(accession), accession)
                    self.into.examples += self.cutter.cut(slide, patient, marks, scan.slide_sha256 or "")
                undecided += sum(mark.is_positive is None for mark in marks)
                self.into.is_simulated |= is_simulated(scan, accession)
        self.into.notes.append(f"Verdicts on {len(scans):,} scans; left out as unsure or tied: {undecided:,}.")


def is_simulated(scan: Scan, accession: str) -> bool:
    return scan.scanner == SIMULATED_SCANNER or accession.startswith("DEMO-")


def judged_marks(session: Session, scan_id: str) -> tuple[list[Mark], float]:
    """Over all the scan's analyses, each reader's last word on each place; then their majority."""
    rows = session.execute(
        select(Verdict, Analysis)
        .join(Analysis)
        .filter_by(scan_id=scan_id)
        .order_by(Verdict.given_at, Analysis.id.desc())
    ).all()
    findings = {analysis.id: machine_findings(analysis) for analysis in {analysis for _, analysis in rows}}
    mpp: float = (rows[-1][1].result or {})["mpp"]
    said: dict[Mark, dict[str, str]] = defaultdict(dict)
    near: dict[tuple[int, int, float], Mark] = {}
    for verdict, analysis in rows:
        finding = findings[analysis.id].get(verdict.finding_id)
        if finding and finding.kind == GROUP:  # too thick to tell which cell is meant
            continue
        place = Mark(verdict.x_px, verdict.y_px, verdict.plane, None)
        if finding and finding.HasField("tile"):
            place = Mark(finding.tile.x_px, finding.tile.y_px, verdict.plane, None, *[finding.tile.side_um] * 2)
        # Two models put one nucleus a few pixels apart.
        column, row = (int(at_px * mpp // _SAME_CELL_UM) for at_px in place[:2])
        squares = ((column + across, row + down, place.width_um) for across in (0, -1, 1) for down in (0, -1, 1))
        same = (near[square] for square in squares if square in near)
        place = next((each for each in same if math.dist(each[:2], place[:2]) * mpp < _SAME_CELL_UM), place)
        near.setdefault((column, row, place.width_um), place)
        said[place][verdict.user] = verdict.verdict
    return [place._replace(is_positive=_majority([*by_user.values()])) for place, by_user in said.items()], mpp


def _majority(verdicts: Sequence[str]) -> bool | None:
    tally = Counter(verdicts)
    return None if tally[Said.CONFIRMED] == tally[Said.REJECTED] else tally[Said.CONFIRMED] > tally[Said.REJECTED]
