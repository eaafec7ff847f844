"""A case's statuses, and what moves the case from one to another.

    Status          The case                                        It moves on when              To
    empty           has no order and no scan, and is not listed     it is imported or ordered     awaiting_*
    awaiting_scan   expects a slide, and has no scan                a scan joins it               analysing
    awaiting_plate  expects no slide, and has no methylation        a result is attached          to_read
    not_ordered     has a scan, but no import or order names it     it is ordered or assigned     analysing, to_read
    analysing       has a scan that is waiting or running           the last analysis ends        to_read
    to_read         waits for a reader                              a reader signs                signed, or one below
    to_reread       is a negative that needs a second reading       another reader signs          signed
    to_countersign  is or was a positive, and needs a pathologist   a pathologist signs           signed
    signed          has a released report                           there is a reason to reopen   analysing, to_read

No code steps from one status to the next. Whatever changes a case's orders, scans, controls, methylation results
or signatures calls `refresh_cases` in the same transaction, and `_status` works the status out again.

A signature sets one of the last three statuses (see `_outcome` in review/signing.py). That status lasts until
`reasons_to_reopen` finds something that the signer did not see, such as a new scan or a failed control.
"""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from sqlalchemy import ColumnElement, Select, select
from sqlalchemy.orm import Session

from cytotriage.cases.db.case_tables import UNFINISHED, Analysis, Case, Dispute, Scan, ScanState, Status
from cytotriage.cases.db.database import batches, grouped
from cytotriage.cases.db.lab_tables import Attachment, ListedSlide, Run
from cytotriage.cases.db.review_tables import Signature, Verdict, VerdictValue
from cytotriage.cases.plates.case_results import combined_call, result_of, unattached_positives
from cytotriage.common.calls import Call, case_call, slide_call
from cytotriage.common.errors import Refusal, RefusedError
from cytotriage.detection.result import Reason, StoredResult, control_reasons
from cytotriage.detection.staining import ControlStatus
from cytotriage.reports.slide.places import has_new_place
from cytotriage.study.vocabulary import lists_hpv16_or_18
from cytotriage.v1.cases_pb2 import Report

# The worklist is sorted by one number, the rank: a time plus a multiple of this, which sets the case's group.
RANK_GROUP_S = 1e10


def _status(
    session: Session, case: Case, contents: CaseContents, last: Signature | None, released: Signature | None
) -> str:
    if last and not any(reasons_to_reopen(session, case, contents, last)):
        return last.outcome
    if not last and contents.is_methylation_only and not contents.methylation:
        return Status.AWAITING_PLATE
    # Without a scan, a dual-stain call can be signed only to take back a released one.
    has_slide_call = released and not released.is_methylation_only
    if not (has_slide_call or contents.scans or contents.is_methylation_only):
        return Status.AWAITING_SCAN if case.is_imported or contents.attachments else Status.EMPTY
    if not case.is_expected:
        return Status.NOT_ORDERED
    return Status.ANALYSING if contents.is_unfinished else Status.TO_READ


def reasons_to_reopen(session: Session, case: Case, contents: CaseContents, last: Signature) -> Iterator[str]:
    """Yields why the case's last signature no longer holds. No later sign of disease may pass unnoticed."""
    yield from contents.changes_since(last)
    if last.outcome != Status.SIGNED:
        return  # the next signer is asked about the rest
    if case.hpv_genotypes and has_other_genotypes(case, last_released(signatures_of(session, case))):
        yield "Its HPV genotypes are no longer those in its report."
    if unattached_positives(session, case, contents.methylation, unseen_by=last):
        yield "A later plate holds a positive result for it."
    later = _confirming_readers(contents).where(Verdict.seen_by_signature_id.is_distinct_from(last.id))
    if last.call == Call.NEGATIVE and (reader := session.scalar(later.limit(1))):
        yield f"{reader} has confirmed a cell."


