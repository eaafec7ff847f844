import json

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy.special import expit

from cytotriage.common.errors import RefusedError
from cytotriage.methylation.fitting.checkpoints import ResumableJob
from cytotriage.methylation.fitting.cross_validation import cross_validate, stratified_folds
from cytotriage.methylation.fitting.elastic_net import fit_path
from cytotriage.methylation.fitting.firth import Effect, firth
from cytotriage.methylation.fitting.logistic import logistic_each, null_share, q_values

both_cases = pytest.mark.parametrize("case", "ab")


def r_answer(shared_data, method, case):
    folder = shared_data / "r-answers" / method / case
    table = np.genfromtxt(folder / "input.csv", delimiter=",", skip_header=1)
    return table, json.loads((folder / "expected.json").read_text())["expected"]


@both_cases
def test_q_values_agree_with_r(shared_data, case):
    p, expected = r_answer(shared_data, "qvalue", case)
    assert null_share(p) == pytest.approx(expected["pi0"], rel=1e-4)
    np.testing.assert_allclose(q_values(p), expected["qvalues"], rtol=1e-4)


def test_q_values_without_large_p_values_are_benjamini_hochberg():
    np.testing.assert_allclose(q_values(np.array([0.01, np.nan, 0.5])), [0.02, np.nan, 0.5])


@pytest.mark.parametrize(("case", "alpha", "measure"), [("a", 0.3, "auc"), ("b", 1, "deviance")])
def test_cross_validation_agrees_with_cv_glmnet(shared_data, case, alpha, measure):
    table, answers = r_answer(shared_data, "cv_glmnet", case)
    expected, x = answers["tight"], table[:, 2:]
    found = cross_validate(x, table[:, 0], alpha, table[:, 1].astype(int), measure)
    np.testing.assert_allclose(found.path.penalties, expected["lambda"], rtol=1e-10)
    np.testing.assert_allclose(found.curve.means, expected["cvm"], atol=1e-4)
    np.testing.assert_allclose(found.curve.errors, expected["cvsd"], atol=1e-4)
    # At two steps of case b R keeps one more weight, which it drops too when `thresh` is 1e-16.
    assert np.flatnonzero(found.path.sizes != expected["nzero"]).tolist() == {"a": [], "b": [80, 87]}[case]
    assert found.path.penalties[found.curve.best] == pytest.approx(expected["lambda_min"])
    for fit, name in ((found.best_fit, "coef_min"), (found.path.at(expected["lambda_1se"]), "coef_1se")):
        named = {f"x{column + 1:03}": weight for column, weight in zip(fit.columns, fit.weights, strict=True)}
        assert named | {"(Intercept)": fit.intercept} == pytest.approx(expected[name], abs=1e-4)
    np.testing.assert_allclose(found.best_fit.logits(x), expected["link_min"], atol=1e-4)


@pytest.mark.slow
@given(st.integers(0, 10**6), st.integers(6, 40), st.sampled_from([1, 3, 30, 900]), st.sampled_from([0, 0.1, 0.7, 1]))
@example(0, 600, 900, 0.1)  # large enough for single precision
def test_every_step_of_a_path_is_optimal(seed, samples, markers, alpha):
    rng = np.random.default_rng(seed)
    y = np.arange(samples) < rng.integers(2, samples - 1)
    x = rng.normal(size=(samples, markers)) + rng.normal(size=(samples, 1)) * rng.choice([0, 5])
    x[:, 0] += y * rng.choice([0, 1, 20])
    x = np.column_stack([x, x[:, 0], np.full(samples, 0.1)])
    path = fit_path(x, y, alpha, steps=12)
    assert markers + 1 not in path.columns
    x = x[:, :-1]
    for penalty in path.penalties[1:]:
        fit = path.at(penalty)
        weights = np.zeros(markers + 1)
        weights[fit.columns] = fit.weights * x.std(axis=0)[fit.columns]
        residuals = y - expit(fit.logits(x))
        slopes = residuals @ (x - x.mean(axis=0)) / x.std(axis=0) / samples - penalty * (1 - alpha) * weights
        assert abs(residuals.mean()) < 2e-5
        assert np.abs(slopes).max() < penalty * alpha + 1e-5
        np.testing.assert_allclose(slopes[weights != 0], penalty * alpha * np.sign(weights[weights != 0]), atol=1e-5)


