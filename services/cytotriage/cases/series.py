"""Links the uploads of one DICOM series.

A series does not list its files, so it may be uploaded before the scanner has finished. A file that comes later makes
a new scan, which supersedes the earlier one: no negative can rest on that any more.
"""

from collections.abc import Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session

from cytotriage.cases.database import DAY_S, lock
from cytotriage.cases.tables import UNLISTED, Scan
from cytotriage.v1.upload_pb2 import Manifest


def join_series(session: Session, scan: Scan, manifest: Manifest) -> Sequence[Scan]:
    """Marks all but the latest state of the scan's series as superseded. Returns its other scans, locked."""
    if not manifest.series_sha256:
        return []
    lock(session, manifest.series_sha256)
    scan.series_sha256, scan.size_bytes = manifest.series_sha256, sum(file.size_bytes for file in manifest.files)
    others = _other_scans(session, scan, manifest)
    # Manifests arrive in any order, and a copied file may keep a time that is older than the rest of its series.
    latest = max([scan, *others], key=lambda each: (each.scanned_at, each.size_bytes or 0))
    for each in scan, *others:
        if each.slide_sha256 != latest.slide_sha256:
            each.superseded_by = latest.id
    return others


def _other_scans(session: Session, scan: Scan, manifest: Manifest) -> Sequence[Scan]:
    folder = manifest.file[: manifest.file.rfind("/") + 1]
    # Earlier releases recorded no series. Such a scan is known by its file, if that was written at about that time.
    is_unrecorded = (
        Scan.series_sha256.is_(None)
        & Scan.scanned_at.between(scan.scanned_at - DAY_S, scan.scanned_at)
        & (Scan.scanner == manifest.scanner)
        & Scan.file.in_([folder + file.name for file in manifest.files])
    )
    query = select(Scan).where((Scan.series_sha256 == manifest.series_sha256) | is_unrecorded)
    query = query.where(Scan.slide_sha256 != manifest.sha256, Scan.state.not_in(UNLISTED))
    if manifest.accession:  # a faulty converter gives every slide the same UID
        query = query.where(Scan.named_accession.in_(["", manifest.accession]))
    return session.scalars(query.order_by(Scan.id).with_for_update()).all()
