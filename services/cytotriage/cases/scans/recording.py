"""Records what uploaders send: scans, each once and in the right case, and heartbeats."""

import time
from collections.abc import Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session

from cytotriage.cases.db.case_tables import UNFINISHED, Case, Dispute, Hold, Scan, Scanner, ScanState
from cytotriage.cases.db.database import insert_into, lock
from cytotriage.cases.orders.lis_orders import ACTOR
from cytotriage.cases.removals import refuse_if_erased
from cytotriage.cases.scans.holds import barcode_hash, hold, reason_to_hold
from cytotriage.cases.scans.lifecycle import case_id_for, end_analysis, follow_order, start_analysis
from cytotriage.cases.scans.series import mark_superseded, record_series, supersedes_any
from cytotriage.cases.staining.controls import join_on_arrival
from cytotriage.cases.status import refresh_cases
from cytotriage.common.errors import RefusedError
from cytotriage.runtime.storage.manifest import new_id, normal_accession, stated_refusal
from cytotriage.v1.upload_pb2 import Heartbeat, Manifest

_MAX_COPIES = 8


def record_heartbeat(session: Session, beat: Heartbeat, sent_at: float) -> None:
    """Stores an uploader's heartbeat, unless a newer one is stored. Heartbeats may arrive in any order."""
    values = {name: getattr(beat, name) for name in ("pending_slides", "oldest_pending_s", "problem")}
    values["heard_at"] = sent_at
    row = insert_into(session, Scanner).values(name=beat.scanner, **values)
    session.execute(row.on_conflict_do_update(index_elements=["name"], set_=values, where=Scanner.heard_at <= sent_at))


def unrecorded(session: Session, scan_ids: Sequence[str]) -> set[str]:
    """Returns the ids that are not recorded, or whose manifest was not understood. This release may understand it."""
    recorded = select(Scan.id).where(Scan.id.in_(scan_ids), Scan.manifest_sha256.is_not(None))
    return {*scan_ids} - {*session.scalars(recorded)}


def record_scan(session: Session, scan_id: str, manifest: Manifest, manifest_sha256: str) -> Scan | None:
    """Records an upload, puts it in its case or holds it, and starts its analysis. Returns None for a repeat."""
    if not (scan := _new_scan(session, scan_id)):
        return None
    if refuse_if_erased(session, scan, manifest):
        return scan
    scan.scanner, scan.file, scan.manifest_sha256 = manifest.scanner, manifest.file, manifest_sha256
    if manifest.HasField("scanned_at"):
        scan.scanned_at = manifest.scanned_at.ToMicroseconds() / 1e6
    lock(session, manifest.sha256)
    original, copies = _original(session, manifest), _copies_in_other_cases(session, manifest)
    scan.slide_sha256, scan.named_accession = manifest.sha256, manifest.accession
    scan.other_barcode_sha256 = barcode_hash(manifest.other_barcode)
    series = record_series(session, scan, manifest)
    # A repeat that supersedes another scan is analysed afresh: its original may have been superseded by that scan.
    if original and not supersedes_any(scan, series):
        scan.state, scan.duplicate_of, scan.finished_at = ScanState.DUPLICATE, original, scan.received_at
        return scan
    mark_superseded(scan, series)
    series_case_ids = {each.case_id for each in series}
    series_accessions = {*session.scalars(select(Case.accession).where(Case.id.in_(series_case_ids - {None})))}
    join_on_arrival(session, scan, manifest)
    disputed = {*manifest.conflicting_accessions}
    if scan.is_control:
        disputed = {manifest.accession} if scan.held else set()
    elif disputed:
        hold(session, scan, Hold.ACCESSION_CONFLICT, disputed := disputed | series_accessions)
    elif copies:
        # Either accession may be the wrong one, so neither case keeps the result.
        disputed = {manifest.accession, *copies.values()}
        for each in scan, *copies:
            hold(session, each, Hold.SAME_SLIDE_IN_ANOTHER_CASE, disputed)
        for copy in copies:
            copy.version += 1
    elif series_accessions - {manifest.accession}:
        # A person chose that case, or the label came late. A UID alone does not put a slide in a patient's case.
        disputed = {manifest.accession, *series_accessions} - {""}
        hold(session, scan, Hold.SAME_SLIDE_IN_ANOTHER_CASE, disputed)
    elif manifest.accession and _is_a_control(session, manifest):
        hold(session, scan, Hold.SAME_SLIDE_IN_ANOTHER_CASE, disputed := {manifest.accession})
    elif manifest.accession and (reason := reason_to_hold(session, manifest)):
        hold(session, scan, reason, disputed := {manifest.accession})
    elif manifest.accession:
        scan.case_id = case_id_for(session, manifest.accession)
    if manifest.HasField("refusal"):
        refusal = stated_refusal(manifest)
        end_analysis(session, scan, ScanState.REFUSED, refusal.reason, refusal.message)
    else:
        start_analysis(session, scan, manifest.options)
    refresh_cases(session, [scan.case_id, *series_case_ids], disputed)
    follow_order(session, ACTOR, scan)  # the case is locked now, so no order can come unseen
    return scan


