"""What an erasure leaves behind, so that neither an uploader nor a restore undoes it."""

import hashlib
import time
from dataclasses import asdict, dataclass, field
from enum import StrEnum
from pathlib import PurePosixPath

from sqlalchemy import select
from sqlalchemy.orm import Session

from cytotriage.cases.db.case_tables import ERASED, Scan, ScanState
from cytotriage.cases.db.record_tables import RemovalRow
from cytotriage.cases.scans.lifecycle import end_analysis
from cytotriage.runtime.storage.manifest import new_id
from cytotriage.v1.upload_pb2 import Manifest

FORMAT_VERSION = 1
_CAME_BACK = "This file was erased, and has been sent again. It is not kept. Remove it from the scanner's folder."


class RemovalKind(StrEnum):
    ERASURE = "erasure"
    IMAGES = "images"
    """Only the slides' files go."""
    REPEAT = "repeat"
    """An erased file came again."""


@dataclass(frozen=True)
class ListPlace:
    """Where the audit trail listed an accession for a staining run. Only an earlier backup can say which it was."""

    event_id: int
    event_at: float
    length: int
    index: int


@dataclass(frozen=True)
class Removal:
    """It names no patient."""

    kind: RemovalKind
    actor: str
    reason: str
    case_ids: list[int]
    scans: dict[str, str]
    """The fingerprint of each, by its id."""
    wells: dict[str, list[str]] = field(default_factory=dict)
    """Those of its samples, by their plate's digest. A backup may have the plate, and not yet the case."""
    listings: list[ListPlace] = field(default_factory=list)
    """Likewise for a backup that has the run's list, and not yet the case."""
    id: str = field(default_factory=new_id)
    at: float = field(default_factory=time.time)
    format_version: int = FORMAT_VERSION


def queue(session: Session, removal: Removal) -> None:
    session.add(RemovalRow(id=removal.id, removal=asdict(removal)))


def fingerprint(slide_sha256: str | None, file: str, accession: str | None) -> str:
    """Only one who has the slide can match it. Under another name it is a new scan, as a corrected one must be."""
    return hashlib.sha256(f"{slide_sha256}\0{PurePosixPath(file).name}\0{accession or ''}".encode()).hexdigest()


def refuse_if_erased(session: Session, scan: Scan, manifest: Manifest) -> bool:
    """It shows among the refused scans, with no name, so that no slide is ever dropped unseen."""
    sent = fingerprint(manifest.sha256, manifest.file, manifest.accession)
    if not session.scalar(select(Scan.id).filter_by(slide_sha256=sent).limit(1)):
        return False
    scan.scanner, scan.manifest_sha256, scan.images_removed_at = manifest.scanner, ERASED, time.time()
    end_analysis(session, scan, ScanState.REFUSED, ERASED, _CAME_BACK)
    queue(session, Removal(RemovalKind.REPEAT, "cytotriage", "", [], {scan.id: sent}))
    return True
