"""Erases the cases, or removes the images, that are older than the laboratory's retention periods."""

import time
from collections.abc import Iterator
from time import sleep
from typing import Any

from sqlalchemy import ColumnElement, Select, exists, select
from sqlalchemy.orm import aliased

from cytotriage.admin.retention import erasing, mentions
from cytotriage.admin.retention.erasure_plan import ErasurePlan, lock_rows, removal_of, scans_of
from cytotriage.cases.db.case_tables import UNFINISHED, Case, Dispute, Scan, ScanState, Status
from cytotriage.cases.db.database import DAY_S, Database, batches
from cytotriage.cases.db.lab_tables import Attachment, LabOrder, ListedSlide, OrderState, Run
from cytotriage.cases.db.review_tables import Announcement, Signature
from cytotriage.cases.delivery.outbox import UNDELIVERED
from cytotriage.cases.reading_sets.sets import scans_in_open_sets
from cytotriage.cases.removals import RemovalKind
from cytotriage.common.phrases import counted, printable

_PAUSE_S = 0.3  # SQLite has no queue: a writer that waits tries again every 0.1 s, and must find a gap


def expire(database: Database, actor: str, kind: RemovalKind, days: int, *, dry_run: bool) -> Iterator[ErasurePlan]:
    """Erases what is older than `days`, or only its images. It yields each batch once that is committed."""
    ended_by, reason = time.time() - days * DAY_S, f"Kept for {counted(days, 'day')}"
    cases, dismissed = _closed_cases(kind, ended_by), _dismissed_scans(kind, ended_by)
    for due, key in (cases, Case.id), (dismissed, Scan.id):
        with database.reading() as session:
            ids = [row[0] for row in session.execute(due.order_by(key))]
        for index, some in enumerate(batches(ids)):
            if index and not dry_run:
                sleep(_PAUSE_S)
            with database.reading() if dry_run else database.writing() as session:
                if not dry_run:
                    lock_rows(session, *((some, []) if due is cases else ([], some)))
                names = dict(session.execute(due.where(key.in_(some))).all())  # each may have been opened again
                if due is cases and kind == RemovalKind.ERASURE:
                    in_use = mentions.on_later_plates(session, {*names.values()}, ended_by)
                    names = {case_id: accession for case_id, accession in names.items() if accession not in in_use}
                case_ids, scan_ids = ([*names], []) if due is cases else ([], [*names])
                found = scans_of(session, case_ids, scan_ids, ended_by)
                if kind == RemovalKind.IMAGES:
                    found = [scan for scan in found if not scan.images_removed_at]
                removal = removal_of(kind, actor, reason, case_ids, found)
                if names and not dry_run:
                    erasing.apply(session, removal)
            yield ErasurePlan(removal, [*map(printable, names.values())])


def _closed_cases(kind: RemovalKind, ended_by: float) -> Select[Any, str]:
    """Selects the cases that are signed and delivered, or that hold only a cancelled order or an accession."""
    of_case = Scan.case_id == Case.id
    is_recent_order = (LabOrder.received_at >= ended_by) | (LabOrder.state == OrderState.DISPUTED)
    conditions = [
        Case.status.in_([Status.SIGNED, Status.EMPTY]),
        Case.accession != erasing.ERASED_ACCESSION,
        Case.status_at < ended_by,
        Case.claimed_until < time.time(),
        ~exists().where(Signature.case_id == Case.id, Signature.signed_at >= ended_by),
        ~exists().where(LabOrder.case_id == Case.id, is_recent_order),
        ~exists().where(Announcement.case_id == Case.id, UNDELIVERED),
        ~exists().where(Dispute.accession == Case.accession),
        ~exists().where(of_case, Scan.state.in_(UNFINISHED)),
        Case.id.not_in(_cases_in_open_sets()),
    ]
    if kind == RemovalKind.IMAGES:
        conditions.append(exists().where(of_case, _has_images()))
    else:  # an erasure goes by the accession, which may have been used again
        is_listed = ListedSlide.accession == Case.accession, ListedSlide.run_id == Run.id
        conditions.append(~exists().where(*is_listed, Run.created_at >= ended_by))
        conditions.append(~exists().where(Attachment.case_id == Case.id, Attachment.attached_at >= ended_by))
    return select(Case.id, Case.accession).where(*conditions)


def _cases_in_open_sets() -> Select[int]:
    """Selects the cases that an open reading set needs. A dismissed scan goes with the case that it names."""
    case = aliased(Case)
    is_its_scan = (Scan.case_id == case.id) | (Scan.is_dismissed & (Scan.named_accession == case.accession))
    return select(case.id).join(Scan, is_its_scan).where(Scan.id.in_(scans_in_open_sets()))


def _dismissed_scans(kind: RemovalKind, ended_by: float) -> Select[Any, str]:
    is_left = _has_images() if kind == RemovalKind.IMAGES else Scan.state != ScanState.ERASED
    is_done = Scan.is_dismissed & ~Scan.is_control & Scan.state.not_in(UNFINISHED)
    is_done &= Scan.id.not_in(scans_in_open_sets())
    return select(Scan.id, Scan.file).where(is_done, is_left, Scan.received_at < ended_by)


def _has_images() -> ColumnElement[bool]:
    """The condition that a scan or one of its duplicates has images. A duplicate may arrive after their removal."""
    twin = aliased(Scan)
    repeated = select(twin.duplicate_of).where(twin.state == ScanState.DUPLICATE, twin.images_removed_at.is_(None))
    return Scan.images_removed_at.is_(None) | Scan.id.in_(repeated)
