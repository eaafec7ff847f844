"""Holds a scan whose case is in doubt, until a person has looked at the slide."""

import hashlib
import time
from collections.abc import Collection, Sequence

from sqlalchemy import delete, func, select
from sqlalchemy.orm import Session

from cytotriage.cases.db.case_tables import Case, Dispute, Hold, Scan
from cytotriage.cases.db.database import DAY_S
from cytotriage.cases.db.lab_tables import Run
from cytotriage.cases.db.review_tables import Signature
from cytotriage.v1.upload_pb2 import Manifest

REUSED_AFTER_S = 30 * DAY_S
"""A rescan or a restain comes within this time of a signature."""
_SLIDES_OF_A_REAGENT = 2


def hold(session: Session, scan: Scan, reason: Hold, accessions: Collection[str]) -> None:
    """Takes the scan out of its case. No negative can be signed on these accessions while it is held."""
    if not scan.held:
        scan.held, scan.case_id = reason, None
        session.add_all(Dispute(scan_id=scan.id, accession=accession) for accession in {*accessions})


def end_hold(session: Session, scan: Scan) -> Sequence[str]:
    """Ends the scan's hold, and returns the accessions that were in dispute."""
    scan.held = None
    return session.scalars(delete(Dispute).filter_by(scan_id=scan.id).returning(Dispute.accession)).all()


def reason_to_hold(session: Session, manifest: Manifest) -> Hold | None:
    """Returns why a new scan's only accession may not be its patient's, or None."""
    case = session.scalar(select(Case).filter_by(accession=manifest.accession))
    if case and was_signed_long_ago(session, case.id):
        return Hold.REUSED_ACCESSION
    if case and case.is_imported:
        return None
    is_lot = session.scalar(select(Run.id).filter_by(reagent_lot=manifest.accession).limit(1))
    is_reagent = manifest.is_accession_in_doubt or is_lot or _was_on_other_slides(session, manifest.accession)
    return Hold.REAGENT_BARCODE if is_reagent else None


def was_signed_long_ago(session: Session, case_id: int) -> bool:
    """Returns whether the case's last signature is so old that its accession may now be another patient's."""
    signed_at = session.scalar(select(func.max(Signature.signed_at)).filter_by(case_id=case_id))
    return signed_at is not None and signed_at < time.time() - REUSED_AFTER_S


def barcode_hash(barcode: str) -> str | None:
    """Returns the hash that is stored for a barcode other than the scan's accession.

    The barcode may name another patient, and erasing that patient would not find it on this scan.
    """
    return hashlib.sha256(barcode.encode()).hexdigest() if barcode else None


def _was_on_other_slides(session: Session, accession: str) -> bool:
    """Returns whether this text was the second barcode on a slide that a person assigned, or on several held ones."""
    rejected = select(Scan.id).filter_by(other_barcode_sha256=barcode_hash(accession)).where(Scan.case_id.is_not(None))
    held = select(func.count(Scan.slide_sha256.distinct())).filter_by(held=Hold.ACCESSION_CONFLICT)
    held_slides = session.scalar(held.join(Dispute).where(Dispute.accession == accession)) or 0
    return held_slides >= _SLIDES_OF_A_REAGENT or session.scalar(rejected.limit(1)) is not None
