"""One sample's marker and reference gene together: their ΔCt, and every reason to doubt it."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from cytotriage.methylation.measurements import DOUBTFUL_NEGATIVE, NOT_AMPLIFIED_DELTA_CT, Flag, Range
from cytotriage.methylation.qmsp.plate import Well
from cytotriage.methylation.qmsp.replicates import BASELINE_CYCLES, Replicates, Rules

_LOWEST_PLAUSIBLE_DELTA_CT = -5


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
