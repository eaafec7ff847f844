import json
import math
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from cytotriage.apps.methylation.models import DEMO_MODEL, load_models
from cytotriage.common.errors import RefusedError
from cytotriage.methylation.file_scoring import score_file
from cytotriage.methylation.measurements import Measurements
from cytotriage.methylation.model import SIMULATED_NOTICE, Model
from cytotriage.methylation.model_files import load_model, model_json, parse_model, save_model
from cytotriage.methylation.qmsp.simulated_plate import made_up_delta_cts, plate_export
from cytotriage.methylation.scoring import score, score_values
from tests.conftest import REPOSITORY
from tests.manual.pages import to_run
from tests.manual.terminal import Terminal
from tests.methylation.plates import CONTROLS, codes, long_table, run

PANEL_FILE = REPOSITORY / "docs/examples/made-up-panel.json"
INDEX_FILE = REPOSITORY / "tests/pipeline/released/methylation-model-1.json"
PANEL, INDEX = load_model(PANEL_FILE), load_model(INDEX_FILE)
CPGS = [f"cg{number:08}" for number in range(1, 5)]


def changed(model, **fields):
    return Model.model_validate(model.content | fields)


ONE_MARKER = changed(PANEL, tree={"intercept": 2, "coefficients": {"A": -0.2}})


def test_the_released_model_opens_with_its_digest():
    assert INDEX.digest == "3d957d07229f42763b9e30f899cd21a9b8f6c91b8be43f1d08a22937d4dafa63"


def test_the_digest_follows_the_content_and_not_its_spelling(tmp_path):
    respelt = json.dumps(
        json.loads(PANEL_FILE.read_text(), parse_int=lambda text: 1 if text == "1" else float(text)), sort_keys=True
    )
    assert parse_model(respelt.encode("utf-8-sig"), "m").digest == PANEL.digest != changed(PANEL, cutoff=0.31).digest
    save_model(INDEX, tmp_path / "m.json")
    assert load_model(tmp_path / "m.json").digest == INDEX.digest


