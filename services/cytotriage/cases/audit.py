"""The audit trail: who saw and changed what."""

import getpass
import json
import time
from collections.abc import Callable, Iterator, Mapping
from itertools import takewhile

from sqlalchemy import Text, cast, insert, select
from sqlalchemy.orm import Session

from cytotriage.cases.db.case_tables import Case
from cytotriage.cases.db.database import Database, UnwritableError
from cytotriage.cases.db.review_tables import AuditEvent
from cytotriage.common.errors import require
from cytotriage.reports.spreadsheet import csv_header, csv_lines

COLUMNS = ("at", "actor", "action", "case_id", "accession", "scan_id", "detail")
# Views within this time are recorded once. A page asks for hundreds of tiles, and for its list every few seconds.
SAME_VIEW_S = 600
_EXPORT_PAGE = 5000
_MAX_REASON_LENGTH = 2000


def record(
    session: Session, actor: str, action: str, case_id: int | None = None, scan_id: str | None = None, **detail: object
) -> None:
    """Adds an audit event. Call it in the transaction that makes the change, so that no change lacks its event."""
    session.add(AuditEvent(at=time.time(), actor=actor, action=action, case_id=case_id, scan_id=scan_id, detail=detail))


def record_if_writable(database: Database, action: str, **detail: object) -> str | None:
    """Records a command that a full disk must not stop. Returns a note for the user if it could not be recorded."""
    try:
        with database.writing() as session:
            record(session, command_line_actor(), action, None, None, **detail)
    except UnwritableError:
        return "The database's disk is full, failing or read-only, so the audit trail does not record this."
    return None


def record_each(session: Session, actor: str, action: str, details_by_case: Mapping[int, object]) -> None:
    shared = {"at": time.time(), "actor": actor, "action": action}
    if rows := [shared | {"case_id": case_id, "detail": detail} for case_id, detail in details_by_case.items()]:
        session.execute(insert(AuditEvent), rows)


def require_reason(reason: str, why: str = "") -> None:
    is_given = 0 < len(reason.strip()) <= _MAX_REASON_LENGTH
    require(is_given, f"{why}Give a reason, in up to {_MAX_REASON_LENGTH:,} characters.")


def has_seen_call(session: Session, actor: str, case_id: int, since: float) -> bool:
    """Returns whether the user was ever shown the machine's call on the case. Blinded views are other actions."""
    views = ("view_case", "view_scan", "view_cells", "view_result", "view_report")
    of_case = select(AuditEvent.actor).where(AuditEvent.case_id == case_id, AuditEvent.action.in_(views))
    if actor in {*session.scalars(of_case)}:
        return True
    columns = AuditEvent.at, AuditEvent.action, AuditEvent.detail
    newest = select(*columns).filter_by(actor=actor).order_by(AuditEvent.id.desc())
    with session.execute(newest.execution_options(yield_per=500)) as events:
        recent = takewhile(lambda event: event.at >= since - SAME_VIEW_S, events)
        return any(event.action == "list_cases" and case_id in event.detail["shown"] for event in recent)


def command_line_actor() -> str:
    try:
        return f"command line: {getpass.getuser()}"
    except (KeyError, OSError):  # a container's account may have no name
        return "command line:"


def export(database: Database, progress: Callable[[float], None] = lambda share: None) -> Iterator[str]:
    """Yields the whole trail as CSV, a page at a time. It builds no objects, since there are millions of rows."""
    query = (
        select(AuditEvent.id, AuditEvent.at, AuditEvent.actor, AuditEvent.action, AuditEvent.case_id, Case.accession)
        .add_columns(AuditEvent.scan_id, cast(AuditEvent.detail, Text))
        .outerjoin(Case, Case.id == AuditEvent.case_id)
        .order_by(AuditEvent.id.desc())
        .limit(_EXPORT_PAGE)
    )
    yield csv_header(COLUMNS)
    rest, newest_id = query, 0
    while True:
        with database.reading() as session:
            events = session.connection().execute(rest).all()
        if not events:
            return
        yield csv_lines(
            (_rfc3339(at), actor, action, case_id or None, accession, scan_id, _unescaped(detail))
            for _, at, actor, action, case_id, accession, scan_id, detail in events
        )
        rest, newest_id = query.where(AuditEvent.id < events[-1].id), max(newest_id, events[0].id)
        progress(1 - events[-1].id / newest_id)


def _rfc3339(seconds: float) -> str:
    """Formats a time as the API does."""
    whole, milliseconds = divmod(round(1000 * seconds), 1000)
    return time.strftime(f"%Y-%m-%dT%H:%M:%S{f'.{milliseconds:03}' if milliseconds else ''}Z", time.gmtime(whole))


def _unescaped(stored_json: str) -> str:
    return json.dumps(json.loads(stored_json), ensure_ascii=False) if "\\u" in stored_json else stored_json
