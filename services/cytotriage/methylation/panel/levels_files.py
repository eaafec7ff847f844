"""Reads ΔCt by sample and marker from the files that `methylation levels` writes."""

import json
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from cytotriage.common.errors import refusal
from cytotriage.common.phrases import quoted
from cytotriage.methylation.model import Qmsp
from cytotriage.methylation.qmsp.results import RULE_FIELDS
from cytotriage.study.columns import binary_reader
from cytotriage.tables import fold, parse_table
from cytotriage.tables.files import read_bytes

LARGEST_DELTA_CT = 50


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
