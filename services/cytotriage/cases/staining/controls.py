"""Puts scans in their staining runs, and derives each run's status from its control slides."""

import time
from collections.abc import Collection, Iterable, Sequence

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from cytotriage.cases import audit
from cytotriage.cases.db.case_tables import Case, Hold, Scan
from cytotriage.cases.db.database import lock
from cytotriage.cases.db.lab_tables import ListedSlide, Run
from cytotriage.cases.scans.holds import hold
from cytotriage.cases.status import refresh_cases
from cytotriage.cases.summaries import controls_of
from cytotriage.common.errors import Refusal, RefusedError
from cytotriage.detection.staining import ControlStatus
from cytotriage.v1.upload_pb2 import Manifest

_STATUS_PRECEDENCE = ControlStatus.FAILED, ControlStatus.PASSED, ControlStatus.ANALYSING


def lock_runs(session: Session) -> None:
    """Locks all runs, so that no scan joins one just as its control fails. Lock scans before it, and cases after."""
    lock(session, "staining runs")


def run_named(session: Session, name: str) -> Run:
    if not (run := session.scalar(select(Run).filter_by(name=name))):
        session.add(run := Run(name=name, created_at=time.time()))
        session.flush()
    return run


def join_on_arrival(session: Session, scan: Scan, manifest: Manifest) -> None:
    """Puts a new scan in its run. A run that the slide itself names comes before any list."""
    lock_runs(session)
    listed = _listings(session, manifest.accession or manifest.other_barcode)
    listed = [each for each in listed if each.is_control or manifest.accession]
    scan.is_control = scan.is_dismissed = manifest.is_control or any(each.is_control for each in listed)
    if manifest.staining_run:
        run = run_named(session, manifest.staining_run)
        scan.run_id, run.reagent_lot = run.id, run.reagent_lot or manifest.reagent_lot
    elif _has_one_run(session, listed):
        scan.run_id, scan.is_run_listed = listed[0].run_id, True
    if scan.is_control and repeats_a_control(session, scan, scan.run_id):
        scan.run_id = None
    case = session.scalar(select(Case).filter_by(accession=manifest.accession)) if scan.is_control else None
    if case and is_patient(case):
        _hold_control(session, scan, case.accession)


def is_patient(case: Case) -> bool:
    return bool(case.is_imported or case.last_signer or case.methylation_call)


def hold_controls_named(session: Session, accessions: Collection[str]) -> None:
    """Holds the controls that bear these accessions, which are about to be ordered for patients."""
    named = select(Scan).filter_by(case_id=None, is_control=True, held=None).where(Scan.named_accession.in_(accessions))
    if accessions and (scans := session.scalars(named.order_by(Scan.id).with_for_update()).all()):
        for scan in scans:
            _hold_control(session, scan, scan.named_accession or "")
            scan.version += 1
        refresh_runs(session, [scan.run_id for scan in scans])


def _hold_control(session: Session, scan: Scan, accession: str) -> None:
    """Holds a control that may be a patient's slide. Until a person decides, it can fail its run but not pass it."""
    hold(session, scan, Hold.CONTROL_OR_CASE, [accession])
    scan.is_dismissed = False


def end_as_control(session: Session, scan: Scan) -> int | None:
    """Makes a held control a patient's slide of the same run. Returns that run's id, for the caller to refresh."""
    lock_runs(session)
    if has_failed(session, scan.run_id):
        fix = "A pathologist or an admin must first mark it as not a control, on the run's page."
        raise RefusedError(Refusal.NOT_READY, f"The scan counts as a control of a failed run. {fix}")
    scan.is_control = False
    list_as_case(session, scan)
    return scan.run_id


def list_as_case(session: Session, scan: Scan) -> None:
    """Corrects the lists that name a patient's slide as a control, so that its next scan does not become one."""
    session.execute(update(ListedSlide).filter_by(accession=scan.named_accession).values(is_control=False))


def repeats_a_control(session: Session, scan: Scan, run_id: int | None) -> bool:
    """Returns whether the same file is another run's control, and so says nothing about this run."""
    same = select(Scan.id).filter_by(slide_sha256=scan.slide_sha256, is_control=True)
    return session.scalar(same.where(Scan.id != scan.id, Scan.run_id != (run_id or 0)).limit(1)) is not None


def follow_accession(session: Session, scan: Scan, accession: str) -> None:
    """Moves a reassigned scan to the run that lists its new accession. It leaves a failed run only for another run."""
    lock_runs(session)
    if scan.run_id and not scan.is_run_listed:
        return
    listed = [each for each in _listings(session, accession) if not each.is_control]
    if _has_one_run(session, listed):
        scan.run_id, scan.is_run_listed = listed[0].run_id, True
    elif scan.run_id not in [each.run_id for each in listed] and not has_failed(session, scan.run_id):
        scan.run_id = None


def has_failed(session: Session, run_id: int | None) -> bool:
    return session.scalar(select(Run.status).filter_by(id=run_id)) == ControlStatus.FAILED


def refresh_run_of(session: Session, scan: Scan) -> None:
    """Updates a control's run. Call it in the transaction that starts or ends an analysis."""
    if scan.is_control:
        refresh_runs(session, [scan.run_id])


def refresh_runs(session: Session, run_ids: Iterable[int | None], case_ids: Iterable[int | None] = ()) -> None:
    """Updates each run's status. One failed control fails a run.

    It then refreshes the cases in `case_ids`, and the cases of every run whose status changed.
    """
    lock_runs(session)
    changed = []
    for run in session.scalars(select(Run).where(Run.id.in_({*run_ids})).execution_options(populate_existing=True)):
        statuses = {control.status for control in controls_of(session, run.id)}
        status = next((each for each in _STATUS_PRECEDENCE if each in statuses), ControlStatus.AWAITED)
        if status != run.status:
            audit.record(session, "cytotriage", "judge_run", run=run.id, was=run.status, now=status)
            run.status = status
            changed.append(run.id)
    listed = select(ListedSlide.accession).where(ListedSlide.run_id.in_(changed))
    without_run = select(Scan.case_id).join(Case).where(Case.accession.in_(listed), Scan.run_id.is_(None))
    of_changed = select(Scan.case_id).where(Scan.run_id.in_(changed)).union(without_run)
    refresh_cases(session, [*case_ids, *session.scalars(of_changed)])


def _has_one_run(session: Session, listed: Sequence[ListedSlide]) -> bool:
    """Returns whether the lists give a slide's run for sure. If a restain is awaited, the new slide is in another."""
    if len(listed) != 1:
        return False
    awaiting = select(Case.id).filter_by(accession=listed[0].accession, action="restain")
    return session.scalar(awaiting.join(Scan).filter_by(run_id=listed[0].run_id).limit(1)) is None


def _listings(session: Session, accession: str) -> Sequence[ListedSlide]:
    return session.scalars(select(ListedSlide).filter_by(accession=accession)).all()
