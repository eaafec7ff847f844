"""Builds the quality report. It reads a few narrow columns through indexes, and never a stored result."""

import time
from dataclasses import asdict

from sqlalchemy import ColumnElement, SQLColumnExpression, case, func, select, text
from sqlalchemy.orm import Session, aliased

from cytotriage.cases.db.case_tables import UNFINISHED, Analysis, Case, Scan, ScanState, Status
from cytotriage.cases.db.database import DAY_S, Database, grouped
from cytotriage.cases.db.lab_tables import Run
from cytotriage.cases.db.review_tables import Signature
from cytotriage.cases.review.blockers import Step
from cytotriage.reports.quality.quality_text import METHODS
from cytotriage.study.programme.charts import FirstResult
from cytotriage.study.programme.period import Period
from cytotriage.study.programme.readings import History, SignedCall
from cytotriage.study.programme.report import QualityRecords, QualityReport, ScanRecords, build_quality_report
from cytotriage.study.programme.turnaround import OpenCases, Span
from cytotriage.v1 import quality_pb2

_OPEN = (Status.NOT_ORDERED, Status.ANALYSING, Status.TO_READ, Status.TO_REREAD, Status.TO_COUNTERSIGN)
_IS_COUNTED = (Scan.state != ScanState.DUPLICATE) & ~Scan.is_dismissed
# The earlier of the two times, since a scanner's clock may run ahead.
_BEGAN_AT = case((Scan.scanned_at < Scan.received_at, Scan.scanned_at), else_=Scan.received_at)


def quality_report(database: Database, period: Period, max_discordant: int | None = None) -> QualityReport:
    now = time.time()
    with database.reading() as session:
        records = read_records(session, period, now)
    return build_quality_report(records, period, now, max_discordant)


def quality_message(report: QualityReport) -> quality_pb2.QualityReport:
    return quality_pb2.QualityReport(**asdict(report), methods=METHODS)


def read_records(session: Session, period: Period, now: float) -> QualityRecords:
    if session.get_bind().dialect.name == "postgresql":
        session.execute(text("SET LOCAL jit = off"))  # compiling these queries takes longer than running them
    return QualityRecords(
        _histories(session, period),
        _scans(session, period),
        _scans(session, period.lead_in).results if period.lead_in else [],
        _misdated_scans(session, period),
        _turnaround_spans(session, period),
        _open_cases(session, now),
    )


def _within(column: SQLColumnExpression[float], period: Period) -> ColumnElement[bool]:
    return (column >= period.starts_at) & (column < period.ends_at)


def _is_second_reading() -> ColumnElement[bool]:
    """Selects second readings. An amendment is one too, unless it is the first reading of a new scan."""
    earlier = aliased(Signature)
    before = select(func.max(earlier.signed_at)).where(
        earlier.case_id == Signature.case_id,
        earlier.case_version < Signature.case_version,
        ~earlier.is_methylation_only,
    )
    arrived = select(func.max(Scan.received_at)).where(
        Scan.case_id == Signature.case_id, Scan.received_at < Signature.signed_at
    )
    has_same_scans = func.coalesce(arrived.scalar_subquery(), 0) < before.scalar_subquery()
    return case((Signature.step == Step.AMEND, has_same_scans), else_=Signature.step != Step.SIGN)


def _histories(session: Session, period: Period) -> list[History]:
    signed = aliased(Signature)
    query = (
        select(Signature.case_id, Case.accession, Signature.signer, Signature.call, Signature.machine_call)
        .add_columns(Signature.signed_at, Signature.is_blinded, _is_second_reading())
        .join(Case)
        .where(Signature.case_id.in_(select(signed.case_id).where(_within(signed.signed_at, period))))
        .where(~Signature.is_methylation_only)  # these are no readings of a slide
        .order_by(Signature.case_id, Signature.case_version)
    )
    by_case = grouped(map(SignedCall._make, session.connection().execute(query)), "case_id")
    return list(by_case.values())


def _scans(session: Session, period: Period) -> ScanRecords:
    query = (
        select(Scan.id, Scan.scanner, Scan.scanned_at, Scan.state, _BEGAN_AT, Analysis.finished_at)
        .add_columns(Analysis.call, Analysis.brown_density, Analysis.red_density, Run.reagent_lot)
        .outerjoin_from(Scan, Analysis)
        .outerjoin(Run, Run.id == Scan.run_id)
        .where(_within(Scan.scanned_at, period), _IS_COUNTED)
        .order_by(Analysis.id)
    )
    results: dict[str, FirstResult] = {}
    spans: dict[str, Span] = {}
    scan_ids = set()
    for row in session.connection().execute(query):
        scan_id, scanner, scanned_at, state, began_at, finished_at, call, brown, red, lot = row
        scan_ids.add(scan_id)
        if scan_id not in results and (call or state in UNFINISHED):
            spans[scan_id] = began_at, finished_at
            if call:
                results[scan_id] = FirstResult(scanner, scanned_at, call, brown, red, lot)
    return ScanRecords(list(results.values()), list(spans.values()), len(scan_ids) - len(spans))


def _misdated_scans(session: Session, period: Period) -> int:
    is_far = func.abs(Scan.received_at - Scan.scanned_at) > 7 * DAY_S
    misdated = _within(Scan.received_at, period), ~_within(Scan.scanned_at, period), is_far, _IS_COUNTED
    return session.execute(select(func.count()).where(*misdated)).scalar_one()


def _turnaround_spans(session: Session, period: Period) -> list[Span]:
    """Returns when each case began and when its report was released, for cases first scanned in the period."""
    scanned = aliased(Scan)
    released = select(func.min(Signature.signed_at)).where(
        Signature.case_id == Scan.case_id, Signature.outcome == Status.SIGNED, ~Signature.is_methylation_only
    )
    query = (
        select(func.min(_BEGAN_AT), released.scalar_subquery())
        .where(Scan.case_id.in_(select(scanned.case_id).where(_within(scanned.scanned_at, period))))
        .group_by(Scan.case_id)
        .having(func.min(Scan.scanned_at) >= period.starts_at)
    )
    return [(began_at, released_at) for began_at, released_at in session.connection().execute(query)]


def _open_cases(session: Session, now: float) -> list[OpenCases]:
    query = select(Case.status, func.count(), func.min(Case.status_at)).where(Case.status.in_(_OPEN))
    rows = session.execute(query.group_by(Case.status))
    found = {status: OpenCases(status, cases, max(now - since, 0.0)) for status, cases, since in rows}
    return [found[status] for status in _OPEN if status in found]
