"""Computes a reading programme's quality report from its signatures and scans."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from cytotriage.common.phrases import counted
from cytotriage.study.programme import readings
from cytotriage.study.programme.charts import FirstResult, ScannerCharts, scanner_charts
from cytotriage.study.programme.period import Period
from cytotriage.study.programme.turnaround import OpenCases, Span, Turnaround, turnaround

MAX_SCANNERS = 24


@dataclass(frozen=True)
class ScanRecords:
    results: list[FirstResult]
    to_analysis: list[Span]
    without_result: int


@dataclass(frozen=True)
class QualityRecords:
    histories: list[readings.History]
    scans: ScanRecords
    lead_in: list[FirstResult]
    misdated_scans: int
    to_report: list[Span]
    open: list[OpenCases]


@dataclass(frozen=True)
class QualityReport:
    """The quality report. Its fields, at every level, match those of the API's message of the same name."""

    since: str
    until: str
    time_zone: str
    made_at: datetime
    weeks: list[str]
    agreement: list[readings.ReaderAgreement]
    discordant: list[readings.DiscordantCase]
    discordances: list[readings.Discordance]
    to_analysis: Turnaround
    to_report: Turnaround
    open: list[OpenCases]
    scanners: list[ScannerCharts]
    notes: list[str]


def build_quality_report(
    records: QualityRecords, period: Period, now: float, max_discordant: int | None = None
) -> QualityReport:
    pairs = readings.count_pairs(records.histories, period)
    discordant = readings.discordant_cases(records.histories, period)
    scanners = scanner_charts([*records.lead_in, *records.scans.results], period)
    return QualityReport(
        since=period.since.isoformat(),
        until=period.until.isoformat(),
        time_zone=str(period.zone),
        made_at=datetime.fromtimestamp(now, period.zone),
        weeks=period.weeks,
        agreement=list(readings.agreements(pairs)),
        discordant=discordant[:max_discordant],
        discordances=readings.discordances(discordant),
        to_analysis=turnaround(records.scans.to_analysis, now),
        to_report=turnaround(records.to_report, now),
        open=records.open,
        scanners=scanners[:MAX_SCANNERS],
        notes=list(_notes(records, pairs, len(scanners))),
    )


def _notes(records: QualityRecords, pairs: Counter[readings.PairedCalls], scanners: int) -> Iterator[str]:
    uncalled = sum(count for pair, count in pairs.items() if not pair.other_call)
    readers = Counter(kind for kind, _ in {(pair.kind, pair.reader) for pair in pairs if pair.other_call})
    for count, noun, sentence in (
        (uncalled, "reading", "Left out of agreement: {} signed while the machine had no call."),
        (
            records.scans.without_result,
            "scan",
            "Left out of the charts and the time to analysis: {} refused or failed.",
        ),
        (
            records.misdated_scans,
            "scan",
            "Left out of the charts and turnaround: {} received in the period, but dated outside it and over a week "
            "away. Unless the slides are old, check the scanner's clock.",
        ),
        (max(readers.values(), default=0) - readings.MAX_READERS, "reader", "Not listed: {} with the fewest cases."),
        (scanners - MAX_SCANNERS, "scanner", "Not charted: {} with the fewest scans."),
    ):
        if count > 0:
            yield sentence.format(counted(count, noun))
