"""Matches a plate's samples with cases by accession, attaches their results, and withdraws them."""

import time
from collections import defaultdict
from collections.abc import Sequence
from enum import StrEnum

from sqlalchemy import select
from sqlalchemy.orm import Session

from cytotriage.cases import audit
from cytotriage.cases.db.case_tables import Case, Status
from cytotriage.cases.db.plate_tables import Attachment, PlatePositive
from cytotriage.cases.plates.case_results import SELF_COLLECTED, result_of
from cytotriage.cases.plates.storing import (
    DEMO_PREFIX,
    accession_of,
    find_plate,
    follow_corrections,
    lock_readings,
    may_attach,
)
from cytotriage.cases.scans.lifecycle import case_id_for, imports_cases
from cytotriage.cases.status import lock_cases, refresh_cases
from cytotriage.cases.summaries import timestamp
from cytotriage.common.errors import Refusal, RefusedError, require
from cytotriage.common.phrases import quoted
from cytotriage.v1 import methylation_pb2 as pb

MAX_RESULTS_A_CALL = 10_000


class MatchState(StrEnum):
    NEW = "new"
    REPEAT = "repeat"
    WITHDRAWN = "withdrawn"
    NO_CASE = "no_case"
    ATTACHED = "attached"
    NOT_DEMO = "not_demo"
    NO_ACCESSION = "no_accession"
    ELSEWHERE = "elsewhere"


_WHY_NOT_ATTACHABLE = {
    MatchState.NO_CASE: "has no case.",
    MatchState.NOT_DEMO: f"names no demo case. Simulated results attach only to accessions that begin {DEMO_PREFIX}",
    MatchState.NO_ACCESSION: "is not named by an accession.",
    MatchState.ELSEWHERE: "comes from wells whose result stands on another case. Withdraw that first.",
}


def matches(session: Session, summary: pb.PlateSummary, plate: pb.ScoredPlate) -> list[pb.Match]:
    accessions = [accession_of(sample.score.sample) for sample in plate.samples]
    known = select(Case).where(Case.accession.in_(accessions), Case.status != Status.EMPTY)
    cases = {case.accession: case for case in session.scalars(known)}
    of_case, of_well = defaultdict(list), dict[str, Attachment]()
    related = Attachment.case_id.in_([case.id for case in cases.values()])
    for each in session.scalars(select(Attachment).where(related | (Attachment.readings == plate.readings_sha256))):
        of_case[each.case_id].append(each)
        if each.readings == plate.readings_sha256 and not each.withdrawal:
            of_well |= dict.fromkeys(each.wells.split(), each)
    positives = {row.accession: row for row in session.scalars(select(PlatePositive).filter_by(plate_id=summary.id))}
    found = []
    for sample, accession in zip(plate.samples, accessions, strict=True):
        case, result = cases.get(accession), None
        taken = (of_well[well] for well in sample.wells if well in of_well)
        if not accession:
            state = MatchState.NO_ACCESSION
        elif not may_attach(summary.model, accession):
            state = MatchState.NOT_DEMO
        elif result := next((each for each in taken if not case or each.case_id != case.id), None):
            state, case = MatchState.ELSEWHERE, session.get_one(Case, result.case_id)
        elif case:
            state, result = _state_on_case(of_case[case.id], summary.model, plate, sample)
        else:
            state = MatchState.NO_CASE
        found.append(pb.Match(sample=sample.score.sample, state=state, result_id=result.id if result else None))
        if (positive := positives.get(accession)) and state not in (MatchState.ATTACHED, MatchState.WITHDRAWN):
            found[-1].warns = not (positive.is_dismissed or positive.is_corrected)
            found[-1].dismissed = positive.is_dismissed
        if case:
            found[-1].MergeFrom(pb.Match(case_id=case.id, accession=case.accession, case_status=case.status))
    return found


def attach(session: Session, actor: str, request: pb.AttachPlateRequest) -> int:
    """Attaches the chosen samples' results to their cases. Returns how many were not attached already."""
    summary, plate = find_plate(session, request.plate_id)
    without_slide, chosen = {*request.self_collected}, {*request.samples, *request.self_collected}
    if unknown := chosen - {sample.score.sample for sample in plate.samples}:
        raise RefusedError(Refusal.NOT_FOUND, f"The plate has no sample {quoted(min(unknown))}.")
    lock_readings(session, plate.readings_sha256)
    lock_cases(session, Case.accession.in_(map(accession_of, chosen)))
    matched = zip(plate.samples, matches(session, summary, plate), strict=True)
    wanted = [
        (sample, match) for sample, match in matched if match.sample in chosen and match.state != MatchState.ATTACHED
    ]
    rows = []
    for sample, match in wanted:
        reason = _require_attachable(match, request.reason, is_self_collected=match.sample in without_slide)
        case_id = match.case_id or _open_case(session, actor, accession_of(match.sample))
        rows.append(add_result(session, actor, case_id, summary, plate, sample, reason))
    refresh_cases(session, [row.case_id for row in rows], follow_corrections(session, actor, plate.readings_sha256))
    return len(rows)


