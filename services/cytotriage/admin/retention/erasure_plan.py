"""Works out what erasing a case or a scan would remove, and what it would leave."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import ColumnElement, or_, select
from sqlalchemy.orm import Session

from cytotriage.admin.retention import mentions
from cytotriage.cases import audit
from cytotriage.cases.db.case_tables import Case, Dispute, Scan, ScanState
from cytotriage.cases.db.database import lock
from cytotriage.cases.db.lab_tables import LabOrder, ListedSlide
from cytotriage.cases.db.reading_tables import ReadingSet, SetSlide
from cytotriage.cases.db.review_tables import Announcement, AuditEvent, Signature
from cytotriage.cases.delivery.outbox import UNDELIVERED
from cytotriage.cases.orders.details import imported_details
from cytotriage.cases.orders.lis_orders import echoed_fields
from cytotriage.cases.removals import Removal, RemovalKind, fingerprint
from cytotriage.cases.scans import lifecycle
from cytotriage.cases.status import lock_cases
from cytotriage.common.errors import Refusal, RefusedError
from cytotriage.common.phrases import counted, printable
from cytotriage.lis.order_details import patient_of

_SHORTEST_NAME = 3
_MOVES = ("assign_scan", "dismiss_scan", "place_scan")


@dataclass(frozen=True)
class ErasurePlan:
    removal: Removal
    names: list[str]
    """Accessions, or the file names of scans without a case. They are shown to the user, and never stored."""
    notes: Sequence[str] = ()


def choose_case(session: Session, actor: str, reason: str, typed: str, incoming: Path | None) -> ErasurePlan:
    """Plans a case's erasure. It creates the case if only a plate or list names it, so commit only to erase it."""
    accession = lifecycle.require_accession(typed)
    named = session.scalars(select(Scan).filter_by(named_accession=accession, is_control=False)).all()
    is_known = named or session.scalar(select(Case.id).filter_by(accession=accession))
    is_known = is_known or session.scalar(select(ListedSlide.run_id).filter_by(accession=accession, is_control=False))
    if not (is_known or [*mentions.plates_naming(session, {accession})]):
        raise RefusedError(Refusal.NOT_FOUND, f"Nothing is known of {accession}. It may have been erased already.")
    case_id = lifecycle.case_id_for(session, accession)
    lock_rows(session, [case_id])
    if held := session.scalar(select(Dispute.scan_id).filter_by(accession=accession)):
        fix = "Assign it, dismiss it, or erase it with --scan."
        raise RefusedError(Refusal.NOT_READY, f"The held scan {held[:8]} may belong to the case. {fix}")
    patients = [patient_of(echoed_fields(x)) for x in session.scalars(select(LabOrder).filter_by(case_id=case_id))]
    patients.append(imported_details(session.get_one(Case, case_id)).patient)
    patient = [word for each in patients for word in f"{each.family_name} {each.given_name}".split()]
    patient += [number.number for each in patients for number in each.record_numbers]
    _require_reason(reason, [accession, *(each for each in patient if len(each) >= _SHORTEST_NAME)])
    found = scans_of(session, [case_id], [])
    reports = session.scalars(
        select(Signature.report_id).filter_by(case_id=case_id).where(Signature.report_id.is_not(None))
    ).all()
    notes = [f"It has {counted(len(found), 'scan')} and {counted(len(reports), 'signed report')}."]
    if session.scalar(select(Announcement.id).where(UNDELIVERED).filter_by(case_id=case_id)):
        notes.append("A report of it has not been delivered, and never will be.")
    notes += _set_notes(session, found)
    notes += _file_notes(found, incoming)
    notes += _export_notes(session, [case_id], found)
    notes += [
        f"Not erased: scan {scan.id[:8]}, which came under this accession but belongs to another case."
        for scan in named
        if scan not in found and not scan.duplicate_of
    ]
    return ErasurePlan(removal_of(RemovalKind.ERASURE, actor, reason, [case_id], found), [accession], notes)


