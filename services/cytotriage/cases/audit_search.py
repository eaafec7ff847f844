"""Finds events in the audit trail, and puts them in words."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from sqlalchemy import ColumnElement, select
from sqlalchemy.orm import InstrumentedAttribute, Session

from cytotriage.cases.db.case_tables import Case, Scan
from cytotriage.cases.db.lab_tables import Run
from cytotriage.cases.db.review_tables import AuditEvent, User
from cytotriage.cases.summaries import timestamp
from cytotriage.common.phrases import first_few, printable
from cytotriage.runtime.storage.manifest import normal_accession
from cytotriage.v1 import access_pb2 as pb

_VIEW_PREFIXES = ("view_", "list_")
_NAMES: dict[str, tuple[InstrumentedAttribute[Any], InstrumentedAttribute[str]]] = {
    "case": (Case.id, Case.accession),
    "scan": (Scan.id, Scan.file),
    "run": (Run.id, Run.name),
}
# The kind of id that each key of a detail holds. For the key `shown`, the event's action decides.
_KINDS = {"from_case": "case", "to_case": "case", "run": "run", "from_run": "run", "list_scans": "scan"}
_KINDS |= dict.fromkeys(("list_cases", "list_deliveries", "list_reports", "view_patients"), "case")
_MAX_LISTED = 20
_SHA256, _DIGEST_SHOWN = re.compile("[0-9a-f]{64}"), 12


def page(
    session: Session, size: int, before_id: int | None, request: pb.ListAuditEventsRequest | None = None
) -> list[tuple[int, pb.AuditEvent]]:
    """Returns events with their ids, newest first."""
    query = select(AuditEvent).where(*_filters(session, request) if request else ())
    if before_id is not None:
        query = query.where(AuditEvent.id < before_id)
    events = session.scalars(query.order_by(AuditEvent.id.desc()).limit(size)).all()
    names = _names(session, events)
    return [
        (
            event.id,
            pb.AuditEvent(
                at=timestamp(event.at),
                actor=event.actor,
                action=event.action,
                case_id=event.case_id,
                accession=names["case"].get(event.case_id),
                scan_id=event.scan_id,
                file=names["scan"].get(event.scan_id),
                detail=json.dumps(event.detail, ensure_ascii=False),
                description=_description(event, names),
            ),
        )
        for event in events
    ]


def _filters(session: Session, request: pb.ListAuditEventsRequest) -> Iterator[ColumnElement[bool]]:
    if request.HasField("case_id"):
        yield AuditEvent.case_id == request.case_id
    if request.accession.strip():
        yield AuditEvent.case_id.in_(select(Case.id).filter_by(accession=normal_accession(request.accession)))
    if actor := request.actor.strip().lower():
        is_user = session.get(User, actor) is not None
        yield AuditEvent.actor == actor if is_user else AuditEvent.actor.icontains(actor, autoescape=True)
    if action := "_".join(request.action.lower().split()):
        yield AuditEvent.action.contains(action, autoescape=True)
    if request.HasField("since"):
        yield AuditEvent.at >= request.since.ToMicroseconds() / 1e6
    if request.HasField("until"):
        yield AuditEvent.at < request.until.ToMicroseconds() / 1e6
    if request.changes_only:
        yield from (~AuditEvent.action.startswith(each, autoescape=True) for each in _VIEW_PREFIXES)


def _kind(event: AuditEvent, key: str) -> str | None:
    return _KINDS.get(event.action.removesuffix("_blinded") if key == "shown" else key)


def _names(session: Session, events: Sequence[AuditEvent]) -> dict[str, dict[object, str]]:
    """Looks up the names of cases, scans and runs, by kind and id. They are not stored, so an erasure leaves none."""
    ids: dict[str | None, set[object]] = defaultdict(set)
    for event in events:
        ids["case"].add(event.case_id)
        ids["scan"].add(event.scan_id)
        for key, value in event.detail.items():
            if kind := _kind(event, key):
                ids[kind].update(value[:_MAX_LISTED] if isinstance(value, list) else [value])
    return {
        kind: {
            key: printable(text) for key, text in session.execute(select(id_, name).where(id_.in_(ids[kind] - {None})))
        }
        for kind, (id_, name) in _NAMES.items()
    }


def _description(event: AuditEvent, names: dict[str, dict[object, str]]) -> str:
    detail = dict(event.detail)
    if "token" in detail and "label" in detail:
        detail["token"] = detail.pop("label") or detail["token"]
    if isinstance(listed := detail.get("listed"), dict):
        detail["listed"] = [f"{slide} (control)" if is_control else slide for slide, is_control in listed.items()]
    return "; ".join(
        f"{key.replace('_', ' ')}: {_in_words(value, names.get(_kind(event, key) or '', {}))}"
        for key, value in detail.items()
        if value not in (None, "", [], {})
    )


def _in_words(value: object, names: dict[object, str]) -> str:
    match value:
        case bool():
            return "yes" if value else "no"
        case list():
            return first_few(value, _MAX_LISTED, lambda each: _in_words(each, names))
        case dict():
            return first_few([*value.items()], _MAX_LISTED, lambda each: f"{each[0]} = {_in_words(each[1], {})}")
        case str() if _SHA256.fullmatch(value):
            return value[:_DIGEST_SHOWN]
    return names.get(value) or (str(value) if value not in (None, "") else "none")
