"""Combines a case's methylation results into one call, and says which calls they allow on a case without a slide."""

from collections.abc import Iterator, Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session

from cytotriage.cases.db.case_tables import Case
from cytotriage.cases.db.lab_tables import Attachment, PlatePositive
from cytotriage.cases.db.review_tables import Signature
from cytotriage.common.calls import Call
from cytotriage.v1.methylation_pb2 import MethylationResult

SELF_COLLECTED = "Self-collected"
_NO_CALL = "no_call"


def combined_call(results: Sequence[Attachment]) -> str | None:
    """Returns positive if any result is, and negative only if each model's latest result is negative."""
    if any(each.call == Call.POSITIVE for each in results):
        return Call.POSITIVE
    latest = {each.model_name: each.call for each in results}
    return None if not latest else Call.NEGATIVE if {*latest.values()} == {Call.NEGATIVE} else _NO_CALL


def result_of(attachment: Attachment) -> MethylationResult:
    result = MethylationResult.FromString(attachment.result)
    result.id = attachment.id
    if attachment.withdrawal:
        result.withdrawal.ParseFromString(attachment.withdrawal)
    return result


def unattached_positives(
    session: Session, case: Case, results: Sequence[Attachment], unseen_by: Signature | None = None
) -> Sequence[int]:
    """Returns the plates with a positive for the case that is not attached, unless the case has a positive already."""
    if combined_call(results) == Call.POSITIVE:
        return []
    attached = select(Attachment.plate_id).filter_by(case_id=case.id)
    plates = select(PlatePositive.plate_id).filter_by(accession=case.accession)
    plates = plates.filter_by(is_corrected=False, is_dismissed=False)
    if unseen_by:
        plates = plates.where(PlatePositive.seen_by_signature_id.is_distinct_from(unseen_by.id))
    return session.scalars(plates.where(PlatePositive.plate_id.not_in(attached)).order_by(PlatePositive.plate_id)).all()


def methylation_blockers(call: str, results: Sequence[Attachment]) -> Iterator[str]:
    calls = {each.call for each in results}
    if call in (Call.POSITIVE, Call.NEGATIVE) and call not in calls:
        yield f"No methylation result of this case is {call}."
    elif call == Call.NEGATIVE and Call.POSITIVE in calls:
        yield "A methylation result of this case is positive. If it is wrong, withdraw it."


def methylation_questions(call: str, results: Sequence[Attachment]) -> Iterator[str]:
    """Yields the questions that the signer's comment must answer."""
    combined = combined_call(results)
    if call == Call.NEGATIVE:
        if combined == _NO_CALL:
            yield "Say why the result that has no call does not matter."
        if any(each.call and result_of(each).score.flags for each in results):
            yield "Say why the result holds despite its flags."
    elif call != Call.POSITIVE and combined == Call.POSITIVE:
        yield "Say why the positive result is not reported as positive."
