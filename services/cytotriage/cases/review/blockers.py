"""Works out which calls a reader can sign on a case, what blocks each call, and what its report would say."""

import hashlib
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from itertools import takewhile

from sqlalchemy import select
from sqlalchemy.orm import Session

from cytotriage.cases.db.case_tables import Analysis, Case, ScanState, Status
from cytotriage.cases.db.lab_tables import Run
from cytotriage.cases.db.review_tables import Signature, VerdictValue
from cytotriage.cases.orders.details import order_details
from cytotriage.cases.plates import case_results
from cytotriage.cases.review.findings import CELL, gallery, is_place
from cytotriage.cases.status import CaseContents, has_other_genotypes, last_released, signatures_of
from cytotriage.cases.summaries import scan_summaries
from cytotriage.cases.users import READERS, Person, Role
from cytotriage.common.calls import Call
from cytotriage.common.phrases import counted
from cytotriage.detection.result import Cause, Reason
from cytotriage.detection.staining import ControlStatus
from cytotriage.lis.patients import are_different
from cytotriage.reports.case.document import draft_sections
from cytotriage.reports.case.profile import ReportProfile
from cytotriage.reports.slide.places import noun_of
from cytotriage.v1.cases_pb2 import CallOption, Draft, Report
from cytotriage.v1.cells_pb2 import Finding
from cytotriage.v1.orders_pb2 import OrderDetails
from cytotriage.v1.reports_pb2 import Letterhead
from cytotriage.v1.scans_pb2 import ScanSummary

# With any of these, part of the slide is not in the scan, so no reader of the scan has seen it either.
_PARTLY_READ = {Reason.NOT_DUAL_STAIN, Reason.DAMAGED, Reason.PLANES_UNREAD, Reason.SUPERSEDED, Reason.DEPOSIT_CLIPPED}
_NUCLEUS_DIAMETER_UM = 8.0
_NOT_WHOLE = "No scan shows the whole of a dual-stained slide."
_HELD_SCAN = "A held scan may belong to this case. Assign it first."
_NOT_YET = {
    Status.EMPTY: "The case has no scan.",
    Status.AWAITING_SCAN: "The case has no scan.",
    Status.AWAITING_PLATE: "The case has no methylation result.",
    Status.NOT_ORDERED: "The accession is not among the imported ones. Import it, or assign the scan.",
    Status.ANALYSING: "A scan is still being analysed.",
}


class Step(StrEnum):
    SIGN = "sign"
    AMEND = "amend"
    REREAD = "reread"
    COUNTERSIGN = "countersign"