def refresh_cases(
    session: Session, case_ids: Iterable[int | None], accessions: Iterable[str] = (), expected_id: int | None = None
) -> None:
    """Updates the status, calls and rank of these cases. `expected_id` is a case that a person has just confirmed."""
    chosen = Case.id.in_({*case_ids} - {None}) | Case.accession.in_({*accessions})
    for some in batches(lock_cases(session, chosen)):
        contents, signatures = CaseContents.of_each(session, some), _signatures_by_case(session, some)
        for case in some:
            case.is_expected |= case.id == expected_id
            _refresh(session, case, contents[case.id], signatures[case.id])


def _refresh(session: Session, case: Case, contents: CaseContents, signatures: Sequence[Signature]) -> None:
    released = last_released(signatures)
    status = _status(session, case, contents, signatures[-1] if signatures else None, released)
    if status != case.status:
        case.status, case.status_at = status, time.time()
    case.version += 1
    case.machine_call = contents.call
    case.ds_cells = max((analysis.ds_cells or 0 for analysis in contents.latest_analyses), default=None)
    case.methylation_call = combined_call(contents.methylation)
    case.is_methylation_simulated = any(result_of(each).model.simulated for each in contents.methylation)
    case.is_methylation_only = contents.is_methylation_only
    case.signed_call, case.action = (released.reported_call, released.action) if released else (None, None)
    case.last_signer = signatures[-1].signer if signatures else None
    case.rank = rank_of(case, max((scan.received_at for scan in contents.scans), default=case.status_at))


def rank_of(case: Case, arrived_at: float) -> float:
    if case.status == Status.SIGNED:
        return 3 * RANK_GROUP_S - case.status_at
    if case.status in (Status.AWAITING_SCAN, Status.AWAITING_PLATE, Status.EMPTY) and not case.is_urgent:
        return RANK_GROUP_S + case.status_at
    return arrived_at - RANK_GROUP_S * case.is_urgent


