"""Applies a model to measurements. A sample's result never depends on the other samples."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field
from typing import Literal

import numpy as np

from cytotriage.common.arrays import Flags, Values
from cytotriage.common.errors import Refusal, RefusedError
from cytotriage.common.phrases import first_few
from cytotriage.methylation.arrays.cell_types import immune_fraction
from cytotriage.methylation.measurements import CYCLE_SCALES, DOUBTFUL_NEGATIVE, Flag, Measurements, Range, m_values
from cytotriage.methylation.model import Leaf, Model, Split, leaf_name, walk

IMMUNE_TERM = "immune_fraction"
_NO_CUTOFF = Flag("no_cutoff", "The model has no cut-off.")
_NO_IMMUNE_FRACTION = Flag("no_immune_fraction", "The immune fraction could not be estimated.")
_OVERFLOW = Flag("overflow", "Its values are too large to score.")
_MAX_MARKERS_NAMED = 6
_ROUNDING = 1e-6  # 30.1 - 25 must reach a threshold of 5.1, and a beta of 0.7 in single precision one of 0.7


@dataclass(frozen=True)
class SampleScore:
    sample: str
    coverage: float
    """The fraction of the model's markers that were measured."""
    reasons: tuple[Flag, ...]
    """Why there is no call. Empty exactly when there is one."""
    flags: tuple[Flag, ...]
    score: float | None = None
    call: Literal["positive", "negative"] | None = None
    leaf: str | None = None
    intercept: float | None = None
    immune_fraction: float | None = None
    terms: tuple[str, ...] = field(default=(), repr=False)
    term_values: Values = field(default_factory=lambda: np.empty(0), repr=False, compare=False)

    def __post_init__(self) -> None:
        if (self.call is None) != bool(self.reasons) or (self.call and self.score is None):
            raise ValueError("a sample has either a score and a call, or reasons")

    def contributions(self, largest: int | None = None) -> dict[str, float]:
        """Returns each marker's term, the largest first. All terms and the intercept sum to the linear predictor.

        If the model has training means, a term is measured from its marker's mean, and the intercept is at the means.
        """
        order = np.argsort(-np.abs(self.term_values), kind="stable")[:largest]
        return dict(zip([self.terms[index] for index in order], self.term_values[order].tolist(), strict=True))

    def as_json(self, largest: int | None = None) -> dict[str, object]:
        """Returns the result for JSON, without the fields that are None."""
        names = "sample", "score", "call", "leaf", "intercept", "immune_fraction", "coverage"
        return {name: value for name in names if (value := getattr(self, name)) is not None} | {
            "contributions": self.contributions(largest),
            "reasons": [asdict(each) for each in self.reasons],
            "flags": [asdict(each) for each in self.flags],
        }


