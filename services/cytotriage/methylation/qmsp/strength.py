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
    """Whether the assay is so weak that the plate fails. A lesser weakness only withholds the calls."""


def weaknesses(
    groups: Groups, markers: Sequence[str], curves: Sequence[StandardCurve], reference: str, rules: Rules
) -> Iterator[Weakness]:
    """Yields the markers whose assay is too weak for no amplification to mean no methylation.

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
            yield Weakness(f"{cause} If that is diluted, name it so, as in `SssI 1%`.", is_dead=lag > 2 * limit)
        elif not any(all_amplified for *_, all_amplified in found):
            yield Weakness(f"{marker} amplified in only some replicates of each positive control.")
        elif efficiency.get(marker, 1) < EFFICIENCIES[0]:
            yield Weakness(f"The standards give {marker} an efficiency of only {efficiency[marker]:.0%}.")


def _lags(groups: Groups, marker: str, reference: str, rules: Rules) -> Iterator[tuple[float, float, str, bool]]:
    """Yields, for each control that amplified: its dilution, ΔCt and name, and whether all its wells amplified.

    An early artefact must not hide a weak assay. So the latest replicate counts, and if even that one lies within the
    baseline, the ΔCt is infinite.
    A control without the reference gene is taken to hold as little DNA as a valid sample may.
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
