"""Applies the laboratory system's orders to cases. Once a case has results, only a person can change its patient."""

import json
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, replace

from sqlalchemy import Text, cast, func, or_, select, update
from sqlalchemy.orm import Session

from cytotriage.cases import audit
from cytotriage.cases.db.case_tables import Case, Scan, Status
from cytotriage.cases.db.lab_tables import LabOrder, OrderState
from cytotriage.cases.db.review_tables import Announcement, DeliveryState, Signature
from cytotriage.cases.delivery.outbox import flag_misdelivered
from cytotriage.cases.orders import importing
from cytotriage.cases.orders.details import imported_details, request_of
from cytotriage.cases.orders.patients import index_patients
from cytotriage.cases.plates.case_results import SELF_COLLECTED
from cytotriage.cases.scans.holds import REUSED_AFTER_S
from cytotriage.cases.scans.lifecycle import case_id_for, follow_order, imports_cases, ordered_specimen
from cytotriage.cases.status import CaseContents, find_case, lock_cases, refresh_cases
from cytotriage.common.errors import Refusal, RefusedError
from cytotriage.lis.order_details import patient_of
from cytotriage.lis.orders import (
    EchoedFields,
    Hl7ErrorCode,
    OrderRequest,
    PatientUpdate,
    collection_time,
    has_same_identifiers,
    has_value,
    is_same_patient,
    patient_numbers,
    require,
    require_one_specimen,
)
from cytotriage.lis.patients import are_different

ACTOR = "laboratory system:"  # no user's name has a colon
_MAX_REMOVED = 1000
_REUSED = (
    "The accession was signed long before this sample's date (OBR-7, SPM-17, or else MSH-7). "
    "If it is a new sample, use a new accession. If it is a late order, send its collection time."
)
_OPEN, _CANCELLED, _DISPUTED, _DROPPED = OrderState
_UNKNOWN, _DUPLICATE = Hl7ErrorCode.UNKNOWN_KEY_IDENTIFIER, Hl7ErrorCode.DUPLICATE_KEY_IDENTIFIER


def orders_of(session: Session, case_id: int) -> Sequence[LabOrder]:
    query = select(LabOrder).where(LabOrder.case_id == case_id, LabOrder.state != _DROPPED).order_by(LabOrder.id)
    return session.scalars(query.execution_options(populate_existing=True)).all()


def echoed_fields(order: LabOrder) -> EchoedFields:
    echo: EchoedFields = order.request["echo"]
    return echo


def apply_request(session: Session, request: OrderRequest) -> bool:
    """Applies an order or a cancellation. Returns False if it names another patient, so that a person must choose."""
    if request.is_cancellation:
        _apply_cancellation(session, request)
        return True
    case = find_case(session, case_id_for(session, request.accession), for_changing=True)
    known = orders_of(session, case.id)
    same = [each for each in known if is_same_patient(echoed_fields(each), request.echo)]
    is_reused = _is_later_sample(session, case, request, is_known_patient=bool(same))
    require(not is_reused, _DUPLICATE, _REUSED)
    of_others = [each for each in known if each not in same and each.state != _DISPUTED]
    replaced = [each for each in same if each.test == request.test]
    is_open_for_other = any(each.state == _OPEN for each in of_others)
    if is_open_for_other or (of_others and _has_results(case, CaseContents.of(session, case))):
        _store(session, case, request, _DISPUTED, [each for each in replaced if each.state == _DISPUTED])
        return False
    for order in *replaced, *of_others:
        _require_newer(request, order)
        changes_cancelled = request.is_change and order.state == _CANCELLED and _refers_to(order, request)
        require(not changes_cancelled, _UNKNOWN, "The order is cancelled. Only a new order opens it again.")
        if order.state == _OPEN and not (request.is_change or _refers_to(order, request)):
            require_one_specimen([request_of(order), request])
    if request.is_change and not any(each.placer_number == request.placer_number for each in known):
        _cancel_under_former_accession(session, request)
    if replaced:
        request = _completed(request, request_of(replaced[-1]))
    with _reanalysing_if_specimen_changes(session, ACTOR, case):
        _store(session, case, request, _OPEN, [*replaced, *of_others])
        _import_details(session, ACTOR, case, request)
    return True


