"""Gives a case's patient, clinician, specimen and other results, from its orders and its import."""

from collections.abc import Iterable, Sequence
from copy import copy

from sqlalchemy import select
from sqlalchemy.orm import Session

from cytotriage.cases.db.case_tables import Case
from cytotriage.cases.db.database import grouped
from cytotriage.cases.db.lab_tables import LabOrder, OrderState
from cytotriage.lis.order_details import details_of
from cytotriage.lis.orders import OrderRequest
from cytotriage.lis.patients import are_different, name_words
from cytotriage.lis.profile import DUAL_STAIN
from cytotriage.v1.orders_pb2 import OrderDetails

_TWO_ORDERS = "Its accession was ordered for two patients. Choose the right one."
_OTHER_IMPORT = "Its order and its import name different patients. Correct the order, or import the case again."


def order_details(session: Session, case: Case) -> OrderDetails:
    """Returns what is known of the case's patient and sample. If two patients are named, it has only `doubt`."""
    return details_by_case(session, [case])[case.id]


def details_by_case(session: Session, cases: Sequence[Case]) -> dict[int, OrderDetails]:
    orders = current_orders(session, cases)
    return {case.id: combined(orders[case.id], imported_details(case)) for case in cases}


def current_orders(session: Session, cases: Sequence[Case]) -> dict[int, list[LabOrder]]:
    """Returns each case's orders, oldest first, without those that were replaced."""
    # Filtered here, since SQLite would choose the index of states, and read every order.
    query = select(LabOrder).where(LabOrder.case_id.in_([case.id for case in cases])).order_by(LabOrder.id)
    return grouped((each for each in session.scalars(query) if each.state != OrderState.DROPPED), "case_id")


def imported_details(case: Case) -> OrderDetails:
    return OrderDetails.FromString(case.imported_details or b"")


def combined(orders: Sequence[LabOrder], imported: OrderDetails) -> OrderDetails:
    """The dual stain's order decides, then any other order, then the import. Notes and results are taken from all.

    A cancelled order gives nothing, since it may have been cancelled for naming the wrong patient or accession.
    """
    if any(each.state == OrderState.DISPUTED for each in orders):
        return OrderDetails(doubt=_TWO_ORDERS)
    open_orders = [each for each in orders if each.state == OrderState.OPEN]
    by_precedence = sorted(open_orders, key=lambda each: each.test == DUAL_STAIN)
    ordered = [details_of(request_of(each)) for each in by_precedence]
    if any(are_different(each.patient, imported.patient) for each in ordered):
        return OrderDetails(doubt=_OTHER_IMPORT)
    return merged([imported, *ordered])


def reimported(stored: OrderDetails, given: OrderDetails) -> OrderDetails:
    """Returns an import's details after another import. Nothing is kept if that names another patient."""
    if are_different(stored.patient, given.patient):
        return given
    kept, names = copy(stored), {each.name for each in given.other_results}
    kept.clinical_notes = "" if given.clinical_notes else stored.clinical_notes
    del kept.other_results[:]
    kept.other_results.extend(each for each in stored.other_results if each.name not in names)
    details = merged([kept, given])
    details.other_results.sort(key=lambda each: each.name)
    return details


def merged(sources: Iterable[OrderDetails]) -> OrderDetails:
    """Joins details of one patient. Where several give a value, the last is taken."""
    details, notes = OrderDetails(), dict[str, None]()
    for source in sources:
        if source.patient.record_numbers:
            del details.patient.record_numbers[:]
        if {*name_words(source.patient.family_name)} - {*name_words(details.patient.family_name)}:  # it may be whole
            details.patient.ClearField("given_name")
        details.MergeFrom(source)
        notes |= dict.fromkeys(source.clinical_notes.splitlines())
    results = {(each.name, each.value, each.date): each for each in details.other_results}
    del details.other_results[:]
    details.other_results.extend(results.values())
    details.clinical_notes = "\n".join(notes)
    return details


def request_of(order: LabOrder) -> OrderRequest:
    return OrderRequest(**{name: value for name, value in order.request.items() if name != "format_version"})
