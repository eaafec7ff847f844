"""Scans as `cytotriage results` shows them."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, select, tuple_
from sqlalchemy.orm import Session

from cytotriage.cases.db.case_tables import UNLISTED, Analysis, Case, Dispute, Scan, ScanState
from cytotriage.cases.db.database import Database
from cytotriage.cases.status import control_statuses, later_reasons
from cytotriage.cases.summaries import related_rows, timestamp
from cytotriage.common.phrases import printable
from cytotriage.detection.result import StoredResult
from cytotriage.reports.proto_json import json_fields
from cytotriage.v1 import listing_pb2

_PAGE = 500


def list_scans(
    database: Database,
    *,
    states: Collection[str] = (),
    accession: str | None = None,
    only_held: bool = False,
    since: datetime | None = None,
) -> Iterator[dict[str, Any]]:
    """Yields scans, oldest first, with the fields of `cytotriage.v1.Scan` and of their results.

    Duplicates are left out unless `states` asks for them.
    """
    wanted: list[ColumnElement[bool]] = [Scan.state.in_(states) if states else Scan.state.not_in(UNLISTED)]
    if accession is not None:
        case = select(Case.id).where(Case.accession == accession).scalar_subquery()
        wanted.append((Scan.case_id == case) | Scan.id.in_(select(Dispute.scan_id).filter_by(accession=accession)))
    if only_held:
        wanted.append(Scan.held.is_not(None))
    after = since.timestamp() if since else 0.0, ""
    while True:
        # A transaction for each page: the caller may be a slow pipe.
        with database.reading() as session:
            page = select(Scan).where(*wanted, tuple_(Scan.received_at, Scan.id) > after)
            scans = session.scalars(page.order_by(Scan.received_at, Scan.id).limit(_PAGE)).all()
            lines = _describe(session, scans)
        yield from lines
        if len(scans) < _PAGE:
            return
        after = scans[-1].received_at, scans[-1].id


def _describe(session: Session, scans: Sequence[Scan]) -> list[dict[str, Any]]:
    by_id = {scan.id: scan for scan in scans}
    cases, runs, disputes = related_rows(session, scans)
    controls, results = control_statuses(session, scans), defaultdict(list)
    finished = select(Analysis.scan_id, Analysis.result).where(Analysis.scan_id.in_(by_id), Analysis.call.is_not(None))
    for scan_id, result in session.execute(finished.order_by(Analysis.id)):
        added = later_reasons(by_id[scan_id], controls.get(scan_id))
        results[scan_id].append(StoredResult.from_json(result or {}).with_reasons(added))
    lines = []
    for scan in scans:
        run = runs.get(scan.run_id or 0)
        outcome = results[scan.id].pop().to_json() if scan.state == ScanState.ANALYSED else {}
        file, case = printable(scan.file), cases.get(scan.case_id or 0)
        if scan.error_reason:
            outcome = {"error": {"reason": scan.error_reason, "message": f"{file}: {scan.error_message}"}}
        message = listing_pb2.Scan(
            scan=scan.id,
            file=file,
            state=scan.state,
            scanner=scan.scanner,
            accession=case.accession if case else None,
            held=scan.held,
            conflicting_accessions=disputes[scan.id],
            case_call=case.machine_call if case else None,
            signed_call=case.signed_call if case else None,
            earlier_calls=[result.call for result in results[scan.id]],
            duplicate_of=scan.duplicate_of,
            superseded_by=scan.superseded_by,
            scanned_at=timestamp(scan.scanned_at),
            received_at=timestamp(scan.received_at),
            finished_at=timestamp(scan.finished_at),
            staining_run=run.name if run else None,
            reagent_lot=run.reagent_lot if run else None,
            control_status=run.status if run else None,
            is_control=scan.is_control,
            is_dismissed=scan.is_dismissed and not scan.is_control,
        )
        lines.append(json_fields(message) | outcome)
    return lines
