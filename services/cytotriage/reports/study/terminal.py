"""The summary that the command prints."""

from collections.abc import Iterator

from cytotriage.common.phrases import printable
from cytotriage.reports.study import tables, wording
from cytotriage.reports.text import model_status
from cytotriage.reports.text_table import aligned
from cytotriage.study.result import Study


def summary(study: Study) -> str:
    return "\n\n".join(filter(None, _paragraphs(study)))


def _paragraphs(study: Study) -> Iterator[str]:
    overall = study.overall
    yield printable(f"{study.source}: {wording.size(overall)}. The endpoint is {study.endpoint}.")
    yield "\n".join(f"Note: {printable(note.message)} {wording.whereabouts(note)}".strip() for note in study.notes)
    yield aligned(tables.accuracy_table(overall))
    yield aligned(tables.efficiency_table(overall), without=("Sensitivity, %", "Specificity, %", "Referred, %"))
    yield aligned(tables.comparison_table(overall), "P values of paired tests")
    yield aligned(tables.area_table(overall))
    if size := study.plan.programme_size:
        yield aligned(tables.projection_table(overall, size), f"In a programme of {size:,}")
    for subgroup in study.subgroups:
        yield aligned(tables.accuracy_table(subgroup), printable(subgroup.name))
    yield f"{tables.key(overall)}\n{printable(wording.assumption(study))}\n{wording.SCOPE}"
    yield "\n".join(model_status(*wording.model_card(model)) for model in study.models)
