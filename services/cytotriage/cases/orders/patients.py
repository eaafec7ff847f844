"""Finds cases by their patient: by name, by record number, or as her other cases."""

from collections.abc import Iterable, Sequence

from sqlalchemy import CompoundSelect, delete, insert, intersect, select, union
from sqlalchemy.orm import Session

from cytotriage.cases.db.case_tables import Case, Status
from cytotriage.cases.db.lab_tables import PatientKey
from cytotriage.cases.orders.details import current_orders, details_by_case, imported_details
from cytotriage.lis.order_details import patient_of
from cytotriage.lis.patients import are_different, number_key, search_keys, search_spellings, shares_record_number
from cytotriage.v1.orders_pb2 import OrderDetails, OtherCase, Patient

_MAX_SEARCH_LENGTH, _MAX_SEARCH_WORDS = 200, 6
_MAX_OTHER_CASES = 50
_LAST_CHARACTER = chr(0x10FFFF)


def index_patients(session: Session, cases: Sequence[Case]) -> None:
    """Renews the cases' search keys. Call it when their orders or imported details change.

    A case that names two patients is found by either.
    """
    orders = current_orders(session, cases)
    session.execute(delete(PatientKey).where(PatientKey.case_id.in_([case.id for case in cases])))
    named = [(case.id, imported_details(case).patient) for case in cases]
    named += [(case.id, patient_of(order.request["echo"])) for case in cases for order in orders[case.id]]
    add_patient_keys(session, named)


def add_patient_keys(session: Session, patients: Iterable[tuple[int, Patient]]) -> None:
    """Stores the search keys of cases that have none. Each patient comes with her case's id."""
    if keys := {(key, case_id) for case_id, patient in patients for key in search_keys(patient)}:
        session.connection().execute(insert(PatientKey), [{"key": key, "case_id": case_id} for key, case_id in keys])


def matching_case_ids(search: str) -> CompoundSelect[int]:
    """Selects the cases with this whole record number, or in which each word begins a word of the patient's name."""
    search, ids = search[:_MAX_SEARCH_LENGTH], select(PatientKey.case_id)
    by_name = []
    for words in search_spellings(search):
        by_word = [ids.where(PatientKey.key >= word, PatientKey.key < word + _LAST_CHARACTER) for word in words]
        by_name.append(select(intersect(*by_word[:_MAX_SEARCH_WORDS]).subquery().c.case_id))
    return union(ids.filter_by(key=number_key(search)), *by_name)


def other_cases(session: Session, case: Case, details: OrderDetails) -> list[OtherCase]:
    """Returns the patient's other cases, newest first. They share a record number, and a name or a birth date."""
    patient = details.patient
    if not (numbers := [number_key(each.number) for each in patient.record_numbers]):
        return []
    sharing = Case.id.in_(select(PatientKey.case_id).where(PatientKey.key.in_(numbers), PatientKey.case_id != case.id))
    newest = session.scalars(select(Case).where(sharing).order_by(Case.id.desc()).limit(_MAX_OTHER_CASES))
    listed = [each for each in newest if each.status != Status.EMPTY]
    theirs = details_by_case(session, listed) if listed else {}
    return [
        OtherCase(
            id=each.id,
            accession=each.accession,
            status=each.status,
            collected=theirs[each.id].collected,
            hpv_genotypes=each.hpv_genotypes,
            signed_call=each.signed_call,
        )
        for each in listed
        if shares_record_number(patient, other := theirs[each.id].patient) and not are_different(patient, other)
    ]
