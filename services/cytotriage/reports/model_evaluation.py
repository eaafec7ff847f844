"""Writes the files of `model evaluate`: each slide's result, and an accuracy study of those results."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from cytotriage.common.errors import Refusal, RefusedError
from cytotriage.common.phrases import counted
from cytotriage.reports.spreadsheet import csv_text
from cytotriage.reports.writing import replace_files
from cytotriage.study.analysis import study_accuracy
from cytotriage.study.plan import SCAN_TESTS
from cytotriage.study.result import Study
from cytotriage.tables.words import name_key
from cytotriage.training.bundles import EVALUATION_FILE
from cytotriage.training.evaluation import Evaluation
from cytotriage.training.outcomes import AnalysedSlide, ErrorCounts, SlideCohort

FORMAT_VERSION = 1
_TABLE, _RESULTS, _COMPARED = "slides.csv", "results.jsonl", "compared_call"
_OWN_COLUMNS = "accession", "slide", "patient", _COMPARED, *SCAN_TESTS


def check_columns_and_folder(cohort: SlideCohort, columns: Sequence[str], out: Path) -> None:
    """Checks the column names and the output folder first, since the evaluation itself can take hours."""
    for name in columns:
        if name_key(cohort.table.column(name).name) in map(name_key, _OWN_COLUMNS):
            raise RefusedError(Refusal.BAD_INPUT, f"{cohort.table.place}: the report has its own {name!r}. Rename it.")
    present = {path.name for path in out.glob("[!.]*")}
    if present and not {_TABLE, _RESULTS} <= present:
        raise RefusedError(Refusal.BAD_INPUT, f"{out} holds other files than an evaluation's. Give a new --out.")


def write_evaluation(
    evaluation: Evaluation, outcome: str, endpoint: str | None, tests: Sequence[str], out: Path
) -> tuple[Study, dict[str, Any]]:
    """Writes the table, the results and the evaluation. `study accuracy` can read the first two again."""
    cohort, card, (readings, *compared) = evaluation.cohort, evaluation.bundles[0].card, evaluation.readings
    given = {name: cohort.table.column(name).cells for name in (outcome, *tests)}
    rows = [
        {
            "accession": f"line-{cohort.table.lines[each.slide.row]}",
            "slide": each.slide.path.name,
            "patient": each.slide.patient,
        }
        | {name: cells[each.slide.row] for name, cells in given.items()}
        | ({_COMPARED: other.call if (other := compared[0][index].result) else "refused"} if compared else {})
        for index, each in enumerate(readings)
    ]
    lines = (
        json.dumps(_result(each) | {"accession": row["accession"]}) for each, row in zip(readings, rows, strict=True)
    )
    replace_files(out, {_TABLE: csv_text(rows), _RESULTS: "\n".join(lines) + "\n", EVALUATION_FILE: None})
    count = "positive_tiles" if card.scores_tiles else "ds_cells"
    study = study_accuracy(
        out / _TABLE,
        outcome,
        ["call", *[_COMPARED] * len(compared), *tests, count],
        endpoint=endpoint,
        cutoffs={count: [card.positive_at_cells]},
        results=[out / _RESULTS],
        patient="patient",
        duplicates="keep",  # the errors are counted by slide too
    )
    errors = [ErrorCounts.among(each) for each in evaluation.readings]
    record = study.to_json() | {
        "evaluation_format_version": FORMAT_VERSION,
        "model": {"name": card.name, "digest": evaluation.bundles[0].digest},
        "validated_on": f"Blinded: {cohort.description}. {errors[0].words().capitalize()}.",
        "errors": errors[0]._asdict(),
        "compared_errors": errors[1]._asdict() if compared else None,
        "screen": asdict(evaluation.screen),
    }
    replace_files(out, {EVALUATION_FILE: json.dumps(record, indent=1) + "\n"})
    return study, record


def evaluation_summary(evaluation: Evaluation) -> str:
    lines = [f"Of {evaluation.cohort.description}:"]
    for bundle, readings in zip(evaluation.bundles, evaluation.readings, strict=True):
        lines.append(f"  {bundle.card.name}: {ErrorCounts.among(readings).words()}")
    if (screen := evaluation.screen).slides:
        findings = f"{screen.lost_cells:,} of {counted(screen.exhaustive_cells, 'finding')}"
        lost = f"{findings} and {counted(screen.lost_positive_slides, 'positive call')}"
        lines.append(f"On {counted(screen.slides, 'slide')} also run exhaustively, the screen lost {lost}.")
    return "\n".join(lines)


def _result(reading: AnalysedSlide) -> dict[str, Any]:
    result = reading.result.to_json() if reading.result else {"state": "refused"}
    return {"file": reading.slide.path.name} | result