@pytest.mark.parametrize(
    ("model", "old", "new", "cause"),
    [
        (PANEL, '"format_version": 1', '"format_version": 2', "upgrade"),
        (PANEL, '"format_version": 1,', "", "format_version"),
        (PANEL, '"cutoff": 0.3', '"cutof": 0.3', "'cutof': Extra inputs"),
        (PANEL, '"cutoff": 0.3', '"cutoff": 30', "must be a probability"),
        (PANEL, '"cutoff": 0.3', '"cutoff": 0,3', "not JSON .* line"),
        (PANEL, "-0.2", "NaN", "'tree.left.coefficients.LHX8'"),
        (PANEL, "-0.2", '"-0.2"', "'tree.left.coefficients.LHX8'"),
        (PANEL, '"EPB41L3": -0.1\n', '"LHX8": -0.1\n', "'LHX8' is given twice"),
        (PANEL, '"LHX8": -0.2', '"lhx8": -0.2', "letter case"),
        (PANEL, '"LHX8": -0.2', '"ACTB": -0.2', "reference gene"),
        (PANEL, '"delta_ct"', '"beta"', "delta_ct or pmr"),
        (PANEL, '"simulated": true', '"simulated": "no"', "provenance.simulated"),
        (PANEL, "0.3", "[" * 5000, "not a usable"),
        (INDEX, '"beta"', '"m_value"', "`clip`"),
        (INDEX, '"identity"', '"logit"', "link identity"),
        (INDEX, '"cg00000004": 0.5', '"cg00000009": 0.5', "lacks cg00000004"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_faulty_model_is_refused_with_the_place(model, old, new, cause):
    text = model_json(model)
    assert old in text
    with pytest.raises(RefusedError, match=cause):
        parse_model(text.replace(old, new).encode(), "m.json")


def test_a_tree_by_hand():
    values = np.array([[10, 5, 30], [10.01, 8, 2], [30, 30, 30], [5, np.nan, 5], [np.nan, 5, 5]])
    left, right, negative, *lacking = score(
        PANEL, Measurements("abcde", ["ankrd18cp", "LHX8", "EPB41L3"], values, "delta_ct")
    )
    assert (left.leaf, left.call, left.score) == ("ANKRD18CP <= 10", "negative", pytest.approx(1 / (1 + math.e)))
    assert list(left.contributions().items()) == [("EPB41L3", -3), ("LHX8", -1)]
    assert (right.leaf, right.call, right.score) == ("ANKRD18CP > 10", "positive", pytest.approx(0.5))
    assert negative.call == "negative"
    assert [(each.score, each.call, codes(each.reasons)) for each in lacking] == [(None, None, ["missing_marker"])] * 2


@given(arrays(float, (6, 3), elements=st.floats(-5, 30) | st.just(np.nan)))
def test_a_sample_scores_alone_as_in_a_batch_and_its_contributions_add_up(values):
    for row, result in zip(
        values, score(PANEL, Measurements("abcdef", PANEL.markers, values, "delta_ct")), strict=True
    ):
        assert [result] == score(PANEL, Measurements(result.sample, PANEL.markers, row[None], "delta_ct"))
        assert (result.call is None) == np.isnan(row).any()
        if result.call:
            assert result.intercept + sum(result.contributions().values()) == pytest.approx(
                math.log(result.score / (1 - result.score)), abs=1e-9
            )


def test_an_overflow_is_no_negative():
    model = changed(PANEL, tree={"intercept": 0, "coefficients": {"A": 9, "B": -9}})
    (result,) = score(model, Measurements(["S"], ["A", "B"], np.full((1, 2), 1e308), "delta_ct"))
    assert (result.call, codes(result.reasons)) == (None, ["overflow"])


def test_a_simulated_plate_gives_the_scores_that_were_planted():
    planted = made_up_delta_cts([f"S{number}" for number in range(43)])
    scored = score_file(PANEL, plate_export(planted, scant=["S42"]).encode())
    *valid, scant = scored.samples
    assert len(scored.plates[0].plate.wells) == 384
    is_clear = np.abs(planted.values[:-1, 0] - 10) > 0.5
    assert np.array([each.score for each in valid])[is_clear] == pytest.approx(
        score_values(PANEL, planted)[:-1][is_clear], abs=0.03
    )
    assert {each.call for each in valid} == {"positive", "negative"}
    assert (scant.score, codes(scant.reasons)) == (None, ["reference_ct_high"])


@pytest.mark.parametrize(
    ("text", "has_score", "reasons"),
    [
        (long_table("S,ACTB,25\nS,A,Undetermined\n" * 2), True, []),
        (long_table("S,ACTB,25\nS,A,Undetermined\n" * 2, ""), True, ["no_controls"] * 2),
        (long_table("S,ACTB,25\nS,A,Undetermined", f"{CONTROLS}WGA,A,30"), False, ["control_failed"]),
        (long_table("S,ACTB,25\nT,A,30"), False, ["missing_marker"]),
        ("well,sample,ACTB,A\nA1,S,25,Undetermined\nA2,SssI,25,25\nA3,NTC,0,0", True, []),
        ("sample,A\nS,30\nT,6", True, []),
        ("sample,A dCt\nS,19", True, []),
        ("sample,A\nS,\nT,6", False, ["missing_marker"]),
    ],
)
def test_only_a_valid_sample_on_a_controlled_plate_is_called(text, has_score, reasons):
    (result,) = [each for each in score_file(ONE_MARKER, text.encode()).samples if each.sample == "S"]
    assert (result.score is not None, codes(result.reasons)) == (has_score, reasons)
    assert result.call == (None if reasons else "negative")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("sample,A\nS,26.5\nT,30", "may be Ct"),
        ("sample,GAPDH,A\nS,14,15\nT,14,16\nU,14,33", "may be Ct"),
        ("sample,A\nS,5\ns,6", "listed twice"),
        ("sample,B\nS,5", "no Ct values"),
    ],
)
def test_a_table_that_may_not_hold_delta_cts_is_refused(text, cause):
    with pytest.raises(RefusedError, match=cause):
        score_file(ONE_MARKER, text.encode())


@pytest.mark.parametrize(("first_reference", "call"), [(35, "positive"), (25, None)])
def test_a_rerun_replaces_only_an_invalid_result(tmp_path, first_reference, call):
    (tmp_path / "1.csv").write_text(long_table(f"S,ACTB,{first_reference}\nS,A,Undetermined"))
    (tmp_path / "2.csv").write_text(long_table("s,ACTB,25\ns,A,28"))
    save_model(ONE_MARKER, tmp_path / "m.json")
    (result,) = run("score", tmp_path / "1.csv", tmp_path / "2.csv", "--model", tmp_path / "m.json", "--json")[
        "results"
    ]
    assert result.get("call") == call


@pytest.mark.parametrize("suffix", ["", "_TC21"])
def test_an_index_with_immune_terms_scores_a_beta_table(tmp_path, suffix):
    mixed = {
        cpg: [0.75 * epithelial + 0.25 * immune] * 4 for cpg, (epithelial, immune) in INDEX.cell_reference.betas.items()
    }
    mixed = {cpg: [*betas[:3], "NA"] for cpg, betas in mixed.items()}
    markers = [0.2, 0.2, "NA", 0.2], [0.4] * 4, [0.6] * 4, [0.9, "NA", 0.9, 0.9]
    rows = [
        ",".join([cpg + suffix, *map(str, betas)])
        for cpg, betas in (dict(zip(CPGS, markers, strict=True)) | mixed).items()
    ]
    (tmp_path / "b.csv").write_text("\n".join(["cpg,whole,light,heavy,bare", *rows]))
    whole, light, heavy, bare = run("score", tmp_path / "b.csv", "--model", INDEX_FILE, "--json")["results"]
    linear = 0.5 + 4 * 0.2 - 1 * 0.4 + 0.25 * (0.3 + 2 * 0.6)
    assert (whole["immune_fraction"], whole["score"]) == pytest.approx((0.25, (linear + 0.1 * 0.9 - 1) / 2), abs=1e-5)
    assert (light["coverage"], light["score"]) == pytest.approx((0.75, (linear + 0.1 * 0.5 - 1) / 2), abs=1e-5)
    assert [each["reasons"][0]["code"] for each in (whole, heavy, bare)] == [
        "no_cutoff",
        "low_coverage",
        "no_immune_fraction",
    ]
    assert "score" not in heavy | bare
    assert "2 × cg00000003 × immune" in run("show", INDEX_FILE)


def test_a_massarray_table_is_scored_on_clipped_m_values():
    tree = {"intercept": 0, "coefficients": {"G_CpG_1.2": 0.5}}
    model = changed(PANEL, assay="massarray", scale="m_value", clip=0.2, tree=tree)
    samples = score_file(model, b"Sample;G_CpG_1.2\nS;1\nT;0,5\nU;NA").samples
    assert [each.score for each in samples] == [pytest.approx(1 / (1 + math.exp(-1))), 0.5, None]


def test_the_manuals_commands_run_and_every_output_says_simulated(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    *_, text = Terminal(tmp_path).run(to_run("methylation.md", "simulate plate"))
    as_json = run("score", "plate.txt", "--model", PANEL_FILE, "--json")["model"]["notice"]
    for output in text, as_json, (tmp_path / "scores.csv").read_text(), run("show", PANEL_FILE):
        assert SIMULATED_NOTICE in output
    assert PANEL_FILE.read_text() in (REPOSITORY / "docs/methylation-models.md").read_text()


def test_scoring_a_plate_loads_no_heavy_library():
    modules = "cytotriage.methylation.file_scoring, cytotriage.reports.methylation.score_text"
    code = f"import sys, {modules}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"scipy", "sklearn", "matplotlib", "pyarrow"} & set(loaded)


def test_real_idat_files_are_scored_once_preprocessed(shared_data, tmp_path):
    folder = shared_data / "methylation/arrays"
    manifest = "--manifest", folder / "hm27_manifest.csv.gz", "--controls", folder / "hm27_controls.csv"
    run("preprocess", folder, *manifest, "--min-intensity=9", "--each-alone", "--format=csv", "--out", tmp_path)
    cpg, beta = (tmp_path / "betas.csv").read_text().splitlines()[1].split(",")
    tree = {"intercept": 1, "coefficients": {cpg: 2}}
    model = changed(PANEL, assay="array", scale="beta", link="identity", tree=tree)
    (result,) = score_file(model, tmp_path / "betas.csv").samples
    assert (result.score, result.call) == (pytest.approx(1 + 2 * float(beta)), "positive")


def test_a_service_takes_the_folder_that_a_discovery_wrote(tmp_path):
    (tmp_path / "panel-model.json").write_bytes(DEMO_MODEL.read_bytes())
    (tmp_path / "panel-report.json").write_text("{}")
    assert [model.name for model in load_models([tmp_path])] == ["Demo panel"]
