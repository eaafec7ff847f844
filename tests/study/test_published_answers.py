"""R's answers, and Table 2 of Wentzensen et al., JNCI 2021."""

import json

import numpy as np
import pytest
from scipy import stats

from cytotriage.study.roc import roc
from tests.manual.pages import block, to_run
from tests.manual.terminal import Terminal
from tests.study.conftest import command_json


def answers(shared_data, package):
    folder = shared_data / "r-answers" / package / "a"
    return folder / "input.csv", json.loads((folder / "expected.json").read_text())["expected"]


def close(expected):
    return pytest.approx(expected, rel=1e-9, abs=1e-14)


def test_binary_tests_agree_with_dtcompair_but_have_wilson_intervals(shared_data):
    path, expected = answers(shared_data, "dtcompair")
    found = command_json(path, "--outcome", "d", "--test", "y1", "--test", "y2")
    for name, answer in zip(found["tests"], expected["acc"].values(), strict=True):
        (tp, fp, _), (fn, tn, _), _ = answer["tab"]
        counts = {"sensitivity": (tp, fn), "specificity": (tn, fp), "ppv": (tp, fp), "npv": (tn, fn)}
        for measure, (right, wrong) in counts.items():
            wilson = stats.binomtest(right, right + wrong).proportion_ci(method="wilson")
            assert list(found["tests"][name][measure].values()) == close([answer[measure]["est"], *wilson])
    (comparison,) = found["comparisons"]
    assert comparison["tests"] == ["y1", "y2"]
    assert comparison["positivity_p"] == pytest.approx(expected["positivity"]["p_exact"], rel=1e-9, abs=0)
    for measure in "sensitivity", "specificity":
        answer = expected["sesp_exactbinom"][measure]["p.value"]
        assert comparison[f"{measure}_p"] == pytest.approx(answer, rel=1e-9, abs=0)
    for measure in "ppv", "npv":
        answer = expected["pv_gs"][measure]
        assert comparison[f"{measure}_p"] == close(answer["p.value"])
        assert stats.chi2.isf(comparison[f"{measure}_p"], 1) == close(answer["test.statistic"])  # R's P underflows


def test_scores_agree_with_proc(shared_data):
    path, expected = answers(shared_data, "proc")
    found = command_json(path, "--outcome", "y", "--test", "s1", "--test", "s2")
    outcome, *columns = np.loadtxt(path, delimiter=",", skiprows=1).T
    for name, scores in zip(("s1", "s2"), columns, strict=True):
        test, answer = found["tests"][name], expected[name]
        assert list(test["auc"].values()) == close([answer["auc"], *answer["ci95"]])
        assert (roc(outcome, scores).influences ** 2).sum() == close(answer["var"])
        (best,) = answer["youden"]
        first_above = scores[scores > best.pop("threshold")].min()  # R's lies between two scores
        assert test["best_cutoff"] == close(best | {"cutoff": first_above})
        assert test["sensitivity"]["estimate"] is None
    (comparison,) = found["comparisons"]
    assert comparison["auc_p"] == close(expected["paired"]["p"])
    assert [comparison["auc_difference"][end] for end in ("low", "high")] == close(expected["paired"]["ci95_diff"])


MEASURES = ("positivity", "sensitivity", "specificity", "ppv", "npv", "colposcopies_per_case")
PRINTED = {
    "pap": (60.1, 85.8, 41.9, 10.1, 97.5, 9.9),
    "manual_ds": (49.6, 90.0, 52.6, 12.6, 98.6, 7.8),
    "paper_cells": (41.9, 88.1, 61.5, 14.8, 98.5, 6.8),
    "paper_cells>=1": (56.3, 91.8, 46.5, 11.5, 98.7, 8.7),
}
MISPRINTS = {
    # 1,536 is printed for the referrals, but the row's specificity and PPV need 1,559; 1,536 is the remainder.
    ("manual_ds", "positivity"): 50.4,
    ("manual_ds", "colposcopies_per_case"): 7.9,
    # 192 of 218 cases, where the other rows have 219.
    ("paper_cells", "sensitivity"): 87.7,
}


@pytest.mark.slow
def test_the_documented_example_gives_the_papers_table_2(tmp_path):
    *_, printed = Terminal(tmp_path).run(to_run("study.md", "table2_cohort.py"))
    assert block("study.md", "...\n").text.removesuffix("...\n") in printed
    tests = json.loads((tmp_path / "table2/study-report.json").read_text())["tests"]
    for name, row in PRINTED.items():
        for measure, value in zip(MEASURES, row, strict=True):
            estimate = tests[name][measure]["estimate"] * (1 if measure == "colposcopies_per_case" else 100)
            assert round(estimate, 1) == MISPRINTS.get((name, measure), value), (name, measure)
    for name, ends in {"pap": [8.7, 11.3], "paper_cells": [5.9, 7.7], "paper_cells>=1": [7.6, 9.9]}.items():
        assert [round(tests[name]["colposcopies_per_case"][end], 1) for end in ("low", "high")] == ends
    # The paper's 12,570 is 30,000 times the rounded 41.9%.
    assert tests["paper_cells"]["projection"]["colposcopies"]["estimate"] == pytest.approx(12_570, abs=15)
    assert tests["pap"]["tests_per_case"]["estimate"] == close(3095 / 188)
    risk = tests["paper_cells"]["risk"]
    assert [risk[after]["colposcopy"] for after in ("after_positive", "after_negative")] == ["above", "below"]