def _completed(request: OrderRequest, former: OrderRequest) -> OrderRequest:
    """Keeps the specimen, the notes and the other results of the order that is replaced, unless new ones are given."""
    described = former if request.specimen is None else request
    return replace(
        request,
        specimen=described.specimen,
        specimen_words=described.specimen_words,
        notes=request.notes or former.notes,
        other_results=request.other_results or former.other_results,
    )


def _is_later_sample(session: Session, case: Case, request: OrderRequest, *, is_known_patient: bool) -> bool:
    """Returns whether the order reuses the accession of a sample that was signed long ago.

    The margin, `REUSED_AFTER_S`, allows for laboratory systems that give the time of ordering as the collection time.
    """
    if not (signed_at := session.scalar(select(func.min(Signature.signed_at)).filter_by(case_id=case.id))):
        return False
    if collected := collection_time(request.echo):
        return collected[:8] > time.strftime("%Y%m%d", time.gmtime(signed_at + REUSED_AFTER_S))
    return not is_known_patient and request.sent_at > signed_at + REUSED_AFTER_S


def update_patient(session: Session, change: PatientUpdate) -> bool:
    """Gives the patient's open orders the new name, birth date and sex.

    Returns False if both name and birth date differ. That may be someone else, so a person must choose.
    """
    stored = cast(LabOrder.request, Text)
    has_number = or_(*(stored.contains(json.dumps(each), autoescape=True) for each in patient_numbers(change.fields)))
    candidates = select(LabOrder).where(LabOrder.state == _OPEN, has_number)
    found = {
        each.case_id for each in session.scalars(candidates) if has_same_identifiers(echoed_fields(each), change.fields)
    }
    are_applied = [
        _update_order(session, case, order, change)
        for case in lock_cases(session, Case.id.in_(found))
        for order in orders_of(session, case.id)
        if order.state == _OPEN and has_same_identifiers(echoed_fields(order), change.fields)
    ]
    return all(are_applied)


def _update_order(session: Session, case: Case, order: LabOrder, change: PatientUpdate) -> bool:
    old = request_of(order)
    merged = old.echo | change.fields | {"PID-3": old.echo["PID-3"]}
    new = replace(old, sent_at=change.sent_at, echo={name: value for name, value in merged.items() if has_value(value)})
    if new.sent_at < old.sent_at:
        return True
    if not is_same_patient(old.echo, new.echo):
        return apply_request(session, replace(new, sent_at=order.sent_at))
    # `order.sent_at` is not updated. Otherwise a cancellation sent earlier, but delivered later, would be refused.
    order.request = order.request | asdict(new)
    if new.echo != old.echo:
        audit.record(session, ACTOR, "order_patient_updated", case.id, order=order.id)
        _after_order_change(session, case)
    return True


@contextmanager
def _reanalysing_if_specimen_changes(session: Session, actor: str, case: Case) -> Iterator[None]:
    """Analyses the case's scans again if the `with` block changes the ordered specimen type."""
    before = ordered_specimen(session, case.id)
    yield
    if ordered_specimen(session, case.id) != before:
        for scan in session.scalars(select(Scan).filter_by(case_id=case.id).order_by(Scan.id).with_for_update()).all():
            follow_order(session, actor, scan)


def asks_for_cancelled(session: Session, request: OrderRequest) -> bool:
    """Returns whether the request asks for a test whose order is cancelled."""
    of_case = select(LabOrder.id).filter_by(test=request.test, state=_CANCELLED).join(Case)
    return not request.is_cancellation and bool(session.scalar(of_case.where(Case.accession == request.accession)))


