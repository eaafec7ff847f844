"""Finds cases by their patient: by name, by record number, or as her other cases."""

from collections.abc import Sequence

from sqlalchemy import delete, insert
from sqlalchemy.orm import Session

from cytotriage.cases.db.case_tables import Case
from cytotriage.cases.db.lab_tables import PatientKey
from cytotriage.cases.orders.details import current_orders, imported_details
from cytotriage.lis.order_details import patient_of
from cytotriage.lis.patients import search_keys


def index_patients(session: Session, cases: Sequence[Case]) -> None:
    """Renews the cases' search keys. Call it when their orders or imported details change.

    A case that names two patients is found by either.
    """
    orders, rows = current_orders(session, cases), []
    for case in cases:
        named = [imported_details(case).patient, *(patient_of(each.request["echo"]) for each in orders[case.id])]
        rows += [{"key": key, "case_id": case.id} for key in {key for each in named for key in search_keys(each)}]
    session.execute(delete(PatientKey).where(PatientKey.case_id.in_([case.id for case in cases])))
    if rows:
        session.execute(insert(PatientKey), rows)
