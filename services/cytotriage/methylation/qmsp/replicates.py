"""Combines a sample's replicate wells into one Ct, and a marker's Ct with the reference gene's into a ΔCt."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from math import inf
from statistics import fmean

from cytotriage.methylation.measurements import DOUBTFUL_NEGATIVE, NOT_AMPLIFIED_DELTA_CT, Flag, Range
from cytotriage.methylation.model import Qmsp
from cytotriage.methylation.qmsp.plate import Role, Well

BASELINE_CYCLES = 8
"""A Ct below this is an artefact of the baseline, or a typing error."""
_LAST_CYCLE = 50.0
ByMarker = dict[str, list[Well]]
Groups = dict[tuple[Role, str, float | None], ByMarker]
_LOWEST_PLAUSIBLE_DELTA_CT = -5


@dataclass(frozen=True)
class Rules:
    assay: Qmsp = Qmsp()  # noqa: RUF009 (it is frozen)
    max_spread_ct: float = 1.0
    """Replicates further apart than this are flagged."""
    zero_without_reference: bool = False
    """Give PMR 0 where the reference gene did not amplify, as WID-qCIN's example does. The result stays invalid."""


@dataclass(frozen=True, slots=True)
class Replicates:
    ct: float | None
    """The mean Ct of the wells that amplified. A well that did not amplify is never averaged in."""
    flags: tuple[Flag, ...]
    possible_cts: tuple[float, ...]
    """The mean if the wells agree. If they disagree, the earliest and the latest Ct, since either may be true."""
    may_be_absent: bool
    """Whether some well did not amplify, or has an inconclusive curve."""


def combined(wells: Sequence[Well], rules: Rules, *, is_reference: bool = False) -> Replicates | None:
    """Combines the wells of one sample and marker. Returns None if all of them are omitted."""
    if not (used := [well for well in wells if not well.omitted]):
        return None
    limit = max(_LAST_CYCLE, rules.assay.reference_ct_limit) if is_reference else rules.assay.marker_ct_limit
    amplified = [well for well in used if well.ct is not None and well.ct < limit]
    cts = [well.ct for well in amplified if well.ct]
    marker, flags = used[0].marker, []
    mean, spread = (fmean(cts), max(cts) - min(cts)) if cts else (None, 0)
    possible_cts = [mean] if mean and spread <= rules.max_spread_ct else _extremes(cts)
    if 0 < len(cts) < len(used):
        flags.append(Flag("replicates_disagree", f"{marker} amplified in {len(cts)} of {len(used)} replicates."))
    elif spread > rules.max_spread_ct:
        flags.append(Flag("replicates_disagree", f"The replicates of {marker} lie {spread:.1f} cycles apart."))
    if is_inconclusive := any(well.inconclusive for well in amplified):
        flags.append(Flag("inconclusive_curve", f"The instrument calls a curve of {marker} inconclusive."))
    if not is_reference:
        if any(well.inconclusive for well in used if well not in amplified):
            flags.append(Flag(DOUBTFUL_NEGATIVE, f"{marker} may have amplified in a well that counts as blank."))
        earliest = min(cts, default=inf) - rules.max_spread_ct
        if omitted_cts := [well.ct for well in wells if well.omitted and well.ct and well.ct < earliest]:
            possible_cts = _extremes([*possible_cts, *omitted_cts])
            when = "earlier" if cts else "only"
            flags.append(Flag("amplified_well_omitted", f"{marker} amplified {when} in a well that was left out."))
    return Replicates(mean, tuple(flags), tuple(possible_cts), may_be_absent=len(cts) < len(used) or is_inconclusive)


def _extremes(cts: Sequence[float]) -> list[float]:
    return [min(cts), max(cts)] if cts else []


def grouped(wells: Iterable[Well]) -> Groups:
    """Groups wells by role, name and quantity. An unnamed well is left out, unless it is marked as a control."""
    groups: Groups = defaultdict(lambda: defaultdict(list))
    for well in wells:
        if well.marker and (well.sample or well.role != "sample"):
            groups[well.role, well.sample, well.quantity][well.marker].append(well)
    return {key: dict(by_marker) for key, by_marker in groups.items()}


@dataclass(frozen=True, slots=True)
class MarkerPair:
    marker: Replicates | None
    reference: Replicates | None

    @property
    def delta_ct(self) -> float | None:
        """The marker's Ct minus the reference gene's. None unless both amplified."""
        if self.marker and self.reference and self.marker.ct and self.reference.ct:
            return self.marker.ct - self.reference.ct
        return None

    @property
    def is_implausible(self) -> bool:
        return self.delta_ct is not None and self.delta_ct < _LOWEST_PLAUSIBLE_DELTA_CT

    @property
    def possible_delta_cts(self) -> list[float]:
        """The ΔCt of each combination of Ct values that may be the true ones."""
        if not (self.marker and self.reference):
            return []
        return [ct - reference for ct in self.marker.possible_cts for reference in self.reference.possible_cts]

    @property
    def delta_ct_range(self) -> Range:
        """The lowest and the highest ΔCt that the wells allow. They are equal unless something is flagged."""
        allowed = self.possible_delta_cts
        if not self.marker or self.marker.may_be_absent or self.is_implausible or not allowed:
            allowed.append(NOT_AMPLIFIED_DELTA_CT)
        return min(allowed), max(allowed)

    def fault(self, marker: str, gene: str, rules: Rules, earliest_reference_ct: float = 0) -> Flag | None:
        """Returns why the pair gives no ΔCt, or None if it is valid. `gene` is the reference gene."""
        limit = rules.assay.reference_ct_limit
        if self.reference is None:
            return Flag("reference_not_run", f"{gene} was not run, or its wells are omitted.")
        if (ct := self.reference.ct) is None:
            return Flag("reference_not_amplified", f"{gene} did not amplify.")
        if ct >= limit:
            return Flag("reference_ct_high", f"{gene} has Ct {ct:.2f}, not below {limit:g}.")
        if ct < BASELINE_CYCLES:
            return Flag("reference_ct_low", f"{gene} has Ct {ct:.2f}, too early to be amplification.")
        if (first := min(self.reference.possible_cts)) < earliest_reference_ct <= max(self.reference.possible_cts):
            cause = f"A well of {gene} has Ct {first:.2f}, too early for a sample's DNA, and its replicate disagrees."
            return Flag("reference_ct_low", cause)
        return None if self.marker else Flag("missing_marker", f"{marker} was not run, or its wells are omitted.")

    def warnings(self, marker: str, gene: str, rules: Rules, earliest_reference_ct: float) -> Iterator[Flag]:
        """Yields the flags of a valid pair, apart from those of its replicates."""
        if self.is_implausible and self.delta_ct:
            yield Flag("implausible_level", f"{marker} came {-self.delta_ct:.1f} cycles before {gene}.")
        if self.reference and (cts := self.reference.possible_cts):
            if self.reference.may_be_absent or max(cts) >= rules.assay.reference_ct_limit:
                yield Flag(DOUBTFUL_NEGATIVE, f"A well of {gene} leaves it open whether there is enough DNA.")
            elif max(cts) < earliest_reference_ct:
                yield Flag(DOUBTFUL_NEGATIVE, f"{gene} came earlier than a sample's DNA can explain.")


def is_single_silent_well(wells: Sequence[Well], live_positions: Collection[str]) -> bool:
    """Whether an unamplified marker has only one well, and no other dye amplified in it."""
    used = [well for well in wells if not well.omitted]
    places = {well.position or row for row, well in enumerate(used)}
    return len(places) == 1 and places.isdisjoint(live_positions)
