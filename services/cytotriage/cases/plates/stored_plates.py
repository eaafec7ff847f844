"""Stores scored plates, and attaches their results to cases by accession or withdraws them."""

import hashlib
import time
from collections import defaultdict
from collections.abc import Sequence
from enum import StrEnum

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from cytotriage.cases import audit
from cytotriage.cases.db.case_tables import Case, Status
from cytotriage.cases.db.database import lock
from cytotriage.cases.db.lab_tables import Attachment, PlatePositive, StoredPlate
from cytotriage.cases.plates.case_results import SELF_COLLECTED, result_of
from cytotriage.cases.scans.lifecycle import case_id_for, imports_cases
from cytotriage.cases.status import lock_cases, refresh_cases
from cytotriage.cases.summaries import timestamp
from cytotriage.common.calls import Call
from cytotriage.common.errors import Refusal, RefusedError, require
from cytotriage.common.phrases import quoted
from cytotriage.runtime.storage.manifest import normal_accession
from cytotriage.tables import fold, is_missing
from cytotriage.tables.damage import require_intact
from cytotriage.v1 import methylation_pb2 as pb

DEMO_PREFIX = "DEMO-"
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


def store(session: Session, actor: str, summary: pb.PlateSummary, plate: pb.ScoredPlate) -> tuple[int, bool]:
    """Stores a plate, and returns its id and whether it is new. The file's name plays no part in that."""
    content = pb.ScoredPlate(readings_sha256=plate.readings_sha256, samples=plate.samples)
    digest = hashlib.sha256(summary.model.digest.encode() + content.SerializeToString(deterministic=True)).hexdigest()
    lock_readings(session, plate.readings_sha256)
    if plate_id := session.scalar(select(StoredPlate.id).filter_by(digest=digest)):
        return plate_id, False
    positives = {accession_of(each.score.sample) for each in plate.samples if each.score.call == Call.POSITIVE}
    positives = {each for each in positives if may_attach(summary.model, each)}
    # Locked before the clock is read, so that a signature either sees the plate or is older than it.
    case_ids = [case.id for case in lock_cases(session, Case.accession.in_(positives))]
    summary.MergeFrom(
        pb.PlateSummary(uploaded_by=actor, uploaded_at=timestamp(time.time()), samples=len(plate.samples))
    )
    row = StoredPlate(digest=digest, readings=plate.readings_sha256, summary=summary.SerializeToString())
    row.scored = plate.SerializeToString()
    session.add(row)
    session.flush()
    session.add_all(PlatePositive(accession=each, plate_id=row.id) for each in positives)
    refresh_cases(session, case_ids)
    audit.record(session, actor, "upload_plate", plate=row.id, model=summary.model.digest, sha256=plate.file_sha256)
    return row.id, True


def lock_readings(session: Session, readings: str) -> None:
    """Locks every plate that holds these Ct values, whatever it calls the samples. Take it before any case's row."""
    lock(session, f"readings {readings}")


def follow_corrections(session: Session, actor: str, readings: str) -> set[str]:
    """Marks the positives whose wells now count for another case, and unmarks the rest. Returns their accessions.

    Such a positive was typed under the wrong accession, and a corrected plate has been attached. Only a later plate
    corrects one: if an earlier plate holds the wells, that may be the misnamed one, and the right case must be warned.
    """
    rows = session.scalars(select(PlatePositive).join(StoredPlate).where(StoredPlate.readings == readings)).all()
    attached = select(Attachment.wells, Attachment.plate_id, Case.accession).filter_by(readings=readings)
    not_withdrawn = session.execute(attached.filter_by(withdrawal=None).join(Case))
    owners = {well: each for each in not_withdrawn for well in each.wells.split()}
    wells_of = {
        (plate_id, accession_of(sample.score.sample)): sample.wells
        for plate_id in {row.plate_id for row in rows}
        for sample in pb.ScoredPlate.FromString(session.get_one(StoredPlate, plate_id).scored).samples
    }
    changed = set()
    for row in rows:
        its_owners = [owners.get(well) for well in wells_of.get((row.plate_id, row.accession), ())]
        is_corrected = bool(its_owners) and all(
            each and each.plate_id > row.plate_id and each.accession != row.accession for each in its_owners
        )
        if is_corrected != row.is_corrected:
            row.is_corrected = is_corrected
            changed.add(row.accession)
            action = "correct_positive" if is_corrected else "restore_positive"
            audit.record(session, actor, action, _case_id(session, row.accession), plate=row.plate_id)
    return changed


def dismiss_positive(session: Session, actor: str, plate_id: int, sample: str, reason: str) -> None:
    audit.require_reason(reason)
    lock_readings(session, find_plate(session, plate_id)[1].readings_sha256)
    if not (row := session.get(PlatePositive, (accession_of(sample), plate_id))):
        raise RefusedError(Refusal.NOT_FOUND, f"The plate has no positive for {quoted(sample)}.")
    case_id = _case_id(session, row.accession)
    if session.scalar(select(Attachment.id).filter_by(plate_id=plate_id, case_id=case_id, withdrawal=None)):
        raise RefusedError(Refusal.CONFLICT, "The result has been attached. If it is wrong, withdraw it.")
    row.is_dismissed = True
    refresh_cases(session, [case_id])
    audit.record(session, actor, "dismiss_positive", case_id, plate=plate_id, reason=reason.strip())


def _case_id(session: Session, accession: str) -> int | None:
    return session.scalar(select(Case.id).filter_by(accession=accession))


def has_any(session: Session) -> bool:
    return session.scalar(select(StoredPlate.id).limit(1)) is not None


def find_plate(session: Session, plate_id: int) -> tuple[pb.PlateSummary, pb.ScoredPlate]:
    if not (row := session.get(StoredPlate, plate_id)):
        raise RefusedError(Refusal.NOT_FOUND, "There is no such plate.")
    return _summaries(session, [row])[0], pb.ScoredPlate.FromString(row.scored)


def page(session: Session, size: int, before_id: int | None) -> list[pb.PlateSummary]:
    query = select(StoredPlate) if before_id is None else select(StoredPlate).where(StoredPlate.id < before_id)
    return _summaries(session, session.scalars(query.order_by(StoredPlate.id.desc()).limit(size)).all())


def accession_of(sample: str) -> str:
    """Returns the accession that a sample's name gives, or "". One that looks like a date may still have a case."""
    try:
        return "" if is_missing(sample) else normal_accession(fold(require_intact(sample)))
    except ValueError:
        return ""


def may_attach(model: pb.MethylationModel, accession: str) -> bool:
    return not model.simulated or accession.startswith(DEMO_PREFIX)


def _summaries(session: Session, rows: Sequence[StoredPlate]) -> list[pb.PlateSummary]:
    not_withdrawn = Attachment.plate_id.in_([row.id for row in rows]), Attachment.withdrawal.is_(None)
    counts = select(Attachment.plate_id, func.count()).where(*not_withdrawn).group_by(Attachment.plate_id)
    attached = dict(session.execute(counts).all())
    summaries = [pb.PlateSummary.FromString(row.summary) for row in rows]
    for summary, row in zip(summaries, rows, strict=True):
        summary.id, summary.attached = row.id, attached.get(row.id, 0)
    return summaries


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
