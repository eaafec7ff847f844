"""The record of each erasure, which keeps an uploader or a restore from bringing the data back."""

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
_UPLOADED_AGAIN = "This file was erased, and has been sent again. It is not kept. Remove it from the scanner's folder."


class RemovalKind(StrEnum):
    ERASURE = "erasure"
    IMAGES = "images"
    """Only the slides' files are deleted."""
    REPEAT = "repeat"
    """An erased file was uploaded again."""


@dataclass(frozen=True)
class ListPlace:
    """The position of an erased accession in an audit event's list of a staining run's slides.

    The accession itself is not kept. If an earlier backup is restored, the position is used to find and erase it again.
    """

    event_id: int
    event_at: float
    length: int
    index: int


@dataclass(frozen=True)
class Removal:
    """What was removed, by whom and why. It names no patient."""

    kind: RemovalKind
    actor: str
    reason: str
    case_ids: list[int]
    scans: dict[str, str]
    """Each scan's fingerprint, by scan id."""
    wells: dict[str, list[str]] = field(default_factory=dict)
    """The wells of the cases' samples, by plate digest. Needed if a backup has the plate but predates the case."""
    listings: list[ListPlace] = field(default_factory=list)
    """The cases' positions in staining runs' lists. Needed if a backup has the list but predates the case."""
    id: str = field(default_factory=new_id)
    at: float = field(default_factory=time.time)
    format_version: int = FORMAT_VERSION


def queue(session: Session, removal: Removal) -> None:
    session.add(RemovalRow(id=removal.id, removal=asdict(removal)))


def fingerprint(slide_sha256: str | None, file: str, accession: str | None) -> str:
    """Hashes a slide's content, file name and accession. The same slide with a corrected name counts as a new scan."""
    return hashlib.sha256(f"{slide_sha256}\0{PurePosixPath(file).name}\0{accession or ''}".encode()).hexdigest()


def refuse_if_erased(session: Session, scan: Scan, manifest: Manifest) -> bool:
    """Refuses the scan if it is an erased slide that was uploaded again, and returns whether it was refused.

    The scan is still listed, without its name, so that someone notices the refusal.
    """
    sent = fingerprint(manifest.sha256, manifest.file, manifest.accession)
    if not session.scalar(select(Scan.id).filter_by(slide_sha256=sent).limit(1)):
        return False
    scan.scanner, scan.manifest_sha256, scan.images_removed_at = manifest.scanner, ERASED, time.time()
    end_analysis(session, scan, ScanState.REFUSED, ERASED, _UPLOADED_AGAIN)
    queue(session, Removal(RemovalKind.REPEAT, "cytotriage", "", [], {scan.id: sent}))
    return True