@dataclass(frozen=True)
class CaseContents:
    """What a case holds now: its scans, their analyses and controls, and its methylation results."""

    scans: Sequence[Scan]
    """In the order in which they were scanned."""
    analyses: dict[str, list[Analysis]]
    """Each scan's finished analyses, oldest first."""
    is_disputed: bool
    """A held scan may belong to the case."""
    attachments: Sequence[Attachment]
    """Oldest first, withdrawn or not."""
    is_methylation_only: bool
    controls: dict[str, str]
    """The control's status, for each scan that has a staining run."""

    @classmethod
    def of(cls, session: Session, case: Case) -> CaseContents:
        return cls.of_each(session, [case])[case.id]

    @classmethod
    def of_each(cls, session: Session, cases: Sequence[Case]) -> dict[int, CaseContents]:
        """Loads many cases with the same number of queries as one. The keys are case ids."""
        ids = [case.id for case in cases]
        order = Scan.scanned_at, Scan.superseded_by.is_(None), Scan.received_at
        in_order = select(Scan).where(Scan.case_id.in_(ids)).order_by(*order)
        every_scan = session.scalars(in_order).all()
        controls = control_statuses(session, every_scan) if every_scan else {}
        finished = select(Analysis).join(Scan).where(Scan.case_id.in_(ids), Analysis.call.is_not(None))
        analyses = grouped(session.scalars(finished.order_by(Analysis.id)), "scan_id")
        accessions = [case.accession for case in cases]
        disputed = {*session.scalars(select(Dispute.accession).where(Dispute.accession.in_(accessions)))}
        attached = session.scalars(select(Attachment).where(Attachment.case_id.in_(ids)).order_by(Attachment.id))
        scans, attachments = grouped(every_scan, "case_id"), grouped(attached, "case_id")
        return {
            case.id: cls(
                scans=scans[case.id],
                analyses={scan.id: analyses[scan.id] for scan in scans[case.id]},
                is_disputed=case.accession in disputed,
                attachments=attachments[case.id],
                is_methylation_only=bool(case.no_slide_reason) and not scans[case.id],
                controls={scan.id: controls[scan.id] for scan in scans[case.id] if scan.id in controls},
            )
            for case in cases
        }

    def result_of(self, analysis: Analysis) -> StoredResult:
        return analysis.stored_result.with_reasons(self._later_reasons(analysis))

    def call_of(self, analysis: Analysis) -> Call:
        """Returns the call of `result_of` without loading the result, which is slow."""
        return slide_call(Call(analysis.call or ""), self._later_reasons(analysis))

    def _later_reasons(self, analysis: Analysis) -> list[Reason]:
        scan = next(scan for scan in self.scans if scan.id == analysis.scan_id)
        return later_reasons(scan, self.controls.get(scan.id))

    @property
    def methylation(self) -> list[Attachment]:
        return [each for each in self.attachments if not each.withdrawal]

    @property
    def attachment_ids(self) -> str:
        return " ".join(str(each.id) for each in self.methylation)

    @property
    def latest_analyses(self) -> list[Analysis]:
        return [self.analyses[scan.id][-1] for scan in self.scans if self.analyses[scan.id]]

    @property
    def is_unfinished(self) -> bool:
        return any(scan.state in UNFINISHED for scan in self.scans)

    @property
    def calls(self) -> dict[str, str | None]:
        """Returns each scan's call. A later analysis never hides an earlier positive."""
        every = {scan.id: [*map(self.call_of, self.analyses[scan.id])] for scan in self.scans}
        return {scan_id: case_call(calls, is_outstanding=False) for scan_id, calls in every.items()}

    @property
    def call(self) -> str | None:
        by_scan = self.calls
        # A partial copy may be newer than the scan that supersedes it. It counts only if it is positive.
        counted = (
            scan for scan in self.scans if scan.superseded_by not in by_scan or by_scan[scan.id] == Call.POSITIVE
        )
        is_outstanding = self.is_disputed or self.is_unfinished or any(map(_can_be_retried, self.scans))
        return case_call([by_scan[scan.id] for scan in counted], is_outstanding=is_outstanding)

    @property
    def analysis_ids(self) -> dict[str, int]:
        """Returns each scan's latest analysis id, or 0. A superseding scan is included even while it is held."""
        scan_ids = [each for scan in self.scans for each in (scan.id, scan.superseded_by) if each]
        return dict.fromkeys(scan_ids, 0) | {each.scan_id: each.id for each in self.latest_analyses}

    def has_lost_control(self, signature: Signature) -> bool:
        """Returns whether a negative was signed, and a control has since failed or lost its pass."""
        then, now = (signature.controls or {}).items(), self.controls.items()
        has_failed = any(status == ControlStatus.FAILED for _, status in now - then)
        is_gone = any(status == ControlStatus.PASSED for _, status in then - now)
        return signature.call == Call.NEGATIVE and (has_failed or is_gone)

    def changes_since(self, signature: Signature) -> Iterator[str]:
        """Yields what has changed since a signature that could make its call wrong."""
        seen = signature.evidence
        if seen.keys() != self.analysis_ids.keys() or signature.is_methylation_only != self.is_methylation_only:
            yield "The case's scans have changed."
        if self.has_lost_control(signature):
            yield "Its control has failed or been withdrawn."
        # A slide's reading that is not released yet stays valid. Its report will take the results at release.
        is_final = signature.outcome == Status.SIGNED or self.is_methylation_only
        if is_final and signature.attachment_ids != self.attachment_ids:
            yield "Its methylation results have changed."
        since = (each for scan_id in seen for each in self.analyses.get(scan_id, ()) if each.id > seen[scan_id])
        if signature.call != Call.POSITIVE and {*map(self.call_of, since)} - {Call.NEGATIVE, signature.call}:
            yield "A newer analysis is not negative."
        if signature.call == Call.NEGATIVE and any(self._lists_new_place(*each) for each in seen.items()):
            yield "A newer analysis lists a new place to view."

    def _lists_new_place(self, scan_id: str, seen_id: int) -> bool:
        since = [each for each in self.analyses.get(scan_id, ()) if each.id >= seen_id]
        return len(since) > 1 and has_new_place(since[-1].stored_result, since[0].stored_result)


def later_reasons(scan: Scan, control_status: str | None) -> list[Reason]:
    """Returns the reasons against a negative that no stored result holds: newer files, or a failed control."""
    return [Reason.SUPERSEDED] * bool(scan.superseded_by) + control_reasons(control_status)


