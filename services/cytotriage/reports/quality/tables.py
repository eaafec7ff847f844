"""The report's tables, as text for people."""

from collections.abc import Iterable
from functools import partial

from cytotriage.common.phrases import printable
from cytotriage.reports.numbers import hundredths, in_one_line, percent
from cytotriage.reports.quality import wording
from cytotriage.reports.text_table import TextTable, text_table
from cytotriage.study.programme.readings import ASSISTED, BLINDED, SECOND, DiscordantCase
from cytotriage.study.programme.report import QualityReport

AGREEMENT_TITLES = {
    BLINDED: "Blinded readings, against the machine",
    ASSISTED: "Assisted readings, against the machine",
    SECOND: "Readers against their second readers",
}


def agreement_table(report: QualityReport, kind: str) -> TextTable:
    other = "Second" if kind == SECOND else "Machine"
    return text_table(
        ("Reader", "Cases", "Same call", "Kappa", f"{other} +, reader -", f"{other} -, reader +", "One unsatisfactory"),
        (
            (
                "All readers" if each.reader is None else printable(each.reader),
                f"{each.cases:,}",
                in_one_line(each.observed, partial(percent, style="rate")),
                in_one_line(each.kappa, hundredths),
                *(f"{n:,}" for n in (each.only_other_positive, each.only_reader_positive, each.one_unsatisfactory)),
            )
            for each in report.agreement
            if each.kind == kind
        ),
    )


def discordance_table(report: QualityReport) -> TextTable:
    found = (each for each in report.discordances if each.cases)
    rows = ((each.machine_call, each.call, f"{each.cases:,}", f"{each.to_read_again:,}") for each in found)
    return text_table(("Machine", "Signed", "Cases", "To read again"), rows)


def discordant_case_table(cases: Iterable[DiscordantCase]) -> TextTable:
    rows = (
        (
            printable(case.accession),
            case.machine_call,
            case.call,
            printable(case.reader) + " (blinded)" * case.blinded,
            f"{case.signed_at:%Y-%m-%d %H:%M}",
            _since_then(case),
        )
        for case in cases
    )
    return text_table(("Accession", "Machine", "Signed", "By", "When", "Since then"), rows)


def _since_then(case: DiscordantCase) -> str:
    if case.second_reader:
        change = f"; now {case.latest_call}" * (case.latest_call != case.second_call)
        return f"{printable(case.second_reader)} signed {case.second_call}{change}"
    change = f"signed again as {case.latest_call}" * (case.latest_call != case.call or not case.to_read_again)
    return "; ".join(filter(None, [change, "nobody else has read it" * case.to_read_again]))


def turnaround_table(report: QualityReport) -> TextTable:
    rows = (
        (name, f"{each.finished:,}", f"{each.unfinished:,}", *map(wording.duration, (each.median_s, each.p90_s)))
        for name, each in (("the machine's result", report.to_analysis), ("the first report", report.to_report))
    )
    return text_table(("From scanning to", "Finished", "Unfinished", "Median", "90th percentile"), rows)


def open_case_table(report: QualityReport) -> TextTable:
    rows = (
        (each.status.replace("_", " "), f"{each.cases:,}", wording.duration(each.longest_s)) for each in report.open
    )
    return text_table(("Open now", "Cases", "Longest wait"), rows)


def centre_table(report: QualityReport) -> TextTable:
    titles = [chart.title for scanner in report.scanners[:1] for chart in scanner.charts[:4]]
    rows = (
        (wording.scanner_name(each), f"{each.scans:,}", *(wording.charted(c, c.centre) for c in each.charts[:4]))
        for each in report.scanners
    )
    return text_table(("Scanner", "Scans", *titles), rows)


def lot_table(report: QualityReport) -> TextTable:
    rows = (
        (
            *(each.lot, wording.scanner_name(scanner), each.first_week, each.last_week, f"{each.scans:,}"),
            *("none seen" if mean is None else f"{mean:.3f}" for mean in (each.brown_density, each.red_density)),
        )
        for scanner in report.scanners
        for each in scanner.lots
    )
    return text_table(("Reagent lot", "Scanner", "From", "To", "Scans", "Brown strength", "Red strength"), rows)


def signal_table(report: QualityReport) -> TextTable:
    """Returns the table of weeks that are outside their limits, the latest first."""
    rows = (
        (
            *(week, wording.scanner_name(scanner), chart.title, point.signal),
            *(wording.charted(chart, point.value), wording.limits(chart, point), wording.sample(point)),
        )
        for index, week in reversed(list(enumerate(report.weeks)))
        for scanner in report.scanners
        for chart in scanner.charts
        if (point := chart.points[index]).signal
    )
    return text_table(("Week", "Scanner", "Measure", "Signal", "Value", "Limits", "Scans"), rows)


def has_limits(report: QualityReport) -> bool:
    return any(chart.centre is not None for scanner in report.scanners for chart in scanner.charts)


def no_signals(report: QualityReport) -> str:
    return "No week is outside its limits." if has_limits(report) else "There are too few scans or weeks for limits."
