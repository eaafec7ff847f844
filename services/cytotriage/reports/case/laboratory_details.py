"""Puts a report's methylation measurements, scans and models in words."""

from collections.abc import Iterator
from datetime import tzinfo

from cytotriage.common.phrases import counted
from cytotriage.methylation.measurements import CYCLE_SCALES, NOT_AMPLIFIED_DELTA_CT, QMSP_UNITS
from cytotriage.reports.case.wording import local_time, section, sentence, words_of
from cytotriage.reports.numbers import beside_cutoff, percent
from cytotriage.v1.cases_pb2 import Report
from cytotriage.v1.methylation_pb2 import MethylationModel, MethylationResult
from cytotriage.v1.reports_pb2 import ReportSection
from cytotriage.v1.result_pb2 import Model
from cytotriage.v1.scans_pb2 import AnalysisSummary, RunSummary, ScanSummary

_CONTROLS = {"passed": "passed", "failed": "failed", "analysing": "being analysed", "awaited": "without a result"}


def methylation_sections(report: Report, zone: tzinfo | None) -> Iterator[ReportSection]:
    if report.methylation and not report.methylation_only:
        simulated = " (simulated)" * any(each.model.simulated for each in report.methylation)
        call = report.methylation_call and words_of(report.methylation_call) + simulated
        apart = "A separate test, which has no part in the dual-stain result."
        yield section("text", "DNA methylation", [("Methylation result", call)], [apart])
    for number, result in enumerate(report.methylation, 1):
        model, score = result.model, result.score
        levels = (f"{marker} {_level(value, model)}" for marker, value in sorted(result.values.items()))
        facts = {
            f"For {model.outcome}": words_of(score.call or "no_call")
            if result.HasField("score")
            else "Hidden: blinded",
            "Score": _score(result) if score.HasField("score") else "",
            QMSP_UNITS.get(model.scale, "Values"): ", ".join(levels),
            "Reason for the repeat": result.reason,
            "Plate": f"{result.plate_id}, attached by {result.attached_by} on {local_time(result.attached_at, zone)}",
        }
        remarks = [model.notice, *(each.message for each in (*score.reasons, *score.flags))]
        title = "Methylation measurement" + f" {number}" * (len(report.methylation) > 1)
        yield section("text", title, facts.items(), remarks)


def small_print(report: Report, zone: tzinfo | None) -> Iterator[ReportSection]:
    scans = (
        (f"Scan {number}" if len(report.scans) > 1 else "Scan", " ".join(_scan_sentences(scan, zone)))
        for number, scan in enumerate(report.scans, 1)
    )
    models = [_model(scan.analysis.model) for scan in report.scans if scan.HasField("analysis")]
    models += [_model(each.model) for each in report.methylation]
    facts = [*scans, *(("Model", each) for each in dict.fromkeys(models))]
    yield section("small_print", "", [*facts, ("Software", f"cytotriage {report.software_version}")])


def _level(value: float, model: MethylationModel) -> str:
    return "not amplified" if model.scale in CYCLE_SCALES and value == NOT_AMPLIFIED_DELTA_CT else f"{value:.2f}"


def _score(result: MethylationResult) -> str:
    score, cutoff = result.score.score, result.model.cutoff
    if not result.model.HasField("cutoff"):
        return f"{score:.3f}"
    return f"{beside_cutoff(score, cutoff)} (positive from {cutoff:g})"


def _model(model: Model | MethylationModel) -> str:
    status = f"Trained on: {sentence(model.trained_on)} Validated on: {sentence(model.validated_on)}"
    return f"{model.name} ({model.digest[:12]}). {status}"


def _scan_sentences(scan: ScanSummary, zone: tzinfo | None) -> Iterator[str]:
    scanned_at = scan.scanned_at if scan.HasField("scanned_at") else scan.received_at
    yield f"{scan.file}, from {scan.scanner} on {local_time(scanned_at, zone)}."
    if scan.HasField("run"):
        yield from _run_sentences(scan.run)
    if scan.HasField("analysis"):
        yield from _analysis_sentences(scan.analysis)


def _run_sentences(run: RunSummary) -> Iterator[str]:
    lot = f"lot {run.reagent_lot}" if run.reagent_lot else "no lot given"
    yield f"Staining run {run.name}, {lot}, control {_CONTROLS[run.status]}."
    yield from (f"Control: {sentence('; '.join(each.faults))}" for each in run.controls if each.faults)


def _analysis_sentences(analysis: AnalysisSummary) -> Iterator[str]:
    qc = analysis.qc
    shares = {"screened": qc.coverage, "out of focus": qc.out_of_focus_fraction, "obscured": qc.obscured_fraction}
    shares |= {"poorly stained": qc.unstained_fraction} if qc.unstained_fraction else {}
    yield f"Area {', '.join(f'{name} ' + percent(share, 'area') for name, share in shares.items())}."
    yield f"Focal planes read: {qc.planes_analysed} of {qc.planes_present}."
    if qc.places_to_view:
        yield f"The model could not read {counted(qc.places_to_view, 'place')}."
    if analysis.call:  # blinded mode hides it
        yield f"Machine call before review: {analysis.call}, {counted(analysis.ds_cells, 'cell')}."
    if "positive" in analysis.earlier_calls:
        yield "An earlier analysis of this scan was positive."
    yield f"Slide SHA-256 {analysis.slide.sha256}"
