"""Links the uploads of one DICOM series.

A series does not list its files, so it may be uploaded before the scanner or a copy has finished. Of two such scans,
the one with more or newer files supersedes the other. A superseded scan can never support a negative.
"""

from collections.abc import Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session

from cytotriage.cases.db.case_tables import UNLISTED, Scan
from cytotriage.cases.db.database import DAY_S, lock
from cytotriage.runtime.storage.manifest import file_crc32c
from cytotriage.v1.upload_pb2 import Manifest


def record_series(session: Session, scan: Scan, manifest: Manifest) -> Sequence[Scan]:
    """Records the scan's series and files. Returns the scans of the same slide that hold other bytes, locked."""
    if not manifest.series_sha256:
        return []
    lock(session, manifest.series_sha256)
    scan.series_sha256, scan.size_bytes = manifest.series_sha256, sum(file.size_bytes for file in manifest.files)
    files = (file for file in manifest.files if file.size_bytes)  # empty files are all alike
    scan.file_checksums = " ".join(f"{file.size_bytes}:{file_crc32c(file):08x}" for file in files)
    ids = [other.id for other in _candidates(session, scan, manifest) if _is_same_slide(scan, other)]
    query = select(Scan).where(Scan.id.in_(ids), Scan.state.not_in(UNLISTED)).order_by(Scan.id)
    return session.scalars(query.with_for_update().execution_options(populate_existing=True)).all()


def supersedes_any(scan: Scan, others: Sequence[Scan]) -> bool:
    """Returns whether a new scan would supersede a scan that is not superseded yet."""
    return any(not other.superseded_by for other in _superseded(scan, others))


def mark_superseded(scan: Scan, others: Sequence[Scan]) -> None:
    """Marks the scans that a new scan supersedes, and the new scan itself if one of them supersedes it."""
    successor = _successor(scan, others)
    for other in _superseded(scan, others):
        other.superseded_by = scan.id
    scan.superseded_by = successor.id if successor else None


def _superseded(scan: Scan, others: Sequence[Scan]) -> Sequence[Scan]:
    return [other for other in others if _is_part_of(other, scan)] if _successor(scan, others) else others


def _successor(scan: Scan, others: Sequence[Scan]) -> Scan | None:
    """Returns the scan that supersedes a new one. Files decide before times, since a partial copy has newer times."""
    fuller = [other for other in others if _is_part_of(scan, other)]
    current = [other for other in others if not other.superseded_by and not _is_part_of(other, scan)]
    newer = [other for other in current if _recency(other) > _recency(scan)]
    return max(fuller + newer, key=lambda other: (not other.superseded_by, _recency(other)), default=None)


def _recency(scan: Scan) -> tuple[float, int]:
    return scan.scanned_at, scan.size_bytes or 0


def _is_part_of(part: Scan, whole: Scan) -> bool:
    return part.file_checksums is not None and _files(part) < _files(whole)


def _files(scan: Scan) -> set[str]:
    return {*(scan.file_checksums or "").split()}


def _is_same_slide(scan: Scan, candidate: Scan) -> bool:
    """Returns whether two scans share an accession or a file. A faulty converter gives every slide the same UID."""
    if scan.named_accession and candidate.named_accession:
        return scan.named_accession == candidate.named_accession
    is_found_by_file_name = candidate.series_sha256 is None
    return is_found_by_file_name or bool(_files(scan) & _files(candidate))


def _candidates(session: Session, scan: Scan, manifest: Manifest) -> Sequence[Scan]:
    folder = manifest.file[: manifest.file.rfind("/") + 1]
    # Earlier releases recorded no series. Such a scan is known by its file, if that was written at about that time.
    is_unrecorded = (
        Scan.series_sha256.is_(None)
        & Scan.scanned_at.between(scan.scanned_at - DAY_S, scan.scanned_at)
        & (Scan.scanner == manifest.scanner)
        & Scan.file.in_([folder + file.name for file in manifest.files])
    )
    query = select(Scan).where((Scan.series_sha256 == manifest.series_sha256) | is_unrecorded)
    return session.scalars(query.where(Scan.slide_sha256 != manifest.sha256)).all()
