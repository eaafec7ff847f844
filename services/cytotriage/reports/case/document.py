"""Puts a case's report in words. It reads nothing but the `Report`, so a later change to the case cannot show."""

from collections.abc import Iterable, Iterator
from datetime import datetime, tzinfo

from cytotriage.common.calls import Call
from cytotriage.common.phrases import counted
from cytotriage.reports.case.laboratory_details import methylation_sections, small_print
from cytotriage.reports.case.wording import STEP_LABELS, local_time, section, sentence, signer_name, words_of
from cytotriage.reports.pictures import CELL_SIDE_UM, MAX_SIDE_UM
from cytotriage.v1.cases_pb2 import Report, Signature
from cytotriage.v1.cells_pb2 import Finding
from cytotriage.v1.reports_pb2 import ReportDocument, ReportPicture, ReportSection

MAX_PICTURES = 12
_NOT_GIVEN = "Not given"
_SEXES = {"F": "Female", "M": "Male"}


def report_document(report: Report, zone: tzinfo | None) -> ReportDocument:
    result, *findings, notice = draft_sections(report)
    sections = [
        _details(report, zone),
        _amendment(report),
        result,
        _signers_comments(report),
        *findings,
        *methylation_sections(report, zone),
        _clinical_information(report),
        section("text", "Signatures", paragraphs=(_signature(each, zone) for each in report.signatures)),
        notice,
        *small_print(report, zone),
    ]
    return ReportDocument(
        letterhead=report.letterhead,
        title="DNA methylation" if report.methylation_only else "p16/Ki-67 dual-stain cytology",
        subtitle=f"Amended report {report.number}" if report.number > 1 else "Report",
        identifiers=_identifiers(report),
        sections=_filled(sections),
    )


def draft_sections(report: Report) -> list[ReportSection]:
    """Returns the sections that a signer sees before signing: the result first, and the notice last."""
    findings = [
        section("comments", "Laboratory comment", paragraphs=report.standard_comments),
        section("text", "Adequacy", paragraphs=() if report.methylation_only else _adequacy(report)),
        _cells(report),
    ]
    return [_result(report), *_filled(findings), section("notice", "", paragraphs=[report.notice])]


def _identifiers(report: Report) -> list[str]:
    patient = report.order.patient
    number = patient.record_numbers and f"Record no. {patient.record_numbers[0].number}"
    born = patient.birth_date and f"Born {patient.birth_date}"
    return [each for each in (_patient_name(report), number, born, f"Accession {report.accession}") if each]


def _filled(sections: Iterable[ReportSection]) -> list[ReportSection]:
    return [each for each in sections if each.facts or each.paragraphs or each.pictures]


def _patient_name(report: Report) -> str:
    return ", ".join(filter(None, (report.order.patient.family_name, report.order.patient.given_name)))


def _details(report: Report, zone: tzinfo | None) -> ReportSection:
    order, patient = report.order, report.order.patient
    numbers = (
        f"{each.number} ({each.authority})" if each.authority else each.number for each in patient.record_numbers
    )
    facts = {
        "Patient": _patient_name(report) or _NOT_GIVEN,
        "Record number": ", ".join(numbers),
        "Born": patient.birth_date,
        "Sex": _SEXES.get(patient.sex, patient.sex),
        "Requested by": order.clinician,
        "Accession": report.accession,
        "Specimen": order.specimen,
        "Collected": _collection_time(order.collected, zone),
        "Released": local_time(report.signatures[-1].signed_at, zone),
    }
    return section("details", "", facts.items())


def _collection_time(text: str, zone: tzinfo | None) -> str:
    """Returns a time in the laboratory's zone. A date alone, or a time that cannot be, stays as it was given."""
    try:
        moment = datetime.fromisoformat(text)
        return local_time(moment.replace(tzinfo=moment.tzinfo or zone), zone) if "T" in text else text
    except (ValueError, OverflowError, OSError):
        return text


def _amendment(report: Report) -> ReportSection:
    replaced = [f"This report replaces report {report.number - 1} of this accession."] * (report.number > 1)
    reasons = (f"Reason: {each.amendment_reason}" for each in report.signatures if each.amendment_reason)
    return section("amendment", "Amendment", paragraphs=[*replaced, *reasons])