@np.errstate(over="ignore", invalid="ignore")
def score(model: Model, measurements: Measurements) -> list[SampleScore]:
    """Returns a result for each sample, in order. Betas are converted to M-values if the model takes those."""
    values = measured = _on_model_scale(model, measurements)
    column = {marker: index for index, marker in enumerate(model.markers)}
    is_missing = ~np.isfinite(values)
    means = np.array([model.imputation.means[marker] for marker in model.markers]) if model.imputation else None
    if means is not None:
        values = np.where(is_missing, means, values)
    elif model.thresholds:
        values = reaches_threshold(model, values).astype(np.float64)
    immune = _immune_fractions(model, measurements)
    coverage, gaps = 1 - is_missing.mean(axis=1), _missing_marker_reasons(model, is_missing)

    results: dict[int, SampleScore] = {}
    for path, leaf in walk(model.tree):
        if isinstance(leaf, Split):
            continue
        is_here = np.ones(len(values), dtype=bool)
        for split, is_left in path:
            is_here &= (values[:, column[split.splitter]] <= split.split_at) == is_left
        terms, parts = _contributions(leaf, values[is_here], column, immune[is_here])
        linear, intercepts = leaf.intercept + parts.sum(axis=1), np.full(len(parts), leaf.intercept)
        scores = _to_scores(model, linear).tolist()
        highest = _to_scores(model, linear + _most_from_missing(model, leaf, is_missing[is_here], immune[is_here]))
        if means is not None:  # otherwise the largest terms are those of the same few markers in every sample
            _, parts = _contributions(leaf, values[is_here] - means, column, immune[is_here])
            intercepts = linear - parts.sum(axis=1)
        for at, (row, value, part) in enumerate(zip(np.flatnonzero(is_here).tolist(), scores, parts, strict=True)):
            sample, covered = measurements.samples[row], float(coverage[row])
            flags = tuple(measurements.flags.get(sample, ()))
            reasons = tuple(measurements.invalid.get(sample, ())) or gaps.get(row, ())
            if model.thresholds and model.cutoff and value >= model.cutoff and _only_lacks_markers(reasons):
                reasons, flags = (), flags + reasons  # the other markers cannot lower the score
            if not reasons and model.cell_reference and np.isnan(immune[row]):
                reasons = (_NO_IMMUNE_FRACTION,)
            if not reasons and not np.isfinite(part.sum() + value):
                reasons = (_OVERFLOW,)
            if reasons:
                results[row] = SampleScore(sample, covered, reasons, flags)
                continue
            reasons = (*measurements.unverified.get(sample, ()), *([_NO_CUTOFF] if model.cutoff is None else []))
            if model.cutoff is not None and value < model.cutoff:
                reasons += tuple(flag for flag in flags if flag.code == DOUBTFUL_NEGATIVE)
                flags = tuple(flag for flag in flags if flag.code != DOUBTFUL_NEGATIVE)
                if ranges := measurements.ranges.get(sample):
                    reasons += _could_be_positive(model, model.cutoff, measured[row], ranges)
                if highest[at] >= model.cutoff:
                    cause = f"The markers that are missing also allow a positive score of {highest[at]:.3g}."
                    reasons += (Flag(DOUBTFUL_NEGATIVE, f"{cause} Run it again."),)
            results[row] = SampleScore(
                sample,
                covered,
                reasons,
                flags,
                score=value,
                call=None if reasons or model.cutoff is None else "positive" if value >= model.cutoff else "negative",
                leaf=leaf_name(path),
                intercept=float(intercepts[at]),
                immune_fraction=float(immune[row]) if model.cell_reference else None,
                terms=terms,
                term_values=part,
            )
    return [results[row] for row in range(len(values))]


def score_values(model: Model, measurements: Measurements) -> Values:
    """Returns only the scores, with NaN for a sample that has none."""
    return np.array([each.score for each in score(model, measurements)], dtype=np.float64)


def reaches_threshold(model: Model, values: Values) -> Flags:
    """Returns whether each of the model's markers is at least as methylated as its threshold. NaN is not."""
    excess = values - [model.thresholds[marker] for marker in model.markers]
    return np.asarray((-excess if model.scale in CYCLE_SCALES else excess) >= -_ROUNDING)


def _only_lacks_markers(reasons: tuple[Flag, ...]) -> bool:
    return all(reason.code == "missing_marker" for reason in reasons)


def _most_from_missing(model: Model, leaf: Leaf, is_missing: Flags, immune: Values) -> Values:
    """Returns how much higher each linear predictor could be, if its missing markers lay elsewhere in their ranges.

    In a model without ranges, a missing beta may lie anywhere from 0 to 1.
    """
    if not (model.imputation and is_missing.any()):
        return np.zeros(len(is_missing))
    column = {marker: index for index, marker in enumerate(model.markers)}
    any_value = m_values(np.array([0.0, 1.0]), model.clip) if model.clip else (0.0, 1.0)
    ends = np.array([model.imputation.ranges.get(marker, any_value) for marker in model.markers]).T
    ends -= [model.imputation.means[marker] for marker in model.markers]
    markers_only = leaf.model_copy(update={"immune_coefficient": 0.0})
    low, high = (_contributions(markers_only, is_missing * end, column, immune)[1] for end in ends)
    return np.asarray(np.maximum(low, high).sum(axis=1))


def _could_be_positive(model: Model, cutoff: float, values: Values, ranges: Mapping[str, Range]) -> tuple[Flag, ...]:
    """Returns a reason to withhold a negative call, if other values within `ranges` would reach the cut-off."""
    exact = {marker: (value, value) for marker, value in zip(model.markers, values.tolist(), strict=True)}
    allowed = {**exact, **ranges}
    if model.thresholds:
        reached = reaches_threshold(model, np.array([allowed[marker] for marker in model.markers]).T)
        allowed = {marker: (0, float(ends.any())) for marker, ends in zip(model.markers, reached.T, strict=True)}
    highest = float(_to_scores(model, np.array(max(_highest_predictors(model.tree, allowed)))))
    cause = f"Its wells, or the calibrator's, also allow a positive score of {highest:.3g}. Run it again."
    return (Flag(DOUBTFUL_NEGATIVE, cause),) if highest >= cutoff else ()


