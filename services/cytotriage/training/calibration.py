"""Chooses a model's threshold and slide cut-off for a target sensitivity."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from cytotriage.common.arrays import Flags, Floats
from cytotriage.common.errors import Refusal, RefusedError
from cytotriage.detection.models.bundle import Bundle, seal_bundle
from cytotriage.detection.scoring import Scorer
from cytotriage.study.estimates import wilson
from cytotriage.training.bundles import unlocked
from cytotriage.training.outcomes import CohortRunner, SlideCohort
from cytotriage.training.patients import PatientKey, SeenPatients

MAX_CUT_OFF = 20  # a result lists at least this many of the best scores
_CUT_OFFS = range(1, 6)
_MIN_SLIDES = 3
_LOWEST, _HIGHEST = 0.01, 0.999
# Where the threshold lies, in logits, between the highest negative (0) and the weakest case that must be found (1).
# It is nearer the negative because a miss is the worse fault.
_MARGIN_SHARE = 0.25


@dataclass(frozen=True)
class OperatingPoint:
    threshold: float
    cut_off: int
    found: int
    cleared: int


def calibrated(
    bundle: Bundle, cohort: SlideCohort, runner: CohortRunner, sensitivity: float, cut_off: int | None, key: PatientKey
) -> tuple[Bundle, str]:
    """Returns the calibrated bundle and a summary. It omits slides with a quality fault, which are never negative."""
    seen = SeenPatients.by(bundle)
    familiar = sum(seen.includes(key, *slide.names) for slide in cohort.slides)
    best_scores, labels = [], []
    # The new threshold may lie among the scores that a first pass gives only roughly.
    for reading in runner.read(cohort.slides, Scorer(bundle, runner.device, first_pass=False)):
        if result := reading.result:
            seen.add(key, [reading.slide.patient, reading.slide.accession, result.slide_sha256])
            if not result.reasons:
                scores = [cell.score for cell in (*result.cells, *result.candidates)[:MAX_CUT_OFF]]
                best_scores.append(scores + [0.0] * (MAX_CUT_OFF - len(scores)))
                labels.append(reading.slide.is_case)
    cases, others = sum(labels), len(labels) - sum(labels)
    if min(cases, others) < _MIN_SLIDES:
        have = f"{cases} positive and {others} negative slides have no quality fault"
        raise RefusedError(Refusal.BAD_INPUT, f"Only {have}; calibration needs {_MIN_SLIDES} of each, and far more.")
    cut_offs = [cut_off] if cut_off else _CUT_OFFS
    choice = choose(np.array(best_scores), np.array(labels), sensitivity, cut_offs, bundle.card.threshold)
    calibrated_on = (
        f"{cohort.description}; {len(labels):,} had no quality fault. On those, for a target of {sensitivity:.0%}: "
        f"sensitivity {_share(choice.found, cases)}, specificity {_share(choice.cleared, others)}. "
        "The cut-offs were chosen on the same slides, which flatters both."
    ) + f" The model had seen the patients of {familiar:,} of the slides before." * bool(familiar)
    card = replace(
        unlocked(bundle.card), threshold=choice.threshold, positive_at_cells=choice.cut_off, calibrated_on=calibrated_on
    )
    unit = "tile" if card.scores_tiles else "cell"
    rule = f"A {unit} counts from a score of {choice.threshold}, and a slide is positive from {choice.cut_off}."
    contents = {name: content for name, content in bundle.contents.items() if not name.endswith(".md")} | seen.files
    return seal_bundle(card, contents, bundle.rescore_from), f"{rule}\nCalibrated on {calibrated_on}"


def choose(
    best_scores: Floats, is_case: Flags, sensitivity: float, cut_offs: Sequence[int], usual: float
) -> OperatingPoint:
    """Chooses the operating point. `best_scores` has a row for each slide, with its scores in falling order.

    A higher threshold or cut-off overlooks cells, and a few cases cannot show how many. So a stricter rule is chosen
    only if the milder rule's specificity lies below the stricter rule's 95% interval.
    """
    choices = []
    for cut_off in cut_offs:
        scores = best_scores[:, cut_off - 1]
        if most_specific := _strictest(scores, is_case, sensitivity, cut_off, usual):
            choices += [_outcome(scores, is_case, min(usual, most_specific.threshold), cut_off), most_specific]
    if not choices:
        fix = "Mine the missed slides and train again, or lower --sensitivity."
        cause = f"No threshold from {_LOWEST} finds {sensitivity:.0%} of the cases."
        raise RefusedError(Refusal.NOT_READY, f"{cause} {fix}")
    best, others = max(choice.cleared for choice in choices), int((~is_case).sum())
    return next(choice for choice in choices if choice.cleared >= others * (wilson(best / others, others).low or 0))


def _strictest(scores: Floats, is_case: Flags, target: float, cut_off: int, usual: float) -> OperatingPoint | None:
    """Returns the most specific point that reaches the sensitivity. `scores` has each slide's deciding score."""
    cases, others = np.sort(scores[is_case])[::-1], scores[~is_case]
    highest = min(float(cases[math.ceil(target * len(cases) - 1e-9) - 1]), _HIGHEST)
    if highest < _LOWEST:
        return None
    lowest = float(others[others < highest].max(initial=0))
    # Within these bounds specificity is the same, so the weakest case there is taken in too.
    highest = min(highest, float(cases[cases > max(lowest, _LOWEST)].min(initial=highest)))
    low, high = (math.log(score / (1 - score)) for score in (max(lowest, _LOWEST), highest))
    near_the_negatives = 1 / (1 + math.exp(-(low + _MARGIN_SHARE * (high - low))))
    threshold = usual if lowest < usual <= highest else near_the_negatives
    threshold = rounded if lowest < (rounded := round(threshold, 3)) <= highest else min(threshold, highest)
    return _outcome(scores, is_case, threshold, cut_off)


def _outcome(scores: Floats, is_case: Flags, threshold: float, cut_off: int) -> OperatingPoint:
    is_called = scores >= threshold
    return OperatingPoint(threshold, cut_off, int((is_called & is_case).sum()), int((~is_called & ~is_case).sum()))


def _share(count: int, total: int) -> str:
    interval = wilson(count / total, total)
    return f"{count:,} of {total:,} (95% interval {interval.low:.0%} to {interval.high:.0%})"
