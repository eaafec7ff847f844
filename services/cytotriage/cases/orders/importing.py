"""Imports the cases that a laboratory expects, from a spreadsheet."""

import hashlib
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from cytotriage.cases import audit
from cytotriage.cases.db.case_tables import Case, Status
from cytotriage.cases.db.database import Database, batches, insert_into
from cytotriage.cases.db.lab_tables import OrderState
from cytotriage.cases.orders.details import current_orders, imported_details, reimported, request_of
from cytotriage.cases.orders.patients import add_patient_keys, index_patients
from cytotriage.cases.orders.sheets import MAX_GENOTYPES_LENGTH, Order, read_orders
from cytotriage.cases.plates.case_results import SELF_COLLECTED
from cytotriage.cases.staining.controls import hold_controls_named
from cytotriage.cases.status import locked, rank_of, refresh_cases
from cytotriage.common.errors import Refusal, RefusedError, require
from cytotriage.common.phrases import first_few
from cytotriage.lis.order_details import patient_of
from cytotriage.lis.orders import OrderRequest
from cytotriage.lis.patients import are_different, identifiers_in_words
from cytotriage.v1.cases_pb2 import CaseChange, ImportCasesRequest, ImportCasesResponse
from cytotriage.v1.orders_pb2 import OrderDetails

_SHOWN_FIELDS = {"hpv_genotypes": "hpv_genotypes", "is_urgent": "urgent", "no_slide_reason": "self_collected"}
"""The name that a preview gives each column of `Case`."""
OTHER_PATIENT = "other_patient"
"""The name that a preview gives a change of patient, as against a correction of her name, number or birth date."""
DETAIL_FIELDS = (OTHER_PATIENT, *OrderDetails.DESCRIPTOR.fields_by_name)
_CHANGED_SINCE = "A case in this file has changed since the preview. Preview the file again."


def import_sheet(database: Database, actor: str, request: ImportCasesRequest) -> ImportCasesResponse:
    """Imports a spreadsheet, or previews it. A signed case changes only after a preview, and with a reason."""
    orders, notes = read_orders(request.content, request.file_name)
    with database.writing() as session:
        audit.record(session, actor, "import", rows=len(orders), dry_run=request.dry_run)
    reason = request.reason.strip()
    run = partial(import_orders, actor=actor, orders=orders, keeps_signed=not reason)
    if reason:
        audit.require_reason(reason)
        require(request.version or request.dry_run, "To change signed cases, give the version of a preview.")
    if request.dry_run:
        reply = run(database.reading, dry_run=True)
    elif request.version:
        preview = run(database.reading, dry_run=True)
        require(preview.version == request.version, _CHANGED_SINCE, Refusal.CONFLICT)
        reply = run(database.writing, dry_run=False, reason=reason, shown=_change_keys(preview.changes))
    else:
        if any(order.details for order in orders.values()):
            require_same_patients(run(database.reading, dry_run=True).changes)
        reply = run(database.writing, dry_run=False)
    reply.notes.extend(notes)
    return reply


def require_same_patients(changes: Iterable[CaseChange]) -> None:
    """Refuses an import without a preview that would give a case to another patient."""
    if changed := [each.accession for each in changes if each.field == OTHER_PATIENT]:
        fix = "If that is right, preview the import, and confirm it."
        raise RefusedError(Refusal.CONFLICT, f"The file names another patient for {first_few(changed, 5)}. {fix}")


def cases_with_details_shown(database: Database, changes: Iterable[CaseChange]) -> list[int]:
    """Returns the ids of the cases whose stored details these changes show, for the audit trail."""
    shown = sorted({each.accession for each in changes if each.old_value and each.field in DETAIL_FIELDS})
    with database.querying() as session:
        queries = (select(Case.id).where(Case.accession.in_(accessions)) for accessions in batches(shown))
        return [case_id for query in queries for case_id in session.scalars(query)]


def _open_requests(session: Session, cases: Sequence[Case]) -> dict[int, list[OrderRequest]]:
    orders = current_orders(session, cases) if cases else {}
    return {case.id: [request_of(x) for x in orders[case.id] if x.state == OrderState.OPEN] for case in cases}