@dataclass(frozen=True)
class SigningState:
    """One case, as one reader sees it before signing."""

    case: Case
    person: Person
    contents: CaseContents
    signatures: Sequence[Signature]
    findings: Sequence[Finding]
    positive_plates: Sequence[int]
    """The plates that have a positive for this accession which is not attached to the case."""
    expects_control: bool
    """The laboratory records its staining runs."""
    scans: Sequence[ScanSummary]
    order: OrderDetails
    profile: ReportProfile

    @classmethod
    def of(cls, session: Session, case: Case, person: Person, profile: ReportProfile) -> "SigningState":
        contents = CaseContents.of(session, case)
        galleries = (gallery(session, each, person, with_others=True) for each in contents.latest_analyses)
        findings = [each for one in galleries for each in one]
        plates = case_results.unattached_positives(session, case, contents.methylation)
        has_runs = session.scalar(select(Run.id).limit(1)) is not None
        signatures, order = signatures_of(session, case), order_details(session, case)
        scans = scan_summaries(session, contents.scans, with_analyses=True)
        return cls(case, person, contents, signatures, findings, plates, has_runs, scans, order, profile)

    @property
    def step(self) -> Step:
        """Returns which step this reader would sign. The last signer cannot be the second reader, but may sign anew."""
        if self.case.last_signer != self.person.name:
            if self.case.status == Status.TO_REREAD:
                return Step.REREAD
            if self.case.status == Status.TO_COUNTERSIGN:
                return Step.COUNTERSIGN
        return Step.AMEND if self.case.signed_call else Step.SIGN

    @property
    def unreleased(self) -> list[Signature]:
        """Returns the signatures since the case was last `signed`, even those that new results have outdated."""
        last_id = max((each.id for each in self.signatures if each.outcome == Status.SIGNED), default=0)
        return [each for each in self.signatures if each.id > last_id]

    @property
    def released(self) -> Signature | None:
        return last_released(self.signatures)

    @cached_property
    def confirmed(self) -> list[Finding]:
        """Returns the cells confirmed by this reader, or else by the latest signer who judged them.

        Signers from before the last negative signature do not count.
        """
        since_negative = takewhile(lambda each: each.call != Call.NEGATIVE, reversed(self.signatures))
        signers = [each.signer for each in since_negative]

        def verdict_on(finding: Finding) -> str | None:
            return finding.verdict or next(filter(None, map(finding.other_verdicts.get, signers)), None)

        return [each for each in self.findings if verdict_on(each) == VerdictValue.CONFIRMED]

    @property
    def difference_from_report(self) -> str | None:
        """Returns a sentence if the confirmed cells of a signed case now differ from those in its report."""
        if self.case.status != Status.SIGNED or self.person.is_blinded or self._has_reported_cells:
            return None
        then, now = len(self._last_report.confirmed), len(self._cells.confirmed)
        given = "other cells" if now == then else now
        return f"The report has {counted(then, 'confirmed cell')}, but the verdicts now give {given}."

    def report(self, call: str) -> Report:
        """Returns the report that this call would release, without its id, signatures and request for a repeat."""
        cells, is_methylation_only = (
            Draft() if call == Call.NEGATIVE else self._cells,
            self.contents.is_methylation_only,
        )
        report = Report(
            number=1 + sum(bool(each.report_id) for each in self.signatures),
            case_id=self.case.id,
            accession=self.case.accession,
            hpv_genotypes=self.case.hpv_genotypes,
            call=f"methylation_{call}" if is_methylation_only else call,
            scans=self.scans,
            confirmed=cells.confirmed,
            confirmed_by_scan=cells.confirmed_by_scan,
            methylation=map(case_results.result_of, self.contents.methylation),
            methylation_call=self.case.methylation_call,
            methylation_only=is_methylation_only,
            no_slide_reason=self.case.no_slide_reason if is_methylation_only else None,
            order=self.order,
            letterhead=Letterhead(name=self.profile.name, address=self.profile.address),
        )
        report.standard_comments.extend(self.profile.comments_on(report.call, report.hpv_genotypes))
        report.notice = self.profile.notice_of(report)
        return report

    def option(self, call: str) -> CallOption:
        check = self._without_slide if self.contents.is_methylation_only else self._with_slide
        blockers, questions = check(call)
        report = self.report(call)
        draft = Draft(
            confirmed=report.confirmed,
            confirmed_by_scan=report.confirmed_by_scan,
            action=None if call == Call.NEGATIVE else self._open_request,
            hpv_genotypes=report.hpv_genotypes,
            sections=draft_sections(report),
        )
        option = CallOption(
            call=call,
            obstacles=[*self._blockers_of_any_call(), *blockers],
            needs_comment=" ".join(questions) or None,
            upholds_report=self._upholds_report(call),
            draft=draft,
        )
        words = [each.SerializeToString() for each in (report.order, *draft.sections)]
        shown = _positions_of(draft.confirmed), draft.confirmed_by_scan[:], draft.action, words
        option.draft.digest = hashlib.sha256(repr((shown, questions, option.upholds_report)).encode()).hexdigest()[:32]
        return option

    @cached_property
    def _cells(self) -> Draft:
        return _draft_cells(self.contents, self.confirmed)

    @cached_property
    def _last_report(self) -> Report:
        return Report.FromString((self.released and self.released.report) or b"")

    @property
    def _has_reported_cells(self) -> bool:
        if not self.released or self.released.call == Call.NEGATIVE:
            return True
        return _positions_of(self._last_report.confirmed) == _positions_of(self._cells.confirmed)

    @property
    def _open_request(self) -> str | None:
        """Returns the rescan or restain that was last asked for, unless a scan has arrived since."""
        last = self.unreleased[-1] if self.unreleased else self.released
        if last and self.contents.scans and all(scan.id in last.evidence for scan in self.contents.scans):
            return last.action
        return None

    def _upholds_report(self, call: str) -> bool:
        if self.unreleased or not (released := self.released) or has_other_genotypes(self.case, released):
            return False
        if are_different(self._last_report.order.patient, self.order.patient):
            return False
        return released.call == call and self._has_reported_cells and not any(self.contents.changes_since(released))

    def _with_slide(self, call: str) -> tuple[list[str], list[str]]:
        """Returns the blockers, which forbid the call, and the questions that the signer's comment must answer."""
        blockers: list[str] = []
        if call == Call.POSITIVE and not self.confirmed:
            blockers.append("Confirm or add at least one dual-stained cell.")
        questions: list[str] = []
        if call == Call.NEGATIVE:
            blockers += self._blockers_of_negative()
            questions += self._questions_on_negative()
        needs_reason = self.step == Step.AMEND and not self._upholds_report(call)
        if call == Call.UNSATISFACTORY and self.confirmed and not needs_reason:
            questions.append("Say why the confirmed cell does not make it positive.")
        # Whatever the slide's call, the report would miss the plate's positive.
        if self.positive_plates and self.person.is_blinded:
            blockers.append("The case's methylation result needs a look. Leave blinded mode to sign it.")
        else:
            questions += self._questions_on_plates()
        return blockers, questions

    def _without_slide(self, call: str) -> tuple[list[str], list[str]]:
        if self.person.is_blinded:  # any other blocker would give the result away
            return ["Leave blinded mode to sign a methylation result."], []
        blockers = list(case_results.methylation_blockers(call, self.contents.methylation))
        questions = list(case_results.methylation_questions(call, self.contents.methylation))
        if call == Call.NEGATIVE:
            blockers += [_HELD_SCAN] * self.contents.is_disputed
            questions += self._questions_on_signatures()
        return blockers, questions + self._questions_on_plates()

    def _blockers_of_any_call(self) -> Iterator[str]:
        if not self.person.roles & READERS:
            yield "Only a reviewer or a pathologist can sign."
        elif self.step == Step.COUNTERSIGN and Role.PATHOLOGIST not in self.person.roles:
            yield "The case awaits a pathologist."
        if self.case.status in _NOT_YET:
            yield _NOT_YET[Status(self.case.status)]
        if self.order.doubt:  # the report could name no patient
            yield self.order.doubt

    def _blockers_of_negative(self) -> Iterator[str]:
        if self.contents.is_unfinished and self.case.status != Status.ANALYSING:
            yield _NOT_YET[Status.ANALYSING]
        if self.contents.is_disputed:
            yield _HELD_SCAN
        if not self._usable_analyses():
            yield from dict.fromkeys([*map(self._why_unusable, self.contents.latest_analyses)] or [_NOT_WHOLE])
        verdicts = Counter(finding.verdict for finding in self.findings)
        for verdict in VerdictValue.CONFIRMED, VerdictValue.UNSURE:
            if verdicts[verdict]:
                yield f"You have marked {counted(verdicts[verdict], 'finding')} as {verdict}."
        unjudged = [finding for finding in self.findings if not finding.verdict]
        if places := Counter(noun_of(finding.cause) for finding in unjudged if is_place(finding)):
            yield f"View {' and '.join(counted(places[noun], noun) for noun in sorted(places))} first."
        # In blinded mode, asking for only those above the threshold would give the threshold away.
        if cells := sum(each.kind == CELL if self.person.is_blinded else each.above_threshold for each in unjudged):
            which = "" if self.person.is_blinded else " above the threshold"
            yield f"Give a verdict on {counted(cells, 'more cell')}{which}."
        if not self.person.is_blinded and (earlier := sum(each.found_earlier for each in unjudged)):
            yield f"Give a verdict on {counted(earlier, 'cell')} that an earlier analysis counted."

    def _questions_on_negative(self) -> Iterator[str]:
        usable = self._usable_analyses()
        if not (adequate := [each for each in usable if not self.contents.result_of(each).reasons]):
            yield "Say why the slide is adequate despite its quality findings."
        statuses = (self.contents.controls.get(each.scan_id) for each in adequate or usable)
        if self.expects_control and ControlStatus.PASSED not in statuses:
            yield "Say why the staining can be trusted without a passed control."
        if any(scan.state in (ScanState.FAILED, ScanState.REFUSED) for scan in self.contents.scans):
            yield "Say why the scan that has no result does not matter."
        yield from self._questions_on_signatures()
        if self.person.is_blinded:
            return
        earlier = (analysis for analyses in self.contents.analyses.values() for analysis in analyses[:-1])
        if any(analysis.call == Call.POSITIVE for analysis in earlier):
            yield "Say why an earlier analysis was wrongly positive."
        if any(VerdictValue.CONFIRMED in finding.other_verdicts.values() for finding in self.findings):
            yield "Say why the cell that another reader confirmed is not dual-stained."

    def _questions_on_plates(self) -> list[str]:
        return [f"Say why its positive on plate {each} is not attached." for each in self.positive_plates]

    def _questions_on_signatures(self) -> Iterator[str]:
        is_alike = self.contents.is_methylation_only
        if any(each.call == Call.POSITIVE and each.is_methylation_only == is_alike for each in self.unreleased):
            yield "Say why the positive that was signed is wrong."

    def _usable_analyses(self) -> list[Analysis]:
        """Returns the analyses that are complete enough to sign the case negative."""
        return [each for each in self.contents.latest_analyses if not self._why_unusable(each)]

    def _why_unusable(self, analysis: Analysis) -> str:
        result, status = self.contents.result_of(analysis), self.contents.controls.get(analysis.scan_id)
        if _PARTLY_READ.intersection(result.reasons):
            return _NOT_WHOLE
        if status == ControlStatus.FAILED:
            if any(scan.id == analysis.scan_id and not scan.run_id for scan in self.contents.scans):
                fix = "If it was restained, choose its run in Details."
                return f"The scan may belong to a run whose control has failed. {fix}"
            return "The control of its staining run has failed. A negative needs a slide from another run."
        if result.has_failed_stain:
            return "The slide shows only one of its two stains. Ask for a restain."
        if any(area.cause is Cause.UNSTAINED for area in result.unread_areas):
            return "A stain did not reach part of the slide. Ask for a restain."
        return "The control of its staining run is still being analysed." if status == ControlStatus.ANALYSING else ""