def record_unread_scan(session: Session, scan_id: str, error: RefusedError) -> Scan | None:
    """Records a scan whose manifest cannot be understood as refused, so that it shows among the results."""
    scan = _new_scan(session, scan_id)
    if not scan or scan.state == ScanState.REFUSED:
        return None
    end_analysis(session, scan, ScanState.REFUSED, error.reason, error.message)
    return scan


def record_refused_file(session: Session, scanner: str, file: str, accession: str, error: RefusedError) -> None:
    """Lists a submitted file that does not open among the failed scans, once. Its bytes are not kept."""
    same = select(Scan).filter_by(state=ScanState.REFUSED, manifest_sha256=None, scanner=scanner, file=file)
    if scan := session.scalar(same.filter_by(is_dismissed=False).with_for_update()) or _new_scan(session, new_id()):
        scan.scanner, scan.file, scan.named_accession = scanner, file, normal_accession(accession)
        end_analysis(session, scan, ScanState.REFUSED, error.reason, error.message)


def _new_scan(session: Session, scan_id: str) -> Scan | None:
    lock(session, scan_id)
    if scan := session.get(Scan, scan_id, with_for_update=True):
        return None if scan.manifest_sha256 else scan
    now = time.time()
    scan = Scan(
        id=scan_id, state=ScanState.WAITING, scanner="", file="", scanned_at=now, received_at=now, queued_at=now
    )
    session.add(scan)
    return scan


def _original(session: Session, manifest: Manifest) -> str | None:
    """Returns the scan that this upload repeats. An uploader that has lost its journal sends everything again."""
    same = select(Scan.id).filter_by(slide_sha256=manifest.sha256, scanner=manifest.scanner, file=manifest.file)
    same = same.where(Scan.state.in_([*UNFINISHED, ScanState.ANALYSED]), Scan.named_accession == manifest.accession)
    return session.scalar(same.limit(1))


def _copies_in_other_cases(session: Session, manifest: Manifest) -> dict[Scan, str]:
    """Returns the scans of the same bytes under other accessions, with those accessions. A file was renamed."""
    if not manifest.accession or manifest.HasField("refusal"):  # empty files are all alike
        return {}
    same = Scan.slide_sha256 == manifest.sha256
    in_cases = select(Scan, Case.accession).join(Case).where(same, Case.accession != manifest.accession)
    held = select(Scan, Dispute.accession).join(Dispute).where(same, Dispute.accession != manifest.accession)
    held = held.where(Scan.held == Hold.SAME_SLIDE_IN_ANOTHER_CASE)
    queries = (each.limit(_MAX_COPIES).with_for_update(of=Scan) for each in (in_cases, held))
    return dict(row for query in queries for row in session.execute(query).all())


def _is_a_control(session: Session, manifest: Manifest) -> bool:
    """Returns whether the upload is a control's file, copied under a patient's name."""
    same = select(Scan.id).filter_by(slide_sha256=manifest.sha256, is_control=True)
    return not manifest.HasField("refusal") and session.scalar(same.limit(1)) is not None
