"""Checks a plate's controls, the strength of each marker's assay, and the standard curves."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import correlation, linear_regression

from cytotriage.methylation.measurements import Flag
from cytotriage.methylation.qmsp.plate import Role, Well
from cytotriage.methylation.qmsp.replicates import ByMarker, Rules, combined
from cytotriage.methylation.qmsp.results import ControlCheck, StandardCurve

Groups = Mapping[tuple[Role, str, float | None], ByMarker]
MUST_AMPLIFY = ("positive_control", "standard", "calibrator")
_MAX_FAILURES_NAMED = 10  # every result of the plate repeats them
_FEWEST_STANDARDS = 3
_LEAST_R_SQUARED = 0.95
EFFICIENCIES = 0.7, 1.3


def control_name(role: Role, sample: str, quantity: float | None) -> str:
    return sample or (f"standard {quantity:g}" if quantity else role.replace("_", " "))


def check_controls(groups: Groups, reference: str, rules: Rules) -> list[ControlCheck]:
    checks = []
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
            elif is_reference:  # unmethylated DNA has it; water may hold a trace, but not a sample's worth
                passed = role == "negative_control" or ct is None or ct >= rules.assay.reference_ct_limit
            else:
                passed = ct is None
            outcome = "did not amplify" if ct is None else f"amplified at Ct {ct:.1f}"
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
    """Flags the markers that lack a control that must amplify, or a control that must not."""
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
