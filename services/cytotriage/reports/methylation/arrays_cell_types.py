"""Formats the cell fractions of `methylation cell-types`, for a terminal and as JSON and CSV."""

from typing import Any

import numpy as np

from cytotriage.common.phrases import printable
from cytotriage.methylation.arrays.cell_types import MIN_COVERAGE, CellFractions
from cytotriage.reports.spreadsheet import csv_text
from cytotriage.reports.text_table import aligned, text_table


def fractions_json(result: CellFractions) -> dict[str, Any]:
    """Returns the fractions as JSON. A sample that has none is listed under `refused`."""
    rows = [(sample, row) for row, sample in enumerate(result.samples) if np.isfinite(result.fractions[row]).all()]
    return {
        "cell_types": result.cell_types,
        "fractions": {
            sample: dict(zip(result.cell_types, result.fractions[row].tolist(), strict=True)) for sample, row in rows
        },
        "immune_fraction": {sample: result.immune[row] for sample, row in rows},
        "coverage": dict(zip(result.samples, result.coverage.tolist(), strict=True)),
        "correlation": {sample: result.correlation[row] for sample, row in rows},
        "refused": refused_samples(result),
    }


def refused_samples(result: CellFractions) -> dict[str, str]:
    return {
        sample: f"It has {coverage:.0%} of a reference's CpGs, and needs {MIN_COVERAGE:.0%}."
        if coverage < MIN_COVERAGE
        else "Its betas fit no mixture of the reference's cell types."
        for sample, coverage, row in zip(result.samples, result.coverage, result.fractions, strict=True)
        if np.isnan(row).any()
    }


def fractions_csv(result: CellFractions) -> str:
    header, rows = _fraction_rows(result)
    return csv_text((dict(zip(header, row, strict=True)) for row in rows), header)


def fractions_summary(result: CellFractions) -> str:
    header, rows = _fraction_rows(result)
    cells = ([printable(row[0]), *("-" if cell is None else f"{cell:.3f}" for cell in row[1:])] for row in rows)
    return aligned(text_table(list(map(printable, header)), cells))


def _fraction_rows(result: CellFractions) -> tuple[list[str], list[list[Any]]]:
    numbers = np.column_stack([result.fractions, result.coverage, result.correlation]).round(6)
    rows = np.where(np.isnan(numbers), np.array(None), numbers).tolist()
    header = ["sample", *result.cell_types, "coverage", "correlation"]
    return header, [[sample, *row] for sample, row in zip(result.samples, rows, strict=True)]
