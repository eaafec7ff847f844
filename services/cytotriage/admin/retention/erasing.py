"""Carries out a removal in the database, in one transaction.

A case, its scans and their analyses stay as empty rows. SQLite would otherwise give their ids to another patient, who
would inherit their audit events, and the pictures that a browser has cached.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from sqlalchemy import ColumnElement, Text, cast, delete, literal, null, select, text, update
from sqlalchemy.orm import Session

from cytotriage.admin.retention import mentions
from cytotriage.cases import audit
from cytotriage.cases.db.case_tables import ERASED, Analysis, Base, Case, Dispute, Scan, ScanState, Task
from cytotriage.cases.db.lab_tables import Attachment, LabOrder, ListedSlide, PatientKey, PlatePositive
from cytotriage.cases.db.reading_tables import SetSlide
from cytotriage.cases.db.review_tables import Announcement, AuditEvent, Signature, Verdict
from cytotriage.cases.reading_sets.sets import remove_slides
from cytotriage.cases.removals import Removal, RemovalKind, queue
from cytotriage.cases.scans.holds import barcode_hash
from cytotriage.cases.status import lock_cases, refresh_cases

# It is in lower case, so it cannot equal a real accession.
ERASED_ACCESSION = literal(f"{ERASED} ") + cast(Case.id, Text)
_APPEND_ONLY = ("signatures", "audit_events")


def apply(session: Session, removal: Removal) -> None:
    """Applies a removal. It also works on a restored database, where its cases and scans may be absent or moved."""
    scans = session.scalars(select(Scan).where(Scan.id.in_(removal.scans)).order_by(Scan.id).with_for_update()).all()
    if removal.kind == RemovalKind.IMAGES:
        for scan in scans:
            scan.images_removed_at = removal.at
            audit.record(session, removal.actor, "remove_images", scan.case_id, scan.id, reason=removal.reason)
    else:
        removal = _erase(session, removal, scans)
    queue(session, removal)


def _erase(session: Session, removal: Removal, scans: Sequence[Scan]) -> Removal:
    """Returns the removal, with the wells and the places in runs' lists that it has cleared."""
    case_ids, scan_ids = removal.case_ids, [*removal.scans]
    accessions = {case.accession for case in lock_cases(session, Case.id.in_(case_ids))}
    accessions |= mentions.accessions_in(session, removal.wells)
    accessions |= mentions.accessions_listed_at(session, removal.listings)
    placer_numbers = session.scalars(select(LabOrder.placer_number).where(LabOrder.case_id.in_(case_ids))).all()
    disputed = session.scalars(select(Dispute.accession).where(Dispute.scan_id.in_(scan_ids))).all()
    left_case_ids = {scan.case_id for scan in scans} - {*case_ids}
    caseless = [scan.id for scan in scans if scan.case_id not in case_ids]
    analysis_ids = select(Analysis.id).where(Analysis.scan_id.in_(scan_ids))
    rows: dict[type[Base], ColumnElement[bool]] = {
        Task: Task.analysis_id.in_(analysis_ids),
        Verdict: Verdict.analysis_id.in_(analysis_ids),
        Dispute: Dispute.scan_id.in_(scan_ids) | Dispute.accession.in_(accessions),
        Announcement: Announcement.case_id.in_(case_ids),
        LabOrder: LabOrder.case_id.in_(case_ids),
        PatientKey: PatientKey.case_id.in_(case_ids),
        Attachment: Attachment.case_id.in_(case_ids),
        PlatePositive: PlatePositive.accession.in_(accessions),
        ListedSlide: ListedSlide.accession.in_(accessions),
    }
    for table, condition in rows.items():
        session.execute(delete(table).where(condition))
    remove_slides(session, SetSlide.scan_id.in_(scan_ids))
    _empty_scans(session, removal, {scan.id for scan in scans})
    # An accession is short enough to guess from its hash.
    beside_it = Scan.other_barcode_sha256.in_([barcode_hash(accession) for accession in accessions])
    session.execute(update(Scan).where(beside_it).values(other_barcode_sha256=None))
    # After a restore only: a scan that had left the case by the time of its erasure is another patient's.
    session.execute(update(Scan).where(Scan.case_id.in_(case_ids)).values(case_id=None))
    emptied = _blank(Case, "change_number") | {"accession": ERASED_ACCESSION, "is_expected": False}
    session.execute(update(Case).where(Case.id.in_(case_ids)).values(emptied))
    session.expire_all()
    refresh_cases(session, left_case_ids, {*disputed} - accessions)
    wells = mentions.clear_plates(session, accessions)
    mentions.clear_receipts(session, mentions.pattern_of({*accessions, *placer_numbers}))
    elsewhere, listings = mentions.redacted_events(session, mentions.pattern_of(accessions))
    of_these = AuditEvent.case_id.in_(case_ids) | AuditEvent.scan_id.in_(scan_ids)
    own_ids = session.scalars(select(AuditEvent.id).where(of_these)).all()
    details = {each["id"]: each for each in (*elsewhere, *({"id": each, "detail": {}} for each in own_ids))}
    with _append_only_off(session):
        session.execute(delete(Signature).where(Signature.case_id.in_(case_ids)))
        if details:
            session.execute(update(AuditEvent), [*details.values()])
    audit.record_each(session, removal.actor, "erase_case", dict.fromkeys(case_ids, {"reason": removal.reason}))  # noqa: RUF024
    for scan_id in caseless:
        audit.record(session, removal.actor, "erase_scan", None, scan_id, reason=removal.reason)
    return replace(removal, wells=wells | removal.wells, listings=removal.listings or listings)


