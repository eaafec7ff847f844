"""Finds a scan, assigns it to a case, and starts and ends its analyses."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from sqlalchemy import delete, func, select, update
from sqlalchemy.orm import Session

from cytotriage.cases import audit
from cytotriage.cases.db.case_tables import (
    ERASED,
    QUEUES,
    UNFINISHED,
    Analysis,
    Case,
    Hold,
    RegisteredModel,
    Scan,
    ScanState,
    Stage,
    Status,
    Task,
)
from cytotriage.cases.db.database import insert_into
from cytotriage.cases.db.lab_tables import LabOrder, OrderState
from cytotriage.cases.review.worklist import require_unclaimed
from cytotriage.cases.scans.holds import barcode_hash, end_hold, was_signed_long_ago
from cytotriage.cases.scans.priorities import priority_of
from cytotriage.cases.staining import controls
from cytotriage.cases.status import CaseContents, find_case, refresh_cases
from cytotriage.common.errors import Refusal, RefusedError, TransientError, require
from cytotriage.common.identifiers import barcode_accessions
from cytotriage.detection.models.bundle import Bundle
from cytotriage.detection.models.card import MIN_SQUAMOUS_CELLS, ModelCard, choose_card
from cytotriage.lis.profile import DUAL_STAIN
from cytotriage.runtime.storage.manifest import MAX_ACCESSION_LENGTH, normal_accession
from cytotriage.v1.upload_pb2 import Options

_MIN_ID_LENGTH = 6


def register_models(session: Session, bundles: Sequence[Bundle]) -> None:
    now = {"registered_at": time.time()}
    for bundle in bundles:
        row = insert_into(session, RegisteredModel).values(digest=bundle.digest, card=asdict(bundle.card), **now)
        session.execute(row.on_conflict_do_update(index_elements=["digest"], set_=now))


def current_models(session: Session) -> Sequence[RegisteredModel]:
    """Returns the models of the latest registration."""
    last = select(func.max(RegisteredModel.registered_at)).scalar_subquery()
    newest = select(RegisteredModel).where(RegisteredModel.registered_at == last)
    if models := session.scalars(newest.order_by(RegisteredModel.digest)).all():
        return models
    raise TransientError("No model is registered yet. The dispatcher registers the models when it starts.")


def current_model(session: Session, options: Options) -> RegisteredModel:
    models = current_models(session)
    return models[choose_card([ModelCard(**each.card) for each in models], options.preparation)]


def get_scan(session: Session, start_of_id: str, *, for_changing: bool = False) -> Scan:
    typed = start_of_id.strip().lower()
    query = select(Scan).where(Scan.id.between(typed.ljust(32, "0"), typed.ljust(32, "f"))).limit(2)
    is_id = len(typed) >= _MIN_ID_LENGTH and not typed.strip("0123456789abcdef")
    found = session.scalars(query.with_for_update() if for_changing else query).all() if is_id else []
    if len(found) != 1:
        problem = "Several scans begin with" if found else "No scan has the id"
        raise RefusedError(Refusal.NOT_FOUND, f"{problem} {start_of_id[:64]!r}.")
    return found[0]


def lock_unchanged_scan(session: Session, start_of_id: str, version: int) -> Scan:
    """Locks the scan for a change, and refuses if someone has changed it since that version."""
    scan = get_scan(session, start_of_id, for_changing=True)
    if scan.version != version:
        place = "in no case" if not scan.case_id else f"in case {session.get_one(Case, scan.case_id).accession}"
        state = "a control slide" if scan.is_control else "dismissed" if scan.is_dismissed else place
        raise RefusedError(Refusal.CONFLICT, f"The scan has changed since you saw it, and is now {state}. Look again.")
    return scan


def failed_scan_ids(session: Session) -> Sequence[str]:
    return session.scalars(select(Scan.id).filter_by(state=ScanState.FAILED).order_by(Scan.received_at)).all()


def require_accession(text: str) -> str:
    if accession := normal_accession(text):
        return accession
    raise RefusedError(Refusal.BAD_INPUT, f"An accession has from 1 to {MAX_ACCESSION_LENGTH} printable characters.")


def require_analysable(scan: Scan) -> None:
    name = f"Scan {scan.id[:8]}"
    if scan.duplicate_of:
        raise RefusedError(Refusal.BAD_INPUT, f"{name} repeats {scan.duplicate_of[:8]}. Give that scan's id.")
    require(scan.manifest_sha256 != ERASED, f"{name} was erased.", Refusal.NOT_FOUND)
    require(scan.manifest_sha256, f"{name} has no slide. {scan.error_message}")


def require_images(scan: Scan) -> None:
    require_analysable(scan)
    removed = f"The images of scan {scan.id[:8]} were removed after their retention period."
    require(not scan.images_removed_at, removed, Refusal.NOT_FOUND)


def imports_cases(session: Session) -> bool:
    return session.scalar(select(Case.id).filter_by(is_imported=True).limit(1)) is not None


def case_id_for(session: Session, accession: str) -> int:
    """Returns the id of the accession's case, and creates the case if there is none.

    In a laboratory that imports its cases, a case created here is unexpected, and so is shown as `not_ordered`.
    """
    row = insert_into(session, Case).values(accession=accession, is_expected=not imports_cases(session))
    session.execute(row.on_conflict_do_nothing())
    return session.scalars(select(Case.id).filter_by(accession=accession)).one()


def assign(
    session: Session, actor: str, scan: Scan, accession: str, reason: str = "", *, is_new_case: bool = False
) -> None:
    require_analysable(scan)
    if scan.is_control and not scan.held:
        raise RefusedError(Refusal.NOT_READY, "The scan is a control slide. You can change that on its run's page.")
    if scan.is_dismissed:
        audit.require_reason(reason, "The scan was dismissed. ")
    accession = require_accession(accession)
    if not is_new_case:
        _require_no_likely_mistake(session, accession)
    former_run_id = controls.end_as_control(session, scan) if scan.is_control else None
    controls.follow_accession(session, scan, accession)
    left_case_id, scan.case_id = scan.case_id, case_id_for(session, accession)
    if scan.case_id != left_case_id and was_signed_long_ago(session, scan.case_id):
        audit.require_reason(reason, f"Case {accession} was signed long ago, and may be another patient's. ")
    is_conflict, disputed = scan.held == Hold.ACCESSION_CONFLICT, end_hold(session, scan)
    if is_conflict and accession in disputed:
        scan.other_barcode_sha256 = barcode_hash(min({*disputed} - {accession}, default=""))
    scan.is_dismissed, scan.version = False, scan.version + 1
    if former_run_id:
        controls.refresh_runs(session, [former_run_id])
    refresh_cases(session, [left_case_id, scan.case_id], disputed, expected_id=scan.case_id)
    if left_case_id not in (None, scan.case_id):
        require_unclaimed(left := session.get_one(Case, left_case_id), actor)
        if left.last_signer:
            audit.require_reason(reason, "The scan's case has been signed. ")
        audit.record(session, actor, "move_scan_out", left.id, scan.id, to_case=scan.case_id, reason=reason.strip())
    follow_order(session, actor, scan)
    audit.record(session, actor, "assign_scan", scan.case_id, scan.id, from_case=left_case_id, reason=reason.strip())


def _require_no_likely_mistake(session: Session, accession: str) -> None:
    """Refuses a new accession that is more likely a slide's barcode, a reagent's barcode or a typo."""
    known = select(Case.accession).where(Case.is_expected, Case.status != Status.EMPTY)
    known = known.where(Case.accession.in_(barcode_accessions(accession)))
    longest = session.scalar(known.order_by(Case.accession.desc()))
    fix = "If it is a case of its own, confirm that it is a new case."
    if longest not in (None, accession):
        raise RefusedError(Refusal.NOT_READY, f"{accession} looks like a barcode of case {longest}. {fix}")
    if not longest and imports_cases(session):
        raise RefusedError(Refusal.NOT_READY, f"{accession} is not among the imported cases. {fix}")


def dismiss(session: Session, actor: str, scan: Scan, reason: str) -> None:
    """Takes a test or junk scan off the lists. It stays stored, and can still be assigned."""
    audit.require_reason(reason)
    if scan.is_control and scan.run_id:
        raise RefusedError(Refusal.NOT_READY, "The scan is a run's control slide. Withdraw it on the run's page.")
    case = find_case(session, scan.case_id, for_changing=True) if scan.case_id else None
    if case and case.is_expected:
        raise RefusedError(Refusal.NOT_READY, "The scan belongs to a case. Sign the case, or move the scan to another.")
    left_case_id, scan.case_id, scan.is_dismissed, scan.is_control = scan.case_id, None, True, False
    scan.version += 1
    refresh_cases(session, [left_case_id], end_hold(session, scan))
    audit.record(session, actor, "dismiss_scan", left_case_id, scan.id, reason=reason.strip())


def set_slide_expected(session: Session, actor: str, case_id: int, is_expected: bool, reason: str) -> None:
    case = find_case(session, case_id, for_changing=True)
    require_unclaimed(case, actor)
    if case.last_signer or not is_expected:
        audit.require_reason(reason)
    if not is_expected and ((contents := CaseContents.of(session, case)).scans or contents.is_disputed):
        raise RefusedError(Refusal.NOT_READY, "The case has a scan, or a held scan may belong to it.")
    case.no_slide_reason = None if is_expected else reason.strip()
    refresh_cases(session, [case.id])
    audit.record(session, actor, "expect_slide" if is_expected else "expect_no_slide", case.id, reason=reason.strip())


def analyse_again(session: Session, actor: str, scan: Scan, changes: Mapping[str, Any]) -> None:
    """Analyses the scan again. `changes` overrides fields of its last `Options`, and a value of None clears a field."""
    require_images(scan)
    newest = select(Analysis.options).where(Analysis.scan_id == scan.id).order_by(Analysis.id.desc()).limit(1)
    if (stored := session.scalar(newest)) is None:
        fix = "Repair its files and copy them into the watched folder again, which makes a new scan."
        raise RefusedError(Refusal.NOT_READY, f"Scan {scan.id[:8]} was uploaded incomplete. {fix}")
    kept = {field.name: value for field, value in Options.FromString(stored).ListFields()}
    start_analysis(session, scan, Options(**kept | dict(changes)))
    refresh_cases(session, [scan.case_id])
    audit.record(session, actor, "retry_scan", scan.case_id, scan.id, **changes)


def follow_order(session: Session, actor: str, scan: Scan) -> None:
    """Analyses the scan again if its order names another specimen. The specimen sets the minimum cell count."""
    if specimen := _corrected_specimen(session, scan):
        analyse_again(session, actor, scan, {"specimen": specimen})


def start_analysis(session: Session, scan: Scan, options: Options) -> None:
    """Queues an analysis with the current model. A running analysis is dropped, and earlier results are kept."""
    _drop_tasks(session, scan)
    model = current_model(session, options)
    analysis = Analysis(scan_id=scan.id, model_digest=model.digest, options=options.SerializeToString())
    # One that replaces an unfinished analysis is a repeat only if that one was.
    replaced = select(Analysis.is_repeat).filter_by(scan_id=scan.id).order_by(Analysis.id.desc()).limit(1)
    analysis.is_repeat = scan.state not in UNFINISHED or bool(session.scalar(replaced))
    session.add(analysis)
    session.flush()
    priority = priority_of(analysis.id)
    session.add(Task(analysis_id=analysis.id, stage=Stage.SURVEY, queue=QUEUES[Stage.SURVEY], priority=priority))
    scan.state, scan.queued_at = ScanState.WAITING, time.time()
    scan.finished_at = scan.error_reason = scan.error_message = None
    controls.refresh_run_of(session, scan)


def end_analysis(
    session: Session, scan: Scan, state: ScanState, reason: str | None = None, message: str | None = None
) -> None:
    _drop_tasks(session, scan)
    scan.state, scan.error_reason, scan.error_message, scan.finished_at = state, reason, message, time.time()
    controls.refresh_run_of(session, scan)
    refresh_cases(session, [scan.case_id])


def _drop_tasks(session: Session, scan: Scan) -> None:
    of_scan = Analysis.scan_id == scan.id
    session.execute(delete(Task).where(Task.analysis_id.in_(select(Analysis.id).where(of_scan))))
    session.execute(update(Analysis).where(of_scan, Analysis.plan.is_not(None)).values(plan=None))


def ordered_specimen(session: Session, case_id: int) -> str | None:
    """Returns the specimen that the case's dual-stain order names, even if that order is cancelled."""
    is_current = LabOrder.state.in_([OrderState.OPEN, OrderState.CANCELLED])
    request = session.scalar(select(LabOrder.request).filter_by(case_id=case_id, test=DUAL_STAIN).where(is_current))
    return (request or {}).get("specimen") or None


def _corrected_specimen(session: Session, scan: Scan) -> str | None:
    """Returns the specimen type for a new analysis, or None if the scan's last analysis matches its case's order."""
    has_images = scan.manifest_sha256 != ERASED and not scan.images_removed_at
    if not (scan.case_id and has_images and session.scalar(select(LabOrder.id).limit(1))):
        return None
    stored = session.scalars(select(Analysis.options).filter_by(scan_id=scan.id).order_by(Analysis.id))
    if not (used := [Options.FromString(each).specimen or "cervical" for each in stored]):
        return None
    uploaded, current, ordered = used[0], used[-1], ordered_specimen(session, scan.case_id)
    if (ordered, uploaded) == ("cervical", "atrophic"):  # an atrophic specimen is cervical too
        ordered = uploaded
    # If the order names no specimen, use the one that needs more cells. An earlier order may have lowered the minimum.
    wanted = ordered or max(current, uploaded, key=MIN_SQUAMOUS_CELLS.__getitem__)
    return wanted if wanted != current else None