def _draft_cells(contents: CaseContents, confirmed: Sequence[Finding]) -> Draft:
    """Returns the cells of the scan that has the most. Two scans may show one slide, so counts are not added."""
    by_scan: dict[str, list[Finding]] = {scan.id: [] for scan in contents.scans}
    for analysis in contents.latest_analyses:
        by_scan[analysis.scan_id] = _distinct(analysis, [each for each in confirmed if each.analysis_id == analysis.id])
    return Draft(confirmed=max(by_scan.values(), key=len, default=[]), confirmed_by_scan=map(len, by_scan.values()))


def _positions_of(cells: Iterable[Finding]) -> list[tuple[str, int, int]]:
    """Identifies cells by position, since a new analysis gives them other ids."""
    return sorted((each.scan_id, each.x_px, each.y_px) for each in cells)


def _distinct(analysis: Analysis, confirmed: Sequence[Finding]) -> list[Finding]:
    """Leaves out a cell that was added on top of another, and a place in which a cell is confirmed."""
    counted = [each for each in confirmed if each.kind == CELL]  # the analysis has merged these already
    for finding in sorted((each for each in confirmed if each.kind != CELL), key=is_place):
        radius_um = finding.diameter_um / 2 if is_place(finding) else _NUCLEUS_DIAMETER_UM
        radius_px, centre = radius_um / analysis.stored_result.mpp, (finding.x_px, finding.y_px)
        if all(math.dist(centre, (each.x_px, each.y_px)) >= radius_px for each in counted if not is_place(each)):
            counted.append(finding)
    return counted
