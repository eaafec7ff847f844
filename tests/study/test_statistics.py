from dataclasses import astuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from cytotriage.study.accuracy import accuracy
from cytotriage.study.distributions import distribution
from cytotriage.study.estimates import Estimate, wilson, youden
from cytotriage.study.paired import PairedTests, compare
from cytotriage.study.roc import MAX_CURVE_POINTS, compare_auc, roc

SCORE = st.integers(0, 3)
PATIENTS = st.lists(st.tuples(st.booleans(), SCORE, SCORE, st.integers(1, 4)), max_size=25).map(
    lambda rows: np.array(rows, int).reshape(-1, 4).T
)


def estimates(measures):
    return {name: each for name, each in vars(measures).items() if isinstance(each, Estimate)}


@given(PATIENTS, st.sampled_from(["none", "weights", "prevalence"]))
def test_any_small_cohort_gives_ordered_intervals_or_nothing(patients, correction):
    outcome, first, second, weights = patients
    options = {"weights": {"weights": weights}, "prevalence": {"prevalence": 0.1}, "none": {}}[correction]
    for name, each in estimates(accuracy(outcome, first > 1, **options)).items():
        if each.complete:
            assert each.low <= each.estimate <= each.high < np.inf
            assert each.low < each.high
            assert name.endswith("per_case") or -(name == "youden") <= each.low <= each.high <= 1
    forwards = astuple(compare(outcome, first > 1, second > 1, **options))
    assert all(p is None or 0 <= p <= 1 for p in forwards)
    assert astuple(compare(outcome, second > 1, first > 1, **options)) == pytest.approx(forwards)


@pytest.mark.slow
@given(PATIENTS)
def test_a_weight_counts_as_so_many_patients_but_adds_no_certainty(patients):
    outcome, scores, other, weights = patients
    many_outcomes, many_scores = np.repeat([outcome, scores], weights, axis=1)
    weighted, repeated = accuracy(outcome, scores > 1, weights=weights), accuracy(many_outcomes, many_scores > 1)
    alike = accuracy(outcome, scores > 1, weights=np.full(len(outcome), 7.0))
    for name, plain in estimates(accuracy(outcome, scores > 1)).items():
        assert getattr(weighted, name).estimate == pytest.approx(getattr(repeated, name).estimate)
        assert getattr(alike, name) == plain
    area = roc(outcome, scores, weights=weights).auc.estimate
    assert area == pytest.approx(roc(many_outcomes, many_scores).auc.estimate)
    pair = outcome, scores > 1, other > 1
    assert compare(*pair, weights=np.full(len(outcome), 7.0)) == compare(*pair)


@pytest.mark.parametrize("seed", range(3))
def test_areas_with_heavy_ties_follow_delongs_definition(seed):
    random = np.random.default_rng(seed)
    outcome = random.random(80) < 0.3
    scores = random.poisson(0.5 + outcome, (2, 80))
    wins = (np.sign(scores[:, outcome, None] - scores[:, None, ~outcome]) + 1) / 2
    covariance = np.cov(wins.mean(axis=2)) / outcome.sum() + np.cov(wins.mean(axis=1)) / (~outcome).sum()
    areas, curves = wins.mean(axis=(1, 2)), [roc(outcome, each) for each in scores]
    ends = stats.norm.interval(0.95, areas[0], np.sqrt(covariance[0, 0]))
    assert astuple(curves[0].auc) == pytest.approx((areas[0], *ends))
    z = (areas[0] - areas[1]) / np.sqrt(np.array([1, -1]) @ covariance @ [1, -1])
    assert compare_auc(*curves).auc_p == pytest.approx(2 * stats.norm.sf(abs(z)))
    assert roc(outcome, -scores[0], lower_is_positive=True).auc == curves[0].auc


def test_a_long_curve_is_thinned_without_changing_its_shape():
    random = np.random.default_rng(0)
    outcome = random.random(20_000) < 0.2
    found = roc(outcome, np.maximum(0, random.normal(outcome)))
    assert len(found.curve) <= MAX_CURVE_POINTS
    sensitivities, specificities = zip(*((each.sensitivity, each.specificity) for each in found.curve), strict=True)
    assert np.trapezoid(sensitivities, specificities) == pytest.approx(found.auc.estimate, abs=1e-4)


def test_a_prevalence_gives_bayes_rule():
    outcome, positive = np.repeat([[1, 1, 0, 0], [1, 0, 1, 0]], [90, 10, 40, 60], axis=1)
    found = accuracy(outcome, positive, prevalence=0.05)
    assert found.ppv.estimate == pytest.approx(0.045 / (0.045 + 0.38))
    assert found.npv.estimate == pytest.approx(0.57 / (0.57 + 0.005))
    assert found.positivity.estimate == pytest.approx(0.425)
    assert found.tests_per_case.estimate == pytest.approx(1 / 0.045)
    assert found.tests_per_case.low == pytest.approx(1 / (0.05 * found.sensitivity.high))
    assert found.sensitivity == accuracy(outcome, positive).sensitivity


