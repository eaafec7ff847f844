"""Whether each marker's assay is strong enough that no amplification means no methylation.

A control that merely amplifies does not show it: a nearly dead assay still gives pure methylated DNA a late Ct.
"""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from cytotriage.methylation.qmsp.controls import EFFICIENCIES, MUST_AMPLIFY, Groups, control_name
from cytotriage.methylation.qmsp.replicates import BASELINE_CYCLES, Rules, combined
from cytotriage.methylation.qmsp.results import StandardCurve

_PERCENT, _RATIO = re.compile(r"(\d*[.,]?\d+) ?%"), re.compile(r"(?<![\d.,])1 ?[:/] ?([1-9]\d*)")


@dataclass(frozen=True)
class Weakness:
    message: str
    is_dead: bool = False
    """It fails the plate. A lesser weakness only withholds the calls."""


def weaknesses(
    groups: Groups, markers: Sequence[str], curves: Sequence[StandardCurve], reference: str, rules: Rules
) -> Iterator[Weakness]:
    """A marker is judged by the best of the controls that their names show to be the least diluted."""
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
            yield Weakness(f"{cause} If that is diluted, name it so, as in `SssI 1%`.", is_dead=lag > 2 * limit)
        elif not any(is_steady for *_, is_steady in found):
            yield Weakness(f"{marker} amplified in only some replicates of each positive control.")
        elif efficiency.get(marker, 1) < EFFICIENCIES[0]:
            yield Weakness(f"The standards give {marker} an efficiency of only {efficiency[marker]:.0%}.")


def _lags(groups: Groups, marker: str, reference: str, rules: Rules) -> Iterator[tuple[float, float, str, bool]]:
    """Of each control in which it amplified: its dilution, its ΔCt, its name, and whether all wells did.

    An early artefact must not hide a weak assay. So the latest replicate counts, and if even that one lies within the
    baseline, the ΔCt is infinite.
    A control without the reference gene is taken to hold as little DNA as a valid sample may.
    """
    for (role, sample, quantity), by_marker in groups.items():
        if role in MUST_AMPLIFY and (own := combined(wells := by_marker.get(marker, []), rules)) and own.ct:
            dna = combined(by_marker.get(reference, []), rules, is_reference=True)
            delta_ct = max(own.possible_cts) - ((dna and dna.ct) or rules.assay.reference_ct_limit)
            is_steady = all(well.omitted or (well.ct and well.ct < rules.assay.marker_ct_limit) for well in wells)
            if max(own.possible_cts) < BASELINE_CYCLES:
                delta_ct, is_steady = math.inf, False
            yield _dilution(sample), delta_ct, control_name(role, sample, quantity), is_steady


def _dilution(name: str) -> float:
    """100 for `SssI 1%` and `SssI 1:100`."""
    if (percent := _PERCENT.search(name)) and (share := float(percent[1].replace(",", ".")) / 100):
        return max(1 / share, 1)
    return float(ratio[1]) if (ratio := _RATIO.search(name)) else 1
