"""Checks a plate's controls, the strength of each marker's assay, and the standard curves."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from statistics import correlation, linear_regression

from cytotriage.methylation.measurements import Flag
from cytotriage.methylation.qmsp.plate import Role, Well
from cytotriage.methylation.qmsp.replicates import BASELINE_CYCLES, Groups, Rules, combined
from cytotriage.methylation.qmsp.results import ControlCheck, StandardCurve
from cytotriage.methylation.qmsp.spellings import marker_key

MUST_AMPLIFY = ("positive_control", "standard", "calibrator")
_MAX_FAILURES_NAMED = 10  # limited, because the messages are copied into every result of the plate
_FEWEST_STANDARDS = 3
_LEAST_R_SQUARED = 0.95
EFFICIENCIES = 0.7, 1.3
_PERCENT, _RATIO = re.compile(r"(\d*[.,]?\d+) ?%"), re.compile(r"(?<![\d.,])1 ?[:/] ?([1-9]\d*)")


def control_name(role: Role, sample: str, quantity: float | None) -> str:
    return sample or (f"standard {quantity:g}" if quantity else role.replace("_", " "))


def check_controls(groups: Groups, reference: str, rules: Rules) -> list[ControlCheck]:
    checks = []
    calibrator_cts = {marker_key(gene): ends for gene, ends in rules.assay.calibrator_cts.items()}
    for (role, sample, quantity), by_marker in groups.items():
        if role == "sample":
            continue
        name = control_name(role, sample, quantity)
        for marker, wells in by_marker.items():
            is_reference = marker == reference
            if not (replicates := combined(wells, rules, is_reference=is_reference)):
                continue
            ct = replicates.ct
            if role in MUST_AMPLIFY:
                passed = ct is not None
            elif is_reference:
                # Unmethylated DNA has the reference gene. Water may have a trace of it, but less than a valid sample.
                passed = role == "negative_control" or ct is None or ct >= rules.assay.reference_ct_limit
            else:
                passed = ct is None
            outcome = "did not amplify" if ct is None else f"amplified at Ct {ct:.1f}"
            gene = marker_key(rules.assay.reference_gene if is_reference else marker)
            low, high = calibrator_cts.get(gene, (0, math.inf)) if role == "calibrator" else (0, math.inf)
            if outside := [each for each in replicates.possible_cts if not low <= each <= high]:
                passed, outcome = False, f"amplified at Ct {outside[0]:.2f}, outside {low:g} to {high:g},"
            shown = [well.position for well in wells if well.position and not well.omitted and (ct is None or well.ct)]
            where = f" ({', '.join(shown)})" if shown else ""
            checks.append(ControlCheck(name, role, marker, passed, f"{marker} {outcome} in {name}{where}."))
    return checks


def failures(messages: Iterable[str]) -> tuple[Flag, ...]:
    failed = [f"A control failed: {message}" for message in messages]
    if len(failed) > _MAX_FAILURES_NAMED:
        failed[_MAX_FAILURES_NAMED:] = [f"In all, {len(failed):,} checks of controls failed."]
    return tuple(Flag("control_failed", message) for message in failed)


def missing_control_flags(checks: Sequence[ControlCheck], markers: Sequence[str]) -> tuple[Flag, ...]:
    """Flags the markers that have no positive control, and the markers that have no negative control."""
    findings = []
    for kind, must_amplify in ("positive", True), ("negative", False):
        covered = {check.marker for check in checks if (check.role in MUST_AMPLIFY) == must_amplify}
        if uncovered := [marker for marker in markers if marker not in covered]:
            findings.append(Flag("no_controls", f"The plate has no {kind} control for {', '.join(uncovered)}."))
    return tuple(findings)


def standard_curves(groups: Groups, reference: str, rules: Rules) -> list[StandardCurve]:
    """Fits a line to each quantity's mean Ct, for every marker that has enough standards."""
    points: dict[str, dict[float, float]] = defaultdict(dict)
    pooled: dict[tuple[str, float], list[Well]] = defaultdict(list)
    for (role, _, quantity), by_marker in groups.items():
        if role == "standard" and quantity:
            for marker, wells in by_marker.items():
                pooled[marker, quantity] += wells
    for (marker, quantity), wells in pooled.items():
        if (replicates := combined(wells, rules, is_reference=marker == reference)) and replicates.ct:
            points[marker][math.log10(quantity)] = replicates.ct
    curves = []
    for marker, cts in points.items():
        if len(cts) >= _FEWEST_STANDARDS and len(set(cts.values())) > 1:
            x, y = list(cts), list(cts.values())
            curves.append(StandardCurve(marker, *linear_regression(x, y), correlation(x, y) ** 2, len(x)))
    return curves


