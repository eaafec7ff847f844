"""The quality report's sentences, tables and terminal summary. The page and the dashboard use them too."""

from cytotriage.common.phrases import printable
from cytotriage.reports.numbers import NOT_ESTIMABLE, percent
from cytotriage.study.programme.charts import ScannerCharts, WeeklyChart
from cytotriage.study.programme.limits import MIN_SCANS, MIN_WEEKS, WeeklyPoint
from cytotriage.study.programme.period import USUAL_WEEKS
from cytotriage.study.programme.readings import MIN_CASES_FOR_KAPPA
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
        f"standard errors from the scanner's own centre, over the period or the last {USUAL_WEEKS} weeks if it is "
        f"shorter. A point needs {MIN_SCANS} scans, and limits need {MIN_WEEKS} such weeks."
    ),
    "by_hand": "These come from any scanner and are chosen by people, so they have no limits.",
}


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
