"""What `cell-types` prints and writes."""

from typing import Any

import numpy as np

from cytotriage.common.phrases import printable
from cytotriage.methylation.arrays.cell_types import MIN_COVERAGE, CellFractions
from cytotriage.reports.spreadsheet import csv_text
from cytotriage.reports.text_table import aligned, text_table


def fractions_json(found: CellFractions) -> dict[str, Any]:
    """A sample without fractions is under `refused` alone."""
    rows = [(sample, row) for row, sample in enumerate(found.samples) if np.isfinite(found.fractions[row]).all()]
    return {
        "cell_types": found.cell_types,
        "fractions": {
            sample: dict(zip(found.cell_types, found.fractions[row].tolist(), strict=True)) for sample, row in rows
        },
        "immune_fraction": {sample: found.immune[row] for sample, row in rows},
        "coverage": dict(zip(found.samples, found.coverage.tolist(), strict=True)),
        "correlation": {sample: found.correlation[row] for sample, row in rows},
        "refused": refused_samples(found),
    }


def refused_samples(found: CellFractions) -> dict[str, str]:
    return {
        sample: f"It has {coverage:.0%} of a reference's CpGs, and needs {MIN_COVERAGE:.0%}."
        if coverage < MIN_COVERAGE
        else "Its betas fit no mixture of the reference's cell types."
        for sample, coverage, row in zip(found.samples, found.coverage, found.fractions, strict=True)
        if np.isnan(row).any()
    }


def fractions_csv(found: CellFractions) -> str:
    header, rows = _fraction_rows(found)
    return csv_text((dict(zip(header, row, strict=True)) for row in rows), header)


def fractions_summary(found: CellFractions) -> str:
    header, rows = _fraction_rows(found)
    cells = ([printable(row[0]), *("-" if cell is None else f"{cell:.3f}" for cell in row[1:])] for row in rows)
    return aligned(text_table(list(map(printable, header)), cells))


def _fraction_rows(found: CellFractions) -> tuple[list[str], list[list[Any]]]:
    numbers = np.column_stack([found.fractions, found.coverage, found.correlation]).round(6)
    rows = np.where(np.isnan(numbers), np.array(None), numbers).tolist()
    header = ["sample", *found.cell_types, "coverage", "correlation"]
    return header, [[sample, *row] for sample, row in zip(found.samples, rows, strict=True)]