def add_result(
    session: Session,
    actor: str,
    case_id: int,
    summary: pb.PlateSummary,
    plate: pb.ScoredPlate,
    sample: pb.PlateSample,
    reason: str = "",
) -> Attachment:
    result = pb.MethylationResult(
        plate_id=summary.id,
        model=summary.model,
        score=sample.score,
        values=sample.values,
        attached_by=actor,
        attached_at=timestamp(time.time()),
        reason=reason,
    )
    row = Attachment(
        case_id=case_id,
        plate_id=summary.id,
        readings=plate.readings_sha256,
        wells=" ".join(sample.wells),
        model_name=summary.model.name,
        call=sample.score.call or None,
        result=result.SerializeToString(),
    )
    session.add(row)
    audit.record(session, actor, "attach_result", case_id, plate=summary.id, reason=reason)
    return row


def withdraw(session: Session, actor: str, result_ids: Sequence[int], reason: str) -> int:
    """Withdraws results from their cases. Returns how many were not withdrawn already."""
    audit.require_reason(reason)
    ids = {*result_ids}
    require(len(ids) <= MAX_RESULTS_A_CALL, f"One call takes up to {MAX_RESULTS_A_CALL:,} results.")
    case_ids = session.scalars(select(Attachment.case_id).where(Attachment.id.in_(ids))).all()
    require(len(case_ids) == len(ids), "There is no such result.", Refusal.NOT_FOUND)
    of_plates = sorted({*session.scalars(select(Attachment.readings).where(Attachment.id.in_(ids)))})
    for readings in of_plates:
        lock_readings(session, readings)
    lock_cases(session, Case.id.in_(case_ids))
    rows = session.scalars(select(Attachment).where(Attachment.id.in_(ids), Attachment.withdrawal.is_(None))).all()
    withdrawal = pb.Withdrawal(withdrawn_by=actor, withdrawn_at=timestamp(time.time()), reason=reason.strip())
    for row in rows:
        row.withdrawal = withdrawal.SerializeToString()
        audit.record(session, actor, "withdraw_result", row.case_id, plate=row.plate_id, reason=withdrawal.reason)
    restored = [each for readings in of_plates for each in follow_corrections(session, actor, readings)]
    refresh_cases(session, [row.case_id for row in rows], restored)
    return len(rows)


def _state_on_case(
    earlier: Sequence[Attachment], model: pb.MethylationModel, plate: pb.ScoredPlate, sample: pb.PlateSample
) -> tuple[MatchState, Attachment | None]:
    def is_the_same(row: Attachment) -> bool:
        stored = result_of(row)
        outcome = stored.model.digest, stored.score.call, round(stored.score.score, 3)
        return outcome == (model.digest, sample.score.call, round(sample.score.score, 3))

    current = [each for each in earlier if not each.withdrawal]
    of_plate = [each for each in earlier if each.readings == plate.readings_sha256]
    if same := next((each for each in of_plate if not each.withdrawal and is_the_same(each)), None):
        return MatchState.ATTACHED, same
    if any(each.model_name == model.name for each in current):
        return MatchState.REPEAT, None
    return MatchState.WITHDRAWN if any(each.withdrawal for each in of_plate) else MatchState.NEW, None


def _require_attachable(match: pb.Match, reason: str, *, is_self_collected: bool) -> str:
    """Refuses a sample that cannot be attached. Returns the reason to store, if the sample needs one."""
    sample, state = f"Sample {quoted(match.sample)}", MatchState(match.state)
    if is_self_collected and state == MatchState.NO_CASE:
        return ""
    if state in _WHY_NOT_ATTACHABLE:
        raise RefusedError(Refusal.NOT_READY, f"Nothing was attached. {sample} {_WHY_NOT_ATTACHABLE[state]}")
    if is_self_collected:
        raise RefusedError(Refusal.CONFLICT, f"Nothing was attached. {sample} has a case, which may expect a slide.")
    if state == MatchState.NEW:
        return ""
    audit.require_reason(reason, f"{sample} has had a result before. ")
    return reason.strip()


def _open_case(session: Session, actor: str, accession: str) -> int:
    if imports_cases(session):  # a name that was mistyped on the plate would otherwise become a patient
        raise RefusedError(Refusal.NOT_READY, "This laboratory imports its cases. Import these as self-collected.")
    case = session.get_one(Case, case_id_for(session, accession))
    case.no_slide_reason = SELF_COLLECTED
    audit.record(session, actor, "expect_no_slide", case.id, reason=SELF_COLLECTED)
    return case.id
