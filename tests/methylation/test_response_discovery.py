import csv
import json
import re
from contextlib import chdir
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner

from cytotriage.cli import main
from cytotriage.methylation.fitting.checkpoints import ResumableJob
from cytotriage.methylation.response import simulation
from cytotriage.methylation.response.discovery import discover_response
from cytotriage.methylation.response.models import build_models
from cytotriage.methylation.response.patients import PatientColumns
from cytotriage.methylation.response.regions import Filters
from cytotriage.methylation.response.study import ResponseFiles, ResponseSettings, read_study
from cytotriage.methylation.scoring import score_values
from cytotriage.reports.methylation import response_text
from cytotriage.reports.methylation.response_report import discovery_page
from cytotriage.reports.methylation.response_text import discovery_json
from tests.manual.pages import to_run

SIMULATE, DISCOVER, SCORE = to_run("methylation-response.md", "simulate response").arguments


def run(folder, *arguments, status=0):
    with chdir(folder):
        result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The manual's trial, with fewer bins."""
    folder, whole = tmp_path_factory.mktemp("response"), simulation.simulate_trial
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(simulation, "simulate_trial", lambda out, spec: whole(out, replace(spec, bins=690)))
        run(folder, *SIMULATE)
    return folder


@pytest.fixture(scope="module")
def report(folder):
    for name in "massarray.csv", "units.csv":
        path = folder / "trial" / name
        path.write_text(path.read_text().replace("amplicon", "=<b>amplicon"))
    return json.loads(run(folder, *DISCOVER, "--bootstraps", "10", "--name", "Trial A", "--json").stdout)


@pytest.fixture(scope="module")
def study(folder):
    names = "patients", "counts", "betas", "manifest", "massarray", "units"
    files = ResponseFiles(*(folder / f"trial/{name}.csv" for name in names))
    return read_study(files, PatientColumns("response", arm="arm", treated="EXP"))


@pytest.mark.slow
def test_the_planted_regions_and_cpgs_are_recovered(folder, report):
    truth = json.loads((folder / "trial/truth.json").read_text())["regions"]
    with (folder / "found/response-report-regions.csv").open(encoding="utf-8-sig") as file:
        fates = {row["region"]: row["fate"] for row in csv.DictReader(file) if row["simulated"] == "yes"}
    planted = [each for each in truth if each["kind"] == "predictive"]
    top = {each["region"] for each in report["screen"]["top_regions"]}
    assert top <= {each["region"] for each in planted}
    assert len(top) >= 8
    assert {fates[each["region"]] for each in truth if each["kind"] == "either_arm"} == {"control_arm"}
    assert {fates.get(each["region"]) for each in truth if each["kind"] == "excluded_chromosome"} == {"chromosome"}
    probes = set(json.loads((folder / "found/response-array-model.json").read_text())["tree"]["coefficients"])
    assert len(probes) >= 3
    assert probes <= {probe for each in planted for probe in each["probes"]}


@pytest.mark.slow
def test_the_signal_shows_in_the_treated_alone_and_no_screened_patient_validates(report):
    figures = report["performance"]
    sound = (
        figures["array"]["cross_validated"],
        figures["transferred"]["independent"],
        figures["massarray"]["out_of_bag"],
    )
    assert all(each["auc"]["estimate"] > 0.8 and each["error"] < each["null_error"] for each in sound)
    assert [each["patients"] for each in sound] == [35, 57, 57]
    assert figures["massarray"]["control_arm"]["auc"]["low"] < 0.5
    assert figures["array"]["control_arm"]["basis"] == "apparent"
    assert report["massarray_qc"]["dropped_samples"] == ["SIM-155"]
    assert report["transfer"]["log_odds_agreement"]["pairs"] == 11
    assert report["adjustments"][-1]["effects"]["score, per SD"]["odds_ratio"]["low"] > 1
    assert report["survival"]["months"]["hazard_ratio"]["estimate"] < 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "table"), [("array", "betas"), ("transferred", "massarray"), ("massarray", "massarray")]
)
def test_score_gives_what_discovery_reported(folder, report, name, table):
    model = f"found/response-{name}-model.json"
    with chdir(folder):
        printed = CliRunner().invoke(main, [*SCORE[:2], f"trial/{table}.csv", "--model", model, "--json"]).stdout
    scored = json.loads(printed)
    scores = {each["sample"]: each["score"] for each in scored["results"] if "score" in each}
    with (folder / "found/response-report-scores.csv").open(encoding="utf-8-sig") as file:
        listed = {
            row["sample"]: float(row["score"]) for row in csv.DictReader(file) if row["model"] == name and row["score"]
        }
    assert len(scores) > 50
    assert scores == pytest.approx(listed)
    assert scored["model"]["simulated"] and scored["model"]["name"].startswith("Trial A: ")
    assert scored["model"]["cutoff"] == (None if name == "transferred" else 0.5)
    assert scored["model"]["digest"] == report["models"][name]["digest"]


