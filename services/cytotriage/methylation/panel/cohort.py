"""Reads a cohort's ΔCt and histology, from one wide table or from `methylation levels` files joined to a table."""

import hashlib
import json
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cytotriage.common.arrays import Flags, Indices, Values
from cytotriage.common.errors import RefusedError, refusal
from cytotriage.common.phrases import counted, quoted
from cytotriage.methylation.cohort_columns import SIMULATED_COLUMN, is_simulated, require_one_sample_each, unique_keys
from cytotriage.methylation.measurements import LOWEST_USUAL_CT, NOT_AMPLIFIED_DELTA_CT
from cytotriage.methylation.model import Qmsp
from cytotriage.methylation.qmsp.results import RULE_FIELDS
from cytotriage.methylation.tree.growing import canonical_order
from cytotriage.study.columns import binary_reader, by_row, read_outcome
from cytotriage.study.vocabulary import missing_reason
from cytotriage.tables import Column, Table, fold, parse_table
from cytotriage.tables.damage import require_not_date
from cytotriage.tables.files import read_bytes
from cytotriage.tables.limits import require_at_most
from cytotriage.tables.words import name_key

MAX_SAMPLES, MAX_MARKERS = 20_000, 100
_SAMPLE_COLUMNS = ("sample", "sample_id", "sample_name", "accession", "specimen", "id", "patient", "patient_id")
_NOT_MARKERS = {name_key(name) for name in (*_SAMPLE_COLUMNS, "age", "ACTB", "ACTB_Ct", "plate", "run", "batch", "row")}
_NUMBER = re.compile(r"[-+\u2212]?\d*[.,]?\d+(e[-+]?\d+)?", re.IGNORECASE)
_LARGEST_NUMBER = 1e12
LARGEST_DELTA_CT = 50


@dataclass(frozen=True)
class PanelCohort:
    """The samples without missing values, in an order that does not depend on the files' row order."""

    source: str
    markers: tuple[str, ...]
    values: Values
    is_case: Flags
    diagnoses: Indices
    """Each sample's position in `diagnosis_names`, which has the mildest first."""
    diagnosis_names: Sequence[str]
    endpoint: str
    is_simulated: bool
    notes: Sequence[str] = ()
    assay: Qmsp = field(default_factory=Qmsp)
    """The rules by which a model fitted to this cohort will read plates."""

    @property
    def digest(self) -> str:
        """SHA-256 of the numbers and outcomes that were used."""
        return hashlib.sha256(_by_name(self.values, self.markers).tobytes() + self.is_case.tobytes()).hexdigest()

    @property
    def size(self) -> str:
        return f"{counted(len(self.values), 'sample')}, {self.is_case.sum():,} with {self.endpoint}"

    def columns(self, markers: Sequence[str]) -> list[int]:
        """Returns these markers' columns, without repeats, ignoring differences of spelling."""
        known = {name_key(name): column for column, name in enumerate(self.markers)}
        exact = {name: column for column, name in enumerate(self.markers)}
        return list(dict.fromkeys(exact.get(name, known[name_key(name)]) for name in markers))

    def by_diagnosis(self) -> dict[str, Indices]:
        codes = np.unique(self.diagnoses)
        return {self.diagnosis_names[code]: np.flatnonzero(self.diagnoses == code) for code in codes}


