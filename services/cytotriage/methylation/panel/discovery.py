"""Runs the paper's panel search, and estimates its accuracy without selection bias by nested cross-validation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.stats import kruskal, mannwhitneyu

from cytotriage.common.arrays import Flags, Values
from cytotriage.common.errors import refusal
from cytotriage.methylation.fitting.checkpoints import Progress
from cytotriage.methylation.fitting.cross_validation import has_outcomes, stratified_folds
from cytotriage.methylation.model import Model
from cytotriage.methylation.panel.cohort import PanelCohort
from cytotriage.methylation.panel.search import (
    FOLDS,
    MIN_OF_EACH_OUTCOME,
    NESTED_RESAMPLES,
    Finalist,
    PanelPlan,
    PanelSearch,
    search,
)
from cytotriage.study.accuracy import Accuracy, accuracy
from cytotriage.study.roc import Roc, roc


@dataclass(frozen=True)
class MarkerResult:
    roc: Roc
    """The marker's ROC curve, in which a low ΔCt is positive."""
    kruskal_wallis_p: float | None
    """The test across all diagnoses. None for a marker that never varies."""
    mann_whitney_p: float | None
    """The test of cases against the other samples."""


@dataclass(frozen=True)
class PanelPerformance:
    roc: Roc
    accuracy: Accuracy


@dataclass(frozen=True)
class PanelDiscovery:
    cohort: PanelCohort
    plan: PanelPlan
    markers: dict[str, MarkerResult]
    search: PanelSearch
    probabilities: Values
    """Each sample's probability under the best panel."""
    training: PanelPerformance
    test: PanelPerformance
    """The figure that the paper reports. It is optimistic, since the panel was chosen on these samples."""
    nested: PanelPerformance
    """The performance when each sample is scored by the panel of a search that left it out."""
    fold_winners: Sequence[Finalist]

    def names(self, columns: Sequence[int]) -> list[str]:
        return [self.cohort.markers[column] for column in columns]

    @property
    def agreeing_folds(self) -> int:
        """The number of folds whose own search chose the same markers."""
        return sum({*each.candidate.panel} == {*self.search.best.candidate.panel} for each in self.fold_winners)

    @property
    def is_stable(self) -> bool:
        """Whether most folds chose this panel. If not, the nested figures mostly describe other panels."""
        return 2 * self.agreeing_folds > len(self.fold_winners)

    @property
    def stability(self) -> str:
        """A sentence on the folds' agreement, for the report and the model's provenance."""
        folds = f"{self.agreeing_folds} of {len(self.fold_winners)} folds chose these markers when they searched again"
        if self.is_stable:
            return f"{folds}."
        return f"The choice is unstable: {folds}, so the nested figures describe the search and not this panel."

    @cached_property
    def model(self) -> Model | None:
        """The best panel as a model. None unless it both met the criteria and proved robust."""
        if not self.search.best.is_selected:
            return None
        figures = {"auc": self.nested.roc.auc} | {
            name: getattr(self.nested.accuracy, name) for name in ("sensitivity", "specificity")
        }
        details = {f"nested_{name}": round(each.estimate or 0, 4) for name, each in figures.items()}
        validated_on = "No independent cohort. The search was cross-validated within the cohort that it used."
        validated_on += f" {self.stability}"
        details |= {"agreeing_folds": self.agreeing_folds, "seed": self.plan.seed}
        details |= {"specificity": self.plan.specificity} if self.plan.specificity else {}
        best = self.search.best.candidate
        name = self.plan.name or f"QMSP panel of {', '.join(self.names(best.panel))}"[:200].strip()
        return best.classifier.as_model(self.cohort, name, "discover panel", validated_on, details)


def discover_panel(
    cohort: PanelCohort, plan: PanelPlan, progress: Progress = lambda label, share: None
) -> PanelDiscovery:
    values, is_case = cohort.values, cohort.is_case
    if not has_outcomes(is_case, MIN_OF_EACH_OUTCOME):
        need = f"a search needs {MIN_OF_EACH_OUTCOME} samples with {cohort.endpoint} and as many without"
        raise refusal(cohort.source, " ".join([f"{need}, but it has {cohort.size}.", *cohort.notes]))
    found = search(values, is_case, cohort.diagnoses, plan, progress)
    classifier = found.best.candidate.classifier
    probabilities = classifier.tree.probabilities(values)
    training, test = (
        _performance(is_case[part], probabilities[part], classifier.cutoff) for part in (~found.is_test, found.is_test)
    )
    markers = {name: _marker_result(cohort, column) for name, column in zip(cohort.markers, values.T, strict=True)}
    return PanelDiscovery(cohort, plan, markers, found, probabilities, training, test, *_nested(cohort, plan, progress))


def _nested(cohort: PanelCohort, plan: PanelPlan, progress: Progress) -> tuple[PanelPerformance, list[Finalist]]:
    """Repeats the whole search without each fold. A fold whose search selects no panel uses its best finalist."""
    folds = stratified_folds(cohort.diagnoses, FOLDS, np.random.default_rng([plan.seed, FOLDS]))
    inner = replace(plan, resamples=min(plan.resamples, NESTED_RESAMPLES))
    probabilities, cutoffs, winners = np.empty(len(folds)), np.empty(len(folds)), []
    for fold in range(FOLDS):

        def in_fold(label: str, share: float, number: int = fold + 1) -> None:
            progress(f"fold {number} of {FOLDS}: {label}", share)

        train = folds != fold
        winners.append(
            search(cohort.values[train], cohort.is_case[train], cohort.diagnoses[train], inner, in_fold).best
        )
        classifier = winners[-1].candidate.classifier
        probabilities[~train], cutoffs[~train] = classifier.tree.probabilities(cohort.values[~train]), classifier.cutoff
    return _performance(cohort.is_case, probabilities, cutoffs), winners


def _performance(is_case: Flags, probabilities: Values, cutoffs: Values | float) -> PanelPerformance:
    return PanelPerformance(roc(is_case, probabilities), accuracy(is_case, probabilities >= cutoffs))


def _marker_result(cohort: PanelCohort, delta_cts: Values) -> MarkerResult:
    curve = roc(cohort.is_case, delta_cts, lower_is_positive=True)
    if not np.ptp(delta_cts):
        return MarkerResult(curve, None, None)
    across = kruskal(*(delta_cts[rows] for rows in cohort.by_diagnosis().values()))
    between = mannwhitneyu(delta_cts[cohort.is_case], delta_cts[~cohort.is_case])
    return MarkerResult(curve, float(across.pvalue), float(between.pvalue))