def choose_patient(session: Session, actor: str, order_id: int, reason: str) -> None:
    """Keeps the orders of this order's patient, and drops the case's other orders."""
    audit.require_reason(reason)
    case_id = session.scalar(select(LabOrder.case_id).filter_by(id=order_id))
    case = find_case(session, case_id or 0, for_changing=True)
    known = orders_of(session, case.id)
    chosen = next((each for each in known if each.id == order_id), None)
    if not chosen or all(each.state != _DISPUTED for each in known):
        raise RefusedError(Refusal.CONFLICT, "The case's orders have changed. Look at them again.")
    same = [each for each in known if each is chosen or is_same_patient(echoed_fields(each), echoed_fields(chosen))]
    kept = {each.test: each for each in same} | {chosen.test: chosen}
    former = [each for each in known if each not in same and each.state != _DISPUTED]
    if former:  # the case's details came from another patient's orders
        flag_misdelivered(session, case.id)
        case.hpv_genotypes = ""
        if are_different(imported_details(case).patient, patient_of(echoed_fields(chosen))):
            case.imported_details = None
        if case.no_slide_reason == SELF_COLLECTED and any(each.request["is_self_collected"] for each in former):
            case.no_slide_reason = None
            refresh_cases(session, [case.id])
    with _reanalysing_if_specimen_changes(session, actor, case):
        for order in known:
            if order not in kept.values():
                order.state = _DROPPED
            elif order.state == _DISPUTED:
                order.state = _OPEN
                _import_details(session, actor, case, request_of(order))
    audit.record(session, actor, "choose_patient", case.id, order=order_id, reason=reason.strip())
    _after_order_change(session, case)


def remove_cases(session: Session, actor: str, case_ids: Collection[int], reason: str) -> None:
    """Undoes the import of cases. Their rows stay for the audit trail, and are never listed."""
    audit.require_reason(reason)
    if len(case_ids) > _MAX_REMOVED:
        raise RefusedError(Refusal.BAD_INPUT, f"One call takes up to {_MAX_REMOVED:,} cases.")
    cases = lock_cases(session, Case.id.in_(case_ids))
    if len(cases) < len(case_ids):
        raise RefusedError(Refusal.NOT_FOUND, "There is no such case.")
    active = LabOrder.case_id.in_(case_ids), LabOrder.state.not_in([_CANCELLED, _DROPPED])
    ordered_ids = {*session.scalars(select(LabOrder.case_id).where(*active))}
    contents = CaseContents.of_each(session, cases)
    for case in cases:
        if _has_results(case, contents[case.id]):
            cause = "has a scan, a result or a signature, so it cannot be removed."
            raise RefusedError(Refusal.NOT_READY, f"{case.accession} {cause}")
        if case.id in ordered_ids:
            raise RefusedError(Refusal.NOT_READY, f"{case.accession} has an order. Cancel it in the laboratory system.")
        case.is_imported, case.ordered_at = False, None
        _forget_details(case)
        audit.record(session, actor, "remove_case", case.id, reason=reason.strip())
    is_expected = not imports_cases(session)
    for case in cases:
        case.is_expected = is_expected
    index_patients(session, cases)
    refresh_cases(session, case_ids)


def _forget_details(case: Case) -> None:
    """Clears the details copied from an order, since the accession's next order may be another patient's."""
    case.no_slide_reason, case.hpv_genotypes, case.is_urgent = None, "", False
    case.imported_details = None


def _apply_cancellation(session: Session, request: OrderRequest) -> None:
    if request.accession:
        case_ids = [case_id_for(session, request.accession)]
    else:
        case_ids = sorted({each.case_id for each in _with_placer_number(session, request)})
        require(case_ids, _UNKNOWN, "No order has this placer number.")
    for case_id in case_ids:
        case = find_case(session, case_id, for_changing=True)
        known = orders_of(session, case_id)
        matching = [each for each in known if _refers_to(each, request)]
        of_patient = [each for each in matching if "PID-3" not in request.echo or _has_patient_of(each, request)]
        require(of_patient or not matching, _UNKNOWN, "The order is for another patient.")
        for order in of_patient:
            _require_newer(request, order)
            _cancel(session, case, order, request)
        if not known:  # the cancellation may have arrived before its order
            require(request.test and "PID-3" in request.echo, _UNKNOWN, "There is no such order.")
            _store(session, case, request, _CANCELLED, [])