def read_cohort(
    path: Path,
    outcome: str,
    markers: Sequence[str] = (),
    *,
    levels: Sequence[Path] = (),
    endpoint: str | None = None,
    sample: str | None = None,
    reference_gene: str | None = None,
    sheet: str | None = None,
    decimal_mark: str | None = None,
    is_delta_ct: bool = True,
    may_repeat: bool = False,
) -> PanelCohort:
    """Reads a table with a row for each sample. The markers are its columns or, given `levels`, are in those files.

    Without `markers`, all are taken. A sample that lacks one of them, or its outcome, is left out with a note.
    """
    needs = [outcome, *([sample or _SAMPLE_COLUMNS] if levels else markers)]
    table = parse_table(
        read_bytes(path), str(path), needs, sheet=sheet, decimal_mark=decimal_mark, max_rows=MAX_SAMPLES
    )
    table.require_no_hidden_rows()
    names = table.column(sample) if sample else table.find(*_SAMPLE_COLUMNS)
    identifiers = names.identifiers() if names else []
    outcomes, flag = table.column(outcome), table.find(SIMULATED_COLUMN)
    cases, label, diagnoses = read_outcome(outcomes, outcomes.name, endpoint)
    if endpoint and diagnoses.labels == ["No", "Yes"]:
        raise refusal(table.place, f"column {quoted(outcomes.name)} holds no grades, so it takes no --endpoint.")
    by_marker, assay = read_levels(levels, decimal_mark, reference_gene)
    if levels:
        columns, notes = _joined(by_marker, identifiers, markers, table.place)
    else:
        taken = [*(column.name for column in (outcomes, names, flag) if column), assay.reference_gene]
        columns, notes = _own_columns(table, markers, taken, is_delta_ct=is_delta_ct)
    if not columns:
        raise refusal(table.place, "no column holds ΔCt values. If they are in files of levels, give --levels.")
    require_at_most(MAX_MARKERS, len(columns), "markers", table.place)

    values = np.column_stack(list(columns.values()))
    amplified = values[np.isfinite(values) & (values != NOT_AMPLIFIED_DELTA_CT)]
    if is_delta_ct and not levels and amplified.size and np.median(amplified) >= LOWEST_USUAL_CT:
        raise refusal(table.place, "its values look like Ct, not ΔCt. `methylation levels` turns one into the other.")
    try:
        if names:
            unique_keys(names)
        require_one_sample_each(table)
    except RefusedError as repeat:
        if not may_repeat:
            raise
        notes.append(f"{repeat} Here every row counts as a sample of its own.")
    has_outcome, gaps = ~np.isnan(cases), np.isnan(values)
    is_kept = has_outcome & ~gaps.any(axis=1)
    if without := int((~has_outcome).sum()):
        notes.append(f"Left out: {counted(without, 'sample')} without an outcome.")
    if incomplete := int((has_outcome & ~is_kept).sum()):
        lacking = [f"{name} {n:,}" for name, n in zip(columns, gaps[has_outcome].sum(axis=0), strict=True) if n]
        notes.append(f"Left out: {counted(incomplete, 'sample')} without a valid value ({', '.join(lacking)}).")
    if len(set(cases[is_kept])) < 2:
        raise refusal(table.place, " ".join([f"it needs samples both with and without {label}.", *notes]))
    rows = np.flatnonzero(is_kept)[canonical_order(_by_name(values, list(columns))[is_kept], diagnoses.codes[is_kept])]
    codes, is_case = diagnoses.codes[rows], cases[rows] == 1
    return PanelCohort(
        path.name,
        tuple(columns),
        values[rows],
        is_case,
        codes,
        diagnoses.labels,
        label,
        is_simulated(table),
        notes,
        assay,
    )


def _by_name(values: Values, markers: Sequence[str]) -> Values:
    return values.take(np.argsort([fold(marker) for marker in markers]), axis=1)


def _own_columns(
    table: Table, markers: Sequence[str], taken: Sequence[str], *, is_delta_ct: bool
) -> tuple[dict[str, Values], list[str]]:
    others = [] if markers else [name for name in table.header if name and name not in taken]
    chosen = [table.column(name) for name in markers or others if markers or _holds_delta_ct(table.column(name))]
    columns, largest = {}, LARGEST_DELTA_CT if is_delta_ct else _LARGEST_NUMBER
    for column in chosen:
        if column.name == taken[0]:
            raise refusal(table.place, f"column {quoted(column.name)} cannot be both the outcome and a marker.")
        columns[column.heading(require_not_date)] = by_row(column, column.texts_as_numbers(also_missing=missing_reason))
        if (is_beyond := np.abs(columns[column.name]) > largest).any():
            hint = "" if markers else " If the column is no marker, name those that are with --markers."
            raise column.refusal(int(is_beyond.argmax()), f"is too large{' for a ΔCt' * is_delta_ct}.{hint}")
    unused = [quoted(name) for name in others if name not in columns]
    return columns, [f"Not taken for markers: {', '.join(unused)}. --markers overrides this."] if unused else []


def _holds_delta_ct(column: Column) -> bool:
    """Whether a column is mostly numbers, some with decimals. Counts, grades and outcomes have no decimals."""
    texts = [text for text in column.texts if not missing_reason(text)]
    numbers = [text for text in texts if _NUMBER.fullmatch(text)]
    has_decimals = any(re.search(r"[.,]0*[1-9]", text) for text in numbers)
    return name_key(column.name) not in _NOT_MARKERS and has_decimals and 2 * len(numbers) > len(texts)


