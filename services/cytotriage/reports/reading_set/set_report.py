"""Formats a reading set's figures as one HTML page, and its calls as CSV."""

from collections.abc import Mapping, Sequence
from datetime import datetime

from cytotriage.common.calls import CALLS
from cytotriage.reports import numbers
from cytotriage.reports.numbers import estimate_cell, hundredths, percent, tenths, whole
from cytotriage.reports.spreadsheet import csv_text
from cytotriage.reports.text_table import Cell, TextTable, text_table
from cytotriage.reports.writing import render_page
from cytotriage.study.concordance import AssistanceEffect, Concordance, ReadingTime, SetCalls, set_figures

_MEASURES = {
    "positivity": "Called positive",
    "concordance": "Same call as the key",
    "positive_agreement": "The key's positives called positive",
    "negative_agreement": "The key's negatives called negative",
}


def report_html(calls: SetCalls) -> str:
    """Returns the page. It names slides only by their numbers in the set."""
    figures = set_figures(calls)
    return render_page(
        "reading_set/set_report.html",
        calls=calls,
        figures=figures,
        made_on=datetime.now().astimezone().strftime("%Y-%m-%d"),
        against_reference=_against_reference,
        between=_between,
        cross_table=_cross_table,
        shares_table=_shares_table,
        times=_times_table(figures.times),
        discordant=_discordant_table(calls, figures.discordant),
    )


def calls_csv(calls: SetCalls, accessions: Mapping[int, str]) -> str:
    """Returns a row for each slide. The accession lets a laboratory fetch the glass, or add the histology."""
    columns: dict[str, Mapping[int, object]] = {"accession": accessions}
    columns |= {"key": calls.key.calls, "machine": calls.machine.calls}
    for each in calls.rounds:
        name = each.name.replace(", ", " ")
        columns |= {name: each.calls, f"{name} seconds": each.times_s}
    rows = ({"slide": slide} | {name: of.get(slide) for name, of in columns.items()} for slide in calls.machine.calls)
    return csv_text(rows, ["slide", *columns])


def _agreement_cells(each: Concordance) -> list[str | Cell]:
    return [whole(each.slides), estimate_cell(each.observed, percent), estimate_cell(each.kappa, hundredths)]


def _against_reference(rows: Sequence[Concordance]) -> TextTable:
    header = "Round", "Slides", "Same call, %", "Kappa", "Positives called positive, %", "Negatives called negative, %"
    return text_table(
        header,
        (
            [
                x.name,
                *_agreement_cells(x),
                *(estimate_cell(s, percent) for s in (x.positive_agreement, x.negative_agreement)),
            ]
            for x in rows
        ),
    )


def _between(rows: Sequence[Concordance]) -> TextTable:
    header = "Round", "Other round", "Slides", "Same call, %", "Kappa"
    return text_table(header, ([each.name, each.reference, *_agreement_cells(each)] for each in rows))


def _cross_table(each: Concordance) -> TextTable:
    counts = iter(each.counts)
    rows = ([call.capitalize(), *(whole(next(counts)) for _ in CALLS)] for call in CALLS)
    return text_table([each.reference, *(f"Called {call}" for call in CALLS)], rows)


def _shares_table(effect: AssistanceEffect) -> TextTable:
    rows: list[list[str | Cell]] = [
        [
            _MEASURES[each.measure],
            whole(each.slides),
            estimate_cell(each.assisted, percent),
            estimate_cell(each.unassisted, percent),
            numbers.p_value(each.p),
        ]
        for each in effect.shares
    ]
    return text_table(["Measure", "Slides", "Assisted, %", "Unassisted, %", "P"], rows)


def _times_table(times: Sequence[ReadingTime]) -> TextTable:
    return text_table(
        ["Round", "Slides", "Median, s", "In all, min"],
        ([x.name, whole(x.slides), estimate_cell(x.median_s, whole), tenths(x.total_s / 60)] for x in times),
    )


def _discordant_table(calls: SetCalls, slides: Sequence[int]) -> TextTable:
    """Groups the rounds by their calls, so that the table fits a page however many readers there are."""
    references = [each for each in (calls.key, calls.machine) if each.calls]
    rows: list[list[str | Cell]] = [
        [
            str(slide),
            *(each.calls[slide].capitalize() for each in references),
            *("; ".join(x.name for x in calls.rounds if x.calls.get(slide) == call) for call in CALLS),
        ]
        for slide in slides
    ]
    return text_table(["Slide", *(each.name for each in references), *(f"Called {call} by" for call in CALLS)], rows)
