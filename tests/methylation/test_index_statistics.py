import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import false_discovery_control, fisher_exact, rankdata

from cytotriage.methylation.fitting.checkpoints import ResumableJob
from cytotriage.methylation.fitting.cross_validation import cross_validate, stratified_folds
from cytotriage.methylation.fitting.logistic import logistic_each
from cytotriage.methylation.index import enrichment, ranking
from cytotriage.methylation.index.fitted import tune
from cytotriage.methylation.index.ranking import rank_cpgs
from cytotriage.methylation.index.training import Training, hold_out, impute_usable_cpgs

both_cases = pytest.mark.parametrize("case", "ab")


def r_answer(shared_data, method, case):
    folder = shared_data / "r-answers" / method / case
    betas = np.genfromtxt(folder / "input.csv", delimiter=",", skip_header=1)[:, 1:].T
    samples = np.genfromtxt(folder / "samples.csv", delimiter=",", skip_header=1)
    training = Training(betas, samples[:, 1] == 1, samples[:, 2], samples[:, 5], samples[:, 3:6])
    return training, json.loads((folder / "expected.json").read_text())["expected"]


def noise(samples, cpgs, seed=0):
    rng = np.random.default_rng(seed)
    betas = rng.random((samples, cpgs), np.float32)
    return Training(betas, np.arange(samples) % 2 == 1, rng.uniform(20, 70, samples), rng.random(samples))


@both_cases
def test_the_rankings_agree_with_r(shared_data, case):
    training, expected = r_answer(shared_data, "cpg_ranking", case)
    found = rank_cpgs(training, np.ones(len(training.betas), bool)).statistics
    np.testing.assert_allclose(found["log_odds"], expected["logit_coef"], rtol=1e-5, atol=1e-5)
    np.testing.assert_allclose(np.log(found["p"]), np.log(expected["logit_wald_p"]), rtol=1e-3, atol=1e-5)
    for name in "welch_p", "bartlett_p", "delta_beta":
        np.testing.assert_allclose(found[name], expected[name], rtol=1e-8)
    errors = logistic_each(training.betas, training.is_case, np.column_stack([training.ages, training.immune])).errors
    np.testing.assert_allclose(errors, expected["logit_se"], rtol=1e-3)


@both_cases
def test_cell_dmc_agrees_with_r(shared_data, case):
    training, expected = r_answer(shared_data, "celldmc", case)
    covariates = training.ages[:, None][:, : int(case == "b")]
    found = ranking.cell_dmc(training.betas, training.is_case, training.fractions, covariates)
    for row, cell_type in enumerate(["Epi", "Fib", "IC"]):
        wanted = expected["coe"][cell_type]
        np.testing.assert_allclose(found.estimates[row].clip(-1, 1), wanted["Estimate"], rtol=1e-8)
        np.testing.assert_allclose(found.errors[row], wanted["SE"], rtol=1e-8)
        np.testing.assert_allclose(found.p[row], wanted["p"], rtol=1e-8)
        calls = np.sign(found.estimates[row]) * (false_discovery_control(found.p[row]) < 0.05)
        assert calls.tolist() == [each[row + 1] for each in expected["dmct"]]


def test_the_nonlinear_order_is_the_geometric_mean_of_five_ranks(shared_data):
    training, expected = r_answer(shared_data, "cpg_ranking", "a")
    found = rank_cpgs(training, np.ones(len(training.betas), bool))
    keys = [expected[name] for name in ("logit_wald_p", "welch_p", "bartlett_p")]
    ranks = rankdata([*keys, -np.abs(expected["delta_beta"]), found.statistics["celldmc_p"]], axis=1)
    assert (np.diff(ranks.prod(axis=0)[found.order]) >= 0).all()


def test_a_cell_type_that_no_sample_has_changes_nothing():
    training = noise(30, 5)
    fractions = np.column_stack([1 - training.immune, training.immune, np.zeros(30)])
    three, two = (
        ranking.cell_dmc(training.betas, training.is_case, each, training.ages)
        for each in (fractions, fractions[:, :2])
    )
    np.testing.assert_allclose(three.p[:2], two.p)
    assert np.isnan(three.p[2]).all()


