"""A signed report's contents, in the shape that HL7 and FHIR share: tests, each with observations and notes."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import reduce
from typing import Literal, NamedTuple

from cytotriage.common.calls import Call
from cytotriage.lis.orders import EchoedFields, collection_time
from cytotriage.lis.profile import DUAL_STAIN, METHYLATION, TESTS
from cytotriage.reports.case.wording import STEP_LABELS, signer_name
from cytotriage.reports.notices import model_status
from cytotriage.v1.cases_pb2 import Report

_FLAGS: dict[str, str] = {Call.POSITIVE: "A", Call.NEGATIVE: "N"}


class Observation(NamedTuple):
    name: str
    """The name of the observation's code in the profile. A coded value (CE) is such a name too."""
    kind: Literal["CE", "NM", "ST"]
    value: str | float | None
    """None withdraws the value that an earlier report gave."""
    flag: str = ""
    sub_id: str = ""
    note: str = ""
    """To be shown right beside the value."""


class ResultSection(NamedTuple):
    test: str
    observations: list[Observation]
    """Empty for a test that was ordered and will not be done."""
    notes: list[str]
    is_correction: bool


@dataclass(frozen=True)
class ReportContents:
    report: Report
    earlier: Sequence[Report]
    """The earlier reports of the same case."""
    orders: Mapping[str, EchoedFields]
    """The orders by test. All are for one patient."""
    pdf: bytes | None = None
    """Reports of an earlier release have none."""

    @property
    def released(self) -> datetime:
        """The release time, which receivers sort by. It is after the last report's, even if the clock went back."""
        times = (each.signatures[-1].signed_at.ToDatetime(UTC) for each in (*self.earlier, self.report))
        return reduce(lambda before, signed: max(signed, before + timedelta(seconds=1)), times)

    @property
    def signer(self) -> str:
        return self.report.signatures[-1].signer

    @property
    def any_order(self) -> EchoedFields:
        """One of the orders, for the patient and specimen fields that all tests share."""
        return next((self.orders[test] for test in TESTS if test in self.orders), {})

    @property
    def collected(self) -> str:
        """When the sample was taken, as an order wrote it. Empty if no order says."""
        given = (collection_time(self.orders.get(test, {})) for test in TESTS)
        return next(filter(None, given), "")

    @property
    def first_recorded(self) -> datetime:
        """The earliest time in the case's first report, so that a correction gives the same time."""
        first = [*self.earlier, self.report][0]
        times = [*(scan.received_at for scan in first.scans), *(each.signed_at for each in first.signatures)]
        return min(each.ToDatetime(UTC) for each in times)

    @property
    def specimen_type(self) -> str:
        return "self_collected" if self.report.no_slide_reason == "Self-collected" else "specimen"

    def sections(self) -> list[ResultSection]:
        """Returns a section for each test, the signed test first.

        A receiver keeps any value that a correction leaves out, so values that no longer apply are withdrawn
        explicitly.
        """
        sections = []
        for test in TESTS[::-1] if self.report.methylation_only else TESTS:
            given = list(_observations(self.report, test))
            before = {(each.name, each.sub_id): each for old in self.earlier for each in _observations(old, test)}
            kept = {(each.name, each.sub_id) for each in given}
            withdrawn = [each._replace(value=None, flag="", note="") for key, each in before.items() if key not in kept]
            if given or withdrawn:
                notes = _notes(self.report, test) if given else ["The earlier result of this test is withdrawn."]
                sections.append(ResultSection(test, [*given, *withdrawn], [*notes, self.report.notice], bool(before)))
            elif test == DUAL_STAIN and test in self.orders:  # unlike a plate, a slide is known not to be coming
                why = f"Not done, since there is no slide: {self.report.no_slide_reason}"
                sections.append(ResultSection(test, [], [why, self.report.notice], False))
        return sections


def control_id(report_id: str) -> str:
    """Returns a report's MSH-10, of 20 characters. It is a hash, since logs must not reveal the report's id."""
    return hashlib.sha256(report_id.encode()).hexdigest()[:20].upper()


def _observations(report: Report, test: str) -> Iterator[Observation]:
    if test == DUAL_STAIN and not report.methylation_only:
        yield Observation("call", "CE", report.call, _FLAGS.get(report.call, ""), note=_genotype_note(report))
        yield Observation("confirmed_cells", "NM", len(report.confirmed))
        yield Observation("action", "CE", report.action or "no_action")
    if test == METHYLATION and (report.methylation or report.methylation_only):
        call = report.call.removeprefix("methylation_") if report.methylation_only else report.methylation_call
        flag = _FLAGS.get(call, "")
        note = _genotype_note(report) * report.methylation_only
        yield Observation("methylation_call", "CE", f"methylation_{call if flag else 'invalid'}", flag, note=note)
        for result in report.methylation:
            yield Observation("methylation_model", "ST", result.model.name, sub_id=str(result.id))
            if flag and result.score.call:
                yield Observation("methylation_score", "NM", round(result.score.score, 6), sub_id=str(result.id))


def _genotype_note(report: Report) -> str:
    """A negative means something else with HPV16 or HPV18. Genotypes are free text, so any is given."""
    is_needed = report.hpv_genotypes and report.call.endswith(Call.NEGATIVE)
    return f"HPV genotype: {report.hpv_genotypes}" if is_needed else ""


def _notes(report: Report, test: str) -> list[str]:
    is_signed = (test == METHYLATION) == report.methylation_only
    details = _methylation_notes(report) if test == METHYLATION else _scan_notes(report)
    signed = [*report.standard_comments, *_signature_notes(report)] if is_signed else []
    return [*signed, *dict.fromkeys(details)]


def _signature_notes(report: Report) -> Iterator[str]:
    for each in report.signatures:
        if each.amendment_reason:
            yield f"Reason for the correction: {each.amendment_reason}"
        call, comment = each.call.replace("_", " "), f": {each.comment}" if each.comment else "."
        yield f"{STEP_LABELS[each.step]} as {call} by {signer_name(each)}{comment}"


def _scan_notes(report: Report) -> Iterator[str]:
    for number, scan in enumerate(report.scans, 1):
        if not scan.HasField("analysis"):
            yield f"Scan {number} has no result."
            continue
        if len(report.confirmed_by_scan) > 1:
            yield f"Cells confirmed on scan {number}: {report.confirmed_by_scan[number - 1]}."
        if scan.HasField("run"):
            lot = scan.run.reagent_lot or "not given"
            yield f"Staining of scan {number}: run {scan.run.name}, reagent lot {lot}, control {scan.run.status}."
        yield from (f"Quality of scan {number}: {fault.text}" for fault in scan.analysis.faults)
        yield model_status(scan.analysis.model.name, scan.analysis.model.trained_on, scan.analysis.model.validated_on)


def _methylation_notes(report: Report) -> Iterator[str]:
    if report.methylation_only:
        yield f"No slide was read, so this says nothing of the dual stain: {report.no_slide_reason}"
    else:
        yield "The model's result, which has no part in the dual-stain result."
    for result in report.methylation:
        model, score = result.model, result.score
        cutoff = f" at a cut-off of {model.cutoff:g}" if score.call else ""
        remarks = (each.message for each in (*score.reasons, *score.flags))
        repeat = result.reason and f"Repeated because: {result.reason}"
        yield " ".join([f"Measurement {result.id}: {score.call or 'no call'}{cutoff}.", *remarks, repeat]).strip()
        yield from filter(None, [model.notice, model_status(model.name, model.trained_on, model.validated_on)])
