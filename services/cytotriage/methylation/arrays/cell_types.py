"""Cell fractions by robust partial correlations (Teschendorff et al. 2017), on one level or two (Zheng et al. 2018).

    reference = read_reference("centEpiFibIC.m.csv")      # from `references`; a model can carry it as `cell_reference`
    immune_fraction(betas, reference)                     # one for each sample
    cell_fractions(betas, reference, read_profiles("centBloodSub.m.csv"))  # Epi, Fib and the seven immune subtypes

A sample's fractions depend on no other sample. This needs only NumPy.
"""

from dataclasses import dataclass

import numpy as np

from cytotriage.common.arrays import Values
from cytotriage.common.errors import Refusal, RefusedError
from cytotriage.methylation.measurements import Measurements
from cytotriage.methylation.model import CellReference

MIN_COVERAGE = 0.5
"""A sample must have this fraction of a reference's CpGs."""
_MIN_CPGS_PER_TYPE = 3
_HUBER_K = 1.345
_MAD_PER_SD = 0.6745
_MAX_ITERATIONS = 50
_TOLERANCE = 1e-4


@dataclass(frozen=True)
class Profiles:
    """A reference like `CellReference`, except that all or none of its cell types may be immune."""

    cell_types: list[str]
    immune: list[str]
    betas: dict[str, list[float]]


Reference = CellReference | Profiles


@dataclass(frozen=True, eq=False)
class CellFractions:
    samples: list[str]
    cell_types: list[str]
    fractions: Values
    """Samples by cell types. A row adds up to 1, or is all NaN where too few CpGs were measured."""
    immune: Values
    """The sum of each sample's immune cell types."""
    coverage: Values
    """The fraction of the reference's CpGs that each sample has. With two references, the smaller fraction."""
    correlation: Values
    """The correlation of each sample's betas with the first reference's fit. It is low if the reference is unsuited."""


def cell_fractions(
    betas: Measurements, reference: Reference, immune_reference: Reference | None = None
) -> CellFractions:
    """Estimates each sample's cell fractions. `immune_reference` divides the immune fraction into subtypes."""
    fractions, coverage, correlation = _one_level(betas, reference)
    names, is_immune = list(reference.cell_types), np.isin(reference.cell_types, reference.immune)
    immune = fractions[:, is_immune].sum(axis=1)
    if immune_reference:
        names = [name for name in names if name not in reference.immune]
        if shared := set(names) & set(immune_reference.cell_types):
            raise RefusedError(Refusal.BAD_INPUT, f"Both references have {min(shared)}; give one of immune subtypes.")
        subtypes, subtype_coverage, _ = _one_level(betas, immune_reference)
        fractions = np.hstack([fractions[:, ~is_immune], subtypes * immune[:, None]])
        fractions[np.isnan(fractions).any(axis=1)] = np.nan
        names, coverage = names + immune_reference.cell_types, np.minimum(coverage, subtype_coverage)
    return CellFractions(list(betas.samples), names, fractions, immune, coverage, correlation)


def immune_fraction(betas: Measurements, reference: Reference) -> Values:
    """Returns each sample's immune fraction, or NaN if it has under `MIN_COVERAGE` of the reference's CpGs."""
    return cell_fractions(betas, reference).immune


def _one_level(betas: Measurements, reference: Reference) -> tuple[Values, Values, Values]:
    if betas.scale != "beta":
        raise RefusedError(Refusal.BAD_INPUT, f"Cell fractions need betas, not {betas.scale} values.")
    values = betas.of(list(reference.betas))
    design = np.column_stack([np.ones(len(reference.betas)), list(reference.betas.values())])
    is_measured = np.isfinite(values)
    fewest = max(MIN_COVERAGE * len(design), min(len(design), _MIN_CPGS_PER_TYPE * design.shape[1]))
    fractions = np.full((len(values), len(reference.cell_types)), np.nan)
    correlation = np.full(len(values), np.nan)
    for row in np.flatnonzero(is_measured.sum(axis=1) >= fewest):
        known, measured = design[is_measured[row]], values[row, is_measured[row]]
        coefficients = _huber_regression(known, measured)
        weights = np.maximum(coefficients[1:], 0)
        if weights.sum() > 1e-6:  # a constant sample has none
            fractions[row] = weights / weights.sum()
            correlation[row] = np.corrcoef(known[:, 1:] @ weights, measured)[0, 1]
    return fractions, is_measured.mean(axis=1), correlation


def _huber_regression(design: Values, response: Values) -> Values:
    """Fits by iteratively reweighted least squares, taking the scale from the median absolute residual."""
    coefficients = np.linalg.lstsq(design, response)[0]
    residuals = response - design @ coefficients
    for _ in range(_MAX_ITERATIONS):
        if not (threshold := _HUBER_K * np.median(np.abs(residuals)) / _MAD_PER_SD):
            break
        roots = np.sqrt(threshold / np.maximum(np.abs(residuals), threshold))
        coefficients = np.linalg.lstsq(design * roots[:, None], response * roots)[0]
        earlier, residuals = residuals, response - design @ coefficients
        if np.linalg.norm(residuals - earlier) <= _TOLERANCE * np.linalg.norm(earlier):
            break
    return np.asarray(coefficients, np.float64)