def test_a_path_can_stop_higher():
    x, y = np.random.default_rng(0).normal(size=(30, 4)), np.arange(30) % 2
    whole, shorter = fit_path(x, y, 1, 5), cross_validate(x, y, 1, np.arange(30) % 3, "auc", 3, 0.01).path
    np.testing.assert_allclose(shorter.penalties, whole.penalties[:3])
    np.testing.assert_allclose(shorter.weights, whole.weights[:3], atol=1e-5)


def test_folds_share_out_each_stratum():
    strata = np.repeat([0, 1], [23, 7])
    folds = stratified_folds(strata, 5, np.random.default_rng(0))
    assert np.bincount(folds).tolist() == [6] * 5
    assert set(np.bincount(folds[strata == 1])) == {1, 2}


@both_cases
def test_firth_agrees_with_logistf(shared_data, case):
    table, expected = r_answer(shared_data, "logistf", case)
    effects = firth(np.delete(table, 3, axis=1), table[:, 3])
    wanted = np.transpose([expected[name][1:] for name in ("coef", "ci_lower", "ci_upper")])
    np.testing.assert_allclose(np.log([effect.odds_ratio.complete for effect in effects]), wanted, atol=1e-4)
    np.testing.assert_allclose([effect.p for effect in effects], expected["p"][1:], rtol=1e-4)


def test_firth_estimates_nothing_that_the_data_cannot_tell():
    x, y = np.arange(8.0), np.arange(8) > 3
    assert firth(x, y)[0].odds_ratio.low > 1
    assert firth(np.append(x, np.nan), np.append(y, True)) == firth(x, y)
    assert firth(x, np.ones(8)) == firth(np.ones(8), y) == [Effect()]
    assert firth(np.column_stack([x, 2 * x]), y) == [Effect()] * 2


def test_markers_that_separate_or_say_nothing_are_told_apart():
    rng = np.random.default_rng(1)
    y, age = np.arange(40) % 2, rng.uniform(20, 70, 40)
    x = np.column_stack([y + rng.normal(0, 0.05, 40), np.full(40, 0.3), age / 100, rng.random(40)])
    effects = logistic_each(x, y, np.column_stack([age, np.ones(40)]))
    assert effects.separates.tolist() == [True, False, False, False]
    assert np.isnan(effects.p).tolist() == [False, True, True, False]


def squares(job, done, fail_at=None):
    def compute(step):
        if step == fail_at:
            raise KeyboardInterrupt
        done.append(step)
        return {"square": np.array(step**2)}

    return [int(arrays["square"]) for arrays in job.each("Squaring", 4, compute)]


def test_work_resumes_only_the_same_fit(tmp_path):
    folder, data, done, shown = tmp_path / "steps", np.zeros(5000), [], []
    with pytest.raises(KeyboardInterrupt):
        squares(ResumableJob(folder, [data, "lasso"]), done, fail_at=2)
    job = ResumableJob(folder, [data, "lasso"], lambda label, share: shown.append(share))
    assert squares(job, done) == [0, 1, 4, 9]
    assert (done, job.resumed_steps, shown) == ([0, 1, 2, 3], 2, [0, 0.25, 0.5, 0.75, 1])
    for other in ([data, "ridge"], [np.where(np.arange(5000) == 2500, 1.0, 0), "lasso"]):
        squares(ResumableJob(folder, other), done := [])
        assert done == [0, 1, 2, 3]
    for path in folder.iterdir():
        path.write_bytes(path.read_bytes()[:100])
    assert squares(ResumableJob(folder, [data, "lasso"]), []) == [0, 1, 4, 9]
    job.discard()
    assert not folder.exists()


def test_work_that_cannot_be_saved_is_refused(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(RefusedError, match="cannot write to"):
        squares(ResumableJob(tmp_path / "file" / "steps"), [])
