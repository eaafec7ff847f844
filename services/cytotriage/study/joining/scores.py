"""Reads what `cytotriage methylation score` wrote, and gives each accession one call and one score."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from cytotriage.common.calls import Call
from cytotriage.study.joining.scans import model_card
from cytotriage.study.plan import METHYLATION_CALL
from cytotriage.tables import Table, is_missing

_LARGEST_SCORE = 1e100


@dataclass(frozen=True)
class ScoreRow:
    source: str
    line: int
    sample: str
    call: str
    score: float | None
    """None if there is none, or if the plate's controls or wells put it in doubt."""
    model: dict[str, str]


def table_records(table: Table) -> Iterator[tuple[int, dict[str, Any]]]:
    names = "sample", "call", "reasons", "model", "model_digest", "notice"
    texts = zip(*(table.column(name).cells for name in names), strict=True)
    for line, score, cells in zip(table.lines, table.column("score").numbers(), texts, strict=True):
        sample, call, reasons, model, digest, notice = ("" if is_missing(cell) else cell for cell in cells)
        result = {
            "sample": sample,
            "score": score,
            "call": call,
            "reasons": [{"code": each} for each in reasons.split()],
        }
        yield line, {"model": {"name": model, "digest": digest, "notice": notice}, "results": [result]}


def score_rows(record: dict[str, Any], source: str, line: int) -> Iterator[ScoreRow]:
    model = model_card(record["model"]) | {"digest": str(record["model"]["digest"])}
    for result in record["results"]:
        call, score = (result.get("call") or "").lower(), float(result.get("score", math.nan))
        if call not in ("", Call.POSITIVE, Call.NEGATIVE) or abs(score) > _LARGEST_SCORE:
            raise ValueError("a call is positive or negative, and a score is a number")
        is_sound = not math.isnan(score) and {each["code"] for each in result["reasons"]} <= {"no_cutoff"}
        yield ScoreRow(source, line, str(result["sample"]), call, score if is_sound else None, model)


def sample_result(test: str, results: Sequence[ScoreRow]) -> float | str:
    """Returns an accession's value for a test, or why it has none. Of repeats, the most abnormal counts."""
    if test == METHYLATION_CALL:
        values = [float(each.call == Call.POSITIVE) for each in results if each.call]
    else:
        values = [each.score for each in results if each.score is not None]
    return max(values) if values else "withheld" if results else "unmatched"