def is_contradicted(session: Session, case: Case, contents: CaseContents, signature: Signature) -> bool:
    """Returns whether the case of a released negative has reopened with a positive finding in the same test."""
    if signature.call != Call.NEGATIVE or signature.reported_call != case.signed_call or case.status == Status.SIGNED:
        return False
    if signature.is_methylation_only:
        return case.methylation_call == Call.POSITIVE or bool(unattached_positives(session, case, contents.methylation))
    return contents.call == Call.POSITIVE or session.scalar(_confirming_readers(contents).limit(1)) is not None


def _confirming_readers(contents: CaseContents) -> Select[str]:
    of_case = Verdict.analysis_id.in_([each.id for each in contents.latest_analyses])
    return select(Verdict.user).where(of_case, Verdict.verdict == VerdictValue.CONFIRMED)


def has_other_genotypes(case: Case, released: Signature | None) -> bool:
    """Returns whether the case's HPV genotypes contradict its report, or add HPV16 or HPV18 to a negative."""
    if not (released and (genotypes := case.hpv_genotypes)):
        return False
    if reported := Report.FromString(released.report or b"").hpv_genotypes:
        return {*reported.split(", ")} != {*genotypes.split(", ")}
    may_have_16_or_18 = ("16" in genotypes or "18" in genotypes) and lists_hpv16_or_18(genotypes) is not False
    return released.call == Call.NEGATIVE and may_have_16_or_18


def locked(cases: Select[Case]) -> Select[Case]:
    """Locks the cases in id order, and without blocking rows that refer to them, to avoid deadlocks."""
    return cases.order_by(Case.id).with_for_update(key_share=True).execution_options(populate_existing=True)


def lock_cases(session: Session, chosen: ColumnElement[bool]) -> Sequence[Case]:
    return session.scalars(locked(select(Case).where(chosen))).all()


def find_case(session: Session, case_id: int, *, for_changing: bool = False) -> Case:
    query = select(Case).filter_by(id=case_id)
    if case := session.scalar(locked(query) if for_changing else query):
        return case
    raise RefusedError(Refusal.NOT_FOUND, "There is no such case.")


def signatures_of(session: Session, case: Case) -> Sequence[Signature]:
    return _signatures_by_case(session, [case])[case.id]


def last_released(signatures: Sequence[Signature]) -> Signature | None:
    """Returns the signature that released the case's latest report."""
    return next((each for each in reversed(signatures) if each.report_id), None)


def _signatures_by_case(session: Session, cases: Sequence[Case]) -> dict[int, list[Signature]]:
    query = select(Signature).where(Signature.case_id.in_([case.id for case in cases])).order_by(Signature.id)
    return grouped(session.scalars(query), "case_id")


def control_statuses(session: Session, scans: Sequence[Scan]) -> dict[str, str]:
    """Returns the control's status for each scan that has one.

    A scan without a run counts as failed if its case is in a failed run, since it may be the same slide.
    """
    related = Scan.id.in_([scan.id for scan in scans]) | Scan.case_id.in_({scan.case_id for scan in scans} - {None})
    rows = session.execute(select(Scan.id, Scan.case_id, Run.status).join(Run, Run.id == Scan.run_id).where(related))
    own, failed_case_ids = {}, set()
    for scan_id, case_id, status in rows:
        own[scan_id] = status
        if case_id and status == ControlStatus.FAILED:
            failed_case_ids.add(case_id)
    if without_run := {scan.case_id for scan in scans if not scan.run_id} - {None}:
        listed = select(Case.id).join(ListedSlide, ListedSlide.accession == Case.accession).join(Run)
        failed_case_ids.update(
            session.scalars(listed.where(Case.id.in_(without_run), Run.status == ControlStatus.FAILED))
        )
    judged = (scan for scan in scans if scan.id in own or scan.case_id in failed_case_ids)
    return {scan.id: own.get(scan.id, ControlStatus.FAILED) for scan in judged}


def _can_be_retried(scan: Scan) -> bool:
    return scan.state == ScanState.FAILED or scan.error_reason in (Refusal.MISSING_MPP, Refusal.IMPLAUSIBLE_MPP)
