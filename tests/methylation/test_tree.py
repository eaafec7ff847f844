import csv
import json
from unittest.mock import patch

import numpy as np
import pytest
from firthmodels import FirthLogisticRegression
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.utils.estimator_checks import check_estimator

from cytotriage.methylation.clustering import cluster_rows_by_spearman
from cytotriage.methylation.tree import cutting
from cytotriage.methylation.tree.estimator import LogisticTree
from cytotriage.methylation.tree.growing import grow
from cytotriage.methylation.tree.instability import tail_probability
from cytotriage.methylation.tree.node import TreeSettings
from cytotriage.methylation.tree.regression import DesignMatrix

SEEDS = st.integers(0, 2**32 - 1)


def r_answer(folder):
    header, *rows = csv.reader((folder / "input.csv").read_text().splitlines())
    values = np.array([row[1:] for row in rows], float)
    return header[1:], values, json.loads((folder / "expected.json").read_text())["expected"]


def delta_cts(rng, shape, tied=0.3):
    return np.where(rng.random(shape) < tied, 30, rng.normal(9, 2, shape).round(1))


def with_a_split(seed, samples=160):
    rng = np.random.default_rng(seed)
    values = delta_cts(rng, (samples, 3))
    log_odds = np.where(values[:, 2] <= 9.5, 4 - 0.3 * values[:, 0], -3 + 0.17 * values[:, 0])
    return values, rng.random(samples) < expit(log_odds)


def test_the_tree_is_that_of_party_mob(shared_data):
    names, table, expected = r_answer(shared_data / "r-answers/mob_party/a")
    markers = ["LHX8", "EPB41L3", "ANKRD18CP"]
    values = table[:, [names.index(name) for name in markers]]
    fitted = LogisticTree().fit(values, table[:, 0])
    root, split = expected["tree"], fitted.tree_.split
    assert (markers[split.splitter], split.at) == (root["split_variable"], root["split_point"])
    assert split.statistic == pytest.approx(root["suplm_statistic"]["ANKRD18CP"], rel=1e-5)
    for (_, node), r_node in zip(fitted.tree_.walk(), (root, root["left"], root["right"]), strict=True):
        assert node.samples == r_node["n"]
        assert node.coefficients == pytest.approx(list(r_node["coef"].values()), abs=1e-7)
    assert fitted.predict_proba(values)[:, 1] == pytest.approx(expected["prob"], abs=1e-7)


@pytest.mark.parametrize("case", "ab")
def test_the_clusters_are_those_of_hclust(shared_data, case):
    names, table, expected = r_answer(shared_data / "r-answers/hclust" / case)
    dendrogram = cluster_rows_by_spearman(table.T)
    assert dendrogram.merges[:, 2] == pytest.approx(expected["height"], abs=1e-12)
    found = {names[item]: number for number, items in enumerate(dendrogram.cut(0.5), 1) for item in items}
    assert found == expected["cluster"]


def test_one_marker_and_a_constant_one_can_be_clustered():
    assert cluster_rows_by_spearman([[1, 2, 3]]).cut(0.5) == [[0]]
    assert cluster_rows_by_spearman([[1, 2, 3], [30, 30, 30], [2, 4, 9]]).cut(0.5) == [[0, 2], [1]]


@pytest.mark.parametrize(("coefficients", "trim"), [(2, 0.1), (4, 0.3)])
def test_the_p_value_is_that_of_simulated_bridges(coefficients, trim):
    walks = np.random.default_rng(0).standard_normal((4000, coefficients, 1000), np.float32).cumsum(axis=2)
    times = np.arange(1, 1001, dtype=np.float32) / 1000
    inside = slice(round(1000 * trim), round(1000 * (1 - trim)))
    bridges = walks[:, :, inside] - times[inside] * walks[:, :, -1:]
    statistics = ((bridges**2).sum(axis=1) / (1000 * times * (1 - times))[inside]).max(axis=1)
    levels = np.quantile(statistics, [0.9, 0.95]).astype(float)
    assert tail_probability(levels, np.array(coefficients), np.array(trim)) == pytest.approx([0.1, 0.05], rel=0.2)