@pytest.mark.slow
@pytest.mark.parametrize("design", ["prevalence", "weights"])
def test_corrected_intervals_cover_the_truth_and_corrected_tests_keep_their_level(design):
    random, covered, rejected = np.random.default_rng(1), [], []
    for _ in range(600):
        outcome = np.arange(3000) < 150 if design == "prevalence" else random.random(3000) < 0.05
        first, second = random.random((2, 3000)) < np.where(outcome, 0.9, 0.4)
        chances = np.where(outcome, 1, 0.08 if design == "prevalence" else np.where(first, 0.15, 0.05))
        taken = random.random(3000) < chances
        options = {"prevalence": 0.05} if design == "prevalence" else {"weights": 1 / chances[taken]}
        found = accuracy(outcome[taken], first[taken], **options)
        truths = (found.ppv, 0.045 / 0.425), (found.npv, 0.57 / 0.575), (found.positivity, 0.425)
        covered.append([each.low <= truth <= each.high for each, truth in truths])
        rejected.append([p < 0.05 for p in astuple(compare(outcome[taken], first[taken], second[taken], **options))])
    assert np.mean(covered, axis=0) == pytest.approx(0.95, abs=0.03)
    assert np.mean(rejected, axis=0) == pytest.approx(0.05, abs=0.03)


def test_without_false_positives_a_rare_disease_still_leaves_the_ppv_in_doubt():
    found = accuracy([1] * 100 + [0] * 100, [1] * 100 + [0] * 100, prevalence=0.05)
    assert found.ppv.low == pytest.approx(0.05 / (0.05 + 0.95 * (1 - found.specificity.low)), abs=0.02)


def test_youdens_interval_is_newcombes():
    """His example (Stat Med 1998): 56/70 less 48/80."""
    found = youden(wilson(56 / 70, 70), wilson(32 / 80, 80))
    assert astuple(found) == pytest.approx((0.2, 0.0524, 0.3339), abs=5e-5)


def test_no_cases_leaves_what_needs_them_not_estimable():
    found = accuracy([0, 0, 0], [1, 0, 0])
    assert found.sensitivity == found.youden == found.colposcopies_per_case == found.tests_per_case == Estimate()
    assert (found.ppv.estimate, found.npv.estimate) == (0, 1)
    assert accuracy([0, 0, 0], [1, 0, 0], prevalence=0.1).ppv == roc([0, 0], [1, 2]).auc == Estimate()
    assert compare([0, 0, 0], [1, 0, 0], [1, 1, 0]) == PairedTests(1, None, 1, None, None)


def test_no_discordant_pairs_give_a_p_of_one():
    assert compare([1, 1, 0, 0], [1, 0, 1, 0], [1, 0, 1, 0]) == PairedTests(1, 1, 1, 1, 1)
    assert compare([1, 0], [0, 0], [0, 0]).ppv_p is None


def test_an_area_without_variance_has_no_interval():
    outcome = [1, 1, 0, 0, 0]
    tied, perfect = roc(outcome, [5] * 5), roc(outcome, [2, 2, 1, 1, 0])
    assert (tied.auc, tied.best, perfect.auc) == (Estimate(0.5), None, Estimate(1.0))
    assert (compare_auc(tied, tied).auc_p, compare_auc(tied, perfect).auc_p) == (1, None)
    assert roc([1, 0, 0], [1, 2, 0]).auc == Estimate(0.5)


def test_missing_values_never_pass_for_results():
    for call in (
        lambda: accuracy([1, 0], [np.nan, 0]),
        lambda: accuracy([1, 0], [1]),
        lambda: accuracy([1, 0], [1, 0], weights=[1, np.nan]),
        lambda: roc([1, 0], [np.nan, 0]),
    ):
        with pytest.raises(ValueError):
            call()


def test_anova_leaves_out_empty_groups_and_needs_some_spread():
    groups = {"a": np.array([0.0, 0, 1, 2, 50]), "b": np.array([3.0, 9, 40]), "c": np.array([100.0])}
    found = distribution(groups | {"empty": np.array([])})
    assert (found.anova_f, found.anova_p) == pytest.approx(tuple(stats.f_oneway(*groups.values())))
    assert astuple(found.categories[0]) == ("a", 5, 10.6, 0, 0, 1, 2, 50, 0, 2)
    assert distribution({"a": np.full(3, 0.1), "b": np.full(2, 0.1)}).anova_p is None
