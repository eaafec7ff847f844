"""The quality report's sentences, tables and terminal summary. The page and the dashboard use them too."""

from collections.abc import Iterable, Iterator
from functools import partial

from cytotriage.common.phrases import printable
from cytotriage.reports.numbers import NOT_ESTIMABLE, hundredths, in_one_line, percent
from cytotriage.reports.text_table import TextTable, aligned, text_table
from cytotriage.study.programme.charts import MIN_SCANS, MIN_WEEKS, ScannerCharts, WeeklyChart, WeeklyPoint
from cytotriage.study.programme.period import DEFAULT_WEEKS
from cytotriage.study.programme.readings import ASSISTED, BLINDED, MIN_CASES_FOR_KAPPA, SECOND, DiscordantCase
from cytotriage.study.programme.report import QualityReport

METHODS = {
    "discordant": (
        "Cases signed in the period with another call than the machine had at that moment. Machine positive but signed "
        "negative comes first: it is the possible false negative."
    ),
    "agreement": (
        "Each reader's first signature on a case, against the machine's call at that moment or, for a second reading, "
        "against the reader before. Positive, negative and unsatisfactory are three categories. Kappa needs "
        f"{MIN_CASES_FOR_KAPPA} cases, and more than one category on each side. Intervals are 95%. Agreement is not "
        "accuracy: both may be wrong."
    ),
    "assisted": "The reader could see the machine's call, so agreement with it says little.",
    "blinded": "The reader signed in blinded mode, and had not been shown the machine's call before.",
    "second": (
        "Each reader against whoever then reread, countersigned or amended the same scans. These are not independent: "
        "the first call selects the cases, and the second reader knows it."
    ),
    "turnaround": (
        "Calendar time, for the scans and the cases first scanned in the period. What is unfinished counts as taking "
        "at least as long as it has so far."
    ),
    "charts": (
        "The machine's first result on each scan, by the week of scanning, without duplicates and dismissed scans. "
        "Positivity is among positive and negative scans; the other shares are among all. Strength is the mean optical "
        "density of the scans that show the stain; those that do not are charted under it. Limits lie at least three "
        f"standard errors from the scanner's own centre, over the period or the last {DEFAULT_WEEKS} weeks if it is "
        f"shorter. A point needs {MIN_SCANS} scans, and limits need {MIN_WEEKS} such weeks."
    ),
    "by_hand": "These come from any scanner and are chosen by people, so they have no limits.",
}
AGREEMENT_TITLES = {
    BLINDED: "Blinded readings, against the machine",
    ASSISTED: "Assisted readings, against the machine",
    SECOND: "Readers against their second readers",
}
_ROWS_SHOWN = 10


def duration(seconds: float | None) -> str:
    if seconds is None:
        return NOT_ESTIMABLE
    if seconds < 120:
        return f"{seconds:.0f} s"
    if seconds < 2 * 3600:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h" if seconds < 48 * 3600 else f"{seconds / 86_400:.1f} days"


def charted(chart: WeeklyChart, value: float | None) -> str:
    return NOT_ESTIMABLE if value is None else percent(value, "rate") if chart.is_share else f"{value:.3f}"


def limits(chart: WeeklyChart, point: WeeklyPoint) -> str:
    return "" if point.low is None else f"{charted(chart, point.low)} to {charted(chart, point.high)}"


def sample(point: WeeklyPoint) -> str:
    return f"{point.scans:,}" if point.events is None else f"{point.events:,} of {point.scans:,}"


def scanner_name(scanner: ScannerCharts) -> str:
    return "Submitted by hand" if scanner.by_hand else printable(scanner.scanner)


def period(report: QualityReport) -> str:
    return f"{report.since} to {report.until} ({report.weeks[0]} to {report.weeks[-1]}), in {report.time_zone}"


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
        (name, f"{each.finished:,}", f"{each.unfinished:,}", *map(duration, (each.median_s, each.p90_s)))
        for name, each in (("the machine's result", report.to_analysis), ("the first report", report.to_report))
    )
    return text_table(("From scanning to", "Finished", "Unfinished", "Median", "90th percentile"), rows)


def open_case_table(report: QualityReport) -> TextTable:
    rows = ((each.status.replace("_", " "), f"{each.cases:,}", duration(each.longest_s)) for each in report.open)
    return text_table(("Open now", "Cases", "Longest wait"), rows)


def centre_table(report: QualityReport) -> TextTable:
    titles = [chart.title for scanner in report.scanners[:1] for chart in scanner.charts[:4]]
    rows = (
        (scanner_name(each), f"{each.scans:,}", *(charted(c, c.centre) for c in each.charts[:4]))
        for each in report.scanners
    )
    return text_table(("Scanner", "Scans", *titles), rows)


def lot_table(report: QualityReport) -> TextTable:
    rows = (
        (
            *(each.lot, scanner_name(scanner), each.first_week, each.last_week, f"{each.scans:,}"),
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
            *(week, scanner_name(scanner), chart.title, point.signal),
            *(charted(chart, point.value), limits(chart, point), sample(point)),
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


def summary(report: QualityReport) -> str:
    return "\n\n".join(filter(None, _paragraphs(report)))


def _paragraphs(report: QualityReport) -> Iterator[str]:
    yield f"Quality control, {period(report)}"
    yield aligned(discordance_table(report), "Discordant cases") or "No signed call differs from the machine's."
    to_read = discordant_case_table(case for case in report.discordant if case.to_read_again)
    yield aligned(to_read, "To read again, the possible false negatives first", most_rows=_ROWS_SHOWN)
    for kind, title in AGREEMENT_TITLES.items():
        yield aligned(agreement_table(report, kind), f"{title}, with 95% intervals")
    yield aligned(turnaround_table(report))
    yield aligned(open_case_table(report))
    yield aligned(centre_table(report), "Centres of the charts. Positivity is among positive and negative scans")
    yield aligned(lot_table(report), "Reagent lots")
    signals = aligned(signal_table(report), "Weeks outside their limits", most_rows=_ROWS_SHOWN)
    yield signals or no_signals(report)
    yield "\n".join(report.notes)
    yield "For research use. Agreement is not accuracy, and agreement with a call that one can see says little."
