import csv
import json
import re
import shlex
from contextlib import chdir
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner

from cytotriage.cli import main
from cytotriage.methylation.arrays.beta_tables.betas import read_betas, write_betas
from cytotriage.methylation.index.discovery import discover_index
from cytotriage.methylation.index.plan import IndexPlan
from cytotriage.methylation.model_files import load_model
from tests.manual.pages import to_run
from tests.manual.terminal import Terminal

QUICK = "--pools 50,400 --alphas 0.3 --folds 4"
INPUTS = "discover index cohort/betas.parquet cohort/samples.csv --reference cohort/reference.csv"


def run(folder, command, status=0):
    with chdir(folder):
        result = CliRunner().invoke(main, ["methylation", *shlex.split(command)], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def rows(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def rewrite(source, target, change):
    table = change(rows(source))
    with target.open("w") as file:
        writer = csv.DictWriter(file, list(table[0]))
        writer.writeheader()
        writer.writerows(table)
    return target


def plan_for(cohort, **changes):
    files = {"betas": "betas.parquet", "samples": "samples.csv", "reference": "reference.csv"}
    settings = {"outcome": "type", "pools": [50], "alphas": [0.3], "folds": 3}
    return IndexPlan(**{name: cohort / file for name, file in files.items()} | settings | changes)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Where the manual's example has run, on a smaller grid, and a non-linear discovery after it."""
    folder = tmp_path_factory.mktemp("index")
    Terminal(folder).run(to_run("methylation-index.md", "simulate index"), more={"discover index": QUICK})
    run(folder, f"{INPUTS} --outcome type --method nonlinear {QUICK} --out nonlinear")
    return folder


@pytest.fixture(scope="module")
def usual(folder):
    return discover_index(plan_for(folder / "cohort"))


def report(folder, name="index-discovery"):
    return json.loads((folder / name / "index-report.json").read_text())


@pytest.mark.slow
@pytest.mark.parametrize("name", ["index-discovery", "nonlinear"])
def test_planted_cpgs_are_recovered(folder, name):
    planted = {row["cpg"]: float(row["weight"]) for row in rows(folder / "cohort" / "planted.csv")}
    ranked = rows(folder / name / "index-report-ranking.csv")
    assert sum(row["cpg"] in planted for row in ranked[:40]) >= 32
    significant = [row for row in ranked if float(row["q"]) < 0.05]
    assert np.mean([planted.get(row["cpg"], 0) * float(row["log_odds"]) > 0 for row in significant]) > 0.85
    (leaf,) = load_model(folder / name / "index-model.json").leaves.values()
    weights = np.array([(abs(weight), cpg in planted) for cpg, weight in leaf.coefficients.items()])
    assert np.average(weights[:, 1], weights=weights[:, 0]) > 0.6
    assert report(folder, name)["validation"][0]["auc"]["low"] > 0.75


@pytest.mark.slow
def test_the_report_has_the_papers_findings(folder):
    found, page = report(folder), (folder / "index-discovery" / "index-report.html").read_text()
    everyone, young, old, epithelial, immune = found["validation"]
    assert everyone["samples"] == young["samples"] + old["samples"] == 60 == found["training"]["samples"] / 2
    assert epithelial["auc"]["estimate"] > immune["auc"]["estimate"]
    assert found["tissues"]["buccal"][0]["samples"] == 60
    assert found["tissues"]["buccal"][0]["auc"]["estimate"] < everyone["auc"]["estimate"]
    assert [each["odds_ratio"]["low"] > 1 for each in found["odds_ratios"]] == [True] * 15
    assert [each["p"] > 0.01 for each in found["associations"]] == [True] * 6
    enriched = {
        each["group"] for each in found["enrichment"] if each["q"] < 0.05 and each["observed"] > each["expected"]
    }
    assert enriched == {"Open sea", "Planted genes"}
    assert page.count("<svg") == 9 and "Simulated cohort" in page and found["model"]["simulated"]
    assert not (folder / "index-discovery" / "index-checkpoints").exists()


@pytest.mark.slow
@pytest.mark.parametrize("method", ["linear", "nonlinear"])
def test_on_pure_noise_the_validation_stays_at_chance(tmp_path, method):
    found = []
    for seed in range(4):
        run(tmp_path, f"simulate index {seed} --samples 240 --cpgs 500 --planted 0 --seed {seed}")
        tissues = {"buccal": tmp_path / str(seed) / "buccal.parquet"}
        found.append(
            discover_index(plan_for(tmp_path / str(seed), method=method, tissues=tissues, validation_share=0.7))
        )
    for scored in [each.validation for each in found], [each.tissues["buccal"] for each in found]:
        aucs = np.array([[group.roc.auc.estimate for group in each.accuracies] for each in scored])
        assert np.abs(aucs.mean(axis=0) - 0.5).max() < 0.08  # 2.5 standard errors of a subgroup's mean
    assert np.mean([each.training.accuracies[0].roc.auc.estimate for each in found]) > 0.8
    assert sum(each.search.is_significant.sum() for each in found) <= 1


@pytest.mark.slow
@pytest.mark.parametrize("name", ["index-discovery", "nonlinear"])
def test_the_model_alone_gives_the_reported_scores(folder, name, tmp_path):
    scores = [row for row in rows(folder / name / "index-report-scores.csv") if row["set"] != "buccal"]
    reported = {row["sample"]: float(row["index"]) for row in scores}
    model, betas = folder / name / "index-model.json", read_betas(folder / "cohort" / "betas.parquet")
    assert bool(load_model(model).cell_reference) == (name == "nonlinear")
    write_betas(replace(betas, samples=betas.samples[5:6], values=betas.values[5:6]), tmp_path / "one.csv")
    for path, count in (folder / "cohort" / "betas.parquet", 180), (tmp_path / "one.csv", 1):
        results = json.loads(run(folder, f"score {path} --model {model} --json").stdout)["results"]
        assert len(results) == count
        assert [each["score"] for each in results] == pytest.approx([reported[each["sample"]] for each in results])


@pytest.mark.slow
def test_neither_the_validation_samples_nor_the_order_of_rows_shape_the_index(folder, usual, tmp_path):
    held = set(usual.validation.samples)

    def flipped(table):
        for row in table:
            row["set"] = "validation" if row["sample"] in held else "training"
            row["type"] = "LO"[(row["type"] == "O") != (row["sample"] in held)]
        return table[::-1]

    betas = read_betas(folder / "cohort" / "betas.parquet")
    values = np.where(np.isin(betas.samples, list(held))[:, None], betas.values * 0.99, betas.values)
    write_betas(replace(betas, samples=betas.samples[::-1], values=values[::-1]), tmp_path / "betas.parquet")
    samples = rewrite(folder / "cohort" / "samples.csv", tmp_path / "samples.csv", flipped)
    other = discover_index(plan_for(folder / "cohort", betas=tmp_path / "betas.parquet", samples=samples, split="set"))
    assert (other.model.tree, other.model.imputation) == (usual.model.tree, usual.model.imputation)
    assert other.validation.accuracies[0].roc.auc.high < 0.5


@pytest.mark.slow
def test_an_interrupted_discovery_resumes_to_the_same_model(folder, usual, tmp_path):
    def interrupt(label, share):
        if label.startswith("Fitting"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        discover_index(plan_for(folder / "cohort"), tmp_path, interrupt)
    assert discover_index(plan_for(folder / "cohort", seed=1), tmp_path).search.job.resumed_steps == 0
    resumed = discover_index(plan_for(folder / "cohort"), tmp_path)
    assert (resumed.search.job.resumed_steps, resumed.model.digest) == (4, usual.model.digest)


@pytest.mark.slow
def test_published_weights_are_used_as_they_are(folder):
    run(folder, f"{INPUTS} --outcome type --weights nonlinear/index-report-weights.csv --out published")
    theirs, ours = (
        {row["sample"]: float(row["index"]) for row in rows(folder / name / "index-report-scores.csv")}
        for name in ("nonlinear", "published")
    )
    assert ours == pytest.approx(theirs, abs=0.05)  # a missing beta takes another mean
    assert np.median([abs(ours[sample] - theirs[sample]) for sample in ours]) < 1e-12
    assert report(folder, "published")["validation"][0]["samples"] == 180


@pytest.mark.slow
def test_weights_from_a_simulation_stay_simulated_in_a_cohort_that_is_not(folder, tmp_path):
    def unmarked(table):
        return [{name: cell for name, cell in row.items() if name != "simulated"} for row in table]

    samples = rewrite(folder / "cohort" / "samples.csv", tmp_path / "samples.csv", unmarked)
    weights = folder / "index-discovery" / "index-report-weights.csv"
    for path, is_simulated in (weights, True), (rewrite(weights, tmp_path / "weights.csv", unmarked), False):
        found = discover_index(plan_for(folder / "cohort", samples=samples, weights=path))
        assert found.model.provenance.simulated == is_simulated


@pytest.mark.slow
def test_a_reports_scores_are_not_replaced_when_they_are_the_sample_table(folder):
    command = "discover index cohort/betas.parquet nonlinear/index-report-scores.csv --immune immune_fraction"
    assert "would be replaced" in run(folder, f"{command} --outcome outcome --out nonlinear", 2).stderr


@pytest.mark.slow
def test_published_cpgs_that_the_cohort_lacks(folder, tmp_path):
    planted = folder / "cohort" / "planted.csv"
    path = rewrite(planted, tmp_path / "s7.csv", lambda table: [*table, {"cpg": "cg00000001", "weight": 1}])
    listed, weighted = (discover_index(plan_for(folder / "cohort", **{kind: path})) for kind in ("cpgs", "weights"))
    assert set(listed.model.markers) <= set(weighted.model.markers) == {row["cpg"] for row in rows(planted)}
    assert "1 of 41 CpGs" in listed.notes[0] and "not on their scale" in weighted.model.provenance.source
    rewrite(planted, path, lambda table: [*table, {"cpg": "cg00000001", "weight": 9}])
    assert "It needs 90%" in run(folder, f"{INPUTS} --outcome type --weights {path} --out no", 2).stderr


@pytest.mark.slow
def test_unusable_samples_are_left_out_and_counted(folder, tmp_path):
    def spoilt(table):
        table = [row | {"ic": number % 10 / 10} for number, row in enumerate(table)]
        table[0]["type"] = table[1]["age"] = table[2]["ic"] = ""
        return [*table[:-1], table[-1] | {"sample": "other"}]

    betas = read_betas(folder / "cohort" / "betas.parquet")
    betas.values[3, :400] = np.nan
    write_betas(betas, tmp_path / "betas.parquet")
    rewrite(folder / "cohort" / "samples.csv", tmp_path / "samples.csv", spoilt)
    found = discover_index(plan_for(tmp_path, reference=None, immune="ic"))
    assert len(found.notes) == 6 and all(re.search(r"\b1 (sample|row)\b", note) for note in found.notes)
    assert sorted(found.training.samples + found.validation.samples) == betas.samples[4:-1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("", "either --outcome or --abundances"),
        ("--outcome type --alphas 2", "between 0 and 1"),
        ("--outcome type --pools many", "not a valid integer"),
        ("--outcome type --folds 70", "needs 70 of each"),
        ("--outcome simulated", "needs 3 of each"),
        ("--outcome type --tissue blood=absent.csv", "absent.csv"),
        ("--outcome type --tissue blood", "a name of its own"),
        ("--outcome type --weights nonlinear/index-report-weights.csv --out nonlinear", "would be replaced"),
    ],
)
def test_a_slip_is_refused_and_nothing_is_written(folder, options, cause):
    assert cause in run(folder, f"{INPUTS} --out refused {options}", 2).stderr
    assert not (folder / "refused").exists()


@pytest.mark.slow
def test_grades_and_a_specificity_give_an_index_that_calls(folder, usual, tmp_path):
    def graded(table):
        grades = {"O": ["CIN2", "CIN3", "cancer"], "L": ["normal", "CIN1", "NILM"]}
        return [row | {"histology": grades[row["type"]][at % 3]} for at, row in enumerate(table)]

    samples = rewrite(folder / "cohort/samples.csv", tmp_path / "samples.csv", graded)
    inputs = INPUTS.replace("cohort/samples.csv", str(samples))
    options = "--outcome histology --endpoint CIN2+ --specificity 0.8 --pools 50 --alphas 0.3 --folds 3"
    found = json.loads(run(folder, f"{inputs} {options} --out {tmp_path} --json").stdout)
    model = load_model(tmp_path / "index-model.json")
    assert (model.outcome, model.tree) == ("CIN2+", usual.model.tree)
    controls = usual.search.tuning.held_out[~usual.training.is_case]
    assert 0.8 <= np.mean(controls < model.cutoff) < 0.8 + 1 / len(controls)
    assert found["calls"]["specificity"]["low"] < 0.8 < found["calls"]["specificity"]["high"]
    scored = json.loads(run(folder, f"score cohort/betas.parquet --model {tmp_path}/index-model.json --json").stdout)
    calls = {each["sample"]: each.get("call", "") for each in scored["results"]}
    assert {row["call"] == calls[row["sample"]] for row in rows(tmp_path / "index-report-scores.csv")} == {True}
    assert {"positive", "negative"} <= {*calls.values()}
    assert len({tuple(each["contributions"])[:3] for each in scored["results"]}) > 50
    assert "takes no --endpoint" in run(folder, f"{inputs} --outcome type --endpoint CIN2+", status=2).output


@pytest.mark.slow
def test_a_cut_off_for_published_weights_is_set_apart_from_their_validation(folder):
    weights = folder / "index-discovery/index-report-weights.csv"
    found = discover_index(plan_for(folder / "cohort", weights=weights, specificity=0.9))
    controls = found.training.index[~found.training.is_case]
    assert 0.9 <= np.mean(controls < found.model.cutoff) < 0.9 + 1 / len(controls)
    assert found.validation.samples and not {*found.training.samples} & {*found.validation.samples}
