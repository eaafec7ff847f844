"""Builds a model's input from the levels of plates, or from a table that already holds ΔCt, ΔΔCt or PMR."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain

import numpy as np

from cytotriage.common.errors import refusal
from cytotriage.common.phrases import quoted
from cytotriage.methylation.measurements import (
    CYCLE_SCALES,
    LOWEST_USUAL_CT,
    NOT_AMPLIFIED_DELTA_CT,
    Flag,
    Measurements,
    Range,
    Scale,
)
from cytotriage.methylation.qmsp.plate import MAX_WELLS, ReadOptions
from cytotriage.methylation.qmsp.results import MarkerLevel, PlateLevels
from cytotriage.methylation.qmsp.sheets import headings
from cytotriage.methylation.qmsp.spellings import marker_key
from cytotriage.methylation.qmsp.well_tables import label
from cytotriage.tables import fold, parse_table

_UNITS = {"delta_ct": ("dCt", "ΔCt", "delta Ct"), "delta_delta_ct": ("ddCt", "ΔΔCt", "delta delta Ct"), "pmr": ("PMR",)}
_UNMETHYLATED_LEVEL = 1e-3
_MOST_CYCLES = 50
_NOT_FROM_A_PLATE = Flag(
    "values_as_given", "No Ct values came with it, so neither its validity nor controls were checked."
)


def measurements_of(plates: Sequence[PlateLevels], markers: Sequence[str], scale: Scale) -> Measurements:
    """Collects the plates' levels. If a marker was rerun, the valid result counts; two valid results are an error."""
    column = {marker_key(marker): index for index, marker in enumerate(markers)}
    names: dict[str, str] = {}
    runs: dict[str, dict[int, list[tuple[MarkerLevel, PlateLevels]]]] = defaultdict(lambda: defaultdict(list))
    for plate in plates:
        for level in plate.results:
            of_sample = runs[names.setdefault(fold(level.sample), level.sample)]
            if (index := column.get(marker_key(level.marker))) is not None:
                of_sample[index].append((level, plate))
        for well in plate.plate.wells:  # a sample with only its reference gene is reported too
            if well.role == "sample" and well.sample and well.marker == plate.reference_gene:
                runs[names.setdefault(fold(well.sample), well.sample)]

    values = np.full((len(runs), len(markers)), np.nan)
    invalid: dict[str, list[Flag]] = defaultdict(list)
    unverified: dict[str, list[Flag]] = defaultdict(list)
    flags: dict[str, list[Flag]] = defaultdict(list)
    ranges: dict[str, dict[str, Range]] = defaultdict(dict)
    for row, (sample, by_marker) in enumerate(runs.items()):
        for index, attempts in by_marker.items():
            valid = [attempt for attempt in attempts if attempt[0].valid]
            level, plate = (valid or attempts)[-1]
            value, allowed = level.on_scale(scale)
            flags[sample] += level.flags
            if len(valid) > 1:
                invalid[sample].append(Flag("repeated", f"{level.marker} has a valid result on {len(valid)} plates."))
            elif not valid:
                invalid[sample] += level.reasons
            elif value is None:
                cause = f"No calibrator has a valid and plausible ΔCt for {level.marker}."
                invalid[sample].append((plate.no_pmr if scale == "pmr" else None) or Flag("no_calibrator", cause))
            else:
                values[row, index] = value
                unverified[sample] += plate.findings
                if allowed and allowed[0] < allowed[1]:
                    ranges[sample][markers[index]] = allowed
    findings = _distinct(invalid), _distinct(unverified), _distinct(flags)
    return Measurements(list(runs), markers, values, scale, *findings, ranges=dict(ranges))


def read_values(content: bytes, name: str, markers: Sequence[str], scale: Scale, options: ReadOptions) -> Measurements:
    """Reads a table with a row for each sample and a column for each marker. An empty cell is missing."""
    sample = headings("sample", options.columns)
    marked = {marker: [f"{marker} {unit}" for unit in _UNITS[scale]] for marker in markers}
    needs = [sample, [*markers, *chain(*marked.values())]]
    table = parse_table(
        content, name, needs, sheet=options.sheet, decimal_mark=options.decimal_mark, max_rows=MAX_WELLS
    )
    column = table.column(*sample)
    samples, seen = column.parse(label), {""}
    for row, key in enumerate(map(fold, samples)):
        if key in seen:
            raise column.refusal(row, "is listed twice. Keep one." if key else "is not a sample's name. Add one.")
        seen.add(key)
    columns = [table.find(*marked[marker], marker) for marker in markers]
    values = np.array([each.numbers() if each else [np.nan] * len(table) for each in columns]).T
    if scale == "pmr" and (values < 0).any():
        raise refusal(table.place, "it has a value below 0, which a PMR cannot be. Check that it holds PMR.")
    # Ct mistaken for ΔCt makes every sample negative, and mistaken for PMR, positive. Levels would reverse the calls.
    unmarked = values[:, [not table.find(*marked[marker]) for marker in markers]]
    amplified = unmarked[np.isfinite(unmarked) & (unmarked != NOT_AMPLIFIED_DELTA_CT)]
    may_be_levels = NOT_AMPLIFIED_DELTA_CT not in unmarked and 0 <= amplified.min(initial=1) < _UNMETHYLATED_LEVEL
    if amplified.size and (
        scale != "delta_ct"
        or may_be_levels
        or amplified.max() > NOT_AMPLIFIED_DELTA_CT
        or np.median(amplified) >= LOWEST_USUAL_CT
    ):
        advice = f"Add the reference gene's column, or head the columns as in {quoted(marked[markers[0]][0])}."
        others = "Ct or ΔCt" if scale == "delta_delta_ct" else "Ct or levels"
        raise refusal(table.place, f"its values may be {others}, and the model takes {_UNITS[scale][0]}. {advice}")
    for row, at in np.argwhere(np.abs(values) > _MOST_CYCLES).tolist() if scale in CYCLE_SCALES else ():
        if found := columns[at]:  # a ratio, or 999 for a missing value, would count as unmethylated
            raise found.refusal(row, f"cannot be a {_UNITS[scale][0]}. Give cycles, and leave a missing value empty.")
    return Measurements(samples, markers, values, scale, flags=dict.fromkeys(samples, (_NOT_FROM_A_PLATE,)))


def _distinct(findings: dict[str, list[Flag]]) -> dict[str, tuple[Flag, ...]]:
    return {sample: tuple(dict.fromkeys(found)) for sample, found in findings.items() if found}
