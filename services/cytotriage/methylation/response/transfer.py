"""Transfers an array classifier to MassARRAY's CpG units, with quality control and the platforms' agreement."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cytotriage.common.arrays import Values
from cytotriage.methylation.arrays.probes import probe_id
from cytotriage.methylation.measurements import Measurements
from cytotriage.methylation.response.classifier import ResponseClassifier, select_samples
from cytotriage.methylation.response.confirmation import Places
from cytotriage.methylation.response.counts import CHROMOSOME, END, START, chromosome_key
from cytotriage.methylation.response.massarray import UNIT, distinct_names
from cytotriage.tables import Column, fold, is_missing, read_table

MAX_SAMPLE_MISSING, MAX_UNIT_MISSING = 0.5, 0.2
_PROBES = ("probe", "probes", "probe id", "IlmnID")
_MIN_PAIRS = 3


@dataclass(frozen=True)
class QualityControl:
    ratios: Measurements
    dropped_samples: Sequence[str]
    dropped_units: Sequence[str]


@dataclass(frozen=True)
class Unit:
    name: str
    probes: Sequence[str] = ()
    span: tuple[str, float, float] | None = None
    """The unit's `chromosome_key`, and the positions of its first and last CpG, counted from 1."""

    def covers(self, probe: str, places: Places) -> bool:
        if self.span is None or probe not in places:
            return probe in self.probes
        (chromosome, start, end), place = self.span, places[probe]
        return place[0] == chromosome and start - 1 <= place[1] <= end + 1  # a CpG is named by its C on either strand


@dataclass(frozen=True)
class PlatformAgreement:
    """The agreement of the two platforms, over the samples that both measured."""

    pairs: int
    correlation: float | None = None
    mean_difference: float | None = None
    """The mean of MassARRAY minus the array."""


@dataclass(frozen=True)
class Transfer:
    units: Mapping[str, str | None]
    """The unit that covers each of the array classifier's probes, if there is one."""
    classifier: ResponseClassifier
    weight_share: float
    """The fraction of the classifier's absolute weight that was transferred to a unit."""
    probe_agreement: Mapping[str, PlatformAgreement]
    logit_agreement: PlatformAgreement


def quality_control(ratios: Measurements) -> QualityControl:
    """Drops samples, then units, with too many missing ratios. A unit missing for everyone counts against no sample."""
    is_missing_here = np.isnan(ratios.values)
    was_run = ~is_missing_here.all(axis=0)
    is_good = (is_missing_here[:, was_run].sum(axis=1) <= MAX_SAMPLE_MISSING * was_run.sum()) & was_run.any()
    is_kept = (is_missing_here[is_good].sum(axis=0) <= MAX_UNIT_MISSING * is_good.sum()) & was_run
    samples, units = np.array(ratios.samples), np.array(ratios.markers)
    kept = select_samples(ratios, np.flatnonzero(is_good), units[is_kept].tolist())
    return QualityControl(kept, samples[~is_good].tolist(), units[~is_kept].tolist())


def read_units(path: Path) -> list[Unit]:
    """Reads a row for each unit, with either the probes whose CpGs it holds, or its chromosome, start and end."""
    table = read_table(path, [UNIT, _PROBES + START], decimal_mark=".")
    names = distinct_names(table.column(*UNIT))
    if probes := table.find(*_PROBES):
        return list(map(Unit, names, probes.parse(_probe_list)))
    chromosomes = table.column(*CHROMOSOME).parse(chromosome_key)
    spans = zip(chromosomes, _positions(table.column(*START)), _positions(table.column(*END)), strict=True)
    return [Unit(name, span=span) for name, span in zip(names, spans, strict=True)]


def _positions(column: Column) -> list[float]:
    positions = column.numbers()
    if invalid := [row for row, position in enumerate(positions) if not position.is_integer()]:
        raise column.refusal(invalid[0], "is not a position. Write it as a whole number, without points.")
    return positions


def _probe_list(text: str) -> list[str]:
    probes = [] if is_missing(text) else list(map(probe_id, re.findall(r"[^\s,;|]+", text)))
    if None in probes:
        raise ValueError("is not a list of probes, such as cg00000029.")
    return list(filter(None, probes))


def transfer(
    classifier: ResponseClassifier, units: Sequence[Unit], places: Places, ratios: Measurements, betas: Measurements
) -> Transfer:
    """Moves each probe's weight to the narrowest unit that covers it, without refitting.

    A probe without a unit stays at its training mean, as it would in an array that lacked it.
    """
    measured = {fold(name): name for name in ratios.markers}
    usable = sorted((unit for unit in units if fold(unit.name) in measured), key=_width)
    unit_of = {
        probe: next((measured[fold(unit.name)] for unit in usable if unit.covers(probe, places)), None)
        for probe in classifier.markers
    }
    names = list(dict.fromkeys(filter(None, unit_of.values())))
    holds = np.array([[unit == name for unit in unit_of.values()] for name in names], bool).reshape(-1, len(unit_of))
    is_lost, sizes = ~holds.any(axis=0), np.abs(classifier.weights)
    transferred = ResponseClassifier(
        classifier.intercept + float(classifier.weights[is_lost] @ classifier.means[is_lost]),
        names,
        holds @ classifier.weights,
        holds @ (sizes * classifier.means) / (holds @ sizes),
        classifier.penalty,
    )
    row_of = {fold(sample): row for row, sample in enumerate(betas.samples)}
    ratio_rows = [row for row, sample in enumerate(ratios.samples) if fold(sample) in row_of]
    beta_rows = [row_of[fold(ratios.samples[row])] for row in ratio_rows]
    agreements = {
        probe: _agreement(array[beta_rows], ratios.of([unit])[ratio_rows, 0])
        for (probe, unit), array in zip(unit_of.items(), betas.of(classifier.markers).T, strict=True)
        if unit
    }
    logits = _agreement(classifier.logits(betas)[beta_rows], transferred.logits(ratios)[ratio_rows])
    return Transfer(unit_of, transferred, float(sizes[~is_lost].sum() / sizes.sum()), agreements, logits)


def _width(unit: Unit) -> float:
    return unit.span[2] - unit.span[1] if unit.span else len(unit.probes)


def _agreement(array: Values, massarray: Values) -> PlatformAgreement:
    known = ~np.isnan(array + massarray)
    array, massarray = array[known], massarray[known]
    if len(array) < _MIN_PAIRS or not (np.ptp(array) and np.ptp(massarray)):
        return PlatformAgreement(len(array))
    return PlatformAgreement(len(array), float(np.corrcoef(array, massarray)[0, 1]), float((massarray - array).mean()))