def order_of(request: OrderRequest) -> Order:
    return Order(request.genotypes, request.is_urgent, request.is_self_collected)


def import_orders(
    transaction: Callable[[], AbstractContextManager[Session]],
    actor: str,
    orders: dict[str, Order],
    *,
    dry_run: bool,
    keeps_signed: bool = False,
    reason: str = "",
    shown: set[bytes] | None = None,
) -> ImportCasesResponse:
    """Adds and updates cases in batches, so that readers can go on signing. Repeating it completes a partial import.

    With `shown`, it refuses any change that the preview did not show.
    """
    reply = ImportCasesResponse()
    for accessions in batches(sorted(orders)):
        some = {accession: orders[accession] for accession in accessions}
        with transaction() as session:
            imported = {*session.scalars(select(Case.accession).where(Case.accession.in_(some), Case.is_imported))}
            new = {*some} - imported - {*session.scalars(select(Case.accession).where(Case.accession.in_(some)))}
            if not dry_run:
                hold_controls_named(session, {*some} - imported)
            if new and not dry_run:
                new = _add(session, actor, {accession: some[accession] for accession in sorted(new)})
            known = select(Case).where(Case.accession.in_({*some} - new)).order_by(Case.id)
            cases, updates = session.scalars(known if dry_run else locked(known)).all(), {}
            requests = _open_requests(session, [case for case in cases if some[case.accession].details])
            for case in cases:
                values = _new_values(some[case.accession], case, requests.get(case.id, []))
                reply.changes.extend(changes := _changes_in_words(case, values))
                require(shown is None or _change_keys(changes) <= shown, _CHANGED_SINCE, Refusal.CONFLICT)
                if changes and keeps_signed and case.last_signer:
                    reply.kept += 1
                elif values:
                    updates[case] = values
            if updates and not dry_run:
                _update(session, actor, updates, reason)
        reply.added += len(new)
        reply.updated += len(updates)
    reply.unchanged = len(orders) - reply.added - reply.updated - reply.kept
    reply.version = hashlib.sha256(b"".join(sorted(_change_keys(reply.changes)))).hexdigest()
    return reply


def _add(session: Session, actor: str, orders: dict[str, Order]) -> set[str]:
    """Adds the cases and returns their accessions, without any that a scan has made meanwhile."""
    now, blank = time.time(), Case(hpv_genotypes="")
    ranks = {
        is_urgent: rank_of(Case(status=Status.AWAITING_SCAN, status_at=now, is_urgent=is_urgent), now)
        for is_urgent in (False, True)
    }
    rows = [
        {
            "accession": accession,
            "status": Status.AWAITING_PLATE if order.is_self_collected else Status.AWAITING_SCAN,
            "is_methylation_only": bool(order.is_self_collected),
            "is_imported": True,
            "status_at": now,
            "ordered_at": now,
            "rank": ranks[bool(order.is_urgent)],
        }
        | _column_values(order, blank)
        | {"imported_details": order.details.SerializeToString() if order.details else None}
        for accession, order in orders.items()
    ]
    adding = insert_into(session, Case).on_conflict_do_nothing().returning(Case.id, Case.accession)
    added = session.execute(adding, rows).all()
    values = {case_id: _column_values(orders[accession], blank) for case_id, accession in added}
    audit.record_each(session, actor, "import_add", values)
    add_patient_keys(session, [(case_id, x.patient) for case_id, name in added if (x := orders[name].details)])
    return {accession for _, accession in added}


def _new_values(order: Order, case: Case, requests: Sequence[OrderRequest]) -> dict[str, Any]:
    """Returns the columns that change. It refuses a patient whom the laboratory system's `requests` do not name."""
    wanted = _column_values(order, case) | {"is_imported": True, "is_expected": True}
    if order.details:
        is_contrary = any(are_different(order.details.patient, patient_of(each.echo)) for each in requests)
        problem = f"{case.accession} is ordered for another patient. Correct the file, or the order."
        require(not is_contrary, problem, Refusal.NOT_READY)
        stored = imported_details(case)
        if (details := reimported(stored, order.details)) != stored:
            wanted["imported_details"] = details.SerializeToString()
        if are_different(stored.patient, details.patient):
            wanted |= _values_of_new_patient(case, [*map(order_of, requests), order])
    return {name: value for name, value in wanted.items() if getattr(case, name) != value}


