"""Saves and corrects staining runs: which slides were in each, and which was its control."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from sqlalchemy import delete, func, select
from sqlalchemy.orm import Session

from cytotriage.cases import audit
from cytotriage.cases.db.case_tables import Case, Hold, Scan, ScanState
from cytotriage.cases.db.database import insert_into
from cytotriage.cases.db.lab_tables import ListedSlide, Run
from cytotriage.cases.review.worklist import require_unclaimed
from cytotriage.cases.scans.holds import barcode_hash, end_hold, hold
from cytotriage.cases.scans.lifecycle import require_accession, require_analysable
from cytotriage.cases.staining import controls
from cytotriage.cases.status import locked
from cytotriage.cases.users import Person, Role
from cytotriage.common.errors import Refusal, RefusedError, require
from cytotriage.common.phrases import quoted
from cytotriage.detection.staining import ControlStatus
from cytotriage.runtime.storage.manifest import MAX_ACCESSION_LENGTH, normal_accession
from cytotriage.v1.staining_pb2 import CorrectRunRequest

MAX_SLIDES = 3000
"""A month of a large laboratory. One transaction takes them all, and other writers wait for it."""
_NAMES_SHOWN = 20


@dataclass
class RunList:
    """The lot and slides that a request lists for one run."""

    reagent_lot: str = ""
    is_control: dict[str, bool] = field(default_factory=dict)
    """Whether each slide is a control, by its accession or barcode."""

    def add(self, accession: str, *, is_control: bool) -> None:
        if self.is_control.setdefault(accession, is_control) != is_control:
            raise RefusedError(Refusal.BAD_INPUT, f"{quoted(accession)} is listed both as a control and as a case.")


def require_name(text: str) -> str:
    """Returns the name of a run or a lot in its normal form."""
    if name := normal_accession(text):
        return name
    raise RefusedError(Refusal.BAD_INPUT, f"A run or a lot has from 1 to {MAX_ACCESSION_LENGTH} printable characters.")


def find_run(session: Session, run_id: int) -> Run:
    if run := session.get(Run, run_id):
        return run
    raise RefusedError(Refusal.NOT_FOUND, "There is no such staining run.")


def runs_added_to(session: Session, listings: Mapping[str, RunList]) -> list[Run]:
    """Returns the existing runs of these names, except those whose listing only repeats an earlier request.

    A listing without a patient's slide is never taken for a repeat, since a new run of that name would look the same.
    """
    runs = session.scalars(select(Run).where(Run.name.in_(listings)).execution_options(populate_existing=True)).all()
    rows = select(ListedSlide.run_id, ListedSlide.accession, ListedSlide.is_control)
    stored = {tuple(row) for row in session.execute(rows.where(ListedSlide.run_id.in_([run.id for run in runs])))}
    return [
        run
        for run in runs
        if all(listings[run.name].is_control.values())
        or listings[run.name].reagent_lot not in ("", run.reagent_lot)
        or any((run.id, *slide) not in stored for slide in listings[run.name].is_control.items())
    ]


def save_runs(
    session: Session, actor: str, listings: Mapping[str, RunList], versions: Mapping[str, int] | None = None
) -> tuple[list[Run], list[str]]:
    """Saves runs and their lists. Returns the runs, and notes for a person to check. No scan leaves its run.

    An existing run is extended only if `versions` has its version, since a reused name would inherit its control.
    """
    accessions = {accession for listing in listings.values() for accession in listing.is_control}
    require(len(accessions) <= MAX_SLIDES, f"One call takes up to {MAX_SLIDES:,} slides.", Refusal.TOO_LARGE)
    _scans_named(session, accessions)  # scans are locked before runs
    controls.lock_runs(session)
    versions, notes = versions or {}, []
    existing = session.scalars(select(Run.name).where(Run.name.in_(listings))).all()
    for name in listings.keys() - {*existing}:
        require(not versions.get(name), f"Run {name} has been renamed since you saw it.", Refusal.CONFLICT)
    for run in runs_added_to(session, listings):
        _require_version(run, versions.get(run.name, 0))
        run.version += 1
    runs = {name: controls.run_named(session, name) for name in listings}
    for name, listing in listings.items():
        notes += _store(session, actor, runs[name], listing)
    named = ListedSlide.accession.in_(accessions)
    counts = select(ListedSlide.accession, func.count()).where(named).group_by(ListedSlide.accession)
    in_several = {accession for accession, count in session.execute(counts) if count > 1}
    scans, case_ids, elsewhere, leaving = _scans_named(session, accessions), [], set(), set()
    for name, listing in listings.items():
        run = runs[name]
        for accession, is_control in listing.is_control.items():
            for scan in scans.get(accession, ()):
                if scan.held or not (scan.case_id or scan.is_control or is_control):
                    continue  # a person must say whose it is
                if scan.run_id != run.id and (scan.run_id or accession in in_several):
                    elsewhere.add(accession)
                    case_ids += (
                        [] if scan.run_id else [scan.case_id]
                    )  # the scan may belong to this run, and fail with it
                elif not scan.run_id or is_control > scan.is_control:
                    leaving |= {accession} if is_control and scan.case_id else set()
                    case_ids.append(scan.case_id)
                    _place(session, actor, scan, run.id, is_control=is_control or scan.is_control, reason="Listed")
                    scan.is_run_listed = True
    controls.refresh_runs(session, [run.id for run in runs.values()], case_ids)
    for names, note in (
        (leaving, "These now count as controls, and nobody will read them as cases"),
        (in_several | elsewhere, "These belong to another run too, so choose each scan's run on the run's page"),
    ):
        if names:
            notes.append(f"{note}: {', '.join(sorted(names)[:_NAMES_SHOWN])}{', …' * (len(names) > _NAMES_SHOWN)}.")
    return [*runs.values()], notes


def correct_run(session: Session, person: Person, request: CorrectRunRequest) -> None:
    """Renames a run, and takes slides off its list."""
    audit.require_reason(reason := request.reason.strip())
    require(len(request.unlist) <= MAX_SLIDES, f"One call takes up to {MAX_SLIDES:,} slides.", Refusal.TOO_LARGE)
    accessions = {*map(require_accession, request.unlist)}
    scans = _scans_named(session, accessions, request.run_id)
    controls.lock_runs(session)
    run = find_run(session, request.run_id)
    _require_version(run, request.version)
    _require_may_change(session, person, run.id)
    run.version += 1
    if request.name.strip() and (name := require_name(request.name)) != run.name:
        is_free = not session.scalar(select(Run.id).filter_by(name=name))
        require(is_free, f"There is already a run {name}.", Refusal.CONFLICT)
        _require_renamable(session, run)
        audit.record(session, person.name, "rename_run", run=run.id, was=run.name, now=name, reason=reason)
        run.name = name
    if accessions:
        _unlist(session, person.name, run, accessions, scans, reason)


def _require_renamable(session: Session, run: Run) -> None:
    """Refuses to rename a run that slides name themselves. Later scans would start a new run without its control."""
    by_pattern = select(Scan.id).filter_by(run_id=run.id, is_run_listed=False, version=0).limit(1)
    if run.status != ControlStatus.PASSED and session.scalar(by_pattern):
        cause = f"Run {run.name} is named by its slides' labels or folder, and more of them may come."
        raise RefusedError(Refusal.NOT_READY, f"{cause} It can be renamed once its control has passed.")


def _unlist(
    session: Session, actor: str, run: Run, accessions: set[str], scans: Mapping[str, list[Scan]], reason: str
) -> None:
    rows = delete(ListedSlide).filter_by(run_id=run.id).where(ListedSlide.accession.in_(accessions))
    listed = dict(session.execute(rows.returning(ListedSlide.accession, ListedSlide.is_control)).all())
    if unknown := accessions - listed.keys():
        raise RefusedError(Refusal.NOT_FOUND, f"{quoted(min(unknown))} is not on the list of run {run.name}.")
    audit.record(session, actor, "unlist_slides", run=run.id, listed=listed, reason=reason)
    for accession, its_scans in scans.items():
        for scan in its_scans:
            if scan.run_id == run.id and scan.is_run_listed:
                _place(session, actor, scan, None, is_control=False, reason=reason)
                controls.follow_accession(session, scan, accession)
    case_ids = session.scalars(select(Case.id).where(Case.accession.in_(accessions)))
    controls.refresh_runs(session, [run.id], case_ids)


def place_scan(session: Session, person: Person, scan: Scan, run_name: str, reason: str, *, is_control: bool) -> None:
    require_analysable(scan)
    controls.lock_runs(session)
    run_id = session.scalar(select(Run.id).filter_by(name=require_name(run_name))) if run_name.strip() else None
    require(run_id or not run_name.strip(), f"There is no run {quoted(run_name)}. Add it first.", Refusal.NOT_FOUND)
    if (run_id, is_control) == (scan.run_id, scan.is_control) and not (is_control and scan.held):
        return
    left_run_id, case_id, was_control = scan.run_id, scan.case_id, scan.is_control
    if left_run_id or was_control > is_control or (is_control and case_id):
        audit.require_reason(reason)
    _require_may_change(session, person, left_run_id)
    accession = session.get_one(Case, case_id).accession if case_id else scan.named_accession
    disputed = _place(session, person.name, scan, run_id, is_control=is_control, reason=reason.strip())
    scan.is_run_listed = False
    if was_control > is_control:
        controls.list_as_case(session, scan)
    # The old run's list was wrong, unless the case has another slide in that run.
    has_sibling = case_id and session.scalar(select(Scan.id).filter_by(case_id=case_id, run_id=left_run_id).limit(1))
    if left_run_id != run_id and not has_sibling:
        session.execute(delete(ListedSlide).filter_by(accession=accession, run_id=left_run_id))
    disputed_ids = session.scalars(select(Case.id).where(Case.accession.in_(disputed)))
    controls.refresh_runs(session, [left_run_id, run_id], [case_id, *disputed_ids])


def _require_version(run: Run, version: int) -> None:
    if not version:
        fix = "Give the new run a name of its own, or add the slides to that run."
        raise RefusedError(Refusal.CONFLICT, f"There is already a run {run.name}. {fix}")
    require(version == run.version, f"Run {run.name} has changed since you saw it. Look again.", Refusal.CONFLICT)


def _require_may_change(session: Session, person: Person, run_id: int | None) -> None:
    if controls.has_failed(session, run_id) and not person.roles & {Role.PATHOLOGIST, Role.ADMIN}:
        raise RefusedError(Refusal.NOT_READY, "The run has failed. Only a pathologist or an admin can change that.")


def _store(session: Session, actor: str, run: Run, listing: RunList) -> list[str]:
    old_lot, new_lot = run.reagent_lot, listing.reagent_lot or run.reagent_lot
    run.reagent_lot = new_lot
    barcodes = [accession for accession, is_control in listing.is_control.items() if is_control]
    for case in session.scalars(select(Case).where(Case.accession.in_(barcodes))):
        _require_no_patient(case)
    if rows := [{"accession": each, "run_id": run.id, "is_control": its} for each, its in listing.is_control.items()]:
        row = insert_into(session, ListedSlide)
        changes = {"is_control": row.excluded.is_control}
        session.execute(row.on_conflict_do_update(index_elements=["accession", "run_id"], set_=changes), rows)
    audit.record(session, actor, "save_run", run=run.id, reagent_lot=new_lot, listed=listing.is_control)
    return [f"The lot of run {run.name} changes from {old_lot} to {new_lot}."] if old_lot not in ("", new_lot) else []


def _scans_named(session: Session, accessions: set[str], run_id: int | None = None) -> dict[str, list[Scan]]:
    """Locks and returns the scans of these cases, and those with these barcodes that are, or may become, controls.

    The controls are those of this run, or by default those of no run.
    """
    by_hash = {barcode_hash(accession): accession for accession in accessions}
    in_cases = select(Case.accession, Scan).join(Scan).where(Case.accession.in_(accessions))
    caseless = Scan.case_id.is_(None), Scan.run_id == run_id
    by_accession = select(Scan.named_accession, Scan).where(*caseless, Scan.is_control)
    by_barcode = select(Scan.other_barcode_sha256, Scan).where(*caseless, Scan.is_control | ~Scan.is_dismissed)
    found: dict[str, list[Scan]] = {}
    for query in (
        in_cases,
        by_accession.where(Scan.named_accession.in_(accessions)),
        by_barcode.where(Scan.other_barcode_sha256.in_(by_hash), Scan.named_accession == ""),
    ):
        rows = query.where(Scan.state != ScanState.DUPLICATE).order_by(Scan.id).with_for_update(of=Scan)
        for key, scan in session.execute(rows):
            found.setdefault(by_hash.get(key) or key or "", []).append(scan)
    return found


def _place(
    session: Session, actor: str, scan: Scan, run_id: int | None, *, is_control: bool, reason: str
) -> Sequence[str]:
    """Puts a scan in a run, as a control or not. Returns the accessions whose dispute over it has begun or ended."""
    detail = {"run": run_id, "from_run": scan.run_id, "control": is_control, "reason": reason}
    audit.record(session, actor, "place_scan", scan.case_id, scan.id, **detail)
    if is_control and run_id and controls.repeats_a_control(session, scan, run_id):
        raise RefusedError(Refusal.NOT_READY, f"Scan {scan.id[:8]} is the same file as the control of another run.")
    scan.run_id, scan.version = run_id, scan.version + 1
    if is_control:
        for case in session.scalars(locked(select(Case).filter_by(id=scan.case_id))):
            require_unclaimed(case, actor)
            _require_no_patient(case)
        scan.case_id, scan.is_control, scan.is_dismissed = None, True, True
        return end_hold(session, scan)
    if not scan.is_control:
        return []
    scan.is_control = scan.is_dismissed = False
    if not scan.named_accession:
        return []
    hold(session, scan, Hold.CONTROL_OR_CASE, [scan.named_accession])
    return [scan.named_accession]


def _require_no_patient(case: Case) -> None:
    if controls.is_patient(case):
        cause = "is a patient's case: it is ordered or signed, or has a methylation result. Its slide is no control."
        raise RefusedError(Refusal.NOT_READY, f"{quoted(case.accession)} {cause}")
