"""Computes each sample's validity, ΔCt, ΔΔCt, level and percent methylated reference (PMR) from plates."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from math import inf
from statistics import fmean, median
from typing import NamedTuple

from cytotriage.common.errors import refusal
from cytotriage.common.phrases import quoted
from cytotriage.methylation.measurements import DOUBTFUL_NEGATIVE, NOT_AMPLIFIED_DELTA_CT, Flag, Range
from cytotriage.methylation.qmsp import controls
from cytotriage.methylation.qmsp.controls import weaknesses
from cytotriage.methylation.qmsp.plate import Plate, Well
from cytotriage.methylation.qmsp.replicates import (
    BASELINE_CYCLES,
    ByMarker,
    MarkerPair,
    Rules,
    combined,
    grouped,
    is_single_silent_well,
)
from cytotriage.methylation.qmsp.results import MarkerLevel, PlateLevels, Status
from cytotriage.methylation.qmsp.spellings import reference_spellings
from cytotriage.tables import fold
from cytotriage.tables.words import name_key

_EARLIEST_SINGLE_COPY_CT = 18.0  # about ten million copies, or 30 µg of human DNA in one well
_MOST_CYCLES_BEFORE_CONTROLS = 5
_MAX_MARKERS_SHOWN = 20
_NO_CALIBRATOR = Flag("no_calibrator", "PMR needs a fully methylated calibrator with a valid and plausible ΔCt.")


def plate_levels(plates: Sequence[Plate], rules: Rules | None = None) -> list[PlateLevels]:
    """Computes the levels. A sample may take its reference gene from other plates, whose controls then count too."""
    rules = rules or Rules()
    runs = [_PlateAnalysis(plate, rules) for plate in plates]
    if not any(run.reference in by_marker for run in runs for by_marker in run.groups.values()):
        markers = list(dict.fromkeys(well.marker for plate in plates for well in plate.wells if well.marker))
        has = f"only {', '.join(map(quoted, markers[:_MAX_MARKERS_SHOWN]))}"
        cause = f"it has no reference gene {quoted(rules.assay.reference_gene)}, {has}."
        raise refusal(plates[0].name, f"{cause} Name the gene (--reference), or give a plate map (--plate-map).")
    if not any(marker != run.reference for run in runs for by_marker in run.samples.values() for marker in by_marker):
        raise refusal(plates[0].name, "it has no sample with a marker other than the reference gene.")
    reference_wells = defaultdict(list)
    for run in runs:
        for sample, by_marker in run.samples.items():
            if run.reference in by_marker:
                reference_wells[fold(sample)].append((run, by_marker[run.reference]))
    return [run.levels(reference_wells) for run in runs]


class _Calibrator(NamedTuple):
    delta_ct: float
    lowest: float
    highest: float
    is_in_doubt: bool
    """Whether one of its wells did not amplify, or has an inconclusive curve."""


class _PlateAnalysis:
    def __init__(self, plate: Plate, rules: Rules) -> None:
        self.plate, self.rules, self.groups = plate, rules, grouped(plate.wells)
        self.samples = {sample: wells for (role, sample, _), wells in self.groups.items() if role == "sample"}
        markers = list(dict.fromkeys(well.marker for well in plate.wells if well.marker))
        if not markers or not any(well.sample for well in plate.wells):
            raise refusal(
                plate.name, f"it names no {'samples' if markers else 'markers'}. Give a plate map (--plate-map)."
            )
        gene, by_key = rules.assay.reference_gene, {name_key(marker): marker for marker in markers}
        self.reference = next((by_key[key] for key in map(name_key, reference_spellings(gene)) if key in by_key), gene)
        self.checks = controls.check_controls(self.groups, self.reference, rules)
        measured = {marker for wells in self.samples.values() for marker in wells if _has_used_well(wells[marker])}
        to_control = [marker for marker in markers if marker in measured and marker != self.reference]
        self.curves = controls.standard_curves(self.groups, self.reference, rules)
        weak = list(weaknesses(self.groups, to_control, self.curves, self.reference, rules))
        failed = [check.message for check in self.checks if not check.passed]
        self.failures = controls.failures(failed + [each.message for each in weak if each.fails_plate])
        self.lacking = controls.missing_control_flags(self.checks, to_control or [self.reference])
        self.lacking += tuple(Flag("no_controls", each.message) for each in weak)
        self.curve = next((curve for curve in self.curves if curve.marker == self.reference), None)
        self.no_pmr = controls.curve_fault(self.curve, self.reference) or (
            None if self._calibrators else _NO_CALIBRATOR
        )

    def levels(self, reference_wells: dict[str, list[tuple["_PlateAnalysis", list[Well]]]]) -> PlateLevels:
        results, lacking = [], dict.fromkeys(self.lacking)
        for sample, by_marker in self.samples.items():
            sources = [] if self.reference in by_marker else reference_wells.get(fold(sample), [])
            references = by_marker.get(self.reference) or [well for _, wells in sources for well in wells]
            failures = self.failures + tuple(failure for run, _ in sources for failure in run.failures)
            lacking |= {
                Flag(each.code, f"{run.plate.name}: {each.message}"): None for run, _ in sources for each in run.lacking
            }
            results += [
                self._level(sample, wells, self._pair(wells, references, is_same_plate=not sources), failures)
                for marker, wells in by_marker.items()
                if marker != self.reference
            ]
        status: Status = "failed" if self.failures else "no_controls" if lacking else "passed"
        findings = self.failures or tuple(lacking)
        return PlateLevels(
            self.plate,
            self.reference,
            results,
            self.checks,
            status,
            findings,
            self.curves,
            self.no_pmr,
            self._notes(),
            self.rules.assay,
        )

    def _pair(self, wells: list[Well], references: list[Well], *, is_same_plate: bool = True) -> MarkerPair:
        """Pairs a marker with the reference in its own wells, if multiplexed, so that a dead well is never negative."""
        positions = {well.position for well in wells if well.position and not well.omitted and is_same_plate}
        own = [well for well in references if well.position in positions]
        return MarkerPair(combined(wells, self.rules), combined(own or references, self.rules, is_reference=True))

    def _level(self, sample: str, wells: list[Well], pair: MarkerPair, failures: tuple[Flag, ...]) -> MarkerLevel:
        marker = wells[0].marker
        ct, reference_ct = (each.ct if each else None for each in (pair.marker, pair.reference))
        flags = (pair.marker.flags if pair.marker else ()) + (pair.reference.flags if pair.reference else ())
        if fault := pair.fault(marker, self.reference, self.rules, self._earliest_reference_ct):
            is_zero = self.rules.zero_without_reference and fault.code == "reference_not_amplified" and not self.no_pmr
            return MarkerLevel(
                sample, marker, reference_ct, ct, None, None, 0.0 if is_zero else None, (fault, *failures), flags
            )
        flags += tuple(pair.warnings(marker, self.reference, self.rules, self._earliest_reference_ct))
        if ct is None and is_single_silent_well(wells, self._live_positions):
            cause = f"{marker} has only one well, and nothing shows that the well worked."
            flags += (Flag(DOUBTFUL_NEGATIVE, cause),)
        delta_ct = NOT_AMPLIFIED_DELTA_CT if pair.delta_ct is None else pair.delta_ct
        pmr, pmr_range = self._pmr(marker, pair)
        level = 100 * 2**-delta_ct
        figures = reference_ct, ct, delta_ct, level, pmr
        calibrated = self._delta_delta_ct(marker, delta_ct, pair.delta_ct_range)
        return MarkerLevel(sample, marker, *figures, failures, flags, pair.delta_ct_range, pmr_range, *calibrated)

    def _delta_delta_ct(self, marker: str, delta_ct: float, allowed: Range) -> tuple[float, Range] | tuple[None, None]:
        """Returns ΔΔCt and its range. If the calibrators disagree, any one may be right, even one with a dead well."""
        calibrators = self._calibrators.get(marker, [])
        if not (sound := [each for each in calibrators if not each.is_in_doubt]):
            return None, None
        means, lows, highs, _ = zip(*sound, strict=True)
        low, high = min(each.lowest for each in calibrators), max(each.highest for each in calibrators)
        if high - low <= self.rules.max_spread_ct:
            low, high = fmean(lows), fmean(highs)

        def less(own: float, of_calibrator: float) -> float:
            return own if own == NOT_AMPLIFIED_DELTA_CT else own - of_calibrator

        return less(delta_ct, fmean(means)), (less(allowed[0], high), less(allowed[1], low))

    def _pmr(self, marker: str, pair: MarkerPair) -> tuple[float, Range] | tuple[None, None]:
        """Returns the PMR and its range. Only the reference gene curve's slope matters: its intercept cancels."""
        if self.no_pmr or not (curve := self.curve) or marker not in self._calibrators:
            return None, None

        def pmr(delta_ct: float | None, of_calibrator: float) -> float:
            if delta_ct is None or delta_ct == NOT_AMPLIFIED_DELTA_CT:
                return 0.0
            return 100 * 10 ** ((delta_ct - of_calibrator) / curve.slope)

        low, high = pair.delta_ct_range
        mean, calibrator_low, calibrator_high, _ = map(fmean, zip(*self._calibrators[marker], strict=True))
        return pmr(pair.delta_ct, mean), (pmr(high, calibrator_low), pmr(low, calibrator_high))

    @cached_property
    def _calibrators(self) -> dict[str, list[_Calibrator]]:
        """The calibrators of each marker.

        One that would be an invalid or implausible sample is left out, since its error would shift every result.
        If the model has ranges of Ct for the calibrator, the plate's controls are checked against those instead.
        """
        found = defaultdict(list)
        calibrators: list[ByMarker] = [wells for (role, _, _), wells in self.groups.items() if role == "calibrator"]
        for by_marker in calibrators:
            for marker, wells in by_marker.items():
                pair = self._pair(wells, by_marker.get(self.reference, []))
                is_sound = not (pair.is_implausible or pair.fault(marker, self.reference, self.rules))
                if (is_sound or self.rules.assay.calibrator_cts) and pair.delta_ct is not None:
                    allowed = pair.possible_delta_cts
                    is_in_doubt = any(each and each.may_be_absent for each in (pair.marker, pair.reference))
                    found[marker].append(_Calibrator(pair.delta_ct, min(allowed), max(allowed), is_in_doubt))
        return dict(found)

    @cached_property
    def _live_positions(self) -> set[str]:
        """The wells in which some dye amplified, which shows that they got both DNA and reagents."""
        limit = self.rules.assay.marker_ct_limit
        live = (well for well in self.plate.wells if well.ct and not (well.omitted or well.inconclusive))
        return {well.position for well in live if well.position and well.ct and BASELINE_CYCLES <= well.ct < limit}

    @cached_property
    def _earliest_reference_ct(self) -> float:
        """The earliest plausible reference Ct. The controls lower it for a multi-copy reference, such as ALU.

        Standards and calibrators count only if there is no other control, since they may be concentrated synthetic DNA.
        """
        wells = [well for well in self.plate.wells if well.marker == self.reference and not well.omitted]
        cts = [well.ct for well in wells if well.ct and well.role in ("positive_control", "negative_control")]
        cts = cts or [well.ct for well in wells if well.ct and well.role in ("standard", "calibrator")]
        return min(_EARLIEST_SINGLE_COPY_CT, median(cts or [inf]) - _MOST_CYCLES_BEFORE_CONTROLS)

    def _notes(self) -> tuple[Flag, ...]:
        wells = self.plate.wells
        unnamed = [well for well in wells if well.ct and well.role == "sample" and not (well.sample and well.marker)]
        dropped = [well for well in wells if well.omitted and well.role != "sample" and well.sample]
        no_quantity = [well for well in wells if well.role == "standard" and not (well.quantity or well.omitted)]
        kinds = {
            "unnamed_wells": ("These wells amplified, but lack a sample or a marker", unnamed),
            "omitted_controls": ("These wells of controls are omitted", dropped),
            "standards_without_quantity": ("These standards have no quantity, so they are in no curve", no_quantity),
        }
        return tuple(
            Flag(code, f"{text}: {', '.join(dict.fromkeys(well.position or well.marker for well in found))}.")
            for code, (text, found) in kinds.items()
            if found
        )


def _has_used_well(wells: Sequence[Well]) -> bool:
    return not all(well.omitted for well in wells)
