"""Reads methylation ratios from MassARRAY's EpiTYPER. Its markers are CpG units: fragments of one or more CpGs."""

import re
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np

from cytotriage.common.arrays import Values
from cytotriage.common.errors import Refusal, refusal
from cytotriage.common.phrases import quoted
from cytotriage.methylation.cohort_columns import require_unique
from cytotriage.methylation.measurements import Measurements
from cytotriage.tables import Column, Table, fold, is_missing, parse_table
from cytotriage.tables.damage import require_intact
from cytotriage.tables.files import read_bytes
from cytotriage.tables.header import NoHeaderError
from cytotriage.tables.words import name_key, without_text_marker

SAMPLE = ("sample", "sample id", "sample name")
UNIT = ("unit", "CpG unit", "locus identifier", "locus", "CpG", "marker")
_RATIO = ("methylation", "ratio", "methylation ratio", "value")
_ANNOTATION = re.compile(
    r"ORDER|COMMENTS?|NOTES?|WELL|PLATE|CHIP|AMPLICON|MASS|GENE(NAME|STATUS)?|CHR(OM(OSOME)?)?|STRAND|DESCRIPTION"
    r"|(CHROM|CPG|PROBE)?(START|END|POS|POSITION)(HG\d+)?|PROBEID|ASSAYDESIGN.*"
)
_NO_RATIO = re.compile(r"FAIL(ED)?|N\.?D\.?|NO ?DATA")
_UNIT_NAME = re.compile(r"CpG[ _]?\d", re.IGNORECASE)
_RATIO_SUFFIX = "_meth"
_MERGE_ADVICE = "Merge the rows, or rename one."


def read_massarray(path: str | PathLike[str]) -> Measurements:
    """Reads the file at `path` with `parse_massarray`."""
    return parse_massarray(read_bytes(Path(path)), str(path))


def parse_massarray(content: bytes, name: str, *, sheet: str | None = None) -> Measurements:
    """Returns samples by CpG units, as fractions from 0 to 1, with NaN where a spectrum gave none. Nothing is dropped.

    The table has a row for each sample, a row for each unit, or a row for each pair of them with a `methylation`
    column. Columns of text or annotation are skipped. If some headings end in `_meth`, only those columns are read.
    `name` is only for messages.
    """
    table = _table(content, name, sheet)
    if table.find("Reference mass") and table.find("Peak"):
        cause = "it is a list of peaks. Export the table of methylation ratios from EpiTYPER instead."
        raise refusal(table.place, cause, Refusal.UNSUPPORTED)
    if not len(table):
        raise refusal(table.place, "it has no rows below its header.", Refusal.EMPTY_FILE)
    samples, units = table.find(*SAMPLE), table.find(*UNIT)
    if samples and units:
        return _from_pairs(table, samples, units)
    key = samples or units or table.column("")
    rows = _unit_names(table, key) if units else _names(key)
    require_unique(key, list(map(fold, rows)), _MERGE_ADVICE)
    columns, values = _ratio_columns(table, key)
    if units or (any(map(_UNIT_NAME.search, rows)) and not any(map(_UNIT_NAME.search, columns))):
        return Measurements(tuple(columns), tuple(rows), values, "beta")
    return Measurements(tuple(rows), tuple(columns), values.T, "beta")


def _table(content: bytes, name: str, sheet: str | None) -> Table:
    try:
        return parse_table(content, name, [SAMPLE + UNIT], sheet=sheet)
    except NoHeaderError:
        if re.match(rb'(\xef\xbb\xbf)?("")?[,;\t]', content):  # R and pandas leave the corner empty
            return parse_table(content, name, [""], sheet=sheet)
        raise


def distinct_names(column: Column) -> list[str]:
    require_unique(column, list(map(fold, names := _names(column))), _MERGE_ADVICE)
    return names


def _names(column: Column) -> list[str]:
    if "" in column.cells:
        raise column.refusal(column.cells.index(""), "is empty, but each row needs a name here.")
    return list(map(without_text_marker, column.parse(require_intact)))


def _unit_names(table: Table, units: Column) -> list[str]:
    """Returns the units' names, prefixed with their amplicons', since EpiTYPER numbers each amplicon's CpGs from 1."""
    if (amplicons := table.find("amplicon")) is None:
        return _names(units)
    pairs = zip(_names(amplicons), _names(units), strict=True)
    return [f"{amplicon}_{unit}" if _UNIT_NAME.match(unit) else unit for amplicon, unit in pairs]


def _from_pairs(table: Table, sample_column: Column, unit_column: Column) -> Measurements:
    named = _names(sample_column), _unit_names(table, unit_column)
    keys = list(zip(map(fold, named[0]), map(fold, named[1]), strict=True))
    require_unique(sample_column, keys, _MERGE_ADVICE)
    samples, units = ({fold(name): name for name in names} for names in named)
    row_of, column_of = ({key: index for index, key in enumerate(names)} for names in (samples, units))
    values = np.full((len(samples), len(units)), np.nan)
    values[[row_of[key[0]] for key in keys], [column_of[key[1]] for key in keys]] = _ratios(table.column(*_RATIO))
    return Measurements(tuple(samples.values()), tuple(units.values()), values, "beta")


def _ratio_columns(table: Table, key: Column) -> tuple[list[str], Values]:
    names = [name for name in table.header if name and name != key.name]
    if marked := [name for name in names if name.lower().endswith(_RATIO_SUFFIX)]:
        columns = {name[: -len(_RATIO_SUFFIX)]: table.column(name) for name in marked}
    else:
        columns = {name: table.column(name) for name in names if not _ANNOTATION.fullmatch(name_key(name))}
        columns = {name: column for name, column in columns.items() if not _is_text(column)}
    if not columns:
        raise refusal(table.place, f"it has no column of methylation ratios beside {quoted(key.name)}.")
    return list(columns), np.array([_ratios(column) for column in columns.values()])


def _is_text(column: Column) -> bool:
    filled = [text for text in column.texts if not (is_missing(text) or _is_failure(text))]
    return bool(filled) and all(re.search("[A-DF-Za-df-z]", text) for text in filled)


def _is_failure(text: str) -> bool:
    return _NO_RATIO.fullmatch(fold(text)) is not None


def _ratios(column: Column) -> Values:
    plain = replace(column, packed=column.packed.replace("%", ""))
    values = np.array(plain.numbers(also_missing=_is_failure))
    values[["%" in cell for cell in column.cells]] /= 100
    if (is_outside := (values < 0) | (values > 1)).any():
        cause = "is not a fraction from 0 to 1. Divide percentages by 100, and remove columns that hold no ratios."
        raise column.refusal(int(is_outside.argmax()), cause)
    return values