def _refers_to(order: LabOrder, request: OrderRequest) -> bool:
    """Returns whether the request is about this order. Either may omit the placer number or its namespace."""
    pairs = zip(request.placer_number.split("^"), order.placer_number.split("^"), strict=False)
    return request.test in (None, order.test) and all(mine == theirs or not (mine and theirs) for mine, theirs in pairs)


def _has_patient_of(order: LabOrder, request: OrderRequest) -> bool:
    return is_same_patient(echoed_fields(order), request.echo)


def _with_placer_number(session: Session, request: OrderRequest) -> Sequence[LabOrder]:
    query = select(LabOrder).where(LabOrder.placer_number == request.placer_number, LabOrder.state != _DROPPED)
    return session.scalars(query).all() if request.placer_number else []


def _cancel_under_former_accession(session: Session, request: OrderRequest) -> None:
    """Cancels an order that has moved to a new accession, so that the old accession's result is not sent for it."""
    former = [
        each for each in _with_placer_number(session, request) if each.state == _OPEN and _refers_to(each, request)
    ]
    require(len(former) < 2, _DUPLICATE, "The placer number has several other accessions.")
    for order in former:
        _require_newer(request, order)
        _cancel(session, find_case(session, order.case_id, for_changing=True), order, request)
        flag_misdelivered(session, order.case_id)


def _cancel(session: Session, case: Case, order: LabOrder, request: OrderRequest) -> None:
    order.state, order.sent_at = _DROPPED if order.state == _DISPUTED else _CANCELLED, request.sent_at
    audit.record(session, ACTOR, "order_cancelled", case.id, order=order.id)
    _after_order_change(session, case)


def _store(
    session: Session, case: Case, request: OrderRequest, state: OrderState, replaced: Iterable[LabOrder]
) -> None:
    for order in replaced:
        order.state = _DROPPED
    order = LabOrder(case_id=case.id, test=request.test, state=state, placer_number=request.placer_number)
    order.sent_at, order.received_at = request.sent_at, time.time()
    order.request = {"format_version": 1} | asdict(request)
    session.add(order)
    session.flush()
    audit.record(session, ACTOR, f"order_{state}", case.id, order=order.id)
    _after_order_change(session, case)


def _import_details(session: Session, actor: str, case: Case, request: OrderRequest) -> None:
    wanted = importing.order_of(request)
    importing.import_orders(lambda: nullcontext(session), actor, {case.accession: wanted}, dry_run=False)


def _after_order_change(session: Session, case: Case) -> None:
    """Removes the case from the worklist if no active order is left, and retries its held announcements."""
    if all(each.state == _CANCELLED for each in orders_of(session, case.id)):
        case.is_imported = case.is_expected = False
        if case.status in (Status.AWAITING_SCAN, Status.AWAITING_PLATE):
            _forget_details(case)
        refresh_cases(session, [case.id])
    case.version += 1  # nobody signs for a patient or a note that they did not see
    index_patients(session, [case])
    held = update(Announcement).filter_by(case_id=case.id, state=DeliveryState.HELD, is_claimed=False)
    session.execute(held.values(due_at=0))


def _has_results(case: Case, contents: CaseContents) -> bool:
    return bool(case.last_signer or contents.scans or contents.attachments or contents.is_disputed)


def _require_newer(request: OrderRequest, order: LabOrder) -> None:
    problem = "MSH-7 is earlier than the time of the last message about this order."
    require(request.sent_at >= order.sent_at, _DUPLICATE, problem)
