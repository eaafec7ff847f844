"""An accuracy study's sentences, tables and terminal summary. The page and the figures use them too."""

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
    yield "\n".join(f"Note: {printable(note.message)} {wording.note_lines(note)}".strip() for note in study.notes)
    yield aligned(tables.accuracy_table(overall))
    yield aligned(tables.efficiency_table(overall), without=("Sensitivity, %", "Specificity, %", "Referred, %"))
    yield aligned(tables.comparison_table(overall), "P values of paired tests")
    yield aligned(tables.area_table(overall))
    if patients := study.plan.programme_size:
        yield aligned(tables.projection_table(overall, patients), f"In a programme of {patients:,}")
    for subgroup in study.subgroups:
        yield aligned(tables.accuracy_table(subgroup), printable(subgroup.name))
    yield f"{tables.footnote(overall)}\n{printable(wording.assumption(study))}\n{wording.SCOPE}"
    yield "\n".join(model_status(*wording.model_card(model)) for model in study.models)
