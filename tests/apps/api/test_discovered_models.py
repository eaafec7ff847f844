"""The models that `discover index` and `discover response` make, scored through the service."""

import numpy as np
import pytest
from click.testing import CliRunner
from scipy.special import expit

from cytotriage.cli import main
from cytotriage.methylation.arrays.beta_tables.betas import read_betas
from cytotriage.methylation.fitting.checkpoints import ResumableJob
from cytotriage.methylation.index.discovery import discover_index
from cytotriage.methylation.index.plan import IndexPlan
from cytotriage.methylation.model_files import save_model
from cytotriage.methylation.response.discovery import discover_response
from cytotriage.methylation.response.models import build_models
from cytotriage.methylation.response.patients import PatientColumns
from cytotriage.methylation.response.simulation import FILES, TrialSpec, simulate_trial
from cytotriage.methylation.response.study import ResponseFiles, ResponseSettings, read_study
from tests.apps.api.lab import ApiError
from tests.apps.api.plates import named
from tests.pipeline.conftest import embedded_only


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    folder = tmp_path_factory.mktemp("index")
    CliRunner().invoke(main, ["methylation", "simulate", "index", str(folder), "--samples=90", "--cpgs=200"])
    files = {"betas": "betas.parquet", "samples": "samples.csv", "reference": "reference.csv"}
    settings = {"outcome": "type", "method": "nonlinear", "pools": [30], "alphas": [0], "folds": 3}
    return discover_index(IndexPlan(**{name: folder / file for name, file in files.items()}, **settings))


@pytest.fixture(scope="module")
def trial(tmp_path_factory):
    simulate_trial(folder := tmp_path_factory.mktemp("trial"), TrialSpec(bins=230))
    study = read_study(
        ResponseFiles(*(folder / name for name in FILES[:6])), PatientColumns("response", arm="arm", treated="EXP")
    )
    return folder, discover_response(study, ResponseSettings(bootstraps=2), ResumableJob())


@pytest.fixture(scope="module")
def methylation_models(tmp_path_factory, index, trial):
    folder = tmp_path_factory.mktemp("models")
    for name, model in (build_models(trial[1]) | {"index": index.model}).items():
        save_model(model, folder / f"{name}.json")
    return [folder]


@embedded_only
def test_an_index_with_immune_terms_scores_one_sample_as_its_discovery_did(lab, index):
    agent, betas, sample = lab.user("robot", "agent"), read_betas(index.plan.betas), index.validation.samples[0]
    values = dict(zip(betas.markers, betas.values[betas.samples.index(sample)].tolist(), strict=True))
    values = {cpg: beta for cpg, beta in values.items() if not np.isnan(beta)}
    percentages = named(f"cpg,{sample}\n" + "".join(f"{cpg}_TC21,{100 * beta}\n" for cpg, beta in values.items()))
    of_file = agent.ScoreFile(model=index.model.name, file=percentages, array_scale="percent")
    of_values = agent.ScoreSamples(model=index.model.name, scale="beta", samples=[{"sample": sample, "values": values}])
    for reply in of_file, of_values:
        (result,) = reply["scores"]
        expected = index.validation.index[0], index.validation.immune[0]
        assert (result["score"], result["immune_fraction"]) == pytest.approx(expected, abs=1e-4)
        assert "call" not in result and "SIMULATED" in reply["model"]["notice"]
    with pytest.raises(ApiError, match="percentages"):
        agent.ScoreFile(model=index.model.name, file=percentages)


@embedded_only
def test_each_response_model_scores_its_table_and_the_transferred_one_makes_no_call(lab, trial):
    agent, (folder, found) = lab.user("robot", "agent"), trial
    assert list(found.classifiers) == ["array", "transferred", "massarray"]
    for name, model in build_models(found).items():
        table, measured = ("betas.csv", found.study.betas) if name == "array" else ("massarray.csv", found.study.ratios)
        reply = agent.ScoreFile(model=model.name, file=named((folder / table).read_text(), table))
        expected = dict(zip(measured.samples, expit(found.classifiers[name].logits(measured)), strict=True))
        scored = [each for each in reply["scores"] if "score" in each]
        assert len(scored) > 50 and "SIMULATED" in reply["model"]["notice"]
        assert [each["score"] for each in scored] == pytest.approx([expected[each["sample"]] for each in scored])
        withheld = [each for each in scored if "doubtful_negative" in {reason["code"] for reason in each["reasons"]}]
        lacks_a_marker = dict(zip(measured.samples, np.isnan(measured.of(model.markers)).any(axis=1), strict=True))
        assert all(lacks_a_marker[each["sample"]] and "call" not in each for each in withheld)
        calls = {each.get("call") for each in scored if each not in withheld}
        assert calls == ({None} if name == "transferred" else {"positive", "negative"})
        if name != "array":  # its assay failed
            assert [each["code"] for each in reply["scores"][-1]["reasons"]] == ["low_coverage"]
