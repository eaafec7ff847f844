"""Removals that stand in the work store, and that a database has forgotten by going back in time."""

from dataclasses import replace

from pydantic import ValidationError
from sqlalchemy import func, select

from cytotriage.admin.installation import Installation
from cytotriage.admin.retention import erasing
from cytotriage.admin.retention.garbage_collection import REMOVAL
from cytotriage.cases.db.case_tables import Scan
from cytotriage.cases.db.review_tables import AuditEvent
from cytotriage.cases.removals import FORMAT_VERSION, Removal, RemovalKind
from cytotriage.common.errors import Refusal, RefusedError, require


def repeat_forgotten(installation: Installation) -> int:
    """Repeats the removals that a restored database lacks. Returns how many cases and caseless scans it erased."""
    forgotten = (_read_removal(installation, name) for name in installation.forgotten_removals())
    removals = sorted(forgotten, key=lambda each: each.at)
    with installation.database.reading() as session:
        firsts = select(func.min(AuditEvent.at)), select(func.min(Scan.received_at)).where(Scan.received_at > 0)
        begun_at = min(filter(None, map(session.scalar, firsts)), default=None)
    for removal in removals:
        # A database that was created after the removal has given its case ids to other patients.
        is_own = begun_at and begun_at <= removal.at
        with installation.database.writing() as session:
            erasing.apply(session, removal if is_own else replace(removal, case_ids=[]))
    return sum(len(each.case_ids) or len(each.scans) for each in removals if each.kind == RemovalKind.ERASURE)


def _read_removal(installation: Installation, name: str) -> Removal:
    try:
        removal = REMOVAL.validate_json(installation.work.read(name))
    except ValidationError:
        raise RefusedError(Refusal.CORRUPT, f"{name} in the work store is damaged, or of a later release.") from None
    require(removal.format_version <= FORMAT_VERSION, f"{name} was written by a later release. Upgrade cytotriage.")
    return removal