def _highest_predictors(node: Leaf | Split, ranges: Mapping[str, Range]) -> Iterator[float]:
    """Yields the highest linear predictor that values within `ranges` can give in each leaf that they reach."""
    if isinstance(node, Leaf):
        terms = node.coefficients.items()
        yield node.intercept + sum(max(weight * end for end in ranges[marker]) for marker, weight in terms)
        return
    low, high = ranges[node.splitter]
    if low <= node.split_at:
        yield from _highest_predictors(node.left, {**ranges, node.splitter: (low, min(high, node.split_at))})
    if high > node.split_at:
        yield from _highest_predictors(node.right, {**ranges, node.splitter: (max(low, node.split_at), high)})


def _on_model_scale(model: Model, measurements: Measurements) -> Values:
    values = measurements.of(model.markers)
    if measurements.scale == "beta" and model.clip:
        return np.asarray(m_values(values, model.clip), dtype=np.float64)
    if measurements.scale != model.scale:
        raise RefusedError(Refusal.BAD_INPUT, f"The model takes {model.scale} values, not {measurements.scale}.")
    return values


def _immune_fractions(model: Model, measurements: Measurements) -> Values:
    if measurements.immune_fraction is not None:
        return np.asarray(measurements.immune_fraction, dtype=np.float64)
    if model.cell_reference:
        return immune_fraction(measurements, model.cell_reference)
    return np.full(len(measurements.samples), np.nan)


def _missing_marker_reasons(model: Model, is_missing: Flags) -> dict[int, tuple[Flag, ...]]:
    """Returns, by row, the reason why missing markers rule out a score."""
    markers, gaps = np.array(model.markers), dict[int, tuple[Flag, ...]]()
    is_needed = np.ones(len(markers), dtype=bool)
    if model.imputation and is_missing.any():
        is_needed = np.isin(markers, [node.splitter for _, node in walk(model.tree) if isinstance(node, Split)])
        weights = np.zeros(len(markers))
        for leaf in model.leaves.values():
            for terms in leaf.coefficients, leaf.immune_interactions:
                weights += [abs(terms.get(marker, 0)) for marker in model.markers]
        by_count, by_weight = 1 - is_missing.mean(axis=1), 1 - is_missing @ weights / (weights.sum() or 1)
        floor = model.imputation.min_coverage
        for row in np.flatnonzero(np.minimum(by_count, by_weight) < floor - 1e-9).tolist():
            shares = (
                f"{by_count[row]:.1%} of the model's markers were measured, with {by_weight[row]:.1%} of its weight"
            )
            gaps[row] = (Flag("low_coverage", f"{shares}. It needs {floor:.0%} of each."),)
    for row in np.flatnonzero((is_missing & is_needed).any(axis=1)).tolist():
        lacking = markers[is_missing[row] & is_needed]
        gaps[row] = (Flag("missing_marker", f"No value for {first_few(lacking, _MAX_MARKERS_NAMED)}."),)
    return gaps


def _contributions(
    leaf: Leaf, values: Values, column: dict[str, int], immune: Values
) -> tuple[tuple[str, ...], Values]:
    """Returns the terms' names and values. A marker's term includes its interaction with the immune fraction."""
    terms = tuple(leaf.coefficients | leaf.immune_interactions)
    weights = np.array([leaf.coefficients.get(term, 0.0) for term in terms])
    if leaf.immune_interactions:
        weights = weights + np.outer(immune, [leaf.immune_interactions.get(term, 0.0) for term in terms])
    parts = np.ascontiguousarray(values[:, [column[term] for term in terms]] * weights)
    if leaf.immune_coefficient:
        return (*terms, IMMUNE_TERM), np.column_stack([parts, leaf.immune_coefficient * immune])
    return terms, parts


def _to_scores(model: Model, linear: Values) -> Values:
    if model.thresholds and model.cutoff:  # 0.1 + 0.7 points must reach a cut-off of 0.8
        return np.where(np.isclose(linear, model.cutoff, rtol=_ROUNDING, atol=0), model.cutoff, linear)
    if model.standardisation:
        return (linear - model.standardisation.mean) / model.standardisation.sd
    return 1 / (1 + np.exp(-linear)) if model.link == "logit" else linear
