import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from benchmarks.response import discover_in_noise, noise_aucs, real_transfers
from cytotriage.methylation.measurements import Measurements
from cytotriage.methylation.response.classifier import ResponseClassifier
from cytotriage.methylation.response.clinical import compare_survival
from cytotriage.methylation.response.confirmation import check_probe, confirmed, probes_by_bin
from cytotriage.methylation.response.counts import BinCounts
from cytotriage.methylation.response.exact_test import doubled_tail, exact_test, tmm_factors
from cytotriage.methylation.response.models import build_models
from cytotriage.methylation.response.performance import bootstrapped, plus_632
from cytotriage.methylation.response.refit import rank_sum_p
from cytotriage.methylation.response.regions import ArmComparison, Filters, top_list
from cytotriage.methylation.response.transfer import Unit, quality_control, transfer
from cytotriage.study.estimates import Estimate


@pytest.mark.parametrize(("case", "significant"), [("a", 81), ("b", 43)])
def test_tmm_and_the_exact_test_agree_with_edger(shared_data, case, significant):
    folder = shared_data / "r-answers/edger" / case
    counts = np.genfromtxt(folder / "input.csv", delimiter=",", skip_header=1)[:, 1:].astype(np.int32)
    group = np.genfromtxt(folder / "samples.csv", delimiter=",", skip_header=1)[:, 1]
    expected = json.loads((folder / "expected.json").read_text())["expected"]
    exact, depths = expected["exact"], counts.sum(axis=0, dtype=float)
    factors = tmm_factors(counts, depths)
    arguments = counts, depths * factors, np.flatnonzero(group == 0), np.flatnonzero(group == 1)
    found = exact_test(*arguments)

    assert factors == pytest.approx(expected["norm_factors"], abs=1e-12)
    assert found.common_dispersion == pytest.approx(exact["common"], rel=1e-3)
    assert found.prior_df == pytest.approx(exact["prior_df"], rel=5e-3)
    assert (np.quantile(abs(found.dispersions / exact["tagwise"] - 1), [0.5, 1]) < [0.01, 0.05]).all()
    assert found.log2_fold_changes == pytest.approx(exact["logFC"], abs=2e-3)
    assert found.log2_cpm == pytest.approx(exact["logCPM"], abs=1e-4)
    assert (np.quantile(abs(np.log10(found.p_values / exact["PValue"])), [0.5, 0.99, 1]) < [1e-3, 0.05, 0.25]).all()
    hits = np.array(exact["FDR"]) < 0.05
    assert hits.sum() == significant
    assert ((found.q_values < 0.05) == hits).all()
    assert ((exact_test(*arguments, only_promising=True).q_values < 0.05) == hits).all()


@given(st.integers(0, 600), st.integers(2, 20), st.integers(0, 600), st.integers(2, 20), st.floats(1e-3, 20))
def test_the_tail_is_the_beta_binomials_whichever_group_comes_first(first, first_n, second, second_n, dispersion):
    (low, low_n), (_, high_n) = sorted([(first, first_n), (second, second_n)], key=lambda each: each[0] / each[1])
    tail = stats.betabinom.pmf(range(low + 1), first + second, low_n / dispersion, high_n / dispersion).sum()
    expected = 1 if first * second_n == second * first_n else min(1, 2 * tail)
    totals, dispersions = np.array([[first], [second]], float), np.array([dispersion])
    assert doubled_tail(totals[0], first_n, totals[1], second_n, dispersions) == pytest.approx(expected, 1e-6, 1e-290)
    assert doubled_tail(totals[1], second_n, totals[0], first_n, dispersions) == pytest.approx(expected, 1e-6, 1e-290)


def test_sparse_counts_and_a_wild_one_give_no_false_region():
    counts = np.random.default_rng(0).negative_binomial(2, 0.85, (1500, 12)).astype(np.int32)
    counts[0], counts[1] = 0, 2_000_000_000
    depths = counts.sum(axis=0, dtype=float)
    found = exact_test(counts, depths * tmm_factors(counts, depths), np.arange(6), np.arange(6, 12))
    assert np.isfinite([found.p_values, found.log2_fold_changes]).all()
    assert found.q_values[2:].min() > 0.05
    assert found.p_values[0] == 1


def bin_counts(chromosomes, counts):
    names, starts = sorted(set(chromosomes)), 500 * np.arange(len(counts), dtype=np.int32)
    codes = np.array([names.index(each) for each in chromosomes], np.int32)
    return BinCounts(list("abcdefgh"), np.ones(8), len(counts), names, codes, starts, starts + 500, np.array(counts))


