"""Builds the page that a laboratory files for a plate: its controls, a map of its wells, and the calls."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from cytotriage.common.phrases import printable
from cytotriage.methylation.file_scoring import ScoredFile
from cytotriage.methylation.measurements import CYCLE_SCALES, NOT_AMPLIFIED_DELTA_CT, QMSP_UNITS
from cytotriage.methylation.qmsp.controls import control_name
from cytotriage.methylation.qmsp.plate import Well
from cytotriage.methylation.qmsp.results import PlateLevels
from cytotriage.methylation.scoring import SampleScore, reaches_threshold
from cytotriage.reports.methylation import plate_text, score_text
from cytotriage.reports.methylation.next_steps import next_steps
from cytotriage.reports.writing import render_page
from cytotriage.tables import fold

_PLATE_SIZES = (8, 12), (16, 24), (32, 48)
_TUBES_ACROSS = 12
_OMITTED = "out"
_POSITION = re.compile(r"([A-Z]*)(\d+)")
_SIGNS = {"positive": "+", "negative": "\u2212", None: "?"}


@dataclass(frozen=True)
class _WellView:
    label: str
    """The number of its sample or control in the page's tables, and the sign of the call."""
    kind: str
    name: str
    reactions: Sequence[Well]


@dataclass(frozen=True)
class _ControlView:
    label: str
    name: str
    role: str
    cts: Mapping[str, str]
    failed: set[str]
    """The markers whose check failed."""

    @property
    def is_omitted(self) -> bool:
        return all(ct.startswith(_OMITTED) for cts in self.cts.values() for ct in cts.split(", "))


@dataclass(frozen=True)
class _PlateView:
    levels: PlateLevels
    markers: list[str]
    controls: list[_ControlView]
    columns: list[int]
    rows: dict[str, list[_WellView | None]]
    """Empty if the file does not say where each reaction was."""


@dataclass(frozen=True)
class _CallView:
    result: SampleScore
    score: str
    values: list[tuple[str, bool]]
    """The text under each heading, and whether it is a marker that reached its threshold."""
    remarks: str


def plate_page(scored: ScoredFile, title: str, provenance: Mapping[str, str]) -> str:
    """Returns the HTML. A table of finished values, or of another assay, gives the calls alone."""
    samples = {fold(each.sample): (number, each) for number, each in enumerate(scored.samples, 1)}
    headings, calls = _calls(scored)
    return render_page(
        "methylation/plate.html",
        title=title,
        model=scored.model,
        rule=score_text.rule(scored.model),
        counts=Counter(each.call for each in scored.samples),
        plates=[_plate(each, samples) for each in scored.plates],
        headings=headings,
        calls=calls,
        shared=plate_text.sentences(score_text.shared_flags(scored)),
        steps=next_steps(scored),
        provenance=provenance,
        statuses=plate_text.STATUSES,
        curve_text=plate_text.curve_text,
        ct_text=_ct_text,
    )


def _ct_text(well: Well) -> str:
    """An omitted well keeps its Ct, so that whoever checks the page sees what was left out."""
    if well.omitted:
        return f"{_OMITTED} {well.ct:.1f}" if well.ct else _OMITTED
    return f"{well.ct:.1f}" if well.ct else "none"


def _plate(levels: PlateLevels, samples: Mapping[str, tuple[int, SampleScore]]) -> _PlateView:
    controls = _controls(levels)
    by_position: dict[str, list[Well]] = defaultdict(list)
    for well in levels.plate.wells:
        by_position[well.position].append(well)

    def view(position: str) -> _WellView | None:
        if not (wells := by_position.get(position)):
            return None
        if len(owners := {(well.role, _name(well)) for well in wells}) > 1:
            return _WellView("!", "none", ", ".join(sorted(name for _, name in owners)), wells)
        if control := controls.get(owners.pop()):
            has_failed = any(well.marker in control.failed for well in wells)
            return _WellView(control.label, "control failed" if has_failed else "control", control.name, wells)
        if (found := samples.get(fold(wells[0].sample))) is None:
            return _WellView("", "unnamed", wells[0].sample, wells)
        number, result = found
        return _WellView(f"{number}{_SIGNS[result.call]}", result.call or "none", result.sample, wells)

    columns, rows = _layout([*by_position])
    markers = list(dict.fromkeys(marker for each in controls.values() for marker in each.cts))
    views = {name: [view(position) for position in row] for name, row in rows.items()}
    return _PlateView(levels, markers, list(controls.values()), columns, views)


