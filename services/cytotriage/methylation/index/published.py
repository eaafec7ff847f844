"""Reads a published index: a list of CpGs to fit weights to, or a table of weights to use unchanged."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from cytotriage.common.errors import refusal
from cytotriage.methylation.arrays.probes import probe_id
from cytotriage.methylation.cohort_columns import is_simulated
from cytotriage.methylation.model import Leaf
from cytotriage.tables import MAX_BYTES, Column, Table, parse_table, read_table
from cytotriage.tables.files import decode, read_bytes, unpack
from cytotriage.tables.header import NoHeaderError
from cytotriage.tables.workbooks import WORKBOOK_SIGNATURES

CPG_NAMES = "cpg", "cpgs", "cpg id", "cpg site", "probe", "probe id", "ilmnid", "targetid", "id", "name", "term"
_WEIGHT_NAMES = "weight", "weights", "coefficient", "coefficients", "coef", "coeff", "estimate", "s0", "s1", "beta"
_R_NAMES = "x", "V1", "lambda.min", "lambda.1se"
_INTERCEPT = re.compile(r"\(?(intercept|constant)\)?|X\.Intercept\.", re.I)
_INTERACTION = re.compile(r"(.+?)\s*[:*×]\s*(?:ic|immune(?:[ _]fraction)?)", re.I)


@dataclass(frozen=True)
class Weights:
    leaf: Leaf
    is_simulated: bool


def read_cpg_list(path: Path) -> list[str]:
    """Reads CpGs from a table's column, or from a text file that holds nothing else."""
    content = unpack(read_bytes(path), str(path), MAX_BYTES)
    words = [] if content.startswith(WORKBOOK_SIGNATURES) else re.findall(r"[^\s,;]+", decode(content, str(path)))
    if not (words and all(map(probe_id, words))):
        table = parse_table(content, str(path), [CPG_NAMES])
        table.require_no_hidden_rows()
        words = [cpg for cpg, _ in _cpg_column(table).parse(_term) if cpg]
    return list(dict.fromkeys(filter(None, map(probe_id, words))))


def read_weights(path: Path, decimal_mark: str | None, factor: float = 1, offset: float = 0) -> Weights:
    """Reads a table of weights. `(Intercept)` is optional, and `cg00000029:IC` is a beta times the immune fraction.

    The weights that are returned give `factor` × (the table's weighted sum - `offset`).
    """
    table, numbers = _weight_column(path, decimal_mark)
    table.require_no_hidden_rows()
    names = _cpg_column(table)
    weights: dict[tuple[str, bool], float] = {}
    for row, (term, weight) in enumerate(zip(names.parse(_term), numbers.numbers(), strict=True)):
        if term in weights:
            raise names.refusal(row, "has a weight on an earlier line too. Keep one.")
        if math.isnan(weight):
            raise names.refusal(row, "has no weight. Fill it in, or remove the row.")
        weights[term] = factor * weight
    intercept = weights.pop(("", False), 0.0) - factor * offset
    if not all(map(math.isfinite, [intercept, *weights.values()])):
        raise refusal(table.place, "its weights are too large for that offset and scale.")
    if not any(weights.values()):
        raise refusal(table.place, "no CpG has a weight other than 0.")
    alone, with_immune = (
        {cpg: weight for (cpg, is_product), weight in weights.items() if weight and is_product == kind}
        for kind in (False, True)
    )
    return Weights(Leaf(intercept=intercept, coefficients=alone, immune_interactions=with_immune), is_simulated(table))


def _weight_column(path: Path, decimal_mark: str | None) -> tuple[Table, Column]:
    """Finds the weights' column. R's `write.csv` calls it `x`, `V1` or `lambda.min`, and gives the CpGs no heading."""
    try:
        table = read_table(path, [_WEIGHT_NAMES], decimal_mark=decimal_mark)
    except NoHeaderError:
        for need in _R_NAMES, "":
            with suppress(NoHeaderError):
                table = read_table(path, [need], decimal_mark=decimal_mark)
                numeric = [column for column in table.columns() if column.name and re.search(r"\d", column.packed)]
                if len(others := [column for column in numeric if not _has_cpgs(column)]) == 1:
                    return table, others[0]
        raise
    return table, table.column(*_WEIGHT_NAMES)


def _has_cpgs(column: Column) -> bool:
    return any(map(probe_id, column.texts))


def _cpg_column(table: Table) -> Column:
    for column in (*filter(None, map(table.find, CPG_NAMES)), *table.columns()):
        if _has_cpgs(column):
            return column
    raise refusal(table.place, "no column holds CpGs, such as cg00000029.")


def _term(text: str) -> tuple[str, bool]:
    """Returns a term's CpG (empty for the intercept), and whether it is multiplied by the immune fraction."""
    if _INTERCEPT.fullmatch(text):
        return "", False
    product = _INTERACTION.fullmatch(text)
    if not (cpg := probe_id(product[1] if product else text)):
        raise ValueError("is neither a CpG, such as cg00000029, nor the intercept.")
    return cpg, product is not None