def test_each_filter_of_the_top_list():
    steady, one_outlier = [10] * 4 + [40] * 4, [10] * 7 + [400]
    rows = [
        ("1", steady, 2, 1e-9, "top"),
        ("3", steady, 2, 1e-8, "chromosome"),
        ("1", steady, 1.3, 1e-7, "effect_size"),
        ("1", one_outlier, 3, 1e-6, "consistency"),
        ("1", steady, 2, 1e-5, "control_arm"),
        ("1", steady, 2, 0.2, None),  # significant in the control arm, beside the one above
        ("2", steady[::-1], -2, 1e-4, "top"),  # beside it by position, but on another chromosome
        ("1", steady, 2, 1e-3, "rank"),
    ]
    chromosomes, counts, changes, p_values, fates = zip(*rows, strict=True)
    treated = ArmComparison(np.array(changes), np.array(p_values), np.array(p_values))
    control = ArmComparison(treated.log2_fold_changes, *[np.where(np.arange(8) == 5, 0.01, 1)] * 2)
    groups = np.arange(4), np.arange(4, 8)
    top = top_list(bin_counts(chromosomes, counts), np.ones(8), groups, treated, control, Filters(top=2))
    assert top.fates == list(filter(None, fates))
    assert top.bins.tolist() == [0, 6]


def test_a_probe_belongs_to_the_bin_that_holds_its_cytosine():
    places = {"last": ("1", 500), "first": ("1", 501), "elsewhere": ("2", 501)}
    assert probes_by_bin(bin_counts("11", [[1] * 8] * 2), np.arange(2), places) == {0: ["last"], 1: ["first"]}


def test_confirmation_needs_direction_correlation_significance_and_values():
    reads, responded = np.arange(10.0), np.arange(10) >= 5
    rising = 0.1 + reads / 20
    probes = {
        "good": (rising, responded, 1),
        "against the region": (rising, responded, -1),
        "not significant": (rising, np.arange(10) % 2 == 1, 1),
        "weaker than the median": (rising[[4, 3, 2, 1, 0, 9, 8, 7, 6, 5]], responded, 1),
        "too often missing": (np.where(reads % 4 == 0, np.nan, rising), responded, 1),
    }
    checks = [check_probe(name, 0, reads, *each) for name, each in probes.items()]
    assert [each.probe for each in confirmed(checks, None) if each.is_confirmed] == ["good"]
    assert [each.probe for each in confirmed(checks, 0.3) if each.is_confirmed] == ["good", "weaker than the median"]


def test_massarray_qc_drops_samples_before_units():
    values = np.full((6, 5), 0.5)
    values[:, 4] = values[0, :3] = values[1, :2] = values[2, 1] = np.nan
    kept = quality_control(Measurements(list("abcdef"), list("VWXYZ"), values, "beta"))
    assert (kept.dropped_samples, kept.dropped_units) == (["a"], ["W", "Z"])
    assert kept.ratios.values.shape == (5, 3)


def test_a_unit_takes_the_weights_of_its_probes_and_a_lost_probe_stays_at_its_mean():
    classifier = ResponseClassifier(0.5, ["cg1", "cg2", "cg3"], np.array([1.0, 3.0, -2.0]), np.array([1.0, -1.0, 2.0]))
    places = {"cg1": ("1", 100), "cg2": ("1", 104), "cg3": ("2", 100)}
    units = [Unit("wide", span=("1", 1, 400)), Unit("CpG_1.2", span=("1", 100, 104)), Unit("failed", ["cg3"])]
    shares = np.array([[0.2], [0.5], [0.9]])
    betas = Measurements(list("abc"), ["cg1", "cg2"], shares.repeat(2, axis=1), "beta")
    ratios = Measurements(list("CBA"), ["wide", "cpg_1.2"], np.hstack([shares, shares[::-1]]), "beta")
    moved = transfer(classifier, units, places, ratios, betas)
    assert moved.units == {"cg1": "cpg_1.2", "cg2": "cpg_1.2", "cg3": None}
    assert moved.weight_share == pytest.approx(4 / 6)
    assert moved.classifier.logits(ratios)[::-1] == pytest.approx(classifier.logits(betas))
    assert (moved.logit_agreement.pairs, moved.logit_agreement.mean_difference) == (3, pytest.approx(0))