def _name(well: Well) -> str:
    return well.sample if well.role == "sample" else control_name(well.role, well.sample, well.quantity)


def _controls(levels: PlateLevels) -> dict[tuple[str, str], _ControlView]:
    cts: dict[tuple[str, str], dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for well in levels.plate.wells:
        if well.role != "sample" and well.marker:
            cts[well.role, _name(well)][well.marker].append(_ct_text(well))
    failed = defaultdict[tuple[str, str], set[str]](set)
    for check in levels.controls:
        if not check.passed:
            failed[check.role, check.sample].add(check.marker)
    return {
        (role, name): _ControlView(
            f"C{number}",
            name,
            role.replace("_", " "),
            {marker: ", ".join(texts) for marker, texts in by_marker.items()},
            failed[role, name],
        )
        for number, ((role, name), by_marker) in enumerate(cts.items(), 1)
    }


def _layout(positions: Sequence[str]) -> tuple[list[int], dict[str, list[str]]]:
    """Returns the columns' numbers, and each row's positions by its heading. Rows that are empty are left out."""
    places = [(match[1], int(match[2])) for match in map(_POSITION.fullmatch, positions) if match]
    letters = sorted({row for row, _ in places}, key=lambda row: (len(row), row))
    if len(places) < len(positions) or ("" in letters and len(letters) > 1):
        return [], {}
    if letters == [""]:  # numbered tubes
        firsts = sorted({number - (number - 1) % _TUBES_ACROSS for _, number in places})
        return [], {str(first): [str(first + step) for step in range(_TUBES_ACROSS)] for first in firsts}
    last_row, last_column = ord(letters[-1][-1]) - ord("@"), max(column for _, column in places)
    fitting = (across for down, across in _PLATE_SIZES if last_row <= down and last_column <= across)
    columns = list(range(1, next(fitting, last_column) + 1))
    return columns, {row: [f"{row}{column}" for column in columns] for row in letters}


def _calls(scored: ScoredFile) -> tuple[list[str], list[_CallView]]:
    model, columns = scored.model, dict(_value_columns(scored))
    shared = score_text.shared_flags(scored)
    return list(columns), [
        _CallView(
            each,
            score_text.score_cell(each, model),
            [cells[row] for cells in columns.values()],
            score_text.remarks(each, shared),
        )
        for row, each in enumerate(scored.samples)
    ]


def _value_columns(scored: ScoredFile) -> Iterator[tuple[str, list[tuple[str, bool]]]]:
    """Yields the headings and cells of the reference gene's Ct, and of each marker on the model's scale."""
    model = scored.model
    if model.assay != "qmsp":
        return
    if scored.plates:
        cts = defaultdict(list)
        for level in (level for plate in scored.plates for level in plate.results if level.reference_ct):
            cts[fold(level.sample), level.valid].append(level.reference_ct or 0)
        used = (cts[key, True] or cts[key, False] for key in (fold(each.sample) for each in scored.samples))
        yield f"{model.qmsp.reference_gene} Ct", [(f"{fmean(each):.1f}" if each else "", False) for each in used]
    values = scored.measurements.of(model.markers)
    is_reached = reaches_threshold(model, values) if model.thresholds else np.zeros(values.shape, bool)
    for marker, column, marks in zip(model.markers, values.T.tolist(), is_reached.T.tolist(), strict=True):
        texts = [
            "not detected"
            if model.scale in CYCLE_SCALES and value == NOT_AMPLIFIED_DELTA_CT
            else plate_text.format_number(value if value == value else None)
            for value in column
        ]
        yield f"{printable(marker)} {QMSP_UNITS[model.scale]}", list(zip(texts, marks, strict=True))
