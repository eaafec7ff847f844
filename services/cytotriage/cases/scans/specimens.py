"""Finds which specimen a scan is to be analysed as. The specimen sets how many squamous cells are adequate."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from cytotriage.cases.db.case_tables import ERASED, Analysis, Scan
from cytotriage.cases.db.order_tables import LabOrder, OrderState
from cytotriage.detection.models.card import MIN_SQUAMOUS_CELLS
from cytotriage.lis.profile import DUAL_STAIN
from cytotriage.v1.upload_pb2 import Options


def ordered_specimen(session: Session, case_id: int) -> str | None:
    """Returns the specimen that the case's dual-stain order names, even if that order is cancelled."""
    is_current = LabOrder.state.in_([OrderState.OPEN, OrderState.CANCELLED])
    request = session.scalar(select(LabOrder.request).filter_by(case_id=case_id, test=DUAL_STAIN).where(is_current))
    return (request or {}).get("specimen") or None


def corrected_specimen(session: Session, scan: Scan) -> str | None:
    """Returns the specimen that the scan must be analysed again as, or None if its analysis fits its case's order."""
    has_images = scan.manifest_sha256 != ERASED and not scan.images_removed_at
    if not (scan.case_id and has_images and session.scalar(select(LabOrder.id).limit(1))):
        return None
    stored = session.scalars(select(Analysis.options).filter_by(scan_id=scan.id).order_by(Analysis.id))
    if not (used := [Options.FromString(each).specimen or "cervical" for each in stored]):
        return None
    uploaded, current, ordered = used[0], used[-1], ordered_specimen(session, scan.case_id)
    if (ordered, uploaded) == ("cervical", "atrophic"):  # an atrophic specimen is cervical too
        ordered = uploaded
    # If the order names no specimen, a lower minimum that another order allowed no longer applies.
    wanted = ordered or max(current, uploaded, key=MIN_SQUAMOUS_CELLS.__getitem__)
    return wanted if wanted != current else None
