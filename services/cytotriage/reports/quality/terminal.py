"""The summary that the command prints."""

from collections.abc import Iterator

from cytotriage.reports.quality import tables, wording
from cytotriage.reports.text_table import aligned
from cytotriage.study.programme.report import QualityReport

_ROWS_SHOWN = 10


def summary(report: QualityReport) -> str:
    return "\n\n".join(filter(None, _paragraphs(report)))


def _paragraphs(report: QualityReport) -> Iterator[str]:
    yield f"Quality control, {wording.period(report)}"
    yield aligned(tables.discordance_table(report), "Discordant cases") or "No signed call differs from the machine's."
    to_read = tables.discordant_case_table(case for case in report.discordant if case.to_read_again)
    yield aligned(to_read, "To read again, the possible false negatives first", most_rows=_ROWS_SHOWN)
    for kind, title in tables.AGREEMENT_TITLES.items():
        yield aligned(tables.agreement_table(report, kind), f"{title}, with 95% intervals")
    yield aligned(tables.turnaround_table(report))
    yield aligned(tables.open_case_table(report))
    yield aligned(tables.centre_table(report), "Centres of the charts. Positivity is among positive and negative scans")
    yield aligned(tables.lot_table(report), "Reagent lots")
    signals = aligned(tables.signal_table(report), "Weeks outside their limits", most_rows=_ROWS_SHOWN)
    yield signals or tables.no_signals(report)
    yield "\n".join(report.notes)
    yield "For research use. Agreement is not accuracy, and agreement with a call that one can see says little."