def _joined(
    levels: dict[str, dict[str, float]], identifiers: Sequence[str], markers: Sequence[str], place: str
) -> tuple[dict[str, Values], list[str]]:
    known = {fold(marker): marker for marker in levels}
    if unknown := [marker for marker in markers if fold(marker) not in known]:
        raise refusal("--markers", f"the levels have no {quoted(unknown[0])}.")
    measured = {sample for by_sample in levels.values() for sample in by_sample}
    if measured.isdisjoint(identifiers):
        raise refusal(place, "none of its samples is in the levels. Name the column that joins them with --sample.")
    chosen = [known[fold(marker)] for marker in markers] or sorted(levels)
    columns = {name: np.array([levels[name].get(each, np.nan) for each in identifiers]) for name in chosen}
    extra = len(measured.difference(identifiers))
    return columns, [f"Left out: {counted(extra, 'sample')} with levels but no row in the table."] if extra else []


class _Result(NamedTuple):
    place: str
    sample: str
    marker: str
    delta_ct: float
    rules: dict[str, Any]
    """The fields of `Qmsp` that the file records."""


def read_levels(
    paths: Sequence[Path], decimal_mark: str | None, reference_gene: str | None
) -> tuple[dict[str, dict[str, float]], Qmsp]:
    """Returns ΔCt by marker and case-folded sample name, and the QMSP rules, which must be the same in every file.

    An invalid result is NaN, unless the sample has a valid rerun.
    """
    by_marker: dict[str, dict[str, float]] = {}
    spellings: dict[str, str] = {}
    shared: dict[str, Any] = {"reference_gene": reference_gene} if reference_gene else {}
    for path in paths:
        for place, sample, marker, delta_ct, rules in _results(path, decimal_mark):
            for name, value in rules.items():
                if fold(str(shared.setdefault(name, value))) != fold(str(value)):
                    cause = f"its {name} is {quoted(str(value))}, but {quoted(str(shared[name]))} was given before."
                    raise refusal(place, f"{cause} Run `methylation levels` with the same options on every plate.")
            if not (sample and marker):
                continue
            if abs(delta_ct) > LARGEST_DELTA_CT:
                raise refusal(place, f"{delta_ct:g} is too large for a ΔCt.")
            by_sample = by_marker.setdefault(spellings.setdefault(fold(marker), marker), {})
            if math.isnan(earlier := by_sample.get(sample, math.nan)):
                by_sample[sample] = delta_ct
            elif delta_ct != earlier and not math.isnan(delta_ct):
                raise refusal(place, f"this sample already has another valid result for {quoted(marker)}. Keep one.")
    try:
        return by_marker, Qmsp(**shared)
    except ValueError as error:
        raise refusal(
            "--levels" if paths else "--reference",
            "the reference gene must be a name, and each Ct limit a number above 0.",
        ) from error


def _results(path: Path, decimal_mark: str | None) -> Iterator[_Result]:
    content = read_bytes(path)
    if content.removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"{"):
        try:
            for number, each in enumerate(json.loads(content)["results"], 1):
                delta_ct = float(each["delta_ct"]) if each["valid"] is True else math.nan
                rules = {name: each[name] for name in RULE_FIELDS if name in each}
                yield _Result(f"{path}, result {number}", fold(each["sample"]), each["marker"].strip(), delta_ct, rules)
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            raise refusal(str(path), "it is not the JSON of `methylation levels`.") from error
        return
    table = parse_table(content, str(path), ["sample", "marker", "delta_ct", "valid"], decimal_mark=decimal_mark)
    valid = table.column("valid")
    recorded = {
        name: column.cells if name == "reference_gene" else column.numbers()
        for name in RULE_FIELDS
        if (column := table.find(name))
    }
    for line, sample, marker, delta_ct, is_valid, *values in zip(
        table.lines,
        table.column("sample").identifiers(),
        table.column("marker").cells,
        table.column("delta_ct").numbers(),
        valid.parse(binary_reader(valid.texts)),
        *recorded.values(),
        strict=True,
    ):
        rules = dict(zip(recorded, values, strict=True))
        yield _Result(f"{table.place}, line {line}", sample, marker, delta_ct if is_valid == 1 else math.nan, rules)