def _result(report: Report) -> ReportSection:
    """The genotype stands beside every call, since a negative means something else with HPV16 or HPV18."""
    count = f"{len(report.confirmed):,}" if report.confirmed else ""
    if count and len(report.confirmed_by_scan) > 1:
        count += f" ({', '.join(f'{cells:,} on scan {n}' for n, cells in enumerate(report.confirmed_by_scan, 1))})"
    facts = {
        "HPV genotype": report.hpv_genotypes or _NOT_GIVEN,
        "Dual-stained cells confirmed": count,
        "Repeat of the slide": report.action and f"{words_of(report.action)} requested",
    }
    remarks = []
    if report.methylation_only:
        remarks += ["Simulated."] * any(each.model.simulated for each in report.methylation)
        remarks.append(f"By methylation alone. No dual stain was read: {sentence(report.no_slide_reason)}")
    return section("result", words_of(report.call), facts.items(), remarks)


def _adequacy(report: Report) -> Iterator[str]:
    """States the signers' judgement, and then what the analysis found on each scan."""
    analyses = [scan.analysis for scan in report.scans if scan.HasField("analysis")]
    if report.call == Call.UNSATISFACTORY:
        yield "Unsatisfactory for evaluation. This is not a negative result."
    elif any(not each.faults for each in analyses):
        yield "Satisfactory for evaluation."
    elif report.call == Call.POSITIVE:
        yield "Limited. A confirmed dual-stained cell makes the result positive, whatever the adequacy."
    else:
        yield "Satisfactory for evaluation in the signer's judgement, despite the findings below."
    for number, scan in enumerate(report.scans, 1):
        name, faults = f"Scan {number}: " * (len(report.scans) > 1), scan.analysis.faults
        if not scan.HasField("analysis"):
            yield f"{name}No result. {sentence(scan.error.message or scan.state)}"
        elif faults:
            yield name + " ".join(sentence(fault.text) for fault in faults)
        else:
            estimate, minimum = float(f"{scan.analysis.qc.squamous_cells:.2g}"), scan.analysis.qc.min_squamous_cells
            yield f"{name}About {estimate:,.0f} squamous cells, and the specimen needs {minimum:,}."


def _cells(report: Report) -> ReportSection:
    count = len(report.confirmed)
    title = f"The first {MAX_PICTURES} of {counted(count, 'confirmed cell')}" if count > MAX_PICTURES else ""
    pictures = map(_picture, report.confirmed[:MAX_PICTURES])
    return ReportSection(kind="text", title=title or "Confirmed cells", pictures=pictures)


def _picture(finding: Finding) -> ReportPicture:
    """Shows what the gallery showed: the tile that was scored, or a cell, or a place's circle and a cell on its rim."""
    centre = finding.tile if finding.HasField("tile") else finding
    side_um = round(finding.tile.side_um) or min(round(finding.diameter_um) + CELL_SIDE_UM, MAX_SIDE_UM)
    caption = f"{side_um:,.0f} µm across" + f", {finding.kind}" * (finding.kind != "cell")
    at = {"analysis_id": finding.analysis_id, "x_px": centre.x_px, "y_px": centre.y_px, "plane": finding.plane}
    return ReportPicture(**at, side_um=side_um, caption=caption)


def _signers_comments(report: Report) -> ReportSection:
    def author(signature: Signature) -> str:
        overruled = f", who signed {words_of(signature.call).lower()}" * (signature.call != report.call)
        return f"{signature.signer_full_name or signature.signer}{overruled}"

    return section("text", "Signers' comments", ((author(each), each.comment) for each in report.signatures))


def _clinical_information(report: Report) -> ReportSection:
    results = (
        (each.name or "Result", f"{each.value} ({each.date})" if each.date else each.value)
        for each in report.order.other_results
    )
    return section("text", "Given with the order", [*results, ("Clinical notes", report.order.clinical_notes)])


def _signature(signature: Signature, zone: tzinfo | None) -> str:
    who = signer_name(signature) + " (blinded)" * signature.blinded
    call = words_of(signature.call).lower() + f", with a {signature.action} requested" * bool(signature.action)
    return f"{STEP_LABELS[signature.step]} by {who} on {local_time(signature.signed_at, zone)}, as {call}."