def test_a_cpg_that_separates_the_outcomes_ranks_first():
    training = noise(60, 50)
    training.betas[:, 7] = training.is_case + training.betas[:, 7] / 10
    assert rank_cpgs(training, np.ones(60, bool)).order[0] == 7


@pytest.mark.slow
def test_ranking_before_the_folds_leaks_and_ranking_inside_them_does_not():
    aucs = np.empty((4, 2))
    for seed in range(4):
        training = noise(80, 1500, seed)
        folds = stratified_folds(training.is_case, 4, np.random.default_rng(seed))
        aucs[seed] = [
            tune(training, [40], [0.3], folds, rank_once, ResumableJob()).chosen.auc for rank_once in (False, True)
        ]
    assert abs(aucs[:, 0].mean() - 0.5) < 0.1
    assert aucs[:, 1].min() > 0.9


def test_tuning_on_all_cpgs_is_plain_cross_validation():
    training = noise(60, 30)
    training.betas[:, :3] += 0.3 * training.is_case[:, None]
    folds = stratified_folds(training.is_case, 3, np.random.default_rng(0))
    found = tune(training, [30, 1000], [0.5], folds, False, ResumableJob())
    plain = cross_validate(training.betas, training.is_case, 0.5, folds, "auc")
    assert [each.auc for each in found.candidates] == pytest.approx([plain.curve.means.max()])
    logits = found.fit.logits(training.terms(found.ranking.order))
    np.testing.assert_allclose(logits, plain.best_fit.logits(training.betas), atol=1e-4)


def test_each_beta_is_followed_by_its_product_with_the_immune_fraction():
    training = replace(noise(6, 4), fractions=np.ones((6, 2)))
    first, second = training.betas[:, 3], training.betas[:, 1]
    expected = np.transpose([first, first * training.immune, second, second * training.immune])
    np.testing.assert_allclose(training.terms(np.array([3, 1])), expected, rtol=1e-6)


@given(st.integers(0, 10**6), st.integers(10, 300), st.floats(0.1, 0.9))
def test_the_validation_set_takes_its_share_of_every_stratum(seed, count, share):
    rng = np.random.default_rng(seed)
    is_case, ages, immune = rng.random(count) < 0.4, rng.uniform(20, 75, count), rng.random(count)
    is_held = hold_out(is_case, ages, immune, share, rng)
    for strata in 0 * is_case, 1 * is_case, 4 * is_case + 2 * (ages >= 50) + (immune >= 0.5):
        assert np.abs(np.bincount(strata, is_held) - share * np.bincount(strata)).max() <= 1


def test_a_gap_takes_the_training_mean_and_a_poor_cpg_is_dropped():
    betas = np.tile(np.linspace(0.1, 0.9, 21)[:, None], 4)
    betas[0, 0] = betas[:3, 1] = np.nan
    betas[:20, 2] = 0.5
    filled, columns = impute_usable_cpgs(betas, np.arange(20))
    assert columns.tolist() == [0, 3]
    assert filled[0, 0] == pytest.approx(betas[1:20, 0].mean())


def test_enrichment_of_cpgs_is_fishers_test():
    chosen = {"Pool": np.isin(np.arange(100), [*range(8), 50, 51])}
    (found,) = enrichment.among_cpgs("cpg_set", {"first": range(20)}, chosen)
    assert (found.size, found.observed, found.expected) == (20, 8, 2)
    assert found.p == pytest.approx(fisher_exact([[8, 12], [2, 78]], "greater").pvalue)
    rich, poor = enrichment.among_cpgs("island", {"first": range(20), "rest": range(20, 100)}, chosen)
    assert rich.p == pytest.approx(poor.p) == pytest.approx(2 * found.p)


def test_genes_are_not_enriched_for_having_many_probes():
    sizes = [40] * 200 + [2] * 800
    genes = enrichment.grouped([f"G{gene}"] for gene, size in enumerate(sizes) for _ in range(size))
    is_chosen = np.random.default_rng(0).random(sum(sizes)) < 0.03
    is_chosen[[genes[f"G{gene}"][0] for gene in range(900, 915)]] = True
    sets = {"long": [f"G{gene}" for gene in range(60)], "planted": [f"G{gene}" for gene in range(900, 930)]}
    long, planted = enrichment.among_genes(sets, genes, {"Pool": is_chosen})
    assert long.observed > 30 and long.p > 0.05
    assert planted.p < 1e-6