def curve_fault(curve: StandardCurve | None, reference: str) -> Flag | None:
    if curve is None:
        cause = f"PMR needs {_FEWEST_STANDARDS} standards of {reference} with their quantities."
        return Flag("no_standard_curve", cause)
    if curve.r_squared < _LEAST_R_SQUARED or not EFFICIENCIES[0] <= curve.efficiency <= EFFICIENCIES[1]:
        figures = f"slope {curve.slope:.2f}, efficiency {curve.efficiency:.0%}, R² {curve.r_squared:.3f}"
        return Flag("bad_standard_curve", f"The standard curve of {reference} is too poor for PMR: {figures}.")
    return None


@dataclass(frozen=True)
class Weakness:
    message: str
    fails_plate: bool = False
    """Whether the assay is so weak that the plate fails. Otherwise the plate's calls are only withheld."""


def weaknesses(
    groups: Groups, markers: Sequence[str], curves: Sequence[StandardCurve], reference: str, rules: Rules
) -> Iterator[Weakness]:
    """Yields a `Weakness` for each marker whose assay is so weak that a methylated sample might not amplify.

    A nearly dead assay still gives pure methylated DNA a late Ct, so it is not enough that a control amplifies. Each
    marker is judged by the best of its least diluted controls. The dilution is read from the control's name.
    """
    limit, efficiency = rules.assay.control_lag_limit, {curve.marker: curve.efficiency for curve in curves}
    for marker in markers:
        if not (found := list(_lags(groups, marker, reference, rules))):
            continue
        dilution, lag, name, _ = min(found)
        lag -= math.log2(dilution)
        if lag == math.inf:
            yield Weakness(f"{marker} came too early in {name} to be amplification, so that control shows nothing.")
        elif lag > limit:
            cause = f"{marker} came {lag:.1f} cycles late in {name}, its best positive control, and may lag {limit:g}."
            yield Weakness(f"{cause} If that is diluted, name it so, as in `SssI 1%`.", fails_plate=lag > 2 * limit)
        elif not any(all_amplified for *_, all_amplified in found):
            yield Weakness(f"{marker} amplified in only some replicates of each positive control.")
        elif efficiency.get(marker, 1) < EFFICIENCIES[0]:
            yield Weakness(f"The standards give {marker} an efficiency of only {efficiency[marker]:.0%}.")


def _lags(groups: Groups, marker: str, reference: str, rules: Rules) -> Iterator[tuple[float, float, str, bool]]:
    """Yields, for each control that amplified: its dilution, ΔCt and name, and whether all its wells amplified.

    The replicate with the highest Ct is used, so that an artefact in an early cycle cannot hide a weak assay. If even
    that Ct is within the baseline cycles, the ΔCt is infinite.
    If a control has no Ct for the reference gene, the highest reference Ct allowed in a valid sample is used.
    """
    for (role, sample, quantity), by_marker in groups.items():
        if role in MUST_AMPLIFY and (own := combined(wells := by_marker.get(marker, []), rules)) and own.ct:
            dna = combined(by_marker.get(reference, []), rules, is_reference=True)
            delta_ct = max(own.possible_cts) - ((dna and dna.ct) or rules.assay.reference_ct_limit)
            all_amplified = all(well.omitted or (well.ct and well.ct < rules.assay.marker_ct_limit) for well in wells)
            if max(own.possible_cts) < BASELINE_CYCLES:
                delta_ct, all_amplified = math.inf, False
            yield _dilution(sample), delta_ct, control_name(role, sample, quantity), all_amplified


def _dilution(name: str) -> float:
    """Reads the dilution from a control's name: 100 for `SssI 1%` and `SssI 1:100`."""
    if (percent := _PERCENT.search(name)) and (share := float(percent[1].replace(",", ".")) / 100):
        return max(1 / share, 1)
    return float(ratio[1]) if (ratio := _RATIO.search(name)) else 1