def choose_scan(session: Session, actor: str, reason: str, start_of_id: str, incoming: Path | None) -> ErasurePlan:
    scan = lifecycle.get_scan(session, start_of_id, for_changing=True)
    for is_barred, problem in (
        (scan.state == ScanState.ERASED, "is erased already."),
        (scan.case_id, "belongs to a case. Erase that, or assign the scan to another."),
        (scan.is_control, "is a control slide, on which other cases' results rest."),
        (scan.duplicate_of, f"repeats {(scan.duplicate_of or '')[:8]}, and goes with that one."),
    ):
        if is_barred:
            raise RefusedError(Refusal.NOT_READY, f"Scan {scan.id[:8]} {problem}")
    _require_reason(reason, [scan.named_accession or "", scan.file])
    found = scans_of(session, [], [scan.id])
    notes = [*_set_notes(session, found), *_file_notes(found, incoming), *_export_notes(session, [], found)]
    return ErasurePlan(removal_of(RemovalKind.ERASURE, actor, reason, [], found), [printable(scan.file)], notes)


def lock_rows(session: Session, case_ids: Sequence[int], scan_ids: Sequence[str] = ()) -> None:
    """Locks the orders, scans and cases, in the order that every other writer uses."""
    lock(session, "orders")
    chosen = Scan.case_id.in_(case_ids) | Scan.id.in_(scan_ids)
    session.execute(select(Scan.id).where(chosen).order_by(Scan.id).with_for_update())
    lock_cases(session, Case.id.in_(case_ids))


def scans_of(
    session: Session, case_ids: Sequence[int], scan_ids: Sequence[str], received_by: float = math.inf
) -> list[Scan]:
    """Returns these cases' and ids' scans, the dismissed scans with the cases' accessions, and their duplicates."""
    is_named = Scan.named_accession.in_(select(Case.accession).where(Case.id.in_(case_ids)))
    is_dismissed = Scan.is_dismissed & ~Scan.is_control & is_named & (Scan.received_at < received_by)
    own = select(Scan).where(Scan.case_id.in_(case_ids) | Scan.id.in_(scan_ids) | is_dismissed)
    found = session.scalars(own.execution_options(populate_existing=True)).all()
    return [*found, *session.scalars(select(Scan).where(Scan.duplicate_of.in_([scan.id for scan in found])))]


def _set_notes(session: Session, found: Sequence[Scan]) -> list[str]:
    slides = select(SetSlide.number, ReadingSet.name).join(ReadingSet).order_by(SetSlide.id)
    rows = session.execute(slides.where(SetSlide.scan_id.in_([scan.id for scan in found])))
    return [f"Erased too: slide {number} of the reading set “{name}”, with its readings." for number, name in rows]


def _file_notes(found: Sequence[Scan], incoming: Path | None) -> list[str]:
    """Returns a note for each scanner file behind these scans, saying whether it will be erased."""
    return [
        f"Erased too: {printable(str(incoming / file))}"
        if incoming and (incoming / file).is_file()
        else f"Not erased: the scanner's own {printable(file)}"
        for file in sorted({scan.file for scan in found} - {""})
    ]


def _export_notes(session: Session, case_ids: Sequence[int], found: Sequence[Scan]) -> list[str]:
    """Returns a note for each export that holds these cases, or a case that one of these scans was in at the time."""
    holding: list[ColumnElement[bool]] = [AuditEvent.case_id.in_(case_ids)]
    moved = select(AuditEvent).where(AuditEvent.scan_id.in_([x.id for x in found]), AuditEvent.action.in_(_MOVES))
    all_moves = session.scalars(moved.order_by(AuditEvent.id)).all()
    for scan in found:
        moves = [each for each in all_moves if each.scan_id == scan.id]
        if moves or scan.held:
            named = session.scalar(select(Case.id).filter_by(accession=scan.named_accession))
            earlier = {named, *(each.case_id for each in moves), *(each.detail.get("from_case") for each in moves)}
            left_at = math.inf if scan.held else moves[-1].at
            holding.append(AuditEvent.case_id.in_(earlier - {None}) & AuditEvent.at.between(scan.received_at, left_at))
    exports = session.scalars(select(AuditEvent.detail).filter_by(action="export_case").where(or_(*holding)))
    return sorted({f"Not erased: the research export in {printable(each['folder'])}" for each in exports if each})


def removal_of(kind: RemovalKind, actor: str, reason: str, case_ids: list[int], found: Sequence[Scan]) -> Removal:
    fingerprints = {scan.id: fingerprint(scan.slide_sha256, scan.file, scan.named_accession) for scan in found}
    return Removal(kind, actor, reason.strip(), case_ids, fingerprints)


def _require_reason(reason: str, identities: Sequence[str]) -> None:
    audit.require_reason(reason)
    if found := mentions.pattern_of(identities).search(reason):
        raise RefusedError(Refusal.BAD_INPUT, f"The reason is kept for good, so it must not say {found[0]!r}.")