def test_real_infinium_classifiers_move_to_the_same_samples_epityper(shared_data):
    transfers = real_transfers(shared_data)
    assert [each.logit_agreement.pairs for each in transfers.values()] == [168, 12]
    for moved in transfers.values():
        assert len(moved.probe_agreement) >= 5
        assert np.median([each.correlation for each in moved.probe_agreement.values()]) > 0.8
        assert moved.logit_agreement.correlation > 0.9


@given(st.integers(0, 1000))
def test_mann_whitney_is_scipys_with_ties_and_gaps(seed):
    rng = np.random.default_rng(seed)
    values, responded = rng.random((20, 2)).round(1), np.arange(20) < 8
    values[rng.choice(20, 3), 0] = np.nan
    expected = stats.mannwhitneyu(values[responded], values[~responded], method="asymptotic", nan_policy="omit")
    assert rank_sum_p(values, responded) == pytest.approx(expected.pvalue)


def test_632_plus_by_worked_examples():
    assert plus_632(0, 0.5, 0.5) == pytest.approx(0.5)  # the nearest-neighbour rule on noise, where .632 gives 0.316
    assert plus_632(0.2, 0.1, 0.5) == pytest.approx(0.368 * 0.2 + 0.632 * 0.1)
    assert plus_632(0.1, 0.3, 0.5) == pytest.approx(0.1 + 0.2 * 0.632 / (1 - 0.368 * 0.5))
    responded, gap = np.array([True, True, False, False]), np.nan
    left_out = [np.array([1, gap, -1, gap]), np.array([-1, gap, gap, 1]), np.array([1, 1, -1, gap])]
    corrected, out_of_bag = bootstrapped(responded, np.array([1.0, 1, -1, -1]), left_out)
    assert (out_of_bag.error, out_of_bag.auc.estimate) == pytest.approx(((1 / 3 + 1) / 4, 2 / 3))
    assert corrected.error == pytest.approx(plus_632(0, 1 / 3, 0.5))


@pytest.mark.slow
def test_on_pure_noise_only_the_apparent_aucs_are_high():
    """A step left outside the resampling would lift a corrected mean to near its apparent one."""
    aucs = noise_aucs(found := [discover_in_noise(seed, 100, 10) for seed in range(4)])
    fitted = [model for each in found for model in build_models(each).values()]
    assert len(fitted) > 8 and all(model.cutoff is None for model in fitted)
    assert all("not shown to be better than chance" in model.provenance.validated_on for model in fitted)
    assert found[0].performance["array"]["cross_validated"].chance_auc == pytest.approx(0.770, abs=1e-3)
    means = {key: np.mean(values) for key, values in aucs.items()}
    assert means.pop(("array", "apparent")) > 0.85
    assert means.pop(("massarray", "apparent")) > 0.75
    assert means == pytest.approx(dict.fromkeys(means, 0.5), abs=0.12)


def test_survival_agrees_with_r():
    """From coxph, survdiff and survfit of R's survival 3.5.3."""
    times = np.array([2, 2, 3, 5, 5, 5, 8, 9, 12, 12, 15, 20, 1, 5, 5, 9, 12, 14, 18, 18, 22, 25, 30, 30.0])
    happened = np.array(list("111101101110101110110100")) == "1"
    found = compare_survival(times, happened, np.arange(24) >= 12)
    assert found.hazard_ratio.complete == pytest.approx((0.36353515393, 0.124315804837, 1.06308130585), abs=1e-8)
    assert found.log_rank_p == pytest.approx(0.0558705941516, abs=1e-8)
    assert [curve.median for curve in found.curves] == [8, 18]
    at_5_and_12 = np.concatenate([curve.surviving[np.isin(curve.times, [5, 12])] for curve in found.curves])
    assert at_5_and_12 == pytest.approx([0.583333333333, 0.243055555556, 0.833333333333, 0.648148148148])
    halves = compare_survival(np.tile([1.0, 2, 3, 4], 2), np.arange(8) < 6, np.arange(8) >= 4)
    assert [curve.median for curve in halves.curves] == [2.5, 2]


@pytest.mark.parametrize("events", [0, 3])
def test_survival_without_events_in_a_group_has_no_hazard_ratio(events):
    found = compare_survival(np.arange(1.0, 7), np.arange(6) < events, np.arange(6) >= 3)
    assert (found.hazard_ratio, found.curves[1].median, found.log_rank_p is None) == (Estimate(), None, not events)