def _empty_scans(session: Session, removal: Removal, known_ids: set[str]) -> None:
    """Blanks the scans. They keep a manifest checksum, so that no event or reconciler records them again."""
    kept = {"state": ScanState.ERASED, "scanner": "", "file": "", "manifest_sha256": ERASED, "is_dismissed": True}
    values = kept | dict.fromkeys(("scanned_at", "received_at", "queued_at"), 0.0) | {"images_removed_at": removal.at}
    session.add_all(Scan(id=scan_id, **values) for scan_id in removal.scans.keys() - known_ids)
    session.execute(update(Scan).where(Scan.id.in_(known_ids)).values(_blank(Scan) | values))
    if removal.scans:
        session.execute(update(Scan), [{"id": key, "slide_sha256": each} for key, each in removal.scans.items()])
    emptied = _blank(Analysis, "scan_id", "model_digest") | {"options": b""}
    session.execute(update(Analysis).where(Analysis.scan_id.in_(known_ids)).values(emptied))


def _blank(table: type[Base], *kept: str) -> dict[str, Any]:
    """Returns the default of every column but the id and `kept`, so that a column added later is erased too."""
    columns = (column for column in table.__table__.columns if column.name not in ("id", *kept))
    return {column.name: getattr(column.default, "arg", null()) for column in columns}


@contextmanager
def _append_only_off(session: Session) -> Iterator[None]:
    """Turns off the append-only triggers. That is part of the transaction, so no other connection can see it."""
    session.flush()
    if session.get_bind().dialect.name == "postgresql":
        off, on = ([f"ALTER TABLE {x} {to} TRIGGER append_only" for x in _APPEND_ONLY] for to in ("DISABLE", "ENABLE"))
    else:
        query = f"SELECT name, sql FROM sqlite_schema WHERE type = 'trigger' AND tbl_name IN {_APPEND_ONLY}"
        triggers: dict[str, str] = dict(session.execute(text(query)).all())
        off, on = [f"DROP TRIGGER {name}" for name in triggers], [*triggers.values()]
    for statement in off:
        session.execute(text(statement))
    yield
    for statement in on:
        session.execute(text(statement))