@pytest.mark.slow
def test_the_manuals_score_and_page(folder, report):
    assert "SIM-059" in run(folder, *SCORE).stdout
    page = (folder / "found/response-report.html").read_text()
    figures = ["roc", "volcano", "clusters", "top-list", "confirmation", "units", "forest", "survival"]
    assert re.findall(r'<figure id="(.*?)"', page) == figures
    assert "AUC, .632+ bootstrap</dt>" in page
    assert "Simulated cohort" in page
    assert "&lt;b&gt;amplicon" in page
    assert "<b>amplicon" not in page
    assert not (folder / "found/response-checkpoints").exists()


@pytest.mark.slow
def test_a_stopped_discovery_resumes_and_its_models_score_as_it_judged_them(report, study, tmp_path):
    def stop(label, share):
        if label.startswith("Bootstrapping") and share >= 0.5:
            raise KeyboardInterrupt

    settings = ResponseSettings(bootstraps=10)
    with pytest.raises(KeyboardInterrupt):
        discover_response(study, settings, ResumableJob(tmp_path, study.contents(), stop))
    found = discover_response(study, settings, job := ResumableJob(tmp_path, study.contents()))
    assert job.resumed_steps == 2 + 5 + 5
    assert discovery_json(found, {})["performance"] == report["performance"]
    for name, model in build_models(found).items():
        measured = study.betas if name == "array" else study.ratios
        scores = score_values(model, measured)
        assert np.log(scores / (1 - scores))[scores > 0] == pytest.approx(
            found.classifiers[name].logits(measured)[scores > 0]
        )


def test_finding_nothing_gives_a_report_and_no_model(study):
    found = discover_response(replace(study, ratios=None), ResponseSettings(Filters(fold_change=1000)), ResumableJob())
    assert build_models(found) == {}
    assert found.performance["array"]["cross_validated"].auc.estimate == 0.5
    assert "no model came of it" in response_text.verdict(found)[1]
    assert [each.title for each in discovery_page(found, {}).sections] == [
        "Accuracy",
        "Regions",
        "Confirmation on the array",
    ]


def test_a_classifier_that_predicts_in_both_arms_is_called_unspecific(study):
    rows = study.patients.rows(study.ratios.samples)
    values = np.random.default_rng(0).uniform(0.1, 0.5, (len(rows), 2)) + 0.3 * study.patients.responded[rows, None]
    ratios = replace(study.ratios, markers=["u", "v"], values=values)
    found = discover_response(replace(study, betas=None, ratios=ratios), ResponseSettings(bootstraps=2), ResumableJob())
    assert "not specific" in response_text.verdict(found)[-1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--counts", "absent.csv"], "absent.csv: No such file"),
        (["--min-reads", "9000000"], "It needs 5 of each"),
        (["--treated", "AZA"], "must hold 'AZA'"),
        (["--manifest", "trial/units.csv"], "no header with IlmnID"),
        (["--scale", "percent"], "Leave --scale out"),
        (["--out", "trial/counts.csv/below"], "cannot write"),
    ],
)
def test_a_refusal_names_its_cause_and_keeps_the_earlier_report(folder, report, arguments, cause):
    assert cause in run(folder, *DISCOVER, "--bootstraps=10", *arguments, status=2).stderr
    assert json.loads((folder / "found/response-report.json").read_text()) == report


def test_simulate_overwrites_nothing(folder):
    assert "exists" in run(folder, *SIMULATE, status=2).stderr