@pytest.mark.parametrize("tied", [0.3, 0.5, 0.7])
def test_tied_null_data_sorted_by_outcome_is_seldom_split(tied):
    rng, is_case = np.random.default_rng(1), np.arange(243) >= 166
    columns = np.arange(30).reshape(10, 3)
    tables = [delta_cts(rng, (243, 30), tied) for _ in range(40)]
    trees = [tree for each in tables for tree in grow(each, is_case, np.ones(243), columns, columns, TreeSettings())]
    assert np.mean([bool(tree.split) for tree in trees]) <= 0.05


def test_a_real_change_along_a_mostly_tied_splitter_is_found():
    rng = np.random.default_rng(2)
    values = np.column_stack([rng.normal(9, 2, 300), delta_cts(rng, 300, 0.7)])
    is_case = rng.random(300) < expit(np.where(values[:, 1] < 30, 1, -1) * (values[:, 0] - 9))
    split = LogisticTree([0], [0, 1]).fit(values, is_case).tree_.split
    assert split.splitter == 1 and split.at > 11


@settings(max_examples=15)
@given(SEEDS)
def test_the_order_of_the_rows_changes_nothing(seed):
    values, is_case = with_a_split(seed)
    trees = [
        LogisticTree().fit(values[order], is_case[order]).tree_
        for order in (np.argsort(is_case), np.random.default_rng(seed).permutation(len(values)))
    ]
    assert trees[0] == trees[1]


def deviance(values, is_case):
    inputs = np.column_stack([np.ones(len(values)), (values - 15) / 10]) * np.where(is_case, -1, 1)[:, None]
    cost = lambda b: (np.logaddexp(0, inputs @ b).sum(), inputs.T @ expit(inputs @ b))  # noqa: E731
    return 2 * minimize(cost, np.zeros(inputs.shape[1]), jac=True, method="BFGS", tol=1e-6).fun


@pytest.mark.parametrize("seed", range(3))
def test_the_cut_is_the_best_of_all_cuts(seed):
    values, is_case = with_a_split(seed)
    split = LogisticTree([0, 1], [2]).fit(values, is_case).tree_.split
    totals = {
        cut: sum(deviance(values[side, :2], is_case[side]) for side in (is_left, ~is_left))
        for cut in np.unique(values[:, 2])
        if 20 <= (is_left := values[:, 2] <= cut).sum() <= len(values) - 20
    }
    assert split.at == min(totals, key=totals.get)


@settings(max_examples=10)
@given(SEEDS, st.sampled_from([0, 0.3, 20]), st.sampled_from([0, 0.4]))
def test_a_large_nodes_shortlist_keeps_its_best_cut(seed, strength, tied):
    rng = np.random.default_rng(seed)
    values = np.where(rng.random((700, 2)) < tied, 30, rng.normal(9, 2, (700, 2)))
    is_case = rng.random(700) < expit(strength * (values[:, 0] - 9) * np.sign(values[:, 1] - 9))
    design, columns = DesignMatrix(values, is_case), np.array([[0, 2, 3]])
    node = design, np.ones((1, 700), bool), columns, np.zeros((1, 3)), values.T[1:], 20
    shortlisted = cutting.best_cuts(*node)
    with patch.object(cutting, "_MANY_CUTS", 700):
        bisected = cutting.best_cuts(*node)
    sides = np.array([side for cut in (shortlisted, bisected) for side in (values[:, 1] <= cut, values[:, 1] > cut)])
    deviances = design.maximise(sides, columns.repeat(4, axis=0), np.zeros((4, 3)), 1e-8)[1]
    assert deviances[:2].sum() == pytest.approx(deviances[2:].sum(), abs=1e-3)