def _values_of_new_patient(case: Case, orders: Iterable[Order]) -> dict[str, Any]:
    """Returns only what the new patient's own orders say. What the case has may be the former patient's."""
    reason = None if case.no_slide_reason == SELF_COLLECTED else case.no_slide_reason
    values = {"hpv_genotypes": "", "no_slide_reason": reason}
    for order in orders:
        values = _column_values(order, Case(**values))
    return values


def _changes_in_words(case: Case, values: dict[str, Any]) -> list[CaseChange]:
    def in_words(column: str, value: object) -> str:
        return str(value) if column == "hpv_genotypes" else "yes" if value else "no"

    changes = [
        (name, in_words(column, getattr(case, column)), in_words(column, values[column]))
        for column, name in _SHOWN_FIELDS.items()
        if column in values
    ]
    return [
        CaseChange(accession=case.accession, field=name, old_value=old, new_value=new, signed=bool(case.last_signer))
        for name, old, new in [*_changed_details(case, values), *changes]
    ]


def _changed_details(case: Case, values: dict[str, Any]) -> list[tuple[str, str, str]]:
    """Returns the name, the old text and the new text of each detail that changes."""
    if "imported_details" not in values:
        return []
    old, new = imported_details(case), OrderDetails.FromString(values["imported_details"])
    patient = OTHER_PATIENT if are_different(old.patient, new.patient) else "patient"
    texts = [
        {
            patient: identifiers_in_words(each.patient),
            **{name: getattr(each, name) for name in ("clinician", "specimen", "collected", "clinical_notes")},
            "other_results": "; ".join(f"{result.name}: {result.value}" for result in each.other_results),
        }
        for each in (old, new)
    ]
    return [(name, text, texts[1][name]) for name, text in texts[0].items() if text != texts[1][name]]


def _change_keys(changes: Iterable[CaseChange]) -> set[bytes]:
    return {each.SerializeToString(deterministic=True) for each in changes}


def _update(session: Session, actor: str, updates: dict[Case, dict[str, Any]], reason: str) -> None:
    details, stale_ids = {}, []
    for case, values in updates.items():
        was = {name: getattr(case, name) for name in _SHOWN_FIELDS if name in values}
        changed = [name for name, _, _ in _changed_details(case, values)]  # the trail names no patient
        details[case.id] = {name: value for name, value in values.items() if name != "imported_details"}
        details[case.id] |= {"was": was} | ({"changed": changed} if changed else {})
        details[case.id] |= {"reason": reason} if reason and case.last_signer else {}
        if was or changed or case.status in (Status.EMPTY, Status.NOT_ORDERED):
            stale_ids.append(case.id)  # its version changes too, so nobody signs a value that they did not see
        for name, value in values.items():
            setattr(case, name, value)
        case.ordered_at = case.ordered_at or time.time()
    if detailed := [case for case, values in updates.items() if "imported_details" in values]:
        index_patients(session, detailed)
    refresh_cases(session, stale_ids)
    audit.record_each(session, actor, "import_update", details)


def _column_values(order: Order, case: Case) -> dict[str, Any]:
    return {
        "hpv_genotypes": ", ".join(order.genotypes)[:MAX_GENOTYPES_LENGTH] or case.hpv_genotypes,
        "is_urgent": bool(case.is_urgent if order.is_urgent is None else order.is_urgent),
        "no_slide_reason": _no_slide_reason(order, case),
    }


def _no_slide_reason(order: Order, case: Case) -> str | None:
    """Returns why the case will have no slide. An import never overwrites a reason that a person gave."""
    if order.is_self_collected is None or case.no_slide_reason not in (None, SELF_COLLECTED):
        return case.no_slide_reason
    return SELF_COLLECTED if order.is_self_collected else None
