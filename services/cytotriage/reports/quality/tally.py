"""Formats the daily tally for a terminal."""

from collections.abc import Iterator
from datetime import UTC, tzinfo

from google.protobuf.timestamp_pb2 import Timestamp

from cytotriage.common.phrases import counted, printable
from cytotriage.reports.text_table import aligned, text_table
from cytotriage.v1.laboratory_pb2 import Tally

_WORKLOAD = ("cases", "slides", "first_readings", "second_readings", "countersignatures", "amendments")


def summary(tally: Tally, zone: tzinfo | None) -> str:
    return "\n\n".join(filter(None, _paragraphs(tally, zone)))


def _paragraphs(tally: Tally, zone: tzinfo | None) -> Iterator[str]:
    def local(moment: Timestamp) -> str:
        return f"{moment.ToDatetime(UTC).astimezone(zone):%Y-%m-%d %H:%M}"

    steps = [[each.step.capitalize(), f"{each.done:,}", f"{each.missing:,}"] for each in tally.steps]
    yield aligned(text_table(["Step", "That day", "Still missing"], steps), f"Cases of {tally.day} ({tally.time_zone})")
    if tally.methylation_cases:
        yield f"A methylation result was attached to {counted(tally.methylation_cases, 'case')}."
    for step in tally.steps:
        cases = [[each.name, each.reason.replace("_", " "), local(each.since)] for each in step.cases]
        yield aligned(text_table(["Case", "Why", "Since"], cases), f"Not {step.step}")
    headings = ["Reviewer", *(name.replace("_", " ").capitalize() for name in _WORKLOAD), "From", "To"]
    workloads = [
        [printable(each.reviewer), *(f"{getattr(each, name):,}" for name in _WORKLOAD)]
        + [local(moment)[-5:] for moment in (each.first_signed_at, each.last_signed_at)]
        for each in tally.reviewers
    ]
    yield aligned(text_table(headings, workloads), "Workload") or "Nobody signed on that day."