def test_untied_null_data_is_seldom_split_where_no_splitter_is_a_predictor():
    rng, is_case, columns = np.random.default_rng(1), np.arange(243) >= 166, np.arange(30).reshape(10, 3)
    tables = rng.normal(9, 2, (20, 243, 60))
    trees = [tree for x in tables for tree in grow(x, is_case, np.ones(243), columns, columns + 30, TreeSettings())]
    assert np.mean([bool(tree.split) for tree in trees]) <= 0.08  # 5%, and two standard errors


def test_trees_grown_together_are_those_grown_alone():
    values, is_case = with_a_split(3, 300)
    subsets = np.random.default_rng(3).random((12, 300)) < 0.8
    for rows, tree in zip(subsets, grow(values, is_case, subsets, [0, 1], [1, 2], TreeSettings()), strict=True):
        alone = LogisticTree([0, 1], [1, 2]).fit(values[rows], is_case[rows]).tree_
        assert tree.split and tree.probabilities(values) == pytest.approx(alone.probabilities(values), abs=1e-6)


@pytest.mark.parametrize("overlap", [0, 6])
def test_a_separated_leaf_has_firths_coefficients(overlap):
    values = np.r_[np.linspace(4, 8, 15), np.linspace(10, 14, 15), [9] * overlap][:, None]
    is_case = np.r_[values[:30, 0] < 9, np.arange(overlap) % 2 == 0]
    tree = LogisticTree().fit(values, is_case).tree_
    firth = FirthLogisticRegression("numpy", max_iter=200, gtol=1e-6, xtol=1e-6).fit(values, is_case)
    assert tree.is_separated and tree.coefficients == pytest.approx([firth.intercept_, *firth.coef_], rel=1e-5)


def test_a_leaf_of_one_outcome_has_no_slopes_and_is_never_certain():
    rng = np.random.default_rng(4)
    values = np.column_stack([rng.normal(9, 2, 200), np.arange(200) >= 120])
    is_case = (values[:, 1] == 0) & (rng.random(200) < 0.6)
    leaf = LogisticTree([0], [1]).fit(values, is_case).tree_.split.right
    assert leaf.coefficients == pytest.approx([np.log(0.5 / 80.5), 0], abs=1e-5)


def test_a_constant_or_repeated_predictor_gets_no_weight():
    values, is_case = with_a_split(5)
    padded = np.column_stack([values[:, 0], np.full(len(values), 30.0), 2 * values[:, 0] + 1])
    plain = LogisticTree(alpha=0).fit(values[:, :1], is_case).tree_
    assert LogisticTree(alpha=0).fit(padded, is_case).tree_.coefficients == pytest.approx([*plain.coefficients, 0, 0])


@given(SEEDS, st.integers(4, 90), st.floats(0, 1), st.sampled_from([1, 5, 20]), st.sampled_from([0, 1, 50]))
def test_any_table_gives_finite_leaves_of_the_least_size(seed, samples, tied, min_leaf, strength):
    rng = np.random.default_rng(seed)
    values = delta_cts(rng, (samples, 4), tied)
    is_case = rng.random(samples) < expit(strength * (values[:, 0] - 9) * (values[:, 1] - 10))
    is_case[:2] = True, False
    with np.errstate(divide="raise", invalid="raise", over="raise"):
        leaves = LogisticTree(min_leaf=min_leaf, alpha=0.25).fit(values, is_case).tree_.leaves().values()
    assert sum(leaf.samples for leaf in leaves) == samples
    assert all(np.isfinite(leaf.coefficients).all() and leaf.samples >= min(min_leaf, samples) for leaf in leaves)


def test_it_is_a_scikit_learn_estimator():
    check_estimator(LogisticTree(), on_skip=None)
    with pytest.raises(ValueError, match="no column 'LHX8'"):
        LogisticTree(["LHX8"]).fit(*with_a_split(0))
