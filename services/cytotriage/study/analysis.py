"""Runs an accuracy study on a table of patients."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np

from cytotriage.common.arrays import Flags, Values
from cytotriage.study.accuracy import accuracy
from cytotriage.study.cohort import StudyCohort, read_cohort
from cytotriage.study.columns import NOT_STATED
from cytotriage.study.distributions import Distribution, distribution
from cytotriage.study.markers import Marker
from cytotriage.study.notes import Note
from cytotriage.study.paired import PairedTests, compare
from cytotriage.study.plan import StudyPlan
from cytotriage.study.result import Comparison, Population, Strategy, Study
from cytotriage.study.roc import Roc, compare_auc, roc
from cytotriage.tables.frames import TableSource


def study_accuracy(table: TableSource, outcome: str, tests: Sequence[str] = (), **options: Any) -> Study:
    """Measures tests against an outcome. `options` are the other fields of `StudyPlan`.

    Raises RefusedError if the table or the options cannot be used.
    """
    plan = StudyPlan(outcome, tests, **options)
    cohort = read_cohort(table, plan)
    patients = _Patients(cohort.is_case, cohort.weights, plan.prevalence)
    overall = _population("All patients", patients, cohort.markers, plan.labels)
    return Study(
        plan=plan,
        source=cohort.source,
        rows_read=cohort.rows_read,
        endpoint=cohort.endpoint,
        overall=overall,
        subgroups=list(_subgroups(cohort, plan)),
        distributions=_distributions(cohort),
        notes=[*cohort.notes, *_direction_notes(overall, plan)],
        models=cohort.joined.models,
        joins=cohort.joined.joins,
        flow=cohort.flow,
        merged=cohort.merged,
    )


def _direction_notes(population: Population, plan: StudyPlan) -> Iterator[Note]:
    for name in plan.tests:
        strategy = population.tests[name]
        if strategy.kind == "numeric" and strategy.roc and (strategy.roc.auc.high or 1) < 0.5:
            advice = "leave it out of" if name in plan.lower_is_positive else "name it with"
            message = f"{name!r} does worse than chance. If its scale runs the other way, {advice} --lower-is-positive."
            yield Note("worse_than_chance", message)


@dataclass(frozen=True)
class _Patients:
    is_case: Flags
    weights: Values | None
    prevalence: float | None

    def of(self, rows: Flags) -> "_Patients":
        return _Patients(self.is_case[rows], None if self.weights is None else self.weights[rows], self.prevalence)

    def roc(self, marker: Marker) -> Roc:
        return roc(self.is_case, marker.values, weights=self.weights, lower_is_positive=marker.lower_is_positive)


def _population(name: str, patients: _Patients, markers: Sequence[Marker], labels: Mapping[str, str]) -> Population:
    known = {marker.name: ~np.isnan(marker.values) for marker in markers}
    strategies, curves = {}, {}
    for whole in markers:
        tested, marker = patients.of(known[whole.name]), whole.of(known[whole.name])
        curve = None
        if marker.has_area:
            curves[marker.name] = tested.roc(marker)
            curve = replace(curves[marker.name], influences=None)
        sizes = len(tested.is_case), int(tested.is_case.sum())
        for key, positive, rule in _strategies(marker):
            correction: dict[str, Any] = {"weights": tested.weights, "prevalence": tested.prevalence}
            measures = None if positive is None else accuracy(tested.is_case, positive, **correction)
            label = labels.get(marker.name) or marker.name
            strategies[key] = Strategy(
                marker.name, marker.kind, rule, *sizes, measures, curve, label, marker.definition
            )
    comparisons = []
    for pair in combinations(markers, 2):
        both = known[pair[0].name] & known[pair[1].name]
        tested, first, second = patients.of(both), pair[0].of(both), pair[1].of(both)
        areas = None
        if first.has_area and second.has_area:
            areas = compare_auc(
                *(
                    curves[each.name] if both.sum() == known[each.name].sum() else tested.roc(each)
                    for each in (first, second)
                )
            )
        for keys, paired in _paired_tests(tested, first, second):
            is_main = keys == (first.name, second.name)
            comparisons.append(Comparison(keys, len(tested.is_case), paired, areas if is_main else None))
    return Population(name, len(patients.is_case), int(patients.is_case.sum()), strategies, comparisons)


def _strategies(marker: Marker) -> list[tuple[str, Flags | None, str]]:
    """Returns the name, the positive patients and the rule for each of a test's cut-offs."""
    rules = [(marker.is_positive(cutoff), marker.rule(cutoff)) for cutoff in marker.cutoffs]
    named = [(marker.name + (rule if index else ""), positive, rule) for index, (positive, rule) in enumerate(rules)]
    return [*named] or [(marker.name, None, "")]


def _paired_tests(patients: _Patients, first: Marker, second: Marker) -> Iterator[tuple[tuple[str, str], PairedTests]]:
    others = _strategies(second)
    for name, one, _ in _strategies(first):
        for other_name, other, _ in others:
            paired = PairedTests()
            if one is not None and other is not None:
                paired = compare(patients.is_case, one, other, weights=patients.weights, prevalence=patients.prevalence)
            yield (name, other_name), paired


def _subgroups(cohort: StudyCohort, plan: StudyPlan) -> Iterator[Population]:
    prevalence = plan.prevalence
    everyone = _Patients(cohort.is_case, cohort.weights, prevalence)
    if prevalence and 0 < (sampled := cohort.is_case.sum() / max(len(cohort.is_case), 1)) < 1:
        # The given prevalence is the whole population's. Turn it into weights, so that each subgroup gets its own.
        weights = np.where(cohort.is_case, prevalence / sampled, (1 - prevalence) / (1 - sampled))
        everyone = _Patients(cohort.is_case, weights, None)
    for categories in cohort.subgroups:
        labels = dict(enumerate(categories.labels)) | ({-1: NOT_STATED} if categories.name else {})
        for code, label in labels.items():
            rows = categories.codes == code
            if rows.any() or not categories.name:
                name = f"{categories.name}: {label}" if categories.name else label
                yield _population(name, everyone.of(rows), [marker.of(rows) for marker in cohort.markers], plan.labels)


def _distributions(cohort: StudyCohort) -> dict[tuple[str, str], Distribution]:
    found = {}
    for marker in (marker for marker in cohort.markers if marker.kind == "numeric"):
        known = ~np.isnan(marker.values)
        for by in cohort.count_categories:
            groups = {label: marker.values[known & (by.codes == code)] for code, label in enumerate(by.labels)}
            found[marker.name, by.name] = distribution(groups)
    return found
